#include "backends/gpu/device/launches.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

#include <memory>
#include <utility>
#include <vector>

namespace tenon {
namespace {

using Kind = KernelParameter::Kind;

struct Argument {
  Kind kind;
  size_t index;
  // Of a packed operand or a table.
  std::shared_ptr<std::byte> uploaded = {};

  const std::byte* AddressIn(const Buffers& buffers) const {
    if (kind == Kind::kInput) return buffers.inputs[index];
    if (kind == Kind::kOutput) return buffers.outputs[index];
    if (kind == Kind::kScratch) return buffers.scratch + index;
    return kind == Kind::kFault ? buffers.fault : uploaded.get();
  }
};

struct Call {
  std::string name;
  GpuFunction function;
  std::vector<Argument> arguments = {};
};

Argument ArgumentFor(const KernelParameter& parameter, const KernelRequest& request) {
  Argument argument{parameter.kind, parameter.index};
  if (parameter.kind == Kind::kPacked) {
    argument.uploaded = request.Uploaded(parameter.index, parameter.format, parameter.pack);
  } else if (parameter.kind == Kind::kTable) {
    argument.uploaded = request.weights.Upload(parameter.pack());
  }
  return argument;
}

}  // namespace

Kernel Launching(GeneratedKernel generated, const KernelRequest& request, GpuDevice& device) {
  if (!generated.view_offsets.empty()) return Kernel::View(std::move(generated.view_offsets));
  std::vector<Call> calls;
  std::vector<bool> is_read(request.inputs.size());
  for (const KernelSource& source : generated.launches) {
    if (llvm::is_contained(source.groups, 0)) continue;
    Call& call = calls.emplace_back(source.name, device.Compile(source));
    for (const KernelParameter& parameter : source.parameters) {
      call.arguments.push_back(ArgumentFor(parameter, request));
      if (parameter.kind == Kind::kInput) is_read[parameter.index] = true;
    }
  }

  Kernel kernel = Kernel::Running(
      [calls = std::move(calls)](const Buffers& buffers) {
        for (const Call& call : calls) {
          llvm::SmallVector<const std::byte*, 16> addresses;
          for (const Argument& argument : call.arguments) {
            addresses.push_back(argument.AddressIn(buffers));
          }
          call.function(*buffers.stream, addresses);
          buffers.stream->Launched(call.name);
        }
      },
      generated.scratch_bytes);
  kernel.may_overwrite = std::move(generated.may_overwrite);
  kernel.faults = std::move(generated.faults);
  for (size_t index = 0; index < is_read.size(); ++index) {
    if (!is_read[index]) kernel.unread_inputs.push_back(index);
  }
  return kernel;
}

}  // namespace tenon
