#include <optional>
#include <vector>

#include "ops/graph_builder.h"
#include "ops/index_table.h"
#include "ops/transformer/transformer_ops.h"
#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon {
namespace {

void RotaryRule(TypeContext& context) {
  const Dim size = context.In(0).dim(-1);
  const Dim width = MergeDims(context.In(1).dim(-1), context.In(2).dim(-1), "the tables' widths");
  if (ProvablyDifferent(Mod(size, 2), 0) ||
      (ProvablyDifferent(width, size) && ProvablyDifferent(width * 2, size))) {
    throw InvalidArgument("tables of width {} cannot turn the pairs of {} elements",
                          ToString(width), ToString(size));
  }
  std::optional<Dims> shape = Dims{};
  for (size_t input = 0; input < context.input_count(); ++input) {
    std::optional<Dims> operand = context.In(input).shape;
    if (operand && operand->empty()) throw InvalidArgument("operand {} is a scalar", input);
    if (operand) operand->back() = size;
    shape = BroadcastShapes(shape, operand);
  }
  context.SetTensor(0, CommonDType(context, {0, 1, 2}), shape);
}

Values DecomposeRotary(GraphBuilder& builder, const Node& node) {
  Value* x = node.input(0);
  if (!IsFloat(x->dtype()) || !x->dim(-1).IsNumber() || !node.input(1)->dim(-1).IsNumber()) {
    throw Unimplemented("cannot be decomposed unless it turns a known number of floats");
  }
  const int64_t size = x->dim(-1).number();
  if (size % 2 != 0) throw InvalidArgument("{} elements do not make pairs", size);
  const int64_t run = node.Int("interleaved") != 0 ? 1 : size / 2;
  const auto leads = [&](int64_t i) { return i / run % 2 == 0; };
  const Ints partners = IndexTable(size, [&](int64_t i) { return leads(i) ? i + run : i - run; });
  const Ints pairs = IndexTable(size, [&](int64_t i) { return i / (2 * run) * run + i % run; });
  const Ints signs = IndexTable(size, [&](int64_t i) { return leads(i) ? -1 : 1; });
  const auto per_element = [&](Value* table) {
    if (node.input(1)->dim(-1) == size) return table;
    return builder.Emit("Gather", {table, builder.IntList(pairs)}, {{"axis", -1}});
  };
  Value* swapped = builder.Emit("Gather", {x, builder.IntList(partners)}, {{"axis", -1}});
  Value* turned = builder.Emit(
      "Mul", {swapped, builder.Constant(Tensor::FromInts(x->dtype(), {size}, signs), "signs")});
  return {builder.Emit("Add", {builder.Emit("Mul", {x, per_element(node.input(1))}),
                               builder.Emit("Mul", {turned, per_element(node.input(2))})})};
}

}  // namespace

void AddRotary(OpRegistry& ops) {
  ops.Add("tenon.Rotary")
      .Inputs(3)
      .Attr("interleaved", 0)
      .Types(RotaryRule)
      .Decomposes(DecomposeRotary)
      .Doc(
          "(a, b) cos + (-b, a) sin for each pair along x's last axis: one element from each half "
          "or, if interleaved, two neighbours. The tables have an entry per element or per pair, "
          "and their other axes broadcast against x's.");
}

}  // namespace tenon
