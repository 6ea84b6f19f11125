// com.microsoft.RelativePositionBias, of (table, queries, keys): T5's bias for the scores. The
// table is declared as [buckets, heads], but its elements lie as [heads, buckets].

#include <algorithm>
#include <cmath>

#include "ops/contrib/contrib_ops.h"
#include "ops/expr.h"
#include "ops/index_table.h"
#include "ops/math/operand_checks.h"
#include "ops/nn/definitions.h"
#include "support/make_error.h"

namespace tenon::contrib {
namespace {

void Types(TypeContext& context) {
  nn::BoundedInt(context.node(), "max_distance", 1);
  const Dims table = nn::MatchShape(context, 0, "the table", Dims(2));
  context.SetTensor(0, nn::FloatDType(context, {0}),
                    Dims{1, table[1], math::IntegerScalar(context, 1, 0, "query_length"),
                         math::IntegerScalar(context, 2, 0, "key_length")});
}

// Half of the buckets hold one distance each. The others grow geometrically, up to `farthest`. The
// arithmetic is float32's, which decides the distances that lie on a border.
int64_t Bucket(int64_t distance, int64_t buckets, int64_t farthest) {
  const int64_t exact = buckets / 2;
  if (distance < exact) return distance;
  const auto growth = [&](int64_t to) {
    return std::log(static_cast<float>(to) / static_cast<float>(exact));
  };
  const float steps = growth(distance) / growth(farthest) * static_cast<float>(buckets - exact);
  return std::min(exact + static_cast<int64_t>(steps), buckets - 1);
}

Values Decompose(GraphBuilder& builder, const Node& node) {
  Emitter e(builder, {.constants = true});
  const Expr table = e.Use(node.input(0));
  const bool both_ways = node.Int("is_bidirectional") != 0;
  const int64_t buckets = table.FixedSize(0), one_way = both_ways ? buckets / 2 : buckets;
  const int64_t farthest = node.Int("max_distance");
  if (one_way < 2 || farthest <= one_way / 2) {
    throw Unimplemented("{} buckets with a 'max_distance' of {} are not supported", buckets,
                        farthest);
  }
  // By how far a key is ahead of its query, from -farthest on.
  const Ints bucket_of = IndexTable(2 * farthest + 1, [&](int64_t index) {
    const int64_t ahead = index - farthest;
    if (ahead <= 0) return Bucket(-ahead, one_way, farthest);
    return both_ways ? one_way + Bucket(ahead, one_way, farthest) : 0;
  });
  const Expr queries = e.Use(node.input(1)).Iota().Unsqueeze({0, 2});
  Expr ahead = e.Use(node.input(2)).Iota() - queries;
  ahead = Where(ahead > farthest, farthest, ahead);
  ahead = Where(ahead < -farthest, -farthest, ahead);
  const Expr places = e.IntList(bucket_of).Gather(0, ahead + farthest);
  return {table.Reshape({-1, buckets}).Gather(1, places).Transpose({1, 0, 2, 3}).value()};
}

}  // namespace

void AddRelativePositionBias(OpRegistry& ops) {
  Define(ops, "RelativePositionBias")
      .Inputs(3)
      .RequiredAttr("max_distance", Attribute::Kind::kInt)
      .Attr("is_bidirectional", 0)
      .Types(Types)
      .Decomposes(Decompose)
      .Doc("T5's bias for the scores of attention, by the distance from query to key.");
}

}  // namespace tenon::contrib
