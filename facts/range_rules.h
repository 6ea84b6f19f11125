// How the range of an operator's result follows from its operands'. An operator with no rule may
// give any value of its type.
#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "facts/interval.h"
#include "ir/graph.h"

namespace tenon {

using RangeOf = std::function<Interval(const Value&)>;

// The values, some of them null, on whose ranges that of a node's result may depend.
Values RangeSources(const Value& result);

// In exact arithmetic. `range_of` is asked only about constants and the result's RangeSources.
Interval RangeByRule(const Value& result, const RangeOf& range_of);

// What a rule sees: `in[i]` is the range of operand i.
struct OperandRanges {
  const Node& node;
  // Which of the node's results is asked about.
  size_t result;
  const RangeOf& range_of;

  Interval operator[](size_t index) const { return range_of(*node.input(index)); }
  // For an operand that may be left out.
  Interval Or(size_t index, double absent) const {
    return node.input(index) ? (*this)[index] : Interval::Point(absent);
  }
  Interval Attr(std::string_view name) const { return Interval::Point(node.Float(name)); }
};

// The interface of an operator that can bound its results.
struct RangeRule {
  std::function<Interval(const OperandRanges&)> range;
};

namespace range_rules {

using Table = std::map<std::string_view, std::function<Interval(const OperandRanges&)>>;

void AddElementwiseRules(Table& table);
// Products, reductions, pools and norms: each result depends on many elements.
void AddLayerRules(Table& table);

// `f` must not decrease on `domain`, outside which it gives NaN.
Interval Rising(const Interval& x, double (*f)(double), const Interval& domain = {});

}  // namespace range_rules
}  // namespace tenon
