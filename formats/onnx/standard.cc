#include "formats/onnx/standard.h"

#include <llvm/ADT/StringMap.h>
#include <onnx/defs/parser.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <climits>
#include <map>
#include <mutex>
#include <span>

#include "formats/onnx/codec.h"
#include "ir/model.h"
#include "ops/op_def.h"
#include "ops/op_registry.h"
#include "support/fork.h"
#include "support/make_error.h"

// libonnx defines GetOpSchema<Name_Onnx_verN>() for each version of each operator.
#define TENON_EACH(f, name, version, ...) \
  f(name, version) __VA_OPT__(TENON_EACH_AGAIN TENON_PARENTHESES(f, name, __VA_ARGS__))
#define TENON_EACH_AGAIN() TENON_EACH
#define TENON_PARENTHESES ()
#define TENON_RESCAN_4(...) TENON_RESCAN(TENON_RESCAN(TENON_RESCAN(TENON_RESCAN(__VA_ARGS__))))
#define TENON_RESCAN(...) __VA_ARGS__
#define TENON_OPERATOR(name, ...) \
  TENON_RESCAN_4(TENON_RESCAN_4(TENON_RESCAN_4(TENON_EACH(TENON_VERSION, name, __VA_ARGS__))))

namespace onnx {
#define TENON_VERSION(name, version) class ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(Onnx, version, name);
#include "formats/onnx/operator_versions.inc"
#undef TENON_VERSION
}  // namespace onnx

