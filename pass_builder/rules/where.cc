#include "pass_builder/rules/where.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <map>
#include <utility>

#include "pass_builder/rules/bounds.h"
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

bool AllWithin(const std::vector<double>& numbers, const Bounds& bounds) {
  return llvm::all_of(numbers, [&](double number) { return bounds.Hold(number); });
}

Condition ConstantIs(Var var, const std::string& expected,
                     const std::function<bool(const Tensor&)>& holds) {
  return AllOf({IsConstant({var}),
                ForEachBound({var}, [=](const Match& m, Var, const Value& value) -> Verdict {
                  if (holds(*value.constant())) return true;
                  return Verdict::No(Format("{} is {}, not {}", m.Name(var),
                                            ToString(*value.constant()), expected));
                })});
}

Condition Equals(Var var, const JsonReader& expected, const std::optional<JsonReader>& tolerance) {
  if (!expected.IsArray())
    return IsSplatOf(var, expected.Number(), tolerance ? tolerance->Number() : 0);
  if (tolerance) throw tolerance->Invalid("a tolerance is for one number, not a list");
  return ConstantIs(var, expected.Text(), [numbers = Numbers(expected)](const Tensor& tensor) {
    return HoldsNumbers(tensor, numbers);
  });
}

Condition IsWithin(Var var, const Bounds& bounds) {
  return ConstantIs(var, "within " + bounds.text, [=](const Tensor& tensor) {
    return IsNumeric(tensor.dtype()) && AllWithin(tensor.ToDoubles(), bounds.For(tensor.dtype()));
  });
}

Condition IsNotConstant(Var var) {
  return ForEachBound({var}, [var](const Match& m, Var, const Value& value) {
    if (!value.constant()) return Verdict(true);
    return Verdict::No(Format("{} is {}", m.Name(var), Describe(value)));
  });
}

// The condition that `holds` for each value of `var` with each of `other`.
Condition Compare(Var var, Var other, bool (*holds)(const Value&, const Value&)) {
  return ForEachBound({var}, [=](const Match& m, Var, const Value& value) {
    const auto shown = [&](Var of, const Value& one) {
      return Format("{} ('{}') is {}", m.Name(of), one.name(),
                    one.constant() ? ToString(*one.constant()) : ToString(one.type()));
    };
    for (const Value* second : m.ValuesOf(other)) {
      if (&value != second && !holds(value, *second))
        return Verdict::No(Format("{}, but {}", shown(var, value), shown(other, *second)));
    }
    return Verdict(true);
  });
}

bool HaveSameType(const Value& a, const Value& b) {
  return a.dtype() == b.dtype() && a.dtype() != DType::kUnknown;
}

bool HaveSameValue(const Value& a, const Value& b) {
  return a.constant() && b.constant() && *a.constant() == *b.constant();
}

Condition RankIs(Var var, const Bounds& bounds) {
  return ForEachBound({var}, [=](const Match& m, Var, const Value& value) -> Verdict {
    if (value.type().HasRank() && bounds.Hold(Dim(value.rank()))) return true;
    return WrongType(m, var, value, "of rank " + bounds.text);
  });
}

Condition ElementsAre(Var var, const Bounds& bounds) {
  return ForEachBound({var}, [=](const Match& m, Var, const Value& value) -> Verdict {
    if (bounds.Hold(value.type().ElementCount())) return true;
    return WrongType(m, var, value, Format("of {} elements", bounds.text));
  });
}

Condition CountIs(Var var, bool is_chain, const Bounds& bounds) {
  return [=](const Match& m) -> Verdict {
    const int64_t count = is_chain ? std::ssize(m.NodesOf(var)) : std::ssize(m.ValuesOf(var));
    if (bounds.Hold(Dim(count))) return true;
    return Verdict::No(Format("{} has {} {}, not {}", m.Name(var), count,
                              is_chain ? "steps" : "values", bounds.text));
  };
}

// An axis of a Var's values, which counts from the end if it is negative.
struct Axis {
  Var var;
  int64_t index;
};
// Where each name of a size has been written so far.
using SizeNames = std::map<std::string, std::vector<Axis>>;

// Whether the size provably equals that at the first of `places` which is bound.
bool IsNamedSize(const Match& m, const std::vector<Axis>& places, const Value& value,
                 int64_t axis) {
  for (const auto& [var, index] : places) {
    if (m.ValuesOf(var).empty()) continue;
    const Value& first = *m.ValuesOf(var)[0];
    return (&first == &value && (index - axis) % value.rank() == 0) ||
           first.dim(index) == value.dim(axis);
  }
  return true;
}

