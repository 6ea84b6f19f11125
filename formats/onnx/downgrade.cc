#include "formats/onnx/downgrade.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "formats/onnx/operator_changes.h"
#include "formats/onnx/standard.h"
#include "formats/onnx/upgrade.h"
#include "support/make_error.h"

namespace tenon::onnx_format {
namespace {

constexpr int64_t kFirstOpsetWithNegativeAxes = 11;

// Runtimes accept negative axes in the old opsets too, so those of an unknown rank are left.
void CountAxesFromTheFront(Editor& e) {
  const std::vector<const Value*>& outputs = e.spelling.outputs;
  const bool of_result = e.spelling.op == "Unsqueeze" || e.spelling.op == "OneHot";
  const int64_t rank = of_result && !outputs.empty() ? outputs[0]->rank() : e.TypeOf(0).rank();
  if (rank < 0) return;
  if (const int64_t axis = e.Get("axis", 0).AsInt(); axis < 0) e.Set("axis", axis + rank);
  Ints axes = e.Get("axes", Ints()).AsInts();
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  if (!axes.empty()) e.Set("axes", axes);
}

// An attribute that came later may be left out if it has its default, which is the old behaviour.
void FitAttributes(Editor& e, std::string_view newest_name, const Schema& schema) {
  std::vector<std::string> later;
  for (const auto& [name, value] : e.spelling.attributes) {
    if (schema.FindAttr(name) || name.starts_with("__")) continue;
    const Schema::Attr* newest = FindSchema(newest_name, kNewestOpset)->FindAttr(name);
    if (!newest || newest->default_value != value) {
      e.Require(false, Format("it has no attribute '{}'", name));
    }
    later.push_back(name);
  }
  for (const std::string& name : later) e.Erase(name);
}

// Returns the schema that the spelling then suits, as far as its attributes go; null if none.
const Schema* Edit(Editor& e) {
  const std::string newest_name = e.spelling.op;
  const int64_t version = OperatorVersion(newest_name, e.opset);
  if (e.opset < kFirstModernOpset && version != OperatorVersion(newest_name, kFirstModernOpset)) {
    e.Require(!NeedsUpgrade(newest_name, version) && newest_name != "Gemm",
              "tenon does not write that form");
  }
  UndoChanges(newest_name, e);
  const Schema* schema = FindSchema(e.spelling.op, e.opset);
  if (!schema || schema->deprecated) {
    e.verdict = Verdict::No("there is no such operator");
    return nullptr;
  }
  if (e.opset < kFirstOpsetWithNegativeAxes) CountAxesFromTheFront(e);
  FitAttributes(e, newest_name, *schema);
  return schema;
}

// Checks the types of a node's operands and results against their constraints.
class TypeChecker {
 public:
  explicit TypeChecker(Editor& editor) : editor_(editor) {}

  void Check(const std::vector<Schema::Parameter>& parameters, size_t index, const Type& type) {
    const Schema::Parameter& parameter = parameters[std::min(index, parameters.size() - 1)];
    if (!parameter.Allows(type)) {
      editor_.Require(false, Format("its '{}' cannot be {}", parameter.name, ToString(type)));
    }
    if (parameter.constraint.empty() || type.dtype == DType::kUnknown) return;
    const DType bound = bound_.try_emplace(parameter.constraint, type.dtype).first->second;
    if (bound != type.dtype) {
      editor_.Require(false, Format("its '{}' would have to be {}, not {}", parameter.name,
                                    ToString(bound), ToString(type.dtype)));
    }
  }

 private:
  Editor& editor_;
  std::map<std::string_view, DType> bound_;
};

void FitOperands(Editor& e, const Schema& schema, TypeChecker& types) {
  std::vector<Spelling::Operand>& inputs = e.spelling.inputs;
  while (!inputs.empty() && !inputs.back().present()) inputs.pop_back();
  if (inputs.size() < schema.min_inputs) inputs.resize(schema.min_inputs);
  if (inputs.size() > schema.max_inputs) {
    return e.Require(false, Format("it takes at most {} operands", schema.max_inputs));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].present()) {
      types.Check(schema.inputs, i, e.Input(i) ? e.Input(i)->type() : e.TypeOf(i));
    } else if (i < schema.inputs.size() && !schema.inputs[i].optional) {
      e.Require(false, Format("its '{}' is required", schema.inputs[i].name));
    }
  }
}

void FitResults(Editor& e, const Schema& schema, TypeChecker& types) {
  std::vector<const Value*>& outputs = e.spelling.outputs;
  // In training mode, the standard's inference wants all of BatchNormalization's results.
  const bool keep_all = outputs.size() == 1 || e.Get("training_mode", 0) != 0;
  for (size_t i = 0; i < outputs.size() && !keep_all; ++i) {
    const bool optional =
        i < schema.outputs.size() ? schema.outputs[i].optional : schema.max_outputs != kVariadic;
    if (optional && outputs[i]->use_count() == 0 && !outputs[i]->has_source_name()) {
      outputs[i] = nullptr;
    }
  }
  while (outputs.size() > 1 && !outputs.back()) outputs.pop_back();
  if (outputs.size() > schema.max_outputs) {
    return e.Require(false, Format("it has at most {} results", schema.max_outputs));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) types.Check(schema.outputs, i, outputs[i]->type());
  }
}

}  // namespace

Verdict Downgrade(const Node& node, int64_t opset, Spelling& spelling) {
  spelling = {
      node.op().name, {}, node.attributes(), {node.outputs().begin(), node.outputs().end()}};
  for (const Value* input : node.inputs()) spelling.inputs.push_back({input});
  const std::map<std::string, int64_t>& opsets = node.graph().model().info().opsets;
  Editor editor(spelling, opset, opsets.contains("") ? opsets.at("") : kNewestOpset);
  const Schema* schema = Edit(editor);
  if (!editor.verdict) return editor.verdict;
  TypeChecker types(editor);
  FitOperands(editor, *schema, types);
  FitResults(editor, *schema, types);
  return editor.verdict;
}

Verdict CanDowngrade(std::string_view op, DType dtype, const Attributes& attributes,
                     int64_t opset) {
  Spelling spelling{std::string(op), {}, attributes};
  Editor editor(spelling, opset);
  const Schema* schema = Edit(editor);
  if (!editor.verdict || schema->inputs.empty()) return editor.verdict;
  const Schema::Parameter& first = schema->inputs.front();
  if (!first.Allows(Type::OfSequence(dtype, std::nullopt))) {
    TypeChecker(editor).Check(schema->inputs, 0, Type::OfTensor(dtype, std::nullopt));
  }
  const Attribute* to = op == "Cast" ? attributes.Find("to") : nullptr;
  if (to) {
    const Type result = Type::OfTensor(DTypeFromNumber(to->AsInt()), std::nullopt);
    TypeChecker(editor).Check(schema->outputs, 0, result);
  }
  return editor.verdict;
}

Tensor KnownContents(const Value* value) {
  if (!value) return {};
  if (value->constant()) return *value->constant();
  const Type& type = value->type();
  const std::optional<Ints> shape = type.FixedShape();
  const std::optional<Ints> numbers = type.elements ? ToNumbers(*type.elements) : std::nullopt;
  if (!shape || !IsComputable(type.dtype)) return {};
  if (ElementCount(*shape) == 0) return Tensor::Zeros(type.dtype, *shape);
  return numbers ? Tensor::FromInts(type.dtype, *shape, *numbers) : Tensor();
}

}  // namespace tenon::onnx_format
