#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/onnx/function_text.h"
#include "support/json_reader.h"

namespace tenon::rule_testing {

// What a rule's text says of the graphs that it matches. It only steers the search: whether a graph
// is an instance is for the rule itself to say.
struct Sketch {
  Sketch() = default;
  Sketch(const JsonReader& entry, const OpRegistry& ops);

  // The operand of test `key` in `where`, for a value or for "@attribute".
  std::optional<JsonReader> Test(const std::string& subject, const std::string& key) const;

  WrittenFunction match;
  std::set<std::string> optional;
  // Constants whose elements are all equal.
  std::set<std::string> splats;
  // One that the rule is allowed in; empty if it has none.
  std::string scope;
  // Those that the text names, and their neighbours.
  std::vector<double> numbers;
  // Those of them that are whole and could be sizes, but are larger than the usual ones.
  Ints sizes;
  std::map<std::string, std::map<std::string, JsonReader>> tests;
};

// A number, or those of a list.
std::vector<double> NumbersIn(const JsonReader& json);

// Those of `numbers` that are within the BOUNDS of a `where`, and some at and near the bounds.
std::vector<double> NumbersWithin(const JsonReader& bounds, std::vector<double> numbers);

}  // namespace tenon::rule_testing
