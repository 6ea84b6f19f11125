#include "passes/lowering/blocked_product_rules.h"

#include <array>
#include <map>
#include <memory>

#include "ops/contrib/matmul_nbits.h"
#include "ops/fused/blocked_matmul.h"
#include "ops/interfaces.h"
#include "ops/type_context.h"
#include "passes/lowering/blocked_weights.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon {
namespace {

using blocked_matmul::kBlockUnit;

// Emits the products of one run of a rule, in which shared weights are packed once.
class Products {
 public:
  // `source` has the levels, the scales and the zero points that `w` describes.
  Value* Emit(Rewriter& rewriter, Value* x, Value* bias, const std::array<Value*, 3>& source,
              const BlockedWeights& w, bool rounds_input) {
    std::array<Value*, 3>& packed =
        packed_[{source, {w.depth, w.columns, w.block_size, w.levels.bits, w.levels.row_step}}];
    if (!packed[0] || !packed[0]->constant()) {
      const Tensor zero_points = w.PackZeroPoints();
      packed = {rewriter.Constant(w.PackLevels(memory_), source[0]->name()),
                rewriter.Constant(w.PackScales(), source[1]->name()),
                zero_points.defined() ? rewriter.Constant(zero_points) : nullptr};
    }
    Values inputs = {x, packed[0], bias, nullptr, packed[1]};
    if (packed[2]) inputs.push_back(packed[2]);
    Attributes attributes = {{"depth", w.depth},
                             {"columns", w.columns},
                             {"bits", w.packed_bits()},
                             {"block_size", w.block_size}};
    if (rounds_input) attributes.Set("rounds_input", 1);
    return rewriter.Emit(blocked_matmul::kOp, inputs, attributes);
  }

