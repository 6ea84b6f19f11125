#include "pass_builder/rules/script.h"

#include <llvm/ADT/EquivalenceClasses.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <utility>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

// The matcher recurses on a pattern's size.
constexpr size_t kMaxTextBytes = 1 << 15;
constexpr size_t kMaxChainSteps = 64;

bool Contains(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool Gives(const WrittenNode& node, const std::string& name) {
  return !name.empty() && Contains(node.outputs, name);
}

WrittenFunction Parse(const std::string& text, const OpRegistry& ops) {
  WrittenFunction function = ParseFunctionBody(text, ops);
  if (function.outputs.empty()) throw InvalidArgument("it has no output");
  for (const std::string& output : function.outputs) {
    if (IsListName(output)) throw InvalidArgument("the list '{}' cannot be an output", output);
  }
  return function;
}

void ExpectAttributes(const WrittenNode& node, const std::vector<std::string>& known) {
  for (const auto& [name, value] : node.attributes) {
    if (!Contains(known, name)) {
      throw InvalidArgument("this {} has no attribute '{}'", node.id(), name)
          .WithHint(Format("It takes {}.", Join(known)));
    }
  }
  if (!node.attributes.Find(known[0]))
    throw InvalidArgument("this {} needs its attribute '{}'", node.id(), known[0]);
}

// Any two outputs must share a value, or be joined by others that do.
void CheckJoined(const WrittenFunction& match) {
  llvm::EquivalenceClasses<llvm::StringRef> joined;
  for (const WrittenNode& node : match.nodes) {
    const auto first = std::ranges::find_if_not(node.outputs, &std::string::empty);
    for (const std::string& name : llvm::concat<const std::string>(node.inputs, node.outputs)) {
      if (!name.empty()) joined.unionSets(*first, name);
    }
  }
  for (const std::string& output : match.outputs) {
    if (joined.isEquivalent(match.outputs[0], output)) continue;
    throw InvalidArgument("the pattern is disconnected: the outputs '{}' and '{}' share no value",
                          match.outputs[0], output);
  }
}

// Checks that the pattern is its outputs with all that feeds them, and returns its root.
size_t CheckPattern(const WrittenFunction& match, const OpRegistry& ops) {
  for (const std::string& output : match.outputs) {
    const auto gives_it = [&](const WrittenNode& node) {
      return Gives(node, output) && !node.IsConstant() && !node.IsChain();
    };
    if (std::ranges::none_of(match.nodes, gives_it))
      throw InvalidArgument("the output '{}' must be the result of an operator", output);
    if (std::ranges::count(match.outputs, output) > 1)
      throw InvalidArgument("the output '{}' is listed twice", output);
  }
  const auto disconnected = [&](const std::string& name) {
    return InvalidArgument("the pattern is disconnected: '{}' does not lead to the output '{}'",
                           name, match.outputs[0]);
  };
  size_t root = 0;
  std::set<std::string> read;
  for (size_t i = match.nodes.size(); i-- > 0;) {
    const WrittenNode& node = match.nodes[i];
    if (std::ranges::none_of(node.outputs, [&](const auto& name) { return read.contains(name); })) {
      if (std::ranges::none_of(match.outputs, [&](const auto& name) { return Gives(node, name); }))
        throw disconnected(node.outputs[0]);
      root = i;
    }
    read.insert(node.inputs.begin(), node.inputs.end());
    read.erase("");
    if (node.IsConstant() && !node.label.empty())
      throw InvalidArgument("the Constant '{}' is no node, so it has no name", node.outputs[0]);
    if (!node.IsChain()) continue;
    for (const std::string& id : ReadChain(node).ops.ids) {
      if (id.find('.') == std::string::npos || id.starts_with("tenon.")) ops.Get(id);
    }
  }
  for (const std::string& input : match.inputs) {
    if (!read.contains(input)) throw disconnected(input);
  }
  CheckJoined(match);
  return root;
}

// What `read` returns. Its errors are given the place of `json`.
template <typename Read>
auto ReadText(const JsonReader& json, Read read) {
  const std::string text = json.String();
  try {
    if (text.size() > kMaxTextBytes)
      throw ResourceExhausted("it is longer than {} bytes", kMaxTextBytes);
    return read(text);
  } catch (const Error& error) {
    throw error.At(json.place());
  }
}

std::vector<JsonReader> ItemsOf(const JsonReader& json, const std::string& key) {
  const std::optional<JsonReader> list = json.Find(key);
  return list ? list->Items() : std::vector<JsonReader>();
}

std::vector<std::string> ResultNames(const WrittenFunction& function) {
  std::vector<std::string> names;
  for (const WrittenNode& node : function.nodes) llvm::append_range(names, node.outputs);
  std::erase(names, "");
  return names;
}

size_t CountReads(const WrittenFunction& function, const std::string& name) {
  size_t reads = 0;
  for (const WrittenNode& node : function.nodes)
    reads += std::count(node.inputs.begin(), node.inputs.end(), name);
  return reads;
}

}  // namespace

