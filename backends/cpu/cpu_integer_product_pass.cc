// float32 holds every whole number up to 2^24. So where the weights show that no sum of products of
// 8-bit levels can pass that, the float kernels give the integer result exactly:
//   ConvInteger(x, w, xz, wz) = int32(Conv(float(x) - xz, float(w) - wz))
// This is for the layers that the integer kernels do not take, or would run in one lane.

#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/cpu_passes.h"
#include "rewrite/conditions.h"
#include "runtime/backend.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// Element i of the weights goes to output channel `i / run % count`.
struct Channels {
  int64_t count;
  int64_t run;

  int64_t Of(int64_t element) const { return element / run % count; }
};

Channels ChannelsOf(const Node& node, const Tensor& w) {
  return node.Is("ConvInteger") ? Channels{w.dim(0), w.size() / w.dim(0)} : Channels{w.dim(-1), 1};
}

Rule InFloat32() {
  Rule rule("integer_product_in_float32", Numerics::kExact);
  const Var x = rule.Value("x"), w = rule.Value("w");
  const Var x_zero = rule.OptionalValue("x_zero_point"),
            w_zero = rule.OptionalValue("w_zero_point");
  rule.Root({"ConvInteger", "MatMulInteger"}, {x, w, x_zero, w_zero});
  const auto centred = rule.Derive([=](const Match& m) {
    const Channels channels = ChannelsOf(m.root(), m.Constant(w));
    const std::vector<double> zeros = m.Has(w_zero) ? m.Doubles(w_zero) : std::vector<double>{0};
    std::vector<double> weights = m.Doubles(w);
    for (int64_t i = 0; i < std::ssize(weights); ++i)
      weights[i] -= zeros[zeros.size() == 1 ? 0 : channels.Of(i)];
    return weights;
  });

  rule.Where([=](const Match& m) { return m.target().runs && m[w]->type().ElementCount() != 0; });
  rule.Require("constant_weights", IsConstant({w, w_zero}));
  rule.Require("simple_zero_points", [=](const Match& m) -> Verdict {
    if (m.Has(x_zero) && (m[x_zero]->type().ElementCount() != 1 || m[x_zero]->rank() > 1)) {
      return Verdict::No("x has more than one");
    }
    const bool is_list = !m.Has(w_zero) || (m[w_zero]->rank() <= 1 && m[w]->rank() >= 2);
    return is_list ? Verdict(true) : Verdict::No("w has more than one per output channel");
  });
  rule.Require("no_faster_integer_kernel", [=](const Match& m) {
    const Tensor& weights = m.Constant(w);
    const int64_t groups = m.root().IntOr("group", 1);
    const bool fills_lanes =
        ChannelsOf(m.root(), weights).count > groups || (groups > 1 && weights.dim(1) == 1);
    return m.target().name == "cpu" && fills_lanes && MakeCpuBackend()->Supports(m.root())
               ? Verdict::No("the CPU multiplies it in 8 bits")
               : Verdict(true);
  });
  rule.Require("sums_are_exact", [=](const Match& m) {
    constexpr double kLargestLevel = 255, kLargestExact = 1 << 24;
    const Channels channels = ChannelsOf(m.root(), m.Constant(w));
    const std::vector<double>& weights = m[centred];
    std::vector<double> bounds(channels.count);
    for (int64_t i = 0; i < std::ssize(weights); ++i)
      bounds[channels.Of(i)] += kLargestLevel * std::abs(weights[i]);
    const double bound = *std::max_element(bounds.begin(), bounds.end());
    return bound <= kLargestExact ? Verdict(true)
                                  : Verdict::No(Format("a sum could reach {}", bound));
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    const auto cast = [&](Value* value, DType dtype) {
      return rewriter.Emit("Cast", {value}, {{"to", dtype}});
    };
    Value* levels = cast(m[x], DType::kFloat32);
    if (m.Has(x_zero)) levels = rewriter.Emit("Sub", {levels, cast(m[x_zero], DType::kFloat32)});
    Value* weights = rewriter.Constant(
        Tensor::FromDoubles(DType::kFloat32, m.Constant(w).shape(), m[centred]), m[w]->name());
    const char* op = m.root().Is("ConvInteger") ? "Conv" : "MatMul";
    return cast(rewriter.Emit(op, {levels, weights}, m.root().attributes()), DType::kInt32);
  });
  return rule;
}

}  // namespace

PassDef CpuIntegerProductPass() {
  return PassDef("cpu_integer_product_pass",
                 "Computes 8-bit convolutions and matrix products in float32, where that is exact.")
      .Example("ConvInteger(x, w)", "Cast<to = int32>(Conv(Cast<to = float32>(x), w'))")
      .Applies({InFloat32()});
}

}  // namespace tenon
