#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "formats/onnx/function_text.h"
#include "support/json_reader.h"

namespace tenon {

// An entry of `rules`, parsed, with `match` and `replace` known to fit each other.
struct RuleScript {
  // Errors give the JSON path.
  RuleScript(const JsonReader& entry, const OpRegistry& ops);

  // The node of `match` that gives its outputs.
  const WrittenNode& root() const { return match.nodes.back(); }
  // The names that `match` binds to values, other than the root's results, and to attributes.
  std::vector<std::string> ValueNames() const;
  std::vector<std::string> AttributeNames() const;

  JsonReader json;
  std::string name;
  WrittenFunction match;
  // Its outputs are in the order of those of `match`.
  WrittenFunction replace;
  // Inputs of `match` that may also be left out.
  std::set<std::string> optional;
  // The version to import of a domain that `replace` brings into a model; 1 if it is not here.
  std::map<std::string, int64_t> opsets;
};

// Throws NotFound at `place`, with the nearest name, unless `name` is among `bound`.
void ExpectBound(const std::string& name, const std::vector<std::string>& bound,
                 const JsonReader& place);

}  // namespace tenon