ChainSpec ReadChain(const WrittenNode& chain) {
  ExpectAttributes(chain, {"ops", "min", "max"});
  ChainSpec spec = {chain.attributes.Find("ops")->AsStrings()};
  if (const Attribute* least = chain.attributes.Find("min")) spec.least = least->AsInt();
  const Attribute* most = chain.attributes.Find("max");
  spec.most = most ? most->AsInt() : std::max(spec.most, spec.least);
  if (spec.least > spec.most || spec.most > kMaxChainSteps)
    throw InvalidArgument("a Chain needs 0 <= min <= max <= {}", kMaxChainSteps);
  return spec;
}

RuleScript::RuleScript(const JsonReader& entry, const OpRegistry& ops, RuleFunctions rule_functions)
    : json(entry), functions(std::move(rule_functions)) {
  json.AllowKeys({"name", "purpose", "match", "replace", "where", "optional", "shared", "compute",
                  "scope", "opsets"});
  name = json.At("name").String();
  ReadText(json.At("match"), [&](const std::string& text) {
    match = Parse(text, ops);
    root_index = CheckPattern(match, ops);
  });

  if (!functions.replacement) {
    const JsonReader place = json.At("replace");
    replace = ReadText(place, [&](const std::string& text) { return ParseReplacement(text, ops); });
    for (const std::string& input : replace.inputs) ExpectBound(input, ValueNames(), place);
    for (const WrittenNode& node : replace.nodes) {
      for (const auto& [attribute, bound] : node.references)
        ExpectBound(bound, AttributeNames(), place);
    }
    if (std::ranges::is_permutation(replace.outputs, match.outputs))
      replace.outputs = match.outputs;
    shared.insert(replace.inputs.begin(), replace.inputs.end());
  }

  for (const JsonReader& item : ItemsOf(json, "optional")) {
    ExpectBound(item.String(), match.inputs, item);
    if (IsListName(item.String())) throw item.Invalid("a list may be empty, but not optional");
    if (CountReads(match, item.String()) > 1)
      throw item.Invalid(Format("'{}' is read twice, so it cannot be optional", item.String()));
    optional.insert(item.String());
  }
  for (const JsonReader& item : ItemsOf(json, "shared")) {
    ExpectBound(item.String(), ValueNames(), item);
    shared.insert(item.String());
  }
  for (const JsonReader& item : ItemsOf(json, "compute")) {
    if (const auto made = ResultNames(replace); !Contains(made, item.String())) {
      throw NotFound("{}: no node of 'replace' gives '{}'", item.place(), item.String())
          .WithHint(DidYouMean(item.String(), made));
    }
    computed.insert(item.String());
  }
  if (const auto versions = json.Find("opsets")) {
    for (const auto& [domain, version] : versions->Members()) opsets[domain] = version.Int(1);
  }
}

WrittenFunction RuleScript::ParseReplacement(const std::string& text, const OpRegistry& ops) const {
  WrittenFunction function = Parse(text, ops);
  for (const WrittenNode& node : function.nodes) {
    if (!node.label.empty()) {
      throw InvalidArgument("the new node '{}' cannot be given a name", node.label)
          .WithHint("New nodes are named after the node that they replace.");
    }
    if (IsListName(node.outputs[0]) && !node.IsRepeated())
      throw InvalidArgument("nothing says how long the list '{}' is", node.outputs[0]);
    if (!node.IsChain()) continue;
    ExpectAttributes(node, {"of"});
    const std::string& chain = node.attributes.Find("of")->AsString();
    if (std::ranges::none_of(match.nodes, [&](const WrittenNode& matched) {
          return matched.IsChain() && Gives(matched, chain);
        })) {
      throw NotFound("no Chain of the match gives '{}'", chain);
    }
  }
  if (function.outputs.size() != match.outputs.size()) {
    throw InvalidArgument("it has {} outputs, but the match has {}", function.outputs.size(),
                          match.outputs.size());
  }
  return function;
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
