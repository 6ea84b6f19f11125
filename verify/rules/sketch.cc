#include "verify/rules/sketch.h"

#include <cmath>

namespace tenon::rule_testing {
namespace {

// Larger numbers stand for "no limit", and would only overflow.
constexpr double kLargestNamed = 1e4;

void Collect(const JsonReader& json, std::set<double>& numbers) {
  if (json.IsNumber()) numbers.insert(json.Number());
  if (json.IsArray()) {
    for (const JsonReader& item : json.Items()) Collect(item, numbers);
  } else if (json.IsObject()) {
    for (const auto& [key, member] : json.Members()) Collect(member, numbers);
  }
}

void Collect(const WrittenFunction& function, std::set<double>& numbers) {
  for (const WrittenNode& node : function.nodes) {
    for (const auto& [name, value] : node.attributes) {
      if (value.kind() == Attribute::Kind::kFloat) numbers.insert(value.AsFloat());
      if (value.kind() == Attribute::Kind::kInts && name != "perm")
        numbers.insert(value.AsInts().begin(), value.AsInts().end());
    }
    if (!node.IsConstant() || !node.references.empty()) continue;
    const Tensor constant = WrittenConstant(node.attributes);
    if (!IsComputable(constant.dtype())) continue;
    for (const double number : constant.ToDoubles()) numbers.insert(number);
  }
}

}  // namespace

Sketch::Sketch(const JsonReader& entry, const OpRegistry& ops)
    : match(ParseFunctionBody(entry.At("match").String(), ops)) {
  std::set<double> named;
  Collect(match, named);
  if (const auto text = entry.Find("replace"))
    Collect(ParseFunctionBody(text->String(), ops), named);
  if (const auto more = entry.Find("numbers")) Collect(*more, named);
  if (const auto names = entry.Find("optional")) {
    for (const std::string& name : names->Strings()) optional.insert(name);
  }
  if (const auto scopes = entry.Find("scope")) {
    for (const std::string& one :
         scopes->IsArray() ? scopes->Strings() : std::vector{scopes->String()}) {
      if (!one.starts_with('!')) scope = one;
    }
  }
  if (const auto where = entry.Find("where")) {
    Collect(*where, named);
    for (const JsonReader& test : where->Items()) {
      const auto value = test.Find("value");
      const std::string subject = value ? value->String() : "@" + test.At("attribute").String();
      for (const auto& [key, operand] : test.Members()) {
        tests[subject].emplace(key, operand);
        // These hold both ways, and either value may be built first.
        if (key.starts_with("same_")) tests[operand.String()].emplace(key, *value);
      }
    }
  }
  for (const double number : named) {
    if (std::abs(number) <= kLargestNamed)
      numbers.insert(numbers.end(), {number, -number, number - 1, number + 1, number * 1.0625});
    const auto size = static_cast<int64_t>(std::min(std::abs(number), kLargestNamed));
    if (size == std::abs(number) && size > 3 && size < kLargestNamed)
      sizes.insert(sizes.end(), {size, size + 1, 2 * size + 1});
  }
}

std::optional<JsonReader> Sketch::Test(const std::string& subject, const std::string& key) const {
  const auto of = tests.find(subject);
  if (of == tests.end() || !of->second.contains(key)) return std::nullopt;
  return of->second.at(key);
}

std::vector<double> NumbersIn(const JsonReader& json) {
  if (!json.IsArray()) return {json.Number()};
  std::vector<double> numbers;
  for (const JsonReader& item : json.Items()) numbers.push_back(item.Number());
  return numbers;
}

std::vector<double> NumbersWithin(const JsonReader& bounds, std::vector<double> numbers) {
  if (!bounds.IsObject()) return {bounds.Number()};
  const auto step = bounds.Find("multiple_of");
  for (const auto& [key, bound] : bounds.Members()) {
    const double at = bound.Number();
    numbers.insert(numbers.end(), {at, at + 1, at - 1, at * 2, at / 2, at + 0.125, at - 0.125});
    if (step) numbers.push_back(std::ceil(at / step->Number()) * step->Number());
  }
  for (const auto& [key, bound] : bounds.Members()) {
    std::erase_if(numbers, [&name = key, at = bound.Number()](double x) {
      return (name == "min" && x < at) || (name == "max" && x > at) ||
             (name == "above" && x <= at) || (name == "below" && x >= at) ||
             (name == "multiple_of" && std::fmod(x, at) != 0);
    });
  }
  return numbers;
}

}  // namespace tenon::rule_testing