namespace tenon::onnx_format {
namespace {

constexpr size_t kMaxInferenceConstantBytes = 1 << 16;
constexpr int kMaxTextNesting = 400;

struct Version {
  std::string_view name;
  int64_t number;
  onnx::OpSchema (*build)();
};

// In order of name, then of version.
constexpr Version kVersions[] = {
#define TENON_VERSION(name, version) \
  {#name, version,                   \
   onnx::GetOpSchema<onnx::ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(Onnx, version, name)>},
#include "formats/onnx/operator_versions.inc"  // NOLINT(readability-duplicate-include)
#undef TENON_VERSION
};

std::span<const Version> VersionsOf(std::string_view op) {
  static const auto kByName = [] {
    llvm::StringMap<std::span<const Version>> by_name;
    for (const Version& version : kVersions) {
      std::span<const Version>& run = by_name[version.name];
      run = {run.empty() ? &version : run.data(), run.size() + 1};
    }
    return by_name;
  }();
  return kByName.lookup(op);
}

const Version* FindVersion(std::string_view op, int64_t opset) {
  const Version* found = nullptr;
  for (const Version& version : VersionsOf(op)) {
    if (version.number <= opset) found = &version;
  }
  return found;
}

Schema::Parameter Summarize(const onnx::OpSchema::FormalParameter& formal) {
  Schema::Parameter parameter{formal.GetName(),
                              formal.GetIsHomogeneous() ? formal.GetTypeStr() : "",
                              formal.GetOption() == onnx::OpSchema::Optional};
  for (const onnx::DataType name : formal.GetTypes()) {
    // Such as "optional(seq(tensor(float)))".
    const size_t start = name->rfind('(') + 1;
    const int32_t dtype =
        onnx::PrimitiveTypeNameMap::Lookup(name->substr(start, name->find(')') - start));
    const bool sequence = name->find("seq(") != std::string::npos;
    parameter.dtypes[name->starts_with("optional(")][sequence] |= 1U
                                                                  << static_cast<unsigned>(dtype);
  }
  return parameter;
}

Schema::Attr Summarize(const onnx::OpSchema::Attribute& formal) {
  static const std::map<int, Attribute::Kind> kKinds = {
      {onnx::AttributeProto::INT, Attribute::Kind::kInt},
      {onnx::AttributeProto::FLOAT, Attribute::Kind::kFloat},
      {onnx::AttributeProto::STRING, Attribute::Kind::kString},
      {onnx::AttributeProto::INTS, Attribute::Kind::kInts},
      {onnx::AttributeProto::FLOATS, Attribute::Kind::kFloats},
      {onnx::AttributeProto::STRINGS, Attribute::Kind::kStrings},
      {onnx::AttributeProto::TENSOR, Attribute::Kind::kTensor}};
  Schema::Attr attribute;
  attribute.name = formal.name;
  attribute.required = formal.required;
  if (kKinds.contains(formal.type)) attribute.kind = kKinds.at(formal.type);
  if (formal.default_value.has_type()) {
    const std::string encoded = formal.default_value.SerializeAsString();
    attribute.default_value = DecodeAttribute(ParseAttribute(encoded), TensorReader());
  }
  return attribute;
}

Schema Summarize(const onnx::OpSchema& full) {
  const auto limit = [](int count) { return count == INT_MAX ? kVariadic : size_t(count); };
  Schema schema;
  schema.name = full.Name();
  schema.version = full.since_version();
  schema.deprecated = full.deprecated();
  schema.random = schema.name.starts_with("Random") || schema.name == "Bernoulli" ||
                  schema.name == "Multinomial" || schema.name == "Dropout";
  schema.has_function = full.HasFunction() || full.HasContextDependentFunction();
  schema.min_inputs = full.min_input();
  schema.max_inputs = limit(full.max_input());
  schema.min_outputs = full.min_output();
  schema.max_outputs = limit(full.max_output());
  for (const auto& input : full.inputs()) schema.inputs.push_back(Summarize(input));
  for (const auto& output : full.outputs()) schema.outputs.push_back(Summarize(output));
  std::map<std::string_view, const onnx::OpSchema::Attribute*> by_name;
  for (const auto& [name, attribute] : full.attributes()) by_name[name] = &attribute;
  for (const auto& [name, attribute] : by_name) {
    if (attribute->type == onnx::AttributeProto::GRAPH) {
      schema.has_graphs = true;
    } else {
      schema.attributes.push_back(Summarize(*attribute));
    }
  }
  return schema;
}

struct Built {
  onnx::OpSchema full;
  Schema summary;
};

const Built* Build(std::string_view op, int64_t opset) {
  static ForkSafeMutex mutex;
  static std::map<const Version*, const Built*>& cache =
      *new std::map<const Version*, const Built*>;
  const Version* version = FindVersion(op, opset);
  if (!version) return nullptr;
  const std::scoped_lock lock(mutex);
  const Built*& slot = cache[version];
  if (!slot) {
    auto* built = new Built{version->build(), {}};
    built->full.Finalize();
    built->summary = Summarize(built->full);
    slot = built;
  }
  return slot;
}

template <typename Proto>
Proto AsProto(const std::string& encoded) {
  Proto proto;
  TENON_CHECK(proto.ParseFromString(encoded));
  return proto;
}

// A node as libonnx's inference and function builders see it.
class NodeView final : public onnx::InferenceContext, public onnx::FunctionBodyBuildContext {
 public:
  NodeView(const Node& node, const Schema& schema) : outputs_(node.outputs().size()) {
    for (const Schema::Attr& formal : schema.attributes) {
      const Attribute* value = node.FindAttr(formal.name);
      if (!value && formal.default_value) value = &*formal.default_value;
      if (value) {
        attributes_[formal.name] =
            AsProto<onnx::AttributeProto>(EncodeAttribute(formal.name, *value).ToString());
      }
    }
  }

  void AddOperand(const Type* type, const Tensor* constant) {
    Input& input = inputs_.emplace_back();
    input.present = type != nullptr;
    if (type) input.type = AsProto<onnx::TypeProto>(EncodeType(*type));
    if (constant && constant->byte_size() <= kMaxInferenceConstantBytes) {
      input.data = AsProto<onnx::TensorProto>(EncodeTensor("", *constant).ToString());
    }
  }