 private:
  std::map<std::pair<std::array<Value*, 3>, Ints>, std::array<Value*, 3>> packed_;
  HugePages memory_;
};

bool FitsFloat32(const Value& x) { return IsFloat(x.dtype()) && x.dtype() != DType::kFloat64; }

Verdict FillsWords(int64_t block_size) {
  if (block_size % kBlockUnit == 0) return true;
  return Verdict::No(Format("a block of {} is no multiple of {}", block_size, kBlockUnit));
}

Rule FromMatMulNBits(const TargetTest& has_kernel) {
  Rule rule("matmul_nbits", Numerics::kExact);
  const Var x = rule.Value("x"), levels = rule.Value("B"), scales = rule.Value("scales");
  const Var zeros = rule.OptionalValue("zero_points"), groups = rule.OptionalValue("g_idx");
  const Var bias = rule.OptionalValue("bias");
  rule.Root(matmul_nbits::kOp, {x, levels, scales, zeros, groups, bias});

  rule.Where([=](const Match& m) {
    if (!Def(m.root()).Find<ContribOp>()) return false;
    const int64_t bits = m.root().Int("bits");
    return has_kernel(m.target()) && FitsFloat32(*m[x]) && m.root().output()->type().IsTensor() &&
           (bits == 2 || bits == 4 || bits == 8) && m.root().Int("weight_prepacked") == 0 &&
           m[levels]->type().ElementCount() != 0;
  });
  rule.Require("constant_weights", IsConstant({levels, scales, zeros}));
  rule.Require("whole_zero_points", [=](const Match& m) {
    return m.Has(zeros) && IsFloat(m[zeros]->dtype()) ? Verdict::No("they are floats") : true;
  });
  rule.Require("blocks_are_runs", [=](const Match& m) {
    return m.Has(groups) ? Verdict::No("g_idx assigns the rows to their blocks") : true;
  });
  rule.Require("blocks_fill_words",
               [](const Match& m) { return FillsWords(m.root().Int("block_size")); });
  rule.Replace([=, products = std::make_shared<Products>()](const Match& m, Rewriter& rewriter) {
    const Node& node = m.root();
    const int bits = static_cast<int>(node.Int("bits"));
    const int64_t columns = node.Int("N"), block_size = node.Int("block_size");
    const auto by_column = [&](Var var, int width) -> PackedMatrix {
      if (!m.Has(var)) return {};
      const Tensor& tensor = m.Constant(var);
      return {tensor, width, 1, static_cast<int64_t>(tensor.byte_size()) * 8 / width / columns};
    };
    // The level only allows rounding. The other forms multiply in float32, which is more exact.
    constexpr int64_t kInt8Accuracy = 4, kLongestRoundedBlock = 256;
    const bool rounds = node.Int("accuracy_level") == kInt8Accuracy && bits != 2 &&
                        kLongestRoundedBlock % block_size == 0;
    return products->Emit(rewriter, m[x], m[bias], {m[levels], m[scales], m[zeros]},
                          {.depth = node.Int("K"),
                           .columns = columns,
                           .block_size = block_size,
                           .levels = by_column(levels, bits),
                           .scales = by_column(scales, BitWidth(m[scales]->dtype())),
                           .zero_points = by_column(zeros, bits),
                           .default_zero_point = 1 << (bits - 1)},
                          rounds);
  });
  return rule;
}

Rule FromDequantize(const TargetTest& has_kernel) {
  Rule rule("dequantized_product", Numerics::kExact);
  const Var x = rule.Value("x"), levels = rule.Value("the levels");
  const Var scales = rule.Value("the scales"), zeros = rule.OptionalValue("the zero points");
  const Var bias = rule.OptionalValue("the bias");
  const NodeVar weights = rule.Shared(rule.Node("DequantizeLinear", {levels, scales, zeros}));
  const NodeVar transpose = rule.Shared(rule.Node("Transpose", {weights}));
  rule.Root({"MatMul", "Gemm"}, {x, rule.AnyOf({weights, transpose}), bias});
  // Of the levels.
  const auto summed_axis = rule.Derive([=](const Match& m) -> int64_t {
    const Attribute* order = m.Has(transpose) ? m.node(transpose).FindAttr("perm") : nullptr;
    const bool swapped = m.Has(transpose) && (!order || order->AsInts() != Ints{0, 1});
    return swapped == (m.root().IntOr("transB", 0) != 0) ? 0 : 1;
  });

  rule.Where([=](const Match& m) {
    const DType dtype = m[levels]->dtype();
    const bool few_bits = BitWidth(dtype) <= 8 && !IsNarrowFloat(dtype);
    return has_kernel(m.target()) && FitsFloat32(*m[x]) && m[scales]->dtype() == m[x]->dtype() &&
           few_bits && m.node(weights).Int("block_size") > 0 && m[levels]->rank() == 2 &&
           m[levels]->type().ElementCount() != 0 && m[weights]->type().IsTensor() &&
           // A single scale is for the whole tensor, whatever the block size.
           m[scales]->rank() == 2 && m[scales]->type().ElementCount() != 1;
  });
  rule.Require("constant_weights", IsConstant({levels, scales, zeros}));
  rule.Require("blocks_along_sums", [=](const Match& m) {
    if (NormalizeAxis(m.node(weights).Int("axis"), 2) == m[summed_axis]) return Verdict(true);
    return Verdict::No("each block spans several of the result's columns");
  });
  rule.Require("blocks_fill_words",
               [=](const Match& m) { return FillsWords(m.node(weights).Int("block_size")); });
  rule.Require("plain_product", [=](const Match& m) -> Verdict {
    const Node& node = m.root();
    if (node.Is("MatMul")) return true;
    if (node.Int("transA") != 0 || m[x]->rank() != 2) return Verdict::No("x is not rows");
    if (node.Float("alpha") != 1) return Verdict::No("alpha is not 1");
    const Dims row = {m[levels]->dim(1 - m[summed_axis])};
    if (!m.Has(bias) || (node.Float("beta") == 1 && m[bias]->type().shape == row)) return true;
    return Verdict::No("it adds something other than a number for each column");
  });
  rule.Replace([=, products = std::make_shared<Products>()](const Match& m, Rewriter& rewriter) {
    const int64_t axis = m[summed_axis];
    const auto matrix = [&](Var var) -> PackedMatrix {
      if (!m.Has(var)) return {};
      const Tensor& tensor = m.Constant(var);
      const std::array<int64_t, 2> steps = {tensor.dim(-1), 1};
      return {tensor, BitWidth(tensor.dtype()), steps[axis], steps[1 - axis]};
    };
    const int64_t depth = m.Constant(levels).dim(axis);
    const int64_t one_block = (depth + kBlockUnit - 1) / kBlockUnit * kBlockUnit;
    return products->Emit(rewriter, m[x], m[bias], {m[levels], m[scales], m[zeros]},
                          {.depth = depth,
                           .columns = m.Constant(levels).dim(1 - axis),
                           .block_size = std::min(m.node(weights).Int("block_size"), one_block),
                           .levels = matrix(levels),
                           .scales = matrix(scales),
                           .zero_points = matrix(zeros)},
                          /*rounds_input=*/false);
  });
  return rule;
}

}  // namespace

Rules BlockedProductRules(const TargetTest& has_kernel) {
  return {FromMatMulNBits(has_kernel), FromDequantize(has_kernel)};
}

}  // namespace tenon
