// The protobuf format of Paddle 1 and 2: `__model__` and `.pdmodel`.
#include <llvm/Support/JSON.h>
#include <program_desc.pb.h>

#include <climits>
#include <utility>

#include "formats/paddle/program.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

namespace proto = tenon_paddle;

// Kinds of variable.
constexpr int kTensor = 7, kSelectedRows = 8, kTensorArray = 13, kVocabulary = 27;

bool Parse(std::string_view bytes, google::protobuf::MessageLite& message) {
  return bytes.size() <= INT_MAX && message.ParseFromString(bytes);
}

std::string Text(const std::string& bytes) {
  if (!llvm::json::isUTF8(bytes) || bytes.find('\0') != std::string::npos) {
    throw InvalidArgument("it holds a name that is not text");
  }
  return bytes;
}

Names Texts(const google::protobuf::RepeatedPtrField<std::string>& list) {
  Names names;
  for (const std::string& bytes : list) names.push_back(Text(bytes));
  return names;
}

Type TypeOf(const proto::TensorDesc& tensor) {
  return DeclaredType(DTypeOfNumber(tensor.data_type()),
                      {tensor.dims().begin(), tensor.dims().end()});
}

void AddScalar(const proto::Scalar& scalar, Setting& setting) {
  if (scalar.has_r()) return setting.AddReal(scalar.r());
  setting.AddInt(scalar.has_i() ? scalar.i() : scalar.b());
}

Setting SettingOf(const proto::Attr& attr) {
  Setting setting;
  if (attr.has_i()) setting.AddInt(attr.i());
  if (attr.has_l()) setting.AddInt(attr.l());
  if (attr.has_b()) setting.AddInt(attr.b());
  if (attr.has_f()) setting.AddReal(attr.f());
  if (attr.has_float64()) setting.AddReal(attr.float64());
  if (attr.has_scalar()) AddScalar(attr.scalar(), setting);
  for (const int32_t number : attr.ints()) setting.AddInt(number);
  for (const int64_t number : attr.longs()) setting.AddInt(number);
  for (const bool flag : attr.bools()) setting.AddInt(flag);
  for (const float number : attr.floats()) setting.AddReal(number);
  for (const double number : attr.float64s()) setting.AddReal(number);
  for (const proto::Scalar& scalar : attr.scalars()) AddScalar(scalar, setting);
  setting.text = llvm::json::isUTF8(attr.s()) ? attr.s() : llvm::json::fixUTF8(attr.s());
  return setting;
}

class Reader {
 public:
  explicit Reader(const proto::ProgramDesc& desc) : desc_(desc) {
    program_.blocks.resize(desc.blocks_size());
  }

  Program Read() && {
    for (int i = 0; i < desc_.blocks_size(); ++i) {
      for (const proto::VarDesc& variable : desc_.blocks(i).vars()) {
        Declare(variable, program_.blocks[i]);
      }
    }
    ReadBlock(0, 0);
    for (auto& [column, name] : feeds_) program_.inputs.push_back(std::move(name));
    for (auto& [column, name] : fetches_) program_.outputs.push_back(std::move(name));
    program_.blocks[0].yields = program_.outputs;
    return std::move(program_);
  }

 private:
  void Declare(const proto::VarDesc& desc, Block& block) {
    const std::string name = Text(desc.name());
    const int kind = desc.type().kind();
    if (desc.persistable() && (kind == kSelectedRows || kind == kVocabulary)) {
      throw Unimplemented("the weight '{}' is not a dense tensor", name);
    }
    if (!desc.persistable()) block.locals.insert(name);
    if (kind == kTensor) {
      const proto::LodTensorDesc& tensor = desc.type().tensor();
      program_.variables.emplace(name, Variable{TypeOf(tensor.tensor()), tensor.lod_level() > 0});
      if (desc.persistable()) program_.weights.insert(name);
    } else if (kind == kTensorArray) {
      const Type each = TypeOf(desc.type().array().tensor());
      program_.variables.emplace(name, Variable{Type::OfSequence(each.dtype, std::nullopt)});
    }
  }

  void ReadBlock(int index, int depth) {
    if (index < 0 || index >= desc_.blocks_size()) {
      throw InvalidArgument("there is no block {}", index);
    }
    if (!read_.insert(index).second) throw InvalidArgument("block {} is nested twice", index);
    if (depth > kMaxNesting) {
      throw ResourceExhausted("its blocks are nested more than {} deep", kMaxNesting);
    }
    for (const proto::OpDesc& desc : desc_.blocks(index).ops()) {
      Operation operation = ReadOperation(desc, depth);
      if (depth == 0 && operation.type == "feed") {
        AddPort(operation, operation.outputs, feeds_);
      } else if (depth == 0 && operation.type == "fetch") {
        AddPort(operation, operation.inputs, fetches_);
      } else {
        program_.blocks[index].operations.push_back(std::move(operation));
      }
    }
  }

  Operation ReadOperation(const proto::OpDesc& desc, int depth) {
    Operation operation;
    operation.type = Text(desc.type());
    for (const proto::Attr& attr : desc.attrs()) {
      if (attr.has_block()) {
        ReadBlock(attr.block(), depth + 1);
        operation.blocks.push_back(attr.block());
      } else if (attr.has_variable()) {
        operation.inputs.push_back({Text(attr.name()), {Text(attr.variable())}});
      } else if (attr.variables_size() > 0) {
        operation.inputs.push_back({Text(attr.name()), Texts(attr.variables())});
      } else {
        operation.settings.emplace(Text(attr.name()), SettingOf(attr));
      }
    }
    for (const proto::Slot& slot : desc.inputs()) {
      // Beside its condition, an operator with a block only lists what that block reads.
      if (!operation.blocks.empty() && !slot.name().starts_with("Cond")) continue;
      operation.inputs.push_back({Text(slot.name()), Texts(slot.variables())});
    }
    for (const proto::Slot& slot : desc.outputs()) {
      operation.outputs.push_back({Text(slot.name()), Texts(slot.variables())});
    }
    return operation;
  }

  static void AddPort(const Operation& operation, const std::vector<Slot>& slots,
                      std::map<int64_t, std::string>& ports) {
    const auto column = operation.settings.find("col");
    if (slots.size() != 1 || slots[0].variables.size() != 1 || column == operation.settings.end() ||
        column->second.ints.size() != 1 ||
        !ports.emplace(column->second.ints[0], slots[0].variables[0]).second) {
      throw InvalidArgument("each {} must have one variable and a column of its own",
                            operation.type);
    }
  }

  const proto::ProgramDesc& desc_;
  Program program_;
  std::set<int> read_;
  // By column.
  std::map<int64_t, std::string> feeds_, fetches_;
};

}  // namespace

Program ReadProgramDesc(std::string_view bytes) {
  proto::ProgramDesc desc;
  if (!Parse(bytes, desc) || desc.blocks().empty()) {
    throw InvalidArgument("it is not a Paddle program, or is cut short");
  }
  return Reader(desc).Read();
}

Type ReadTensorDesc(std::string_view bytes) {
  proto::TensorDesc desc;
  if (!Parse(bytes, desc)) throw InvalidArgument("its description is damaged");
  return TypeOf(desc);
}

}  // namespace tenon::paddle
