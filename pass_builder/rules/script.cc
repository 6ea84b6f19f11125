#include "pass_builder/rules/script.h"

#include <algorithm>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

// The matcher recurses on a pattern's size.
constexpr size_t kMaxTextBytes = 1 << 15;

bool Contains(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

WrittenFunction Parse(const JsonReader& place, const OpRegistry& ops) {
  const std::string text = place.String();
  try {
    if (text.size() > kMaxTextBytes)
      throw ResourceExhausted("it is longer than {} bytes", kMaxTextBytes);
    WrittenFunction function = ParseFunctionBody(text, ops);
    if (function.outputs.empty()) throw InvalidArgument("it has no output");
    return function;
  } catch (const Error& error) {
    throw error.At(place.place());
  }
}

// A pattern is one node, the root, with all that feeds it.
void CheckConnected(const WrittenFunction& match, const JsonReader& place) {
  const std::string& first = match.outputs[0];
  const auto root = std::find_if(match.nodes.begin(), match.nodes.end(),
                                 [&](const auto& node) { return Contains(node.outputs, first); });
  if (root == match.nodes.end() || root->IsConstant())
    throw place.Invalid(Format("the output '{}' must be the result of an operator", first));
  for (const std::string& output : match.outputs) {
    if (Contains(root->outputs, output)) continue;
    throw place
        .Invalid(Format("the outputs '{}' and '{}' are not results of one node", first, output))
        .WithHint("A rule replaces one node; write a rule for each output.");
  }
  const auto disconnected = [&](const std::string& name) {
    return place.Invalid(
        Format("the pattern is disconnected: '{}' does not lead to the output '{}'", name, first));
  };
  std::set<std::string> needed = {first};
  for (auto node = match.nodes.rbegin(); node != match.nodes.rend(); ++node) {
    const auto is_needed = [&](const std::string& name) {
      return !name.empty() && needed.contains(name);
    };
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed))
      throw disconnected(node->outputs[0]);
    needed.insert(node->inputs.begin(), node->inputs.end());
  }
  for (const std::string& input : match.inputs) {
    if (!needed.contains(input)) throw disconnected(input);
  }
}

size_t CountReads(const WrittenFunction& function, const std::string& name) {
  size_t reads = 0;
  for (const WrittenNode& node : function.nodes)
    reads += std::count(node.inputs.begin(), node.inputs.end(), name);
  return reads;
}

}  // namespace

RuleScript::RuleScript(const JsonReader& entry, const OpRegistry& ops) : json(entry) {
  json.AllowKeys({"name", "purpose", "match", "replace", "where", "optional", "opsets"});
  name = json.At("name").String();
  match = Parse(json.At("match"), ops);
  CheckConnected(match, json.At("match"));

  const JsonReader place = json.At("replace");
  replace = Parse(place, ops);
  for (const std::string& input : replace.inputs) ExpectBound(input, ValueNames(), place);
  for (const WrittenNode& node : replace.nodes) {
    for (const auto& [attribute, bound] : node.references)
      ExpectBound(bound, AttributeNames(), place);
  }
  if (replace.outputs.size() != match.outputs.size()) {
    throw place.Invalid(Format("it has {} outputs, but the match has {}", replace.outputs.size(),
                               match.outputs.size()));
  }
  if (std::is_permutation(replace.outputs.begin(), replace.outputs.end(), match.outputs.begin()))
    replace.outputs = match.outputs;

  if (const auto list = json.Find("optional")) {
    for (const JsonReader& item : list->Items()) {
      ExpectBound(item.String(), match.inputs, item);
      if (CountReads(match, item.String()) > 1)
        throw item.Invalid(Format("'{}' is read twice, so it cannot be optional", item.String()));
      optional.insert(item.String());
    }
  }
  if (const auto versions = json.Find("opsets")) {
    for (const auto& [domain, version] : versions->Members()) opsets[domain] = version.Int(1);
  }
}

std::vector<std::string> RuleScript::ValueNames() const {
  std::vector<std::string> names;
  for (const WrittenNode& node : match.nodes) {
    for (const std::string& input : node.inputs) {
      if (!input.empty()) names.push_back(input);
    }
  }
  return names;
}

std::vector<std::string> RuleScript::AttributeNames() const {
  std::vector<std::string> names;
  for (const WrittenNode& node : match.nodes) {
    for (const auto& [attribute, bound] : node.references) names.push_back(bound);
  }
  return names;
}

void ExpectBound(const std::string& name, const std::vector<std::string>& bound,
                 const JsonReader& place) {
  if (!Contains(bound, name)) {
    throw NotFound("{}: the match does not bind '{}'", place.place(), name)
        .WithHint(DidYouMean(name, bound));
  }
}

}  // namespace tenon