  bool IsTyped() const {
    return std::all_of(inputs_.begin(), inputs_.end(), [](const Input& input) {
      return !input.present || input.type.value_case() != onnx::TypeProto::VALUE_NOT_SET;
    });
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    const auto found = attributes_.find(name);
    return found == attributes_.end() ? nullptr : &found->second;
  }
  size_t getNumInputs() const override { return inputs_.size(); }
  size_t getNumOutputs() const override { return outputs_.size(); }
  bool hasInput(size_t i) const override { return i < inputs_.size() && inputs_[i].present; }
  bool hasInput(int i) const override { return hasInput(size_t(i)); }
  bool hasOutput(size_t i) override { return i < outputs_.size(); }
  bool hasOutput(int i) const override { return size_t(i) < outputs_.size(); }
  const onnx::TypeProto* getInputType(size_t i) const override {
    return hasInput(i) ? &inputs_[i].type : nullptr;
  }
  const onnx::TypeProto* getInputType(int i) const override { return getInputType(size_t(i)); }
  const onnx::TensorProto* getInputData(size_t i) const override {
    return hasInput(i) && inputs_[i].data.has_data_type() ? &inputs_[i].data : nullptr;
  }
  onnx::TypeProto* getOutputType(size_t i) override { return &outputs_.at(i); }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string&) override {
    return nullptr;
  }
  const onnx::SparseTensorProto* getInputSparseData(size_t) const override { return nullptr; }
  const onnx::TensorShapeProto* getSymbolicInput(size_t) const override { return nullptr; }

 private:
  struct Input {
    bool present = false;
    onnx::TypeProto type;
    onnx::TensorProto data;
  };

  std::map<std::string, onnx::AttributeProto> attributes_;
  std::vector<Input> inputs_;
  std::vector<onnx::TypeProto> outputs_;
};

// libonnx's inference of some operators reads out of bounds, or divides by zero, on a malformed
// node. That of these checks what it is given.
bool InfersSafely(const Node& node) {
  constexpr std::string_view kSafe[] = {"Concat",  "Expand", "Flatten",   "Gather",
                                        "Gemm",    "MatMul", "Reshape",   "Softmax",
                                        "Squeeze", "Tile",   "Transpose", "Unsqueeze"};
  const std::string& op = node.op().name;
  const OpDef* def = node.graph().model().ops().Find(op);
  return std::ranges::count(kSafe, op) != 0 || op.starts_with("Reduce") ||
         (def && def->Has(Trait::kElementwise));
}

// As much of a node as its schema checks.
onnx::NodeProto FormOf(const Node& node) {
  onnx::NodeProto proto;
  proto.set_op_type(node.op().name);
  for (const Value* input : node.inputs()) proto.add_input(input ? "given" : "");
  for (const Value* output : node.outputs()) proto.add_output(output->name());
  for (const auto& [name, value] : node.attributes()) {
    *proto.add_attribute() = AsProto<onnx::AttributeProto>(EncodeAttribute(name, value).ToString());
  }
  for (const std::unique_ptr<Graph>& body : node.bodies()) {
    onnx::AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(body->role());
    attribute.set_type(onnx::AttributeProto::GRAPH);
    attribute.mutable_g();
  }
  return proto;
}

// libonnx's parser recurses on brackets, with no limit of its own.
void CheckNesting(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '#') at = std::min(text.find('\n', at), text.size());
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    }
    if (c == '(' || c == '{') ++depth;
    if ((c == ')' || c == '}') && depth > 0) --depth;
    if (depth > kMaxTextNesting) {
      throw ResourceExhausted("brackets nest more than {} deep", kMaxTextNesting);
    }
  }
}

template <typename Proto>
std::string ParseText(std::string_view text) {
  CheckNesting(text);
  const std::string terminated(text);
  onnx::OnnxParser parser(terminated.c_str());
  Proto proto;
  std::string fault;
  try {
    const auto status = parser.Parse(proto);
    if (!parser.EndOfInput()) fault = "something follows the last '}'";
    if (!status.IsOK()) fault = status.ErrorMessage();
  } catch (const std::exception& error) {
    fault = error.what();
  }
  if (!fault.empty()) throw InvalidArgument("not valid ONNX text: {}", fault);
  return proto.SerializeAsString();
}

}  // namespace

