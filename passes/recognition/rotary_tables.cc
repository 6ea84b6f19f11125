#include "passes/recognition/rotary_tables.h"

#include <cstring>

#include "ops/tensor/slicing.h"
#include "ops/type_context.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::recognition {
namespace {

bool RepeatsInPairs(const Tensor& table, bool interleaved) {
  const size_t run = ByteWidth(table.dtype()) * (interleaved ? 1 : table.dim(-1) / 2);
  for (size_t at = 0; at < table.byte_size(); at += 2 * run) {
    if (std::memcmp(table.bytes() + at, table.bytes() + at + run, run) != 0) return false;
  }
  return true;
}

// Whether the node's result is two copies of something, side by side along the last axis.
bool Doubles(const Node& node) {
  if (!node.Is("Concat") || node.inputs().size() != 2 || node.input(0) != node.input(1))
    return false;
  return node.Int("axis") == -1 || node.Int("axis") == node.output()->rank() - 1;
}

// Whether the node makes each row of its result from one row of its first operand, treating all
// its elements alike.
bool KeepsRows(const Node& node) {
  const Value* operand = node.input(0);
  if (!operand || operand->dim(-1) != node.output()->dim(-1)) return false;
  if (Has(node, Trait::kReshapes) || node.Is("Expand")) return true;
  if (Has(node, Trait::kElementwise)) {
    return IsDeterministic(node) && node.inputs().size() <= 2 &&
           (!node.input(1) || SplatValue(node.input(1)));
  }
  if (node.Is("Gather"))
    return NormalizeAxis(node.Int("axis"), operand->rank()) < operand->rank() - 1;
  const auto slices = node.Is("Slice") ? ResolveSlice(node) : std::nullopt;
  return slices && slices->back().whole;
}

bool RepeatsInPairs(const Value* table, bool interleaved) {
  constexpr int kFarthest = 16;
  for (int distance = 0; distance < kFarthest; ++distance) {
    if (const Tensor* constant = table->constant()) {
      return IsComputable(constant->dtype()) && RepeatsInPairs(*constant, interleaved);
    }
    const Node* node = table->producer();
    if (!node) return false;
    if (!interleaved && Doubles(*node)) return true;
    if (interleaved && Has(*node, Trait::kReshapes) && node->input(0)->dim(-1) == 2) {
      // repeat_interleave: [..., pairs, 1] is doubled, then flattened.
      const Node* maker = node->input(0)->producer();
      return maker && (Doubles(*maker) || ((maker->Is("Expand") || maker->Is("Tile")) &&
                                           maker->input(0)->dim(-1) == 1));
    }
    if (!KeepsRows(*node)) return false;
    table = node->input(0);
  }
  return false;
}

Dim SizeOr1(const Value& value, int64_t axis) { return value.rank() < -axis ? 1 : value.dim(axis); }

}  // namespace

Verdict FitsRotaryEmbedding(const Value& table, const Value& half, bool interleaved) {
  if (half.rank() != 4 || table.rank() > 4 || SizeOr1(table, -3) != 1 ||
      table.dim(-2) != half.dim(-2) || (SizeOr1(table, -4) != 1 && table.dim(-4) != half.dim(0))) {
    return Verdict::No(Format("RotaryEmbedding takes no table of {} for pairs of {}",
                              ToString(table.type()), ToString(half.type())));
  }
  if (table.dim(-1) == half.dim(-1) || RepeatsInPairs(&table, interleaved)) return true;
  return Verdict::No(Format("'{}' is not known to be equal within each pair", table.name()));
}

Value* EmitPairTable(GraphBuilder& builder, Value* table, Value* x, bool interleaved) {
  const auto list = [&](int64_t number) { return builder.IntList({number}); };
  if (const int64_t size = x->dim(-1).number(); table->dim(-1) == size) {
    table = builder.Emit("Slice", {table, list(0), list(interleaved ? size : size / 2), list(-1),
                                   list(interleaved ? 2 : 1)});
  }
  if (table->rank() == 4) table = builder.Emit("Squeeze", {table, list(1)});
  if (table->rank() == 2) table = builder.Emit("Unsqueeze", {table, list(0)});
  if (table->dim(0) == x->dim(0)) return table;
  // onnxruntime does not broadcast it.
  Value* batch = builder.Emit("Shape", {x}, {{"end", 1}});
  Value* shape = builder.Emit("Concat", {batch, builder.IntList({1, 1})}, {{"axis", 0}});
  return builder.Emit("Expand", {table, shape});
}

}  // namespace tenon::recognition
