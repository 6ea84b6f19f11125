#include "formats/onnx/function_text.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "formats/onnx/codec.h"
#include "formats/onnx/constant_value.h"
#include "formats/onnx/downgrade.h"
#include "formats/onnx/held_over.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/standard.h"
#include "formats/onnx/upgrade.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

using onnx_format::FindSchema;
using onnx_format::kFirstModernOpset;
using onnx_format::kNewestOpset;
using onnx_format::Schema;

// One way to write an operator.
struct Form {
  OpDef::Count inputs;
  OpDef::Count outputs;
  std::vector<OpDef::AttrSpec> attributes;
};

Form FormOf(const OpDef& def) {
  return {def.input_count(), def.output_count(), def.attribute_specs()};
}

std::optional<Form> FormAt(const std::string& op, int64_t opset) {
  const Schema* schema = FindSchema(op, opset);
  if (!schema || schema->deprecated) return std::nullopt;
  OpDef def(op);
  return FormOf(onnx_format::CopyForm(def, *schema));
}

// The text syntax takes `alpha = 1` for an integer.
Attribute Widened(const Attribute& value, Attribute::Kind kind) {
  if (kind == Attribute::Kind::kFloat && value.kind() == Attribute::Kind::kInt)
    return static_cast<float>(value.AsInt());
  if (kind == Attribute::Kind::kFloats && value.kind() == Attribute::Kind::kInts)
    return std::vector<float>(value.AsInts().begin(), value.AsInts().end());
  return value;
}

// Why `node` does not have that form, if it does not.
std::optional<Error> Misfit(const WrittenNode& node, const Form& form) {
  std::vector<std::string> known;
  for (const OpDef::AttrSpec& spec : form.attributes) known.push_back(spec.name);
  std::vector<std::string> given;
  for (const auto& [name, value] : node.attributes) given.push_back(name);
  for (const auto& [name, reference] : node.references) given.push_back(name);
  for (const std::string& name : given) {
    if (std::find(known.begin(), known.end(), name) == known.end()) {
      return InvalidArgument("{} has no attribute '{}'", node.id(), name)
          .WithHint(DidYouMean(name, known));
    }
  }
  if (node.inputs.size() < form.inputs.min || node.inputs.size() > form.inputs.max)
    return InvalidArgument("{} does not take {} operands", node.id(), node.inputs.size());
  if (node.ReadsList() && !node.IsRepeated() && form.inputs.max != kVariadic) {
    return InvalidArgument("{} does not take a list of operands", node.id())
        .WithHint("For a node for each value, make its result a list too: ys... = Relu(xs...)");
  }
  if (IsListName(node.outputs[0]) && !node.IsRepeated() && form.outputs.max != kVariadic)
    return InvalidArgument("{} does not give a list of results", node.id());
  if (node.outputs.size() < form.outputs.min || node.outputs.size() > form.outputs.max)
    return InvalidArgument("{} does not give {} results", node.id(), node.outputs.size());
  for (const auto& [name, kind, required] : form.attributes) {
    const Attribute* value = node.attributes.Find(name);
    if (value && Widened(*value, kind).kind() != kind) {
      return InvalidArgument("attribute '{}' of {} should be {}, not {}", name, node.id(),
                             ToString(kind), ToString(value->kind()));
    }
    if (required && !value && !node.references.contains(name)) {
      return InvalidArgument("{} needs its attribute '{}'", node.id(), name)
          .WithHint("Give it a value, or bind it as in <axis: int = @a>.");
    }
  }
  return std::nullopt;
}

// `preferred` if that opset allows the spelling, else the newest that does.
int64_t OpsetOfSpelling(const WrittenNode& node, int64_t preferred) {
  if (const auto form = FormAt(node.name, preferred); form && !Misfit(node, *form))
    return preferred;
  std::optional<Error> newest_misfit;
  for (int64_t opset = kNewestOpset; opset >= kFirstModernOpset; --opset) {
    const std::optional<Form> form = FormAt(node.name, opset);
    if (!form) continue;
    const std::optional<Error> misfit = Misfit(node, *form);
    if (!misfit) return opset;
    if (!newest_misfit) newest_misfit = misfit;
  }
  throw newest_misfit.value_or(Unimplemented("{} is in no opset that rules read", node.name));
}

bool IsStandard(const WrittenNode& node) {
  return node.domain.empty() && onnx_format::FirstVersion(node.name) != 0;
}

