// Operators that make tensors from settings, sizes or copies.
#include <llvm/ADT/StringRef.h>

#include "formats/paddle/operators/families.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

// `str_value` is there because a float attribute cannot hold every int64 or double.
Expr FillValue(const Call& op, DType fallback) {
  const DType dtype = op.ElementType("dtype", fallback);
  const std::string text = op.Text("str_value", "");
  if (op.Has("ValueTensor") || text.empty()) return op.Scalar("ValueTensor|value", dtype, 0);
  if (int64_t whole = 0; !llvm::StringRef(text).getAsInteger(10, whole)) {
    return op.emitter().Constant(Tensor::FromInts(dtype, {}, {whole}));
  }
  double real = 0;
  if (llvm::StringRef(text).getAsDouble(real)) return op.Scalar("value", dtype, 0);
  return op.emitter().Scalar(dtype, real);
}

Expr Full(Call& op) {
  const Expr sizes = op.List("ShapeTensor|ShapeTensorList|shape");
  return op.emitter().Fill(sizes, FillValue(op, DType::kFloat32));
}

Expr FullLike(Call& op) {
  const Expr x = op.In("X");
  const Expr sizes = x.Sizes();
  return op.emitter().Fill(sizes, FillValue(op, x.dtype()));
}

Expr FullWithBatchSize(Call& op) {
  const Ints shape = op.Get("shape").ints;
  const int64_t place = op.Int("output_dim_idx", 0);
  if (place < 0 || place >= std::ssize(shape)) throw InvalidArgument("it has no axis {}", place);
  Exprs sizes(shape.begin(), shape.end());
  sizes[place] = op.In("Input").Size(op.Int("input_dim_idx", 0));
  const Expr list = op.emitter().List(sizes);
  return op.emitter().Fill(list, FillValue(op, DType::kFloat32));
}

Expr Range(Call& op) {
  const DType dtype = op.ElementType("dtype", op.In("Start").dtype());
  return op.Scalar("Start", dtype)
      .Apply("Range", {op.Scalar("End", dtype), op.Scalar("Step", dtype)});
}

Expr Linspace(Call& op) {
  const DType dtype = op.ElementType("dtype", DType::kFloat32);
  const Expr start = op.Scalar("Start", dtype).Cast(DType::kFloat64);
  const Expr stop = op.Scalar("Stop", dtype).Cast(DType::kFloat64);
  const Expr count = op.Scalar("Num", DType::kFloat64);
  const Expr gaps = (count - 1).Apply("Max", {1});
  const Expr steps = count.Iota();
  return (start + steps * (stop - start) / gaps).Cast(dtype);
}

Expr Eye(Call& op) {
  const Expr rows = op.List("num_rows"), given = op.List("num_columns");
  const Expr columns = op.Has("num_columns") ? Where(given < 0, rows, given) : rows;
  const Expr row_numbers = rows.Iota().Unsqueeze({1});
  return row_numbers.Apply("Equal", {columns.Iota()})
      .Cast(op.ElementType("dtype", DType::kFloat32));
}

Expr OneHot(Call& op) {
  const Expr classes = op.List("depth_tensor|depth|num_classes").Iota();
  const Expr hot = op.In("X").Cast(DType::kInt64).Unsqueeze({-1}).Apply("Equal", {classes});
  return hot.Cast(op.ElementType("dtype", DType::kFloat32));
}

Expr Meshgrid(Call& op) {
  constexpr size_t kMostAxes = 9;
  const Exprs lines = op.All("X");
  if (lines.size() > kMostAxes) throw InvalidArgument("it has {} operands", lines.size());
  Exprs sizes;
  for (const Expr& line : lines) sizes.emplace_back(line.PadRank(1).Size(0));
  const Expr shape = op.emitter().List(sizes);
  Exprs grids;
  for (const Expr& line : lines) {
    grids.push_back(line.PadRank(std::ssize(lines) - std::ssize(grids)).Apply("Expand", {shape}));
  }
  return op.SetList(grids);
}

}  // namespace

Expr Literal(const Call& op, DType dtype, const Ints& shape) {
  const Setting values =
      op.Get("values|value|fp32_values|fp64_values|int32_values|int64_values|bool_values");
  if (std::ssize(values.ints) != ElementCount(shape)) {
    throw InvalidArgument("it has {} values for {} elements", values.ints.size(),
                          ElementCount(shape));
  }
  return op.emitter().Constant(IsInteger(dtype) ? Tensor::FromInts(dtype, shape, values.ints)
                                                : Tensor::FromDoubles(dtype, shape, values.reals));
}

Translations Creation() {
  return {
      {"fill_constant", "full empty", "ShapeTensor", Full},
      {"", "full_with_tensor", "ValueTensor ShapeTensor", Full},
      {"fill_any_like fill_zeros_like", "full_like", "X ValueTensor", FullLike},
      {"fill_constant_batch_size_like", "", "", FullWithBatchSize},
      {"assign_value", "assign_value", "",
       [](Call& op) {
         return Literal(op, op.ElementType("dtype", DType::kFloat32), op.Get("shape").ints);
       }},
      {"", "full_int_array", "",
       [](Call& op) { return op.List("value").Cast(op.ElementType("dtype", DType::kInt64)); }},
      {"assign share_data", "assign assign_out share_data", "X",
       [](Call& op) { return op.In("X"); }},
      {"cast", "cast", "X",
       [](Call& op) {
         return op.In("X").Cast(op.ElementType("out_dtype|dtype", DType::kFloat32));
       }},
      {"shape", "shape", "Input",
       [](Call& op) { return op.In("Input").Apply("Shape").Cast(DType::kInt32); }},
      {"", "shape64", "Input", [](Call& op) { return op.In("Input").Apply("Shape"); }},
      {"size", "numel", "Input", [](Call& op) { return op.In("Input").Apply("Size"); }},
      {"range", "arange", "Start End Step", Range},
      {"linspace", "linspace", "Start Stop Num", Linspace},
      {"eye", "eye", "num_rows num_columns", Eye},
      {"one_hot_v2", "one_hot", "X depth", OneHot},
      {"meshgrid", "meshgrid", "X", Meshgrid},
  };
}

}  // namespace tenon::paddle