Condition ShapeIs(Var var, const JsonReader& json, SizeNames& names) {
  std::vector<std::function<bool(const Match&, const Value&)>> tests;
  const std::vector<JsonReader> items = json.Items();
  bool is_open = false;
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    const int64_t axis = is_open ? i - std::ssize(items) : i;
    if (!items[i].IsString()) {
      tests.emplace_back([axis, bounds = Bounds(items[i])](const Match&, const Value& value) {
        return bounds.Hold(value.dim(axis));
      });
    } else if (const std::string name = items[i].String(); name == "...") {
      if (std::exchange(is_open, true)) throw items[i].Invalid("a shape can have only one '...'");
    } else if (name != "?") {
      names[name].push_back({var, axis});
      tests.emplace_back([axis, places = names[name]](const Match& m, const Value& value) {
        return IsNamedSize(m, places, value, axis);
      });
    }
  }
  const int64_t listed = std::ssize(items) - (is_open ? 1 : 0);
  return ForEachBound({var}, [=, text = json.Text()](const Match& m, Var, const Value& value) {
    const bool fits = (is_open ? value.rank() >= listed : value.rank() == listed) &&
                      llvm::all_of(tests, [&](const auto& test) { return test(m, value); });
    return fits ? Verdict(true) : WrongType(m, var, value, text);
  });
}

