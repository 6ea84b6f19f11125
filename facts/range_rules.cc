#include "facts/range_rules.h"

#include <algorithm>

#include "ops/op_def.h"

namespace tenon {
namespace range_rules {
namespace {

Interval HullOfAll(const OperandRanges& in) {
  Interval hull = in[0];
  for (size_t i = 1; i < in.node.inputs().size(); ++i) hull = Hull(hull, in[i]);
  return hull;
}

// A position among `count` things.
Interval IndexInto(const Dim& count) {
  return {0, std::max(0.0, static_cast<double>(count.UpperBound()) - 1)};
}

Interval Scatter(const OperandRanges& in) {
  return in.node.String("reduction") == "none" ? Hull(in[0], in[2]) : Interval{};
}

// Operators that move, select or make up elements.
void AddMovementRules(Table& table) {
  for (const char* op :
       {"Compress", "DepthToSpace", "Expand", "Gather", "GatherElements", "GatherND",
        "GlobalMaxPool", "ReverseSequence", "Slice", "SpaceToDepth", "Split", "Tile", "Transpose",
        "tenon.Assume", "tenon.ChannelShuffle", "tenon.Reorder"}) {
    table[op] = [](const OperandRanges& in) { return in[0]; };
  }
  for (const char* op : {"CenterCropPad", "MaxUnpool", "Trilu"})
    table[op] = [](const OperandRanges& in) { return Hull(in[0], Interval::Point(0)); };
  for (const char* op : {"ArgMax", "ArgMin"}) {
    table[op] = [](const OperandRanges& in) {
      return IndexInto(in.node.input(0)->dim(in.node.Int("axis")));
    };
  }
  table["Concat"] = HullOfAll;
  table["ConstantOfShape"] = [](const OperandRanges& in) {
    return Interval::Of(in.node.Attr("value").AsTensor());
  };
  table["EyeLike"] = [](const OperandRanges&) { return Interval{0, 1}; };
  table["If"] = [](const OperandRanges& in) {
    return Hull(in.range_of(*in.node.body("then_branch").outputs()[in.result]),
                in.range_of(*in.node.body("else_branch").outputs()[in.result]));
  };
  table["NonZero"] = [](const OperandRanges& in) {
    return IndexInto(in.node.input(0)->type().ElementCount());
  };
  table["OneHot"] = [](const OperandRanges& in) { return in[2]; };
  table["Pad"] = [](const OperandRanges& in) {
    return in.node.String("mode") == "constant" ? Hull(in[0], in.Or(2, 0)) : in[0];
  };
  table["Range"] = [](const OperandRanges& in) { return Hull(in[0], in[1]); };
  table["ScatterElements"] = table["ScatterND"] = Scatter;
  table["TopK"] = [](const OperandRanges& in) {
    return in.result == 0 ? in[0] : IndexInto(in.node.input(0)->dim(in.node.Int("axis")));
  };
  table["Where"] = [](const OperandRanges& in) { return Hull(in[1], in[2]); };
}

const Table& Rules() {
  static const Table kRules = [] {
    Table table;
    AddMovementRules(table);
    AddElementwiseRules(table);
    AddLayerRules(table);
    return table;
  }();
  return kRules;
}

}  // namespace

Interval Rising(const Interval& x, double (*f)(double), const Interval& domain) {
  const Interval defined = Clamp(x, domain);
  return {f(defined.low), f(defined.high)};
}

}  // namespace range_rules

Values RangeSources(const Value& result) {
  const Node& node = *result.producer();
  if (node.Is("If")) {
    return {node.body("then_branch").outputs()[result.index()],
            node.body("else_branch").outputs()[result.index()]};
  }
  const bool has_rule = Has(node, Trait::kReshapes) || Def(node).Find<RangeRule>() ||
                        range_rules::Rules().contains(node.op().id);
  return has_rule ? node.inputs() : Values{};
}

Interval RangeByRule(const Value& result, const RangeOf& range_of) {
  const Node& node = *result.producer();
  if (Has(node, Trait::kOpaque)) return {};
  if (Has(node, Trait::kReshapes)) return range_of(*node.input(0));
  if (const auto* own = Def(node).Find<RangeRule>())
    return own->range({node, result.index(), range_of});
  const auto rule = range_rules::Rules().find(node.op().id);
  if (rule == range_rules::Rules().end()) return {};
  return rule->second({node, result.index(), range_of});
}

}  // namespace tenon
