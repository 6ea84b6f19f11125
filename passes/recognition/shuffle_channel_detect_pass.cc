// ShuffleNet deals the channels of each group out to all the groups:
//   [N, groups * K, ...] -> [N, groups, K, ...] -> [N, K, groups, ...] -> [N, K * groups, ...]

#include <utility>

#include "ops/tensor/reshaping.h"
#include "passes/recognition/formula.h"
#include "passes/recognition/passes.h"
#include "support/make_error.h"

namespace tenon::recognition {
namespace {

Rule ChannelShuffle() {
  Rule rule("channel_shuffle", Numerics::kExact);
  const Var x = rule.Value("x");
  const NodeVar grouped = rule.Node("Reshape", {x, rule.Rest()});
  const NodeVar swapped = rule.Node("Transpose", {grouped});
  const NodeVar restored = rule.Root("Reshape", {swapped, rule.Rest()});

  rule.Where([=](const Match& m) {
    const int64_t rank = m[grouped]->rank();
    if (rank < 3) return false;
    Ints swap = FirstAxes(rank);
    std::swap(swap[1], swap[2]);
    const Dim channels = m[x]->dim(1);
    return TransposePermutation(m.node(swapped), rank) == swap && channels.IsNumber() &&
           channels != 0 && m[grouped]->dim(1).IsNumber() && m[grouped]->dim(0) == m[x]->dim(0) &&
           m[grouped]->dim(1) * m[grouped]->dim(2) == channels;
  });
  rule.Require("shape_restored", HasSameShape(restored, x));
  rule.Require("target_has_operator", [=](const Match& m) -> Verdict {
    return m.target().runs ? Verdict(true) : Verdict::No("the standard has no channel shuffle");
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    return rw.Emit("tenon.ChannelShuffle", {m[x]}, {{"groups", m[grouped]->dim(1).number()}});
  });
  return rule;
}

}  // namespace

PassDef ShuffleChannelDetectPass() {
  return PassDef("shuffle_channel_detect_pass", "Finds ShuffleNet's shuffle of channels.")
      .Example("Reshape(Transpose(Reshape(x, [N, groups, K, H, W]), [0, 2, 1, 3, 4]), Shape(x))",
               "tenon.ChannelShuffle(x)")
      .Applies({ChannelShuffle()});
}

}  // namespace tenon::recognition
