#include "ops/infer.h"

#include <algorithm>
#include <utility>

#include "ir/mutation.h"
#include "ops/op_def.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

// A body is typed again until its inputs settle, which for nested loops multiplies. Past either
// limit its inputs keep only their element types.
constexpr int kMaxBodyRounds = 8;
constexpr int kMaxRetypedNesting = 4;

void CheckCount(size_t count, OpDef::Count allowed, std::string_view what) {
  if (count >= allowed.min && count <= allowed.max) return;
  const std::string range = allowed.min == allowed.max ? Format("{}", allowed.min)
                            : allowed.max == kVariadic
                                ? Format("at least {}", allowed.min)
                                : Format("{} to {}", allowed.min, allowed.max);
  throw InvalidArgument("it has {} {}, but takes {}", count, what, range);
}

void CheckAttributes(const Node& node, const OpDef& def) {
  const std::vector<OpDef::AttrSpec>& specs = def.attribute_specs();
  for (const auto& [name, value] : node.attributes()) {
    const auto spec = std::find_if(specs.begin(), specs.end(),
                                   [&](const OpDef::AttrSpec& s) { return s.name == name; });
    // As in ONNX's checker, a leading "__" marks a tool's private attribute.
    if (spec == specs.end() && !name.starts_with("__")) {
      std::vector<std::string> names;
      for (const OpDef::AttrSpec& known : specs) names.push_back(known.name);
      throw InvalidArgument("it has no attribute '{}'", name).WithHint(DidYouMean(name, names));
    }
    if (spec != specs.end() && spec->kind != value.kind()) {
      throw InvalidArgument("attribute '{}' is {}, but should be {}", name, ToString(value.kind()),
                            ToString(spec->kind));
    }
  }
  for (const OpDef::AttrSpec& spec : specs) {
    if (spec.required) node.Attr(spec.name);
  }
}

void InferNode(Node& node, int retyped_nesting);

void InferNodes(const Graph& graph, int retyped_nesting) {
  for (Node& node : graph.nodes()) InferNode(node, retyped_nesting);
}

void InferBody(const Node& node, Graph& body, int retyped_nesting) {
  const OpDef::BodyRule& rule = Def(node).body_rule();
  if (!rule || body.inputs().empty()) return InferNodes(body, retyped_nesting);

  const std::vector<Operand> operands = OperandsOf(node);
  TypeContext context(node, operands);
  std::vector<Type> types = rule(context, body, /*typed=*/false);
  if (types.size() != body.inputs().size()) {
    throw InvalidArgument("its nested graph '{}' has {} inputs, but is given {}", body.role(),
                          body.inputs().size(), types.size());
  }
  for (int round = 0;; ++round) {
    const bool give_up = round == kMaxBodyRounds || retyped_nesting >= kMaxRetypedNesting;
    for (size_t i = 0; i < types.size(); ++i) {
      if (give_up) types[i].shape = types[i].elements = std::nullopt;
      Mutation::SetType(*body.inputs()[i], types[i]);
    }
    InferNodes(body, retyped_nesting + 1);
    if (give_up) return;
    std::vector<Type> next = rule(context, body, /*typed=*/true);
    if (std::equal(types.begin(), types.end(), next.begin(), next.end(), Identical)) return;
    types = std::move(next);
  }
}

void InferNode(Node& node, int retyped_nesting) {
  std::vector<Type> types(node.outputs().size());
  try {
    for (const std::unique_ptr<Graph>& body : node.bodies()) {
      try {
        InferBody(node, *body, retyped_nesting);
      } catch (const Error& error) {
        throw error.At(Describe(node));
      }
    }
    if (Has(node, Trait::kOpaque)) return;
    types = InferResults(node);
  } catch (const Error& error) {
    if (node.graph().role().empty() || error.category() == ErrorCategory::kFatal) throw;
  }
  for (size_t i = 0; i < types.size(); ++i) Mutation::SetType(*node.output(i), std::move(types[i]));
}

}  // namespace

void CheckForm(const Node& node) {
  const OpDef& def = Def(node);
  if (def.Has(Trait::kOpaque)) return;
  try {
    CheckCount(node.inputs().size(), def.input_count(), "operands");
    CheckCount(node.outputs().size(), def.output_count(), "results");
    for (size_t i = 0; i < def.input_count().min; ++i) {
      if (!node.input(i)) throw InvalidArgument("operand {} is required, but is left out", i);
    }
    if (!def.Has(Trait::kLocalFunction)) CheckAttributes(node, def);
    if (def.form_rule()) def.form_rule()(node);
  } catch (const Error& error) {
    throw error.At(Describe(node));
  }
}

std::vector<Type> InferResults(const Node& node, std::span<const Operand> operands) {
  TypeContext context(node, operands);
  try {
    if (const OpDef::TypeRule& rule = Def(node).type_rule()) rule(context);
  } catch (const Error& error) {
    if (!error.hint().empty() || operands.size() > 16) throw error.At(Describe(node));
    std::vector<std::string> types;
    for (const Operand& operand : operands)
      types.push_back(operand.type ? ToString(*operand.type) : "none");
    throw error.At(Describe(node)).WithHint(Format("Its operands are {}.", Join(types)));
  }
  return context.TakeResults();
}

std::vector<Type> InferResults(const Node& node) {
  std::vector<Type> types = InferResults(node, OperandsOf(node));
  if (const OpDef::DisputeRule& rule = Def(node).dispute_rule()) rule(node, types[0]);
  return types;
}

void InferTypes(Node& node) { InferNode(node, 0); }

void InferTypes(Model& model) { InferNodes(model.graph(), 0); }

}  // namespace tenon
