#include "formats/caffe/layer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "support/make_error.h"

namespace tenon::caffe {

Layer::Layer(GraphBuilder& builder, const LayerSpec& spec, const Values& bottoms, Weights& weights,
             RegionState& regions)
    : Emitter(builder, {.identities = true}), spec_(spec), weights_(weights), regions_(regions) {
  NameNodes(spec.name);
  for (Value* bottom : bottoms) bottoms_.push_back(Use(Layer::OnResult(bottom)));
}

const Expr& Layer::Image(size_t index) const {
  if (Bottom(index).rank() == 4) return Bottom(index);
  throw InvalidArgument("bottom '{}' must have 4 axes, but is {}", spec_.bottoms[index],
                        ToString(Bottom(index).dims()));
}

const Expr& Layer::BottomOfRank(int64_t rank, size_t index) const {
  if (Bottom(index).rank() >= rank) return Bottom(index);
  throw InvalidArgument("bottom '{}' must have {} or more axes, but is {}", spec_.bottoms[index],
                        rank, ToString(Bottom(index).dims()));
}

Expr Layer::Weight(const WeightRequest& request) {
  weights_taken_ = std::max(weights_taken_, request.index + 1);
  return Use(OnResult(weights_.Get(builder(), spec_, request)));
}

Expr Layer::Floats(const std::vector<double>& values, Ints shape) {
  return Constant(Tensor::FromDoubles(DType::kFloat32, std::move(shape), values));
}

Expr Layer::Filled(const Dims& shape, double value) {
  return Apply("ConstantOfShape", {Sizes(shape)},
               {{"value", Tensor::Full(DType::kFloat32, {1}, value)}});
}

Expr Layer::Positions(const Dim& count) {
  const Expr limit = count.IsNumber()
                         ? Constant(Tensor::FromInts(DType::kInt64, {}, {count.number()}))
                         : Size(count).ReshapeTo({});
  return Apply("Range", {0, limit, 1}).Cast(DType::kFloat32);
}

Expr Layer::FloatSize(const Dim& size) {
  return size.IsNumber() ? Floats({static_cast<double>(size.number())})
                         : Size(size).Cast(DType::kFloat32);
}

Expr Layer::SymbolicSize(const Dim& size) {
  for (Value* value : met_) {
    for (int64_t axis = 0; axis < value->rank(); ++axis) {
      if (value->dim(axis) != size) continue;
      return Apply("Shape", {Use(value)}, {{"start", axis}, {"end", axis + 1}});
    }
  }
  // A product of such sizes.
  for (Value* value : met_) {
    for (const Dim& factor : value->type().shape.value_or(Dims())) {
      if (factor.symbol() && FloorDiv(size, factor) * factor == size)
        return Apply("Mul", {Size(factor), Size(FloorDiv(size, factor))});
    }
  }
  return Emitter::SymbolicSize(size);
}

Value* Layer::OnResult(Value* result) {
  if (!result->type().HasRank()) throw Unimplemented("a result's rank cannot be worked out");
  met_.push_back(result);
  return result;
}

Ints AxisRange(int64_t first, int64_t last) {
  Ints axes(std::max<int64_t>(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Dims Joined(Dims front, const Dims& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

int64_t AxisOf(const Expr& x, int64_t axis) {
  if (axis < -x.rank() || axis >= x.rank()) {
    throw InvalidArgument("{} has no axis {}", ToString(x.dims()), axis);
  }
  return axis < 0 ? axis + x.rank() : axis;
}

int64_t Fixed(const Dim& size, std::string_view what) {
  if (size.IsNumber()) return size.number();
  throw InvalidArgument("{} must be a fixed number, not {}", what, ToString(size))
      .WithHint("Give the sizes that it comes from as numbers, with --shape.");
}

void ExpectShape(const Dims& shape, const Dims& wanted, std::string_view what) {
  const auto may_match = [](const Dim& a, const Dim& b) { return !ProvablyDifferent(a, b); };
  if (std::equal(shape.begin(), shape.end(), wanted.begin(), wanted.end(), may_match)) return;
  throw InvalidArgument("{} must be {}, not {}", what, ToString(wanted), ToString(shape));
}

void CheckBlobLimits(const Dims& shape) {
  constexpr size_t kMaxAxes = 32;
  if (shape.size() > kMaxAxes) throw ResourceExhausted("a blob has at most {} axes", kMaxAxes);
  double count = 1;
  for (const Dim& size : shape) count *= size.IsNumber() ? static_cast<double>(size.number()) : 1;
  if (std::abs(count) > std::numeric_limits<int32_t>::max()) {
    throw ResourceExhausted("a blob of {} is past Caffe's limit of 2^31 - 1 elements",
                            ToString(shape));
  }
}

}  // namespace tenon::caffe
