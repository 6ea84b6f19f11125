#include "formats/caffe/layer.h"

#include <algorithm>
#include <cmath>

#include "support/make_error.h"

namespace tenon::caffe {

Layer::Layer(GraphBuilder& builder, const LayerSpec& spec, const Values& bottoms, Weights& weights,
             RegionState& regions)
    : Emitter(builder, spec.name), spec_(spec), weights_(weights), regions_(regions) {
  for (Value* bottom : bottoms) bottoms_.push_back(Use(bottom));
}

const Term& Layer::Image(size_t index) const {
  if (Bottom(index).rank() == 4) return Bottom(index);
  throw InvalidArgument("bottom '{}' must have 4 axes, but is {}", spec_.bottoms[index],
                        ToString(Bottom(index).dims()));
}

const Term& Layer::BottomOfRank(int64_t rank, size_t index) const {
  if (Bottom(index).rank() >= rank) return Bottom(index);
  throw InvalidArgument("bottom '{}' must have {} or more axes, but is {}", spec_.bottoms[index],
                        rank, ToString(Bottom(index).dims()));
}

Term Layer::Weight(const WeightRequest& request) {
  weights_taken_ = std::max(weights_taken_, request.index + 1);
  return Use(weights_.Get(builder(), spec_, request));
}

int64_t AxisOf(const Term& x, int64_t axis) {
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
