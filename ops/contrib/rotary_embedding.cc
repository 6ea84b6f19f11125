// com.microsoft.RotaryEmbedding, of (x, positions, cos, sin). x is [batch, sequence, heads * depth]
// or [batch, heads, sequence, depth]. The positions are [batch, sequence], or only the first one.

#include "ops/contrib/contrib_ops.h"
#include "ops/contrib/heads.h"
#include "ops/interfaces.h"
#include "ops/nn/definitions.h"
#include "support/make_error.h"

namespace tenon::contrib {
namespace {

void Types(TypeContext& context) {
  const Node& node = context.node();
  const Type& x = context.In(0);
  if (x.HasRank() && x.rank() != 3 && x.rank() != 4) {
    throw InvalidArgument("the input must have rank 3 or 4, but is {}", ToString(x));
  }
  nn::CheckDType(context, 1, "position_ids", {DType::kInt64});
  if (context.In(1).rank() >= 2) {
    nn::MatchShape(context, 1, "position_ids", {x.dim(0), x.dim(-2)});
  } else if (context.In(1).HasRank()) {
    nn::CheckScalar(context, 1, "position_ids");
  }
  nn::MatchShape(context, 3, "sin_cache", nn::MatchShape(context, 2, "cos_cache", Dims(2)));
  nn::BoundedInt(node, "num_heads", nn::BoundedInt(node, "rotary_embedding_dim", 0) > 0 ? 1 : 0);
  context.SetTensor(0, nn::FloatDType(context, {0, 2, 3}), x.shape);
}

Values Decompose(GraphBuilder& builder, const Node& node) {
  Emitter e(builder, {.constants = true});
  const Expr x = e.Use(node.input(0)), cos = e.Use(node.input(2));
  const bool packed = x.rank() == 3;
  const int64_t turned = 2 * cos.FixedSize(1), width = x.FixedSize(-1);
  const int64_t declared = node.Int("rotary_embedding_dim"), heads = node.Int("num_heads");
  const int64_t depth = !packed ? width : heads > 0 ? width / heads : turned;
  if (turned == 0 || turned > depth || width % depth != 0 ||
      turned != (declared > 0 ? declared : depth)) {
    throw Unimplemented(
        "tables of {} pairs with heads of {} and 'rotary_embedding_dim' {} are not "
        "supported",
        turned / 2, depth, declared);
  }
  Expr positions = e.Use(node.input(1));
  if (positions.rank() < 2) {
    positions = positions.Reshape({1, 1});
    positions = positions + x.Size(-2).Iota();
  }
  const Expr y = RotateByTables(packed ? x.Reshape({0, 0, width / depth, depth}) : x,
                                packed ? "bshd" : kHeadAxes, positions, cos, e.Use(node.input(3)),
                                node.Int("interleaved") == 1);
  return {(packed ? y.Reshape({0, 0, width}) : y).value()};
}

}  // namespace

void AddRotaryEmbedding(OpRegistry& ops) {
  // No kernel of ONNX Runtime's reads `scale`.
  Define(ops, "RotaryEmbedding")
      .Inputs(4)
      .Attr("interleaved", 0)
      .Attr("num_heads", 0)
      .Attr("rotary_embedding_dim", 0)
      .Attr("is_packed_batching", 0)
      .Attr("scale", 1.0)
      .Types(Types)
      .Decomposes(Decompose)
      .Implements(PrecisionRole::kArithmetic)
      .Implements(RoundingRule{NoiseFlow::kMixes})
      .Doc("Turns the pairs of each head by the angles that two tables give for its position.");
}

}  // namespace tenon::contrib