void CheckOperator(WrittenNode& node, const OpRegistry& ops) {
  if (node.outputs.size() > 1 && std::ranges::any_of(node.outputs, IsListName))
    throw InvalidArgument("a list must be the only result of {}", node.id());
  if (node.IsChain()) {
    if (node.inputs.size() == 1 && node.outputs.size() == 1 && !node.ReadsList() &&
        !IsListName(node.outputs[0]) && node.references.empty()) {
      return;
    }
    throw InvalidArgument("a Chain takes one value, gives one, and binds no attribute");
  }
  Form form;
  if (IsStandard(node)) {
    form = *FormAt(node.name, OpsetOfSpelling(node, kNewestOpset));
  } else {
    const bool must_exist = node.domain.empty() || node.domain == "tenon";
    const OpDef* def = must_exist ? &ops.Get(node.id()) : ops.Find(node.id());
    if (!def || def->Has(Trait::kOpaque)) return;
    form = FormOf(*def);
    if (const std::optional<Error> misfit = Misfit(node, form)) throw Error(*misfit);
  }
  for (const OpDef::AttrSpec& spec : form.attributes) {
    if (const Attribute* value = node.attributes.Find(spec.name))
      node.attributes.Set(spec.name, Widened(*value, spec.kind));
  }
}

WrittenNode ToWritten(const onnx_format::NodeProto& proto, const OpRegistry& ops) {
  WrittenNode node = {std::string(proto.domain),
                      std::string(proto.op_type),
                      {proto.inputs.begin(), proto.inputs.end()},
                      {proto.outputs.begin(), proto.outputs.end()}};
  node.label = proto.name;
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  if (node.outputs.empty()) throw InvalidArgument("{} has no result", node.id());
  for (const onnx_format::AttributeProto& attribute : proto.attributes) {
    std::string name(attribute.name);
    if (attribute.kind == onnx_format::AttributeProto::Kind::kGraph || !attribute.graphs.empty())
      throw Unimplemented("{} has a nested graph, which a rule cannot hold", node.id());
    if (node.attributes.Find(name) || node.references.contains(name))
      throw InvalidArgument("{} has the attribute '{}' twice", node.id(), name);
    if (attribute.reference.empty()) {
      node.attributes.Set(name, onnx_format::DecodeAttribute(attribute, {}));
    } else {
      node.references.emplace(std::move(name), attribute.reference);
    }
  }
  CheckOperator(node, ops);
  if (node.IsConstant() && proto.attributes.size() != 1)
    throw InvalidArgument("the Constant '{}' must have exactly one attribute", node.outputs[0]);
  if (node.IsConstant() && node.references.empty()) WrittenConstant(node.attributes);
  return node;
}

void CheckNamesAreDefined(const WrittenFunction& function) {
  std::vector<std::string> defined = function.inputs;
  const auto check = [&](const std::string& name) {
    if (std::find(defined.begin(), defined.end(), name) == defined.end())
      throw NotFound("nothing defines '{}'", name).WithHint(DidYouMean(name, defined));
  };
  for (const WrittenNode& node : function.nodes) {
    for (const std::string& input : node.inputs) {
      if (!input.empty()) check(input);
    }
    for (const std::string& output : node.outputs) {
      if (!output.empty()) defined.push_back(output);
    }
  }
  for (const std::string& output : function.outputs) check(output);
}

// ONNX's parser takes the name of a list only in quotes.
std::string QuoteListNames(std::string_view text) {
  std::string quoted;
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    end = start + 1;
    if (text[start] == '"') {
      while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
      ++end;
    } else if (text[start] == '#') {
      end = std::min(text.find('\n', start), text.size());
    } else if (llvm::isAlpha(text[start]) || text[start] == '_') {
      while (end < text.size() && (llvm::isAlnum(text[end]) || text[end] == '_')) ++end;
      if (text.substr(end).starts_with("...")) {
        end += 3;
        quoted += Format("\"{}\"", text.substr(start, end - start));
        continue;
      }
    }
    quoted += text.substr(start, end - start);
  }
  return quoted;
}

}  // namespace

