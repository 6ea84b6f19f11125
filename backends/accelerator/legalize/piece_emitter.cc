#include "backends/accelerator/legalize/piece_emitter.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "backends/accelerator/stated.h"
#include "eval/indexing.h"
#include "ops/math/reduce_ops.h"
#include "ops/tensor/slicing.h"
#include "support/make_error.h"

namespace tenon::legalize {
namespace {

// More runs than this are better read by one Gather.
constexpr size_t kMaxSlices = 9;
// Of a matrix or table that a rewrite makes.
constexpr int64_t kMaxElements = int64_t{1} << 24;

}  // namespace

void Need(const char* condition, bool holds, std::string_view reason) {
  if (!holds) throw Refusal{condition, std::string(reason)};
}

int64_t Fixed(const Dim& size) {
  if (size.IsNumber() && size.number() > 0) return size.number();
  throw Refusal{"fixed_sizes", Format("a size is {}, not a positive number", ToString(size))};
}

const Dims& ShapeOf(const Value* value) {
  Need("fixed_sizes", value->type().HasRank(), "a rank is not known");
  return *value->type().shape;
}

Ints FixedShape(const Value* value) {
  Ints shape;
  for (const Dim& size : ShapeOf(value)) shape.push_back(Fixed(size));
  return shape;
}

void NeedSmallTable(const Ints& sizes) {
  double count = 1;
  for (const int64_t size : sizes) count *= static_cast<double>(size);
  Need("fixed_sizes", count <= static_cast<double>(kMaxElements),
       Format("it would take a table of {:.0f} numbers; the limit is {}", count, kMaxElements));
}

Ints ReducedAxes(const Node& reduction) {
  const Value* given = reduction.input(1);
  Need("constant_operands", !given || given->constant(), "its axes are computed");
  const std::vector<bool> is_reduced =
      math::ReducedAxes(reduction, given ? given->constant()->ToInts() : Ints(),
                        std::ssize(ShapeOf(reduction.input(0))));
  Ints axes = FirstAxes(std::ssize(is_reduced));
  std::erase_if(axes, [&](int64_t axis) { return !is_reduced[axis]; });
  return axes;
}

std::map<int64_t, Ints> SlicedPositions(const Node& slice) {
  const std::optional<std::vector<AxisSlice>> slices = ResolveSlice(slice);
  Need("constant_operands", slices.has_value(), "its axes are computed");
  std::map<int64_t, Ints> positions;
  for (int64_t axis = 0; axis < std::ssize(*slices); ++axis) {
    const auto& [start, step, length, whole] = (*slices)[axis];
    if (whole) continue;
    Need("constant_operands", start.IsNumber() && step.IsNumber(), "its start or step is computed");
    NeedSmallTable({Fixed(length)});
    for (int64_t i = 0; i < length.number(); ++i)
      positions[axis].push_back(start.number() + i * step.number());
  }
  return positions;
}

Tensor Matrix(DType dtype, int64_t rows, int64_t columns,
              const std::function<double(int64_t, int64_t)>& at) {
  Need("small_matrix", rows <= kMaxElements / columns,
       Format("it would take a matrix of {} by {}", rows, columns));
  Tensor matrix = Tensor::Allocate(dtype, {rows, columns});
  std::vector<double> line(columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) line[column] = at(row, column);
    matrix.WriteDoubles(row * columns, columns, line.data());
  }
  return matrix;
}

Values ValuesOf(const Exprs& exprs) {
  Values values;
  for (const Expr& expr : exprs) values.push_back(expr.value());
  return values;
}

bool PieceEmitter::InHalfPrecision() const {
  return profile().float_type == DType::kFloat16 || node_.input(0)->dtype() == DType::kFloat16;
}

Value* PieceEmitter::OnResult(Value* result) {
  const Node& piece = *result->producer();
  std::vector<Datum> operands;
  for (const Value* input : piece.inputs()) {
    if (input && !input->constant()) return result;
    operands.push_back(input ? Datum(*input->constant()) : Datum());
  }
  return builder().Constant(setting_.evaluator.Run(piece, operands)[0].tensor(),
                            piece.input(0)->name());
}

Exprs PieceEmitter::UseAll(const Values& values) {
  Exprs exprs;
  for (Value* value : values) exprs.push_back(Use(value));
  return exprs;
}

