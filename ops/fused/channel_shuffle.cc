#include "ops/fused/fused_ops.h"
#include "ops/graph_builder.h"
#include "ops/index_table.h"
#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon {
namespace {

void ChannelShuffleRule(TypeContext& context) {
  const Type& x = context.In(0);
  const int64_t groups = context.node().Int("groups");
  if (groups < 1 || (x.HasRank() && x.rank() < 2) || ProvablyDifferent(Mod(x.dim(1), groups), 0)) {
    throw InvalidArgument("the channels of a {} do not make {} groups", ToString(x), groups);
  }
  context.SetTensor(0, x.dtype, x.shape);
}

Values DecomposeChannelShuffle(GraphBuilder& builder, const Node& node) {
  const Dim channels = node.input(0)->dim(1);
  if (!channels.IsNumber())
    throw Unimplemented("cannot be decomposed while its channels are unknown");
  const int64_t groups = node.Int("groups");
  if (groups < 1) throw InvalidArgument("'groups' must be positive, not {}", groups);
  const Ints sources = IndexTable(channels.number(), [&](int64_t i) {
    return i % groups * (channels.number() / groups) + i / groups;
  });
  return {builder.Emit("Gather", {node.input(0), builder.IntList(sources)}, {{"axis", 1}})};
}

}  // namespace

void AddChannelShuffle(OpRegistry& ops) {
  ops.Add("tenon.ChannelShuffle")
      .Inputs(1)
      .RequiredAttr("groups", Attribute::Kind::kInt)
      .Types(ChannelShuffleRule)
      .Decomposes(DecomposeChannelShuffle)
      .Doc("Axis 1, taken as [groups, K], reordered to [K, groups].");
}

}  // namespace tenon