WrittenFunction ParseFunctionBody(std::string_view text, const OpRegistry& ops) {
  const std::string encoded = onnx_format::ParseFunctionText("f " + QuoteListNames(text));
  const onnx_format::FunctionProto proto = onnx_format::ParseFunction(encoded);
  for (const onnx_format::ValueInfoProto& typed : proto.body.value_infos) {
    throw InvalidArgument("'{}' is given a type", typed.name)
        .WithHint("Write names alone, and test types in 'where'.");
  }
  WrittenFunction function;
  for (const auto& input : proto.body.inputs) function.inputs.emplace_back(input.name);
  for (const auto& output : proto.body.outputs) function.outputs.emplace_back(output.name);
  for (const auto& node : proto.body.nodes) function.nodes.push_back(ToWritten(node, ops));
  CheckNamesAreDefined(function);
  return function;
}

void DefineOperatorsOf(const WrittenFunction& function, OpRegistry& ops) {
  for (const WrittenNode& node : function.nodes) {
    if (node.IsConstant() || node.IsChain() || ops.Find(node.id())) continue;
    if (IsStandard(node)) {
      onnx_format::DefineNewest(node.name, ops);
    } else {
      onnx_format::AnyForm(ops.Add(node.id())).With(Trait::kOpaque);
    }
  }
}

Tensor WrittenConstant(const Attributes& attributes) {
  return onnx_format::ConstantValue(attributes, {});
}

WrittenOperator::WrittenOperator(const WrittenNode& node, const Model& model) : name_(node.name) {
  Form form = {{0, kVariadic}, {0, kVariadic}, {}};
  if (IsStandard(node)) {
    const auto own = model.info().opsets.find("");
    opset_ = OpsetOfSpelling(node, own == model.info().opsets.end()
                                       ? kNewestOpset
                                       : std::max(own->second, kFirstModernOpset));
    version_ = onnx_format::OperatorVersion(name_, opset_);
    ids_ = {std::string(onnx_format::NewestName(name_)), onnx_format::HeldOverId(name_, version_)};
    form = *FormAt(name_, opset_);
  } else {
    // The model's own function goes before any other operator of its name.
    const std::string local = node.id() + std::string(onnx_format::kLocalMark);
    ids_ = {model.ops().Find(local) ? local : node.id()};
    if (const OpDef* def = model.ops().Find(ids_[0])) form = FormOf(*def);
  }
  variadic_operands_ = form.inputs.max == kVariadic;
  variadic_results_ = form.outputs.max == kVariadic;
}

size_t WrittenOperator::OperandPosition(size_t index) const {
  const bool scales_come_second = ids_[0] == "Resize" && version_ <= 10;
  return scales_come_second && index == 1 ? 2 : index;
}

bool WrittenOperator::DropsWhenEmpty(size_t index) const {
  return ids_[0] == "Resize" && version_ > 10 && (index == 1 || index == 2);
}

Verdict WrittenOperator::Spell(const Node& node, WrittenForm& form) const {
  form = {{}, node.attributes(), node.op().defaults};
  if (!node.Is(ids_[0]) || opset_ == 0 || !onnx_format::NeedsUpgrade(name_, version_)) {
    for (const Value* input : node.inputs()) form.operands.push_back(input != nullptr);
    return true;
  }
  onnx_format::Spelling spelling;
  if (const Verdict verdict = onnx_format::Downgrade(node, opset_, spelling); !verdict) {
    return Verdict::No(
        Format("{} has no spelling in opset {}: {}", Describe(node), opset_, verdict.reason()));
  }
  for (const auto& input : spelling.inputs) form.operands.push_back(input.value != nullptr);
  form.attributes = std::move(spelling.attributes);
  form.defaults = {};
  for (const Schema::Attr& attribute : FindSchema(name_, opset_)->attributes) {
    if (attribute.default_value) form.defaults.Set(attribute.name, *attribute.default_value);
  }
  return true;
}

Node& WrittenOperator::Emit(GraphBuilder& builder, Values inputs, Attributes attributes,
                            size_t results) const {
  onnx_format::Draft draft = {name_, std::move(inputs), std::move(attributes), results, results};
  const bool current = opset_ == 0 || onnx_format::Upgrade(draft, version_, builder);
  const OpDef* def = builder.model().ops().Find(ids_[current ? 0 : 1]);
  if (!def) throw Unimplemented("{} of opset {} has no counterpart in the newest", name_, opset_);
  return builder.EmitNode({.op = def,
                           .inputs = std::move(draft.inputs),
                           .attributes = std::move(draft.attributes),
                           .output_count = draft.output_count});
}

}  // namespace tenon
