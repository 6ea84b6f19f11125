// With sizes that are numbers, each of these operators moves elements in a way that is known ahead.
#include <numeric>
#include <vector>

#include "backends/accelerator/legalize/legalizer.h"
#include "ops/tensor/slicing.h"
#include "ops/type_context.h"

namespace tenon::legalize {
namespace {

// Without a list of axes, the bounds are those of the first ones.
Expr SliceWithAxes(PieceEmitter& m) {
  const Dim count = m.input(1).dim(0);
  NeedSmallTable({Fixed(count)});
  Ints axes(count.number());
  std::iota(axes.begin(), axes.end(), 0);
  return m.input().Apply("Slice", {m.input(1), m.input(2), m.IntList(axes), m.input(4)});
}

Expr Slice(PieceEmitter& m) {
  const Judgement judgement = JudgeAlone(m.profile(), m.original());
  if (judgement.Find(Aspect::kExplicitAxes) && !judgement.Find(Aspect::kOpset))
    return SliceWithAxes(m);
  Expr x = m.input();
  for (const auto& [axis, positions] : SlicedPositions(m.node())) x = m.Take(x, axis, positions);
  return x;
}

Exprs Split(PieceEmitter& m) {
  const int64_t axis = NormalizeAxis(m.node().Int("axis"), std::ssize(ShapeOf(m.input())));
  const int64_t size = Fixed(m.input().dim(axis));
  Exprs parts;
  int64_t start = 0;
  for (const Dim& part : SplitSizes(m.node())) {
    parts.push_back(m.Crop(m.input(), axis, start, size - start - Fixed(part)));
    start += part.number();
  }
  return parts;
}

Expr Blocks(PieceEmitter& m) {
  const int64_t block = m.node().Int("blocksize");
  const Dims& in = ShapeOf(m.input());
  const Dims& out = ShapeOf(m.node().output());
  const auto through = [&](const Dims& split, const Ints& order) {
    return m.Reshape(m.Transpose(m.Reshape(m.input(), split), order), out);
  };
  if (m.node().Is("SpaceToDepth"))
    return through({in[0], in[1], out[2], block, out[3], block}, {0, 3, 5, 1, 2, 4});
  if (m.node().String("mode") == "DCR")
    return through({in[0], block, block, out[1], in[2], in[3]}, {0, 3, 4, 1, 5, 2});
  return through({in[0], out[1], block, block, in[2], in[3]}, {0, 1, 4, 2, 5, 3});
}

Expr Triangle(PieceEmitter& m) {
  const Expr x = m.input();
  Need("constant_operands", !m.input(1) || m.input(1).value()->constant(),
       "its diagonal is computed");
  const Tensor all =
      Matrix(DType::kBool, Fixed(x.dim(-2)), Fixed(x.dim(-1)), [](int64_t, int64_t) { return 1; });
  const Expr kept = m.Named(all, "kept").Apply("Trilu", {m.input(1)}, m.node().attributes());
  return x.dtype() == DType::kBool ? kept & x : Where(kept, x, 0);
}

// Of a known length, from a start that is computed.
Expr Range(PieceEmitter& m) {
  const int64_t length = Fixed(m.node().output()->dim(0));
  const Expr start = m.input(0);
  const Tensor steps = Matrix(start.dtype(), 1, length,
                              [](int64_t, int64_t step) { return static_cast<double>(step); });
  return m.Constant(steps.Reshaped({length})) * m.input(2) + start;
}

Exprs Legalize(PieceEmitter& m) {
  const Node& node = m.node();
  if (Has(node, Trait::kReshapes)) return {m.Reshape(m.input(), ShapeOf(node.output()))};
  if (node.Is("Slice")) return {Slice(m)};
  if (node.Is("Split")) return Split(m);
  if (node.Is("Trilu")) return {Triangle(m)};
  if (node.Is("Range")) return {Range(m)};
  return {Blocks(m)};
}

}  // namespace

Legalizer MovementLegalizer() {
  using enum Aspect;
  return {
      "movement_legalize_pass",
      "Turns a strided Slice, Split, Trilu, Range, DepthToSpace or the like that a chip refuses "
      "into plainer moves.",
      "Trilu(x)",
      "Where(upper_triangle, x, 0)",
      {"constant_operands", "fixed_sizes", "small_matrix"},
      Legalize,
      {{{"DepthToSpace", "Flatten", "Range", "SpaceToDepth", "Split", "Squeeze", "Trilu",
         "Unsqueeze"},
        {kOperator}},
       {{"DepthToSpace", "Slice"}, {kOpset, kAttribute, kExplicitAxes}}}};
}

}  // namespace tenon::legalize