Exprs PieceEmitter::Redo(const Exprs& inputs, const Attributes& changes) {
  return UseAll(builder().Clone(node_, ValuesOf(inputs), changes).outputs());
}

Expr PieceEmitter::Assume(Expr x, const Interval& range, const char* reason, Expr where,
                          const Interval& magnitude) {
  Attributes attributes = {{"min", range.low}, {"max", range.high}, {"reason", reason}};
  if (!where) return x.Apply(accelerator::kAssume, {}, attributes);
  return x.Apply(accelerator::kAssume, {where},
                 attributes.With({{"where_min", magnitude.low}, {"where_below", magnitude.high}}));
}

Expr PieceEmitter::Reshape(Expr x, const Dims& shape) {
  if (x.value()->type().shape == shape) return x;
  Ints sizes;
  for (const Dim& size : shape)
    sizes.push_back(size.IsNumber() || std::ranges::count(sizes, -1) > 0 ? Fixed(size) : -1);
  return x.Apply("Reshape", {IntList(sizes)});
}

Expr PieceEmitter::Transpose(Expr x, const Ints& permutation) {
  return std::ranges::is_sorted(permutation) ? x : x.Transpose(permutation);
}

Expr PieceEmitter::SwapAxes(Expr x, int64_t a, int64_t b) {
  Ints permutation = FirstAxes(x.rank());
  std::swap(permutation[a], permutation[b]);
  return Transpose(x, permutation);
}

Expr PieceEmitter::Crop(Expr x, int64_t axis, int64_t front, int64_t back) {
  if (front == 0 && back == 0) return x;
  const Dim end = x.dim(axis) - back;
  const int64_t from_the_end = back == 0 ? INT64_MAX : -back;
  return x.Slice(axis, front, end.IsNumber() ? end.number() : from_the_end);
}

Expr PieceEmitter::PadOrCrop(Expr x, const Ints& before, const Ints& after) {
  const int64_t rank = x.rank();
  const int64_t first = rank - std::ssize(before);
  Ints pads(2 * rank, 0);
  for (int64_t axis = first; axis < rank; ++axis) {
    pads[axis] = std::max<int64_t>(before[axis - first], 0);
    pads[rank + axis] = std::max<int64_t>(after[axis - first], 0);
  }
  if (pads != Ints(2 * rank, 0)) x = x.Apply("Pad", {IntList(pads)});
  for (int64_t axis = first; axis < rank; ++axis)
    x = Crop(x, axis, pads[axis] - before[axis - first], pads[rank + axis] - after[axis - first]);
  return x;
}

Expr PieceEmitter::Take(Expr x, int64_t axis, const Ints& positions) {
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (const int64_t position : positions) {
    if (runs.empty() || runs.back().second != position) runs.emplace_back(position, position);
    ++runs.back().second;
  }
  if (runs.size() > kMaxSlices && profile().Has("Gather"))
    return x.Gather(axis, IntList(positions));
  Exprs parts;
  for (const auto& [begin, end] : runs)
    parts.push_back(Crop(x, axis, begin, Fixed(x.dim(axis)) - end));
  return Concat(parts, axis);
}

Expr PieceEmitter::PerChannel(Expr list, int64_t rank) {
  Dims shape(std::max<int64_t>(rank - 1, 1), 1);
  shape[0] = list.dim(0);
  return Reshape(list, shape);
}

Expr PieceEmitter::MultiplyAlong(Expr x, int64_t axis, const Tensor& matrix) {
  const int64_t last = x.rank() - 1;
  if (axis == last) return x.Apply("MatMul", {Named(matrix, "matrix")});
  if (axis == last - 1) return Named(Transposed(matrix, {1, 0}), "matrix").Apply("MatMul", {x});
  Dims shape = ShapeOf(x);
  if (!ToNumbers(shape) || Product(shape) == 0)
    return SwapAxes(MultiplyAlong(SwapAxes(x, axis, last), last, matrix), axis, last);
  Dims joined(shape.begin(), shape.begin() + axis + 1);
  joined.push_back(Product(Dims(shape.begin() + axis + 1, shape.end())));
  shape[axis] = matrix.dim(1);
  return Reshape(MultiplyAlong(Reshape(x, joined), axis, matrix), shape);
}

}  // namespace tenon::legalize