Condition HasType(Var var, const JsonReader& json) {
  std::vector<std::string> allowed;
  for (const JsonReader& item : OneOrMore(json)) {
    const std::string name = item.String();
    const std::string spelt = name == "float" ? "float32" : name == "double" ? "float64" : name;
    allowed.emplace_back(ToString(DTypeFromName(spelt, item.place())));
  }
  return ForEachBound({var}, [var, allowed](const Match& m, Var, const Value& value) {
    if (llvm::is_contained(allowed, ToString(value.dtype()))) return Verdict(true);
    return Verdict::No(Format("{} ('{}') is {}, not {}", m.Name(var), value.name(),
                              ToString(value.dtype()), Join(allowed, " or ")));
  });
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

// What a number or a list of numbers holds.
std::optional<std::vector<double>> NumbersOf(const Attribute& attribute) {
  switch (attribute.kind()) {
    case Attribute::Kind::kInt:
      return std::vector<double>{static_cast<double>(attribute.AsInt())};
    case Attribute::Kind::kFloat:
      return std::vector<double>{attribute.AsFloat()};
    case Attribute::Kind::kInts:
      return std::vector<double>(attribute.AsInts().begin(), attribute.AsInts().end());
    case Attribute::Kind::kFloats:
      return std::vector<double>(attribute.AsFloats().begin(), attribute.AsFloats().end());
    default:
      return std::nullopt;
  }
}

using AttributeTest = std::function<bool(const Match&, const Attribute&)>;

AttributeTest AttributeEquals(const JsonReader& json) {
  return [readings = Readings(json)](const Match&, const Attribute& actual) {
    return llvm::is_contained(readings, actual);
  };
}

AttributeTest AttributeIsWithin(const Bounds& bounds) {
  return [=](const Match&, const Attribute& actual) {
    const std::optional<std::vector<double>> numbers = NumbersOf(actual);
    const bool is_whole =
        actual.kind() == Attribute::Kind::kInt || actual.kind() == Attribute::Kind::kInts;
    return numbers && AllWithin(*numbers, is_whole ? bounds : bounds.For(DType::kFloat32));
  };
}

// Whether both name the same axes of `var`, from whichever end they count.
AttributeTest AreAxesOf(Var var, const JsonReader& json) {
  return [var, expected = Numbers(json)](const Match& m, const Attribute& actual) {
    const std::optional<std::vector<double>> axes = NumbersOf(actual);
    return axes && llvm::all_of(m.ValuesOf(var), [&](const Value* value) {
             const auto rank = static_cast<double>(value->rank());
             return std::ranges::equal(*axes, expected, [&](double a, double b) {
               return a == b || ((a < 0) != (b < 0) && std::abs(a - b) == rank);
             });
           });
  };
}

class WhereReader {
 public:
  WhereReader(const RuleScript& script, const WrittenPattern& pattern, Rule& rule)
      : script_(script), pattern_(pattern), rule_(rule) {}

  void Read(const JsonReader& entry) {
    const size_t before = tests_;
    const bool of_attribute = entry.Find("attribute").has_value();
    of_attribute ? ReadAttributeTests(entry) : ReadValueTests(entry);
    if (tests_ > before) return;
    throw entry.Invalid("it tests nothing")
        .WithHint(of_attribute ? "Add 'equals' or 'within'."
                               : "Add a test such as 'equals', 'constant', 'type' or 'shape'.");
  }

 private:
  using Json = const JsonReader&;

  void ReadAttributeTests(const JsonReader& entry) {
    entry.AllowKeys({"attribute", "equals", "axis_of", "within", "name"});
    const std::string name = entry.At("attribute").String();
    ExpectBound(name, script_.AttributeNames(), entry.At("attribute"));
    const auto condition = [&](const std::string& expected, const AttributeTest& holds) {
      return [=, bound = pattern_.bound](const Match& m) -> Verdict {
        const std::optional<Attribute>& actual = m[bound].values.at(name);
        if (actual && holds(m, *actual)) return true;
        return Verdict::No(
            Format("@{} is {}, not {}", name, actual ? ToString(*actual) : "unset", expected));
      };
    };
    const std::optional<JsonReader> of = entry.Find("axis_of");
    if (of && !entry.Find("equals")) throw of->Invalid("it goes with 'equals'");
    Test(entry, name, "equals", [&](Json json) {
      return condition(json.Text(), of ? AreAxesOf(Bound(*of), json) : AttributeEquals(json));
    });
    Test(entry, name, "within", [&](Json json) {
      return condition("within " + json.Text(), AttributeIsWithin(Bounds(json)));
    });
  }

  void ReadValueTests(const JsonReader& entry) {
    entry.AllowKeys({"value", "attribute", "equals", "tolerance", "within", "constant", "rank",
                     "shape", "elements", "count", "type", "same_shape", "same_type", "same_value",
                     "name"});
    const Var var = Bound(entry.At("value"));
    const std::string name = entry.At("value").String();
    const std::string stem = name.substr(0, IsListName(name) ? name.size() - 3 : name.size());
    const auto test = [&](const char* key, const std::function<Condition(Json)>& make) {
      Test(entry, stem, key, make);
    };
    test("count", [&](Json json) {
      const bool is_chain = pattern_.chains.contains(name);
      if (!is_chain && !IsListName(name))
        throw json.Invalid(Format("'{}' is neither a list nor a chain", name));
      return CountIs(var, is_chain, Bounds(json));
    });
    test("constant",
         [&](Json json) { return json.Bool() ? IsConstant({var}) : IsNotConstant(var); });
    test("type", [&](Json json) { return HasType(var, json); });
    test("rank", [&](Json json) { return RankIs(var, Bounds(json)); });
    test("shape", [&](Json json) { return ShapeIs(var, json, size_names_); });
    test("elements", [&](Json json) { return ElementsAre(var, Bounds(json)); });
    test("same_shape", [&](Json json) { return HasSameShape(var, Bound(json)); });
    test("same_type", [&](Json json) { return Compare(var, Bound(json), HaveSameType); });
    test("same_value", [&](Json json) { return Compare(var, Bound(json), HaveSameValue); });
    test("equals", [&](Json json) { return Equals(var, json, entry.Find("tolerance")); });
    test("within", [&](Json json) { return IsWithin(var, Bounds(json)); });
  }

  Var Bound(const JsonReader& name) const {
    std::vector<std::string> names;
    for (const auto& [known, var] : pattern_.values) names.push_back(known);
    ExpectBound(name.String(), names, name);
    return pattern_.values.at(name.String());
  }

  // Requires what `make` makes of the entry's `key`, if it has that.
  void Test(const JsonReader& entry, const std::string& subject, const char* key,
            const std::function<Condition(Json)>& make) {
    const std::optional<JsonReader> operand = entry.Find(key);
    if (!operand) return;
    ++tests_;
    const std::optional<JsonReader> name = entry.Find("name");
    rule_.Require(name ? name->String() : Format("{}_{}", subject, key), make(*operand));
  }

  const RuleScript& script_;
  const WrittenPattern& pattern_;
  Rule& rule_;
  SizeNames size_names_;
  size_t tests_ = 0;
};

}  // namespace

void AddWhereConditions(const RuleScript& script,
                        const std::shared_ptr<const WrittenPattern>& pattern, Rule& rule) {
  if (const std::optional<JsonReader> where = script.json.Find("where")) {
    WhereReader reader(script, *pattern, rule);
    for (const JsonReader& entry : where->Items()) reader.Read(entry);
  }
  for (const RuleFunctions::NamedCondition& condition : script.functions.conditions) {
    rule.Require(condition.name, [pattern, holds = condition.holds](const Match& m) {
      return holds(pattern->Bind(m));
    });
  }
}

}  // namespace tenon
