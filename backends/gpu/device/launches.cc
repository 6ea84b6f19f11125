#include "backends/gpu/device/launches.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

#include <algorithm>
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

  int64_t CapacityIn(const Buffers& buffers) const {
    const std::vector<Room>& rooms =
        kind == Kind::kInput ? buffers.input_rooms : buffers.output_rooms;
    return index < rooms.size() ? rooms[index].capacity : 0;
  }
};

struct Call {
  std::string name;
  GpuFunction function;
  std::vector<SizeArgument> sizes;
  bool carries_over;
  std::vector<Argument> arguments = {};

  void Queue(const Buffers& buffers) const {
    llvm::SmallVector<const std::byte*, 16> addresses;
    for (const Argument& argument : arguments) addresses.push_back(argument.AddressIn(buffers));
    llvm::SmallVector<int64_t, 16> numbers;
    for (const SizeArgument& size : sizes) {
      const int64_t capacity = size.room_of ? arguments[*size.room_of].CapacityIn(buffers) : 0;
      numbers.push_back(capacity > 0 ? capacity : size.value);
    }
    function(*buffers.stream, addresses, numbers);
    buffers.stream->Launched(name);
  }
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
  std::vector<bool> is_read(request.inputs.size()), must_be_dense(request.inputs.size());
  for (const KernelSource& source : generated.launches) {
    if (llvm::is_contained(source.groups, 0)) continue;
    Call& call =
        calls.emplace_back(source.name, device.Compile(source), source.sizes, source.carries_over);
    for (const auto& [position, parameter] : llvm::enumerate(source.parameters)) {
      call.arguments.push_back(ArgumentFor(parameter, request));
      if (parameter.kind != Kind::kInput) continue;
      is_read[parameter.index] = true;
      if (std::ranges::count(source.sizes, std::optional(position), &SizeArgument::room_of) == 0)
        must_be_dense[parameter.index] = true;
    }
  }

  Kernel kernel = Kernel::Running(
      [calls = std::move(calls), appends = generated.appends](const Buffers& buffers) {
        const bool in_place = std::ranges::all_of(appends, [&](const Append& append) {
          return buffers.inputs[append.input] == buffers.outputs[append.output];
        });
        for (const Call& call : calls) {
          if (!call.carries_over || !in_place) call.Queue(buffers);
        }
      },
      generated.scratch_bytes);
  kernel.may_overwrite = std::move(generated.may_overwrite);
  kernel.faults = std::move(generated.faults);
  kernel.appends = std::move(generated.appends);
  for (size_t index = 0; index < is_read.size(); ++index) {
    if (is_read[index] && !must_be_dense[index]) kernel.strided_inputs.push_back(index);
    if (!is_read[index]) kernel.unread_inputs.push_back(index);
  }
  return kernel;
}

}  // namespace tenon
