#include "ops/op_def.h"

#include <utility>

#include "ir/walk.h"
#include "support/error.h"

namespace tenon {

OpDef::OpDef(std::string_view qualified_name) {
  id = qualified_name;
  const std::string_view unversioned = qualified_name.substr(0, qualified_name.rfind('@'));
  const size_t dot = unversioned.rfind('.');
  domain = dot == std::string_view::npos ? "" : unversioned.substr(0, dot);
  name = unversioned.substr(dot + 1);
}

OpDef& OpDef::Since(int64_t version) {
  since_ = version;
  return *this;
}

OpDef& OpDef::Inputs(size_t min, size_t max) {
  inputs_ = {min, max};
  return *this;
}

OpDef& OpDef::Outputs(size_t min, size_t max) {
  outputs_ = {min, max};
  return *this;
}

OpDef& OpDef::Attr(std::string name, Attribute default_value) {
  OptionalAttr(name, default_value.kind());
  defaults.Set(std::move(name), std::move(default_value));
  return *this;
}

OpDef& OpDef::OptionalAttr(std::string name, Attribute::Kind kind) {
  attribute_specs_.push_back({std::move(name), kind, false});
  return *this;
}

OpDef& OpDef::RequiredAttr(std::string name, Attribute::Kind kind) {
  attribute_specs_.push_back({std::move(name), kind, true});
  return *this;
}

OpDef& OpDef::With(Trait trait) {
  traits_ |= 1U << static_cast<unsigned>(trait);
  return *this;
}

OpDef& OpDef::Form(FormRule rule) {
  form_rule_ = std::move(rule);
  return *this;
}

OpDef& OpDef::Types(TypeRule rule) {
  type_rule_ = std::move(rule);
  return *this;
}

OpDef& OpDef::BodyTypes(BodyRule rule) {
  body_rule_ = std::move(rule);
  return *this;
}

OpDef& OpDef::Decomposes(Decomposition decomposition) {
  decomposition_ = std::move(decomposition);
  return *this;
}

OpDef& OpDef::Disputes(DisputeRule rule) {
  dispute_rule_ = std::move(rule);
  return *this;
}

OpDef& OpDef::Doc(std::string text) {
  doc_ = std::move(text);
  return *this;
}

const OpDef& Def(const Node& node) {
  static const OpDef kReturn = OpDef("return").Inputs(0, kVariadic).Outputs(0).With(Trait::kOpaque);
  return node.IsReturn() ? kReturn : static_cast<const OpDef&>(node.op());
}

bool IsDeterministic(const Node& node) {
  return !AnyWithin(node, [](const Node& part) {
    return Has(part, Trait::kRandom) || Has(part, Trait::kOpaque);
  });
}

bool IsDisputed(const Node& node) {
  const OpDef::DisputeRule& rule = Def(node).dispute_rule();
  if (!rule) return false;
  try {
    Type result;
    return rule(node, result);
  } catch (const Error&) {
    // The node is in a branch that does not suit these inputs.
    return false;
  }
}

}  // namespace tenon
