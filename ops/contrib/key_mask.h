// The masks of Attention, QAttention and MultiHeadAttention. They are added to the scores, so a
// query that may see no key still weighs them all.
#pragma once

#include <cstddef>

#include "ops/contrib/heads.h"
#include "ops/expr.h"
#include "ops/op_def.h"
#include "ops/type_context.h"

namespace tenon::contrib {

// `num_heads`, `scale`, `unidirectional` and `mask_filter_value`.
OpDef& WithAttentionAttributes(OpDef& def);

// Checks the optional operands `mask` and `bias` against the shape of the scores.
void CheckMasks(const TypeContext& context, size_t mask, size_t bias, const Dims& scores);

// The sizes of one attention, each as a list of one. `past` is left out if there is none.
struct Lengths {
  Expr batch;
  Expr queries;
  Expr keys;
  Expr past;
};

// What to add to the scores; left out if every key is seen. It is `mask_filter_value` where `mask`
// hides a key and, if the node is unidirectional, the lowest number where a key is in the future.
//
// `mask` may be left out. It is [batch] with the numbers of keys; [2 * batch] with the ends and
// then the starts; or [batch, keys] or [batch, queries, keys], positive where a key is seen.
Expr AdditiveMask(const Node& node, const Expr& mask, const Lengths& lengths, DType dtype);

// Adds the node's attention_bias and its AdditiveMask, either of which may be left out.
Scores MaskedScores(const Node& node, const Expr& bias, const Expr& additive_mask);

}  // namespace tenon::contrib
