#include <algorithm>

#include "ops/properties/properties.h"

namespace tenon::properties {
namespace {

// A position among `count` things.
Interval IndexInto(const Dim& count) {
  return {0, std::max(0.0, static_cast<double>(count.UpperBound()) - 1)};
}

Interval Scatter(const OperandRanges& in) {
  return in.node.String("reduction") == "none" ? Hull(in[0], in[2]) : Interval{};
}

}  // namespace

void AddMovementRanges(OpRegistry& ops) {
  Give(ops,
       "Compress DepthToSpace Expand Gather GatherElements GatherND GlobalMaxPool "
       "ReverseSequence Slice SpaceToDepth Split Tile Transpose tenon.Assume "
       "tenon.ChannelShuffle tenon.Reorder",
       RangeRule{[](const OperandRanges& in) { return in[0]; }});
  Give(ops, "CenterCropPad MaxUnpool Trilu",
       RangeRule{[](const OperandRanges& in) { return Hull(in[0], Interval::Point(0)); }});
  Give(ops, "ArgMax ArgMin", RangeRule{[](const OperandRanges& in) {
         return IndexInto(in.node.input(0)->dim(in.node.Int("axis")));
       }});
  Give(ops, "Concat", RangeRule{Fold<Hull>});
  Give(ops, "ConstantOfShape", RangeRule{[](const OperandRanges& in) {
         return Interval::Of(in.node.Attr("value").AsTensor());
       }});
  Give(ops, "EyeLike", RangeRule{[](const OperandRanges&) { return Interval{0, 1}; }});
  Give(ops, "If", RangeRule{[](const OperandRanges& in) {
         return Hull(in.range_of(*in.node.body("then_branch").outputs()[in.result]),
                     in.range_of(*in.node.body("else_branch").outputs()[in.result]));
       }});
  Give(ops, "NonZero", RangeRule{[](const OperandRanges& in) {
         return IndexInto(in.node.input(0)->type().ElementCount());
       }});
  Give(ops, "OneHot", RangeRule{[](const OperandRanges& in) { return in[2]; }});
  Give(ops, "Pad", RangeRule{[](const OperandRanges& in) {
         return in.node.String("mode") == "constant" ? Hull(in[0], in.Or(2, 0)) : in[0];
       }});
  Give(ops, "Range", RangeRule{[](const OperandRanges& in) { return Hull(in[0], in[1]); }});
  Give(ops, "ScatterElements ScatterND", RangeRule{Scatter});
  Give(ops, "TopK", RangeRule{[](const OperandRanges& in) {
         return in.result == 0 ? in[0] : IndexInto(in.node.input(0)->dim(in.node.Int("axis")));
       }});
  Give(ops, "Where", RangeRule{[](const OperandRanges& in) { return Hull(in[1], in[2]); }});
}

}  // namespace tenon::properties
