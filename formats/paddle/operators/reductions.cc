// Operators that sum up, search or sort along axes.
#include <cmath>

#include "formats/paddle/operators/families.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

// Empty for all of them.
Ints Axes(const Call& op, const Expr& x) {
  return op.Flag("reduce_all") || x.value()->rank() == 0 ? Ints() : op.Get("dim|axis").ints;
}

Expr Reduced(const Call& op, const Expr& x, const char* onnx) {
  return x.Reduce(onnx, Axes(op, x), op.Flag("keep_dim|keepdim"));
}

Translation Reduction(std::string_view legacy, std::string_view pir, const char* onnx) {
  return {legacy, pir, "X axis", [onnx](Call& op) {
            const Expr x = op.In("X");
            if (x.dtype() != DType::kBool) return Reduced(op, x, onnx);
            return Reduced(op, x.Cast(DType::kInt32), onnx) > 0;
          }};
}

Expr Quantifier(Call& op) {
  const Expr truths = op.In("X").Cast(DType::kBool);
  const bool any = op.type().ends_with("any");
  const Expr witnesses = any ? truths : truths.Apply("Not");
  const Expr count = Reduced(op, witnesses.Cast(DType::kInt64), "ReduceSum");
  return any ? count > 0 : count < 1;
}

Expr Sum(Call& op) {
  const Expr x = op.In("X");
  const bool widens = x.dtype() == DType::kBool || x.dtype() == DType::kInt32;
  const DType dtype = op.ElementType("out_dtype|dtype", widens ? DType::kInt64 : x.dtype());
  return Reduced(op, x.Cast(dtype), "ReduceSum");
}

Expr Norm(Call& op) {
  const Expr x = op.In("X");
  const double order = op.Real("porder", 2);
  const Ints axes = op.Flag("asvector") ? Ints() : Ints{op.Int("axis", -1)};
  const bool keep = op.Flag("keepdim");
  if (order == 1 || order == 2) return x.Reduce(order == 1 ? "ReduceL1" : "ReduceL2", axes, keep);
  const Expr size = x.Apply("Abs");
  if (std::isinf(order)) return size.Reduce(order > 0 ? "ReduceMax" : "ReduceMin", axes, keep);
  if (order == 0) return size.Apply("Sign").Reduce("ReduceSum", axes, keep);
  return size.Apply("Pow", {order}).Reduce("ReduceSum", axes, keep).Apply("Pow", {1 / order});
}

Expr Extremum(Call& op) {
  const Expr x = op.In("X");
  const char* onnx = op.type().ends_with("max") ? "ArgMax" : "ArgMin";
  const bool keep = op.Flag("keepdims");
  const DType dtype = op.ElementType("dtype", DType::kInt64);
  if (op.Flag("flatten") || x.rank() == 0) {
    const Expr index = x.Reshape({-1}).Apply(onnx, {}, {{"keepdims", 0}});
    return index.PadRank(keep ? x.rank() : 0).Cast(dtype);
  }
  return x.Apply(onnx, {}, {{"axis", op.Int("axis", -1)}, {"keepdims", keep}}).Cast(dtype);
}

Expr Sorted(Call& op, const Expr& count, bool largest) {
  const auto [values, indices] = TopK(op.In("X"), count, op.Int("axis", -1), largest);
  op.Set(1, {indices});
  return values;
}

Expr CumulativeSum(Call& op) {
  const bool flatten = op.Flag("flatten");
  const Expr x = flatten ? op.In("X").Reshape({-1}) : op.In("X");
  return x.Apply("CumSum", {op.Scalar(flatten ? "" : "axis", DType::kInt64, -1)},
                 {{"exclusive", op.Flag("exclusive")}, {"reverse", op.Flag("reverse")}});
}

// The largest of each run of `groups` channels.
Expr Maxout(Call& op) {
  const Expr x = op.In("X");
  const int64_t axis = x.Axis(op.Int("axis", 1)), groups = op.Count("groups");
  return x.Reshape({x.Sizes(0, axis), x.Size(axis) / groups, groups, x.Sizes(axis + 1)})
      .Reduce("ReduceMax", {axis + 1});
}

}  // namespace

Translations Reductions() {
  return {
      Reduction("reduce_mean mean", "mean mean_all", "ReduceMean"),
      Reduction("reduce_max reduce_amax", "max amax", "ReduceMax"),
      Reduction("reduce_min reduce_amin", "min amin", "ReduceMin"),
      Reduction("reduce_prod", "prod", "ReduceProd"),
      Reduction("logsumexp", "logsumexp", "ReduceLogSumExp"),
      Reduction("frobenius_norm", "frobenius_norm", "ReduceL2"),
      {"reduce_sum", "sum", "X axis", Sum},
      {"reduce_all reduce_any", "all any", "X", Quantifier},
      {"p_norm", "p_norm", "X", Norm},
      {"arg_max arg_min", "argmax argmin", "X axis", Extremum},
      {"top_k top_k_v2", "topk", "X K",
       [](Call& op) { return Sorted(op, op.List("K|k"), op.Flag("largest", true)); },
       "Out Indices"},
      {"argsort", "argsort", "X",
       [](Call& op) {
         return Sorted(op, op.In("X").Size(op.Int("axis", -1)), op.Flag("descending"));
       },
       "Out Indices"},
      {"cumsum", "cumsum", "X axis", CumulativeSum},
      {"maxout", "maxout", "X", Maxout},
  };
}

}  // namespace tenon::paddle
