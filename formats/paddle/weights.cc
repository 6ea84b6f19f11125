#include "formats/paddle/weights.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <algorithm>

#include "support/files.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

// Removes `count` items of `width` bytes from the front of `bytes`.
std::string_view Take(std::string_view& bytes, uint64_t count, size_t width = 1) {
  if (count > bytes.size() / width) throw InvalidArgument("the file ends inside it");
  const std::string_view taken = bytes.substr(0, count * width);
  bytes.remove_prefix(taken.size());
  return taken;
}

template <typename T>
T TakeNumber(std::string_view& bytes) {
  return llvm::support::endian::read<T>(Take(bytes, sizeof(T)).data(), llvm::endianness::little);
}

void TakeVersion(std::string_view& bytes) {
  if (TakeNumber<uint32_t>(bytes) != 0) {
    throw InvalidArgument("the file holds no tensor there")
        .WithHint("Inference needs an exported .pdiparams file, not a .pdparams checkpoint.");
  }
}

Tensor TakeTensor(std::string_view& bytes, const Type& declared) {
  if (bytes.empty()) throw InvalidArgument("the file ends before it");
  TakeVersion(bytes);
  for (auto levels = TakeNumber<uint64_t>(bytes); levels > 0; --levels) {
    Take(bytes, TakeNumber<uint64_t>(bytes));
  }
  TakeVersion(bytes);
  const Type stored = ReadTensorDesc(Take(bytes, TakeNumber<uint32_t>(bytes)));
  if (stored.dtype == DType::kUnknown) throw Unimplemented("its element type is not supported");
  const std::optional<Ints> shape = stored.FixedShape();
  if (!shape || !Compatible(stored, declared)) {
    throw InvalidArgument("the file holds {}, but the program declares {}", ToString(stored),
                          ToString(declared))
        .WithHint("The program and the weights may be of different models.");
  }
  const std::string_view data = Take(bytes, ElementCount(*shape), ByteWidth(stored.dtype));
  Tensor tensor = Tensor::Allocate(stored.dtype, *shape);
  if (stored.dtype == DType::kBool) {
    std::ranges::transform(data, tensor.mutable_data<bool>(), [](char byte) { return byte != 0; });
  } else {
    data.copy(reinterpret_cast<char*>(tensor.mutable_bytes()), data.size());
  }
  return tensor;
}

void ExpectEnd(std::string_view bytes) {
  if (bytes.empty()) return;
  throw InvalidArgument("{} bytes are left after the last weight", bytes.size())
      .WithHint("The program and the weights may be of different models.");
}

bool HasRecurrentLayer(const Program& program) {
  return llvm::any_of(program.blocks, [](const Block& block) {
    return llvm::any_of(block.operations, [](const Operation& op) { return op.type == "rnn"; });
  });
}

// A recurrent layer's dropout state is a list of bytes that inference does not read.
// save_inference_model writes it among the weights, and jit.save does not.
void SkipDropoutStates(std::string_view& bytes) {
  try {
    for (std::string_view rest = bytes; !rest.empty(); bytes = rest)
      TakeTensor(rest, Type::OfTensor(DType::kUInt8, Dims(1)));
  } catch (const Error&) {
    // What comes next is a weight, or a fault that reading it as one will name.
  }
}

bool LeavesFolder(const std::string& name) {
  namespace path = llvm::sys::path;
  return path::is_absolute(name) ||
         llvm::is_contained(llvm::make_range(path::begin(name), path::end(name)), "..");
}

}  // namespace

Weights ReadCombinedWeights(const Program& program, std::string_view bytes) {
  Weights weights;
  const bool recurrent = HasRecurrentLayer(program);
  for (const std::string& name : program.weights) {
    const Type& type = program.variables.at(name).type;
    if (recurrent && type.dtype != DType::kUInt8) SkipDropoutStates(bytes);
    try {
      weights[name] = TakeTensor(bytes, type);
    } catch (const Error& error) {
      throw error.At(DescribeWeight(program, name));
    }
  }
  if (recurrent) SkipDropoutStates(bytes);
  ExpectEnd(bytes);
  return weights;
}

Weights ReadSeparateWeights(const Program& program, const std::string& folder, bool needed) {
  Weights weights;
  for (const std::string& name : program.weights) {
    try {
      if (LeavesFolder(name)) throw InvalidArgument("its name leads out of the model's folder");
      const std::string path = Format("{}/{}", folder, name);
      if (!llvm::sys::fs::is_regular_file(path)) {
        if (!needed) continue;
        throw NotFound("there is no file '{}'", path)
            .WithHint("If the weights are all in one file, name it with --weights.");
      }
      const MappedFile file = MapFile(path);
      std::string_view bytes = file.text();
      weights[name] = TakeTensor(bytes, program.variables.at(name).type);
      ExpectEnd(bytes);
    } catch (const Error& error) {
      throw error.At(DescribeWeight(program, name));
    }
  }
  return weights;
}

std::string DescribeWeight(const Program& program, const std::string& name) {
  // In PIR a weight may reach its layer through operators that only pack or reshape it.
  const std::string* carrier = &name;
  for (const Block& block : program.blocks) {
    for (const Operation& operation : block.operations) {
      const auto reads = [&](const Slot& s) { return llvm::is_contained(s.variables, *carrier); };
      if (llvm::none_of(operation.inputs, reads)) continue;
      const bool carries = operation.type == "builtin.combine" || operation.type == "reshape";
      if (!carries || operation.outputs.empty() || operation.outputs[0].variables.empty()) {
        return Format("the weight '{}' of {}", name, Describe(operation));
      }
      carrier = &operation.outputs[0].variables[0];
    }
  }
  return Format("the weight '{}'", name);
}

}  // namespace tenon::paddle