bool Schema::Parameter::Allows(const Type& type) const {
  if (type.kind == Type::Kind::kUnknown) return true;
  const uint32_t allowed = dtypes[type.optional][type.kind == Type::Kind::kSequence];
  if (type.dtype == DType::kUnknown) return allowed != 0;
  return (allowed >> static_cast<unsigned>(type.dtype) & 1U) != 0;
}

const Schema::Attr* Schema::FindAttr(std::string_view attribute) const {
  const auto found = std::find_if(attributes.begin(), attributes.end(),
                                  [&](const Attr& known) { return known.name == attribute; });
  return found == attributes.end() ? nullptr : &*found;
}

int64_t OperatorVersion(std::string_view op, int64_t opset) {
  const Version* version = FindVersion(op, opset);
  return version ? version->number : 0;
}

int64_t FirstVersion(std::string_view op) {
  const std::span<const Version> versions = VersionsOf(op);
  return versions.empty() ? 0 : versions.front().number;
}

const Schema* FindSchema(std::string_view op, int64_t opset) {
  const Built* built = Build(op, opset);
  return built ? &built->summary : nullptr;
}

void InferAsStandard(TypeContext& context) {
  const Built& built = *Build(context.node().op().name, kNewestOpset);
  NodeView view(context.node(), built.summary);
  for (size_t i = 0; i < context.input_count(); ++i) {
    view.AddOperand(context.Has(i) ? &context.In(i) : nullptr, context.Constant(i));
  }
  if (!view.IsTyped()) return;
  try {
    built.full.GetTypeAndShapeInferenceFunction()(view);
    // This also gives a result the element type that its constraint shares with an operand.
    built.full.CheckInputOutputType(view);
  } catch (const std::exception& error) {
    throw InvalidArgument("{}", error.what());
  }
  for (size_t i = 0; i < context.output_count(); ++i) {
    context.Set(i, DecodeType(view.getOutputType(i)->SerializeAsString()));
  }
}

bool FailsStandardChecks(const Node& node, int64_t version, bool with_shapes) {
  const Built& built = *Build(node.op().name, version);
  try {
    built.full.Verify(FormOf(node));
    NodeView view(node, built.summary);
    for (const Value* input : node.inputs()) {
      Type type = input ? input->type() : Type();
      if (!with_shapes && input && !input->constant()) type.shape.reset();
      view.AddOperand(input ? &type : nullptr, input ? input->constant() : nullptr);
    }
    if (!view.IsTyped()) return false;
    built.full.CheckInputOutputType(view);
    if (InfersSafely(node)) built.full.GetTypeAndShapeInferenceFunction()(view);
  } catch (const std::exception&) {
    return true;
  }
  return false;
}

std::optional<std::string> StandardFunction(const Node& node) {
  const Built* built = Build(node.op().name, kNewestOpset);
  if (!built || built->summary.has_graphs) return std::nullopt;
  const onnx::OpSchema& schema = built->full;
  if (schema.HasFunction()) {
    return schema.GetFunction(schema.function_opset_versions().back())->SerializeAsString();
  }
  if (!schema.HasContextDependentFunction()) return std::nullopt;
  NodeView view(node, built->summary);
  for (const Value* input : node.inputs())
    view.AddOperand(input ? &input->type() : nullptr, nullptr);
  onnx::FunctionProto function;
  try {
    const int version = schema.context_dependent_function_opset_versions().back();
    if (!view.IsTyped() || !schema.BuildContextDependentFunction(view, function, version)) {
      return std::nullopt;
    }
  } catch (const std::exception& error) {
    throw Unimplemented("the standard has no body for this {}: {}", schema.Name(), error.what());
  }
  return function.SerializeAsString();
}

std::string ParseModelText(std::string_view text) { return ParseText<onnx::ModelProto>(text); }

std::string ParseFunctionText(std::string_view text) {
  return ParseText<onnx::FunctionProto>(text);
}

}  // namespace tenon::onnx_format
