#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "formats/onnx/function_text.h"
#include "pass_builder/rule_functions.h"
#include "rewrite/rule.h"
#include "support/json_reader.h"

namespace tenon {

// An entry of `rules`, parsed, with `match` and `replace` known to fit each other.
struct RuleScript {
  // Errors give the JSON path.
  RuleScript(const JsonReader& entry, const OpRegistry& ops, RuleFunctions rule_functions = {});

  // The first node of `match` that feeds no other. Remarks are made there.
  const WrittenNode& root() const { return match.nodes[root_index]; }
  // The names that `match` reads as values, and those that it binds to attributes.
  std::vector<std::string> ValueNames() const;
  std::vector<std::string> AttributeNames() const;
  // Parses a replacement, and checks its form.
  WrittenFunction ParseReplacement(const std::string& text, const OpRegistry& ops) const;

  JsonReader json;
  RuleFunctions functions;
  std::string name;
  WrittenFunction match;
  size_t root_index = 0;
  // Its outputs are in the order of those of `match`. Empty if a function gives the replacement.
  WrittenFunction replace;
  // Inputs of `match` that may also be left out.
  std::set<std::string> optional;
  // Values of `match` that may have readers outside it: those so listed, and what `replace` reads.
  std::set<std::string> shared;
  // Values of `replace` that become constants.
  std::set<std::string> computed;
  // The version to import of a domain that `replace` brings into a model; 1 if it is not here.
  std::map<std::string, int64_t> opsets;
};

// What a `Chain` of `match` may be made of. Throws InvalidArgument for a faulty attribute.
ChainSpec ReadChain(const WrittenNode& chain);

// Throws NotFound at `place`, with the nearest name, unless `name` is among `bound`.
void ExpectBound(const std::string& name, const std::vector<std::string>& bound,
                 const JsonReader& place);

}  // namespace tenon
