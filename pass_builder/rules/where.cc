#include "pass_builder/rules/where.h"

#include <algorithm>
#include <utility>

#include "rewrite/conditions.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

std::vector<JsonReader> OneOrMore(const JsonReader& json) {
  return json.IsArray() ? json.Items() : std::vector{json};
}

std::vector<double> Numbers(const JsonReader& json) {
  std::vector<double> numbers;
  for (const JsonReader& item : OneOrMore(json)) numbers.push_back(item.Number());
  return numbers;
}

Condition Equals(Var var, const JsonReader& expected, const std::optional<JsonReader>& tolerance) {
  if (!expected.IsArray())
    return IsSplatOf(var, expected.Number(), tolerance ? tolerance->Number() : 0);
  if (tolerance) throw tolerance->Invalid("a tolerance is for one number, not a list");
  return AllOf({IsConstant({var}),
                [var, numbers = Numbers(expected), text = expected.Text()](const Match& m) {
                  if (!m.Has(var) || HoldsNumbers(m.Constant(var), numbers)) return Verdict(true);
                  return Verdict::No(
                      Format("{} is {}, not {}", m.Name(var), ToString(m.Constant(var)), text));
                }});
}

Condition IsNotConstant(Var var) {
  return [var](const Match& m) {
    if (!m.Has(var) || !m[var]->constant()) return Verdict(true);
    return Verdict::No(Format("{} is {}", m.Name(var), Describe(*m[var])));
  };
}

Condition HasType(Var var, const JsonReader& json) {
  std::vector<std::string> allowed;
  for (const JsonReader& item : OneOrMore(json)) {
    const std::string name = item.String();
    const std::string spelt = name == "float" ? "float32" : name == "double" ? "float64" : name;
    allowed.emplace_back(ToString(DTypeFromName(spelt, item.place())));
  }
  return [var, allowed](const Match& m) {
    if (!m.Has(var) || std::count(allowed.begin(), allowed.end(), ToString(m[var]->dtype())) > 0)
      return Verdict(true);
    return Verdict::No(Format("{} ('{}') is {}, not {}", m.Name(var), m[var]->name(),
                              ToString(m[var]->dtype()), Join(allowed, " or ")));
  };
}

// The attributes that `json` could mean, since JSON does not tell integers from floats.
std::vector<Attribute> Readings(const JsonReader& json) {
  if (json.IsString()) return {json.String()};
  if (json.IsArray() && !json.Items().empty() && json.Items()[0].IsString())
    return {json.Strings()};
  const std::vector<double> numbers = Numbers(json);
  const Ints shape = {static_cast<int64_t>(numbers.size())};
  const Tensor whole = Tensor::FromDoubles(DType::kInt64, shape, numbers);
  const bool is_whole = HoldsNumbers(whole, numbers);
  std::vector<Attribute> readings;
  if (json.IsArray()) {
    readings.emplace_back(std::vector<float>(numbers.begin(), numbers.end()));
    if (is_whole) readings.emplace_back(whole.ToInts());
  } else {
    readings.emplace_back(numbers[0]);
    if (is_whole) readings.emplace_back(whole.IntAt(0));
  }
  return readings;
}

Condition AttributeEquals(Derived<BoundAttributes> bound, const std::string& name,
                          const JsonReader& json) {
  return [bound, name, readings = Readings(json), text = json.Text()](const Match& m) {
    const std::optional<Attribute>& actual = m[bound].values.at(name);
    if (actual && std::count(readings.begin(), readings.end(), *actual) > 0) return Verdict(true);
    return Verdict::No(
        Format("@{} is {}, not {}", name, actual ? ToString(*actual) : "unset", text));
  };
}

class WhereReader {
 public:
  WhereReader(const RuleScript& script, const WrittenPattern& pattern, Rule& rule)
      : script_(script), pattern_(pattern), rule_(rule) {}

  void Read(const JsonReader& entry) {
    if (entry.Find("attribute")) {
      entry.AllowKeys({"attribute", "equals", "name"});
      const std::string name = entry.At("attribute").String();
      ExpectBound(name, script_.AttributeNames(), entry.At("attribute"));
      return Require(entry, name + "_equals",
                     AttributeEquals(pattern_.bound, name, entry.At("equals")));
    }
    entry.AllowKeys({"value", "attribute", "equals", "tolerance", "constant", "rank", "type",
                     "same_shape", "name"});
    const Var var = Bound(entry.At("value"));
    bool tests = false;
    const auto test = [&](const char* key, const auto& make) {
      const std::optional<JsonReader> operand = entry.Find(key);
      if (!operand) return;
      tests = true;
      Require(entry, Format("{}_{}", entry.At("value").String(), key), make(*operand));
    };
    using Json = const JsonReader&;
    test("constant",
         [&](Json json) { return json.Bool() ? IsConstant({var}) : IsNotConstant(var); });
    test("type", [&](Json json) { return HasType(var, json); });
    test("rank", [&](Json json) { return HasRank(var, json.Int(0)); });
    test("same_shape", [&](Json json) { return HasSameShape(var, Bound(json)); });
    test("equals", [&](Json json) { return Equals(var, json, entry.Find("tolerance")); });
    if (!tests) {
      throw entry.Invalid("it tests nothing")
          .WithHint("Add 'equals', 'constant', 'rank', 'type' or 'same_shape'.");
    }
  }

 private:
  Var Bound(const JsonReader& name) const {
    std::vector<std::string> names;
    for (const auto& [known, var] : pattern_.values) names.push_back(known);
    ExpectBound(name.String(), names, name);
    return pattern_.values.at(name.String());
  }

  void Require(const JsonReader& entry, const std::string& usual_name, Condition condition) {
    const std::optional<JsonReader> name = entry.Find("name");
    rule_.Require(name ? name->String() : usual_name, std::move(condition));
  }

  const RuleScript& script_;
  const WrittenPattern& pattern_;
  Rule& rule_;
};

}  // namespace

void AddWhereConditions(const RuleScript& script,
                        const std::shared_ptr<const WrittenPattern>& pattern, Rule& rule) {
  const std::optional<JsonReader> where = script.json.Find("where");
  if (!where) return;
  for (const JsonReader& entry : where->Items()) WhereReader(script, *pattern, rule).Read(entry);
}

}  // namespace tenon
