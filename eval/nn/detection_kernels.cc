// Pooling over regions, and the choice among detected boxes. Geometry is worked out in float32, as
// runtimes do, since its rounding picks pixels and counts samples.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include "eval/nn/kernels.h"
#include "ops/nn/regions.h"
#include "support/make_error.h"

namespace tenon::nn {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

float FloatAt(const Tensor& tensor, int64_t index) {
  return static_cast<float>(tensor.DoubleAt(index));
}

// Sets the result to `pool(channel, width, row, column)` for each bin of each region's channels.
// `image(region)` is a region's place in the batch, and `cut(region, axis, bins, pixels)` its bins
// along x (axis 0) or y (axis 1).
template <typename Image, typename Cut, typename Pool>
void PoolRegions(KernelContext& context, Image image, Cut cut, Pool pool) {
  const Tensor& input = context.In(0);
  const Ints shape = context.OutShape();
  const int64_t height = input.dim(2);
  const int64_t width = input.dim(3);
  const Doubles x = input.ToDoubles();

  Doubles y;
  for (int64_t region = 0; region < shape[0]; ++region) {
    const double index = image(region);
    if (!(index >= 0 && index < static_cast<double>(input.dim(0)))) {
      throw OutOfRange("a region is in image {}, of a batch of {}", index, input.dim(0));
    }
    const int64_t first_plane = static_cast<int64_t>(index) * shape[1];
    const auto columns = cut(region, 0, shape[3], width);
    const auto rows = cut(region, 1, shape[2], height);
    for (int64_t plane = first_plane; plane < first_plane + shape[1]; ++plane) {
      for (const auto& row : rows) {
        for (const auto& column : columns) {
          y.push_back(pool(x.data() + plane * height * width, width, row, column));
        }
      }
    }
  }
  context.SetDoubles(0, y);
}

// A sample off the image is zero. The standard's maximum is over the weighted corners of samples.
double PoolBin(const double* channel, int64_t width, const BinSamples& rows,
               const BinSamples& columns, bool average) {
  const int64_t count = rows.count * columns.count;
  if (count == 0) return 0;
  double sum = 0;
  double most = std::cmp_less(rows.inside.size() * columns.inside.size(), count) ? 0 : -kInfinity;
  for (const AxisSample& row : rows.inside) {
    for (const AxisSample& column : columns.inside) {
      for (size_t corner = 0; corner < 4; ++corner) {
        const double term = row.weights[corner / 2] * column.weights[corner % 2] *
                            channel[row.pixels[corner / 2] * width + column.pixels[corner % 2]];
        sum += term;
        most = std::max(most, term);
      }
    }
  }
  return average ? sum / static_cast<double>(count) : most;
}

void RoiAlign(KernelContext& context) {
  const bool average = context.node().String("mode") == "avg";
  const Tensor& regions = context.In(1);
  const auto image = [&](int64_t region) { return context.In(2).DoubleAt(region); };
  const auto cut = [&](int64_t region, int64_t axis, int64_t bins, int64_t pixels) {
    return SampleBins(context.node(), FloatAt(regions, 4 * region + axis),
                      FloatAt(regions, 4 * region + 2 + axis), bins, pixels);
  };
  PoolRegions(context, image, cut, [&](const auto&... bin) { return PoolBin(bin..., average); });
}

// The pixels of one axis from `first` up to, but not including, `last`.
struct Span {
  int64_t first;
  int64_t last;
};

// Cuts the pixels from `first` to `last`, inclusive, into bins that may overlap.
std::vector<Span> WholePixelBins(float first, float last, int64_t bins, int64_t size) {
  const float start = std::round(first);
  const float bin_size = std::max(std::round(last) - start + 1, 1.0F) / static_cast<float>(bins);
  const auto on_image = [&](double pixel) {
    return static_cast<int64_t>(std::fmin(std::fmax(pixel, 0), static_cast<double>(size)));
  };
  std::vector<Span> spans;
  spans.reserve(bins);
  for (int64_t bin = 0; bin < bins; ++bin) {
    spans.push_back({on_image(start + std::floor(static_cast<float>(bin) * bin_size)),
                     on_image(start + std::ceil(static_cast<float>(bin + 1) * bin_size))});
  }
  return spans;
}

// Zero for a bin that is off the image.
double BinMaximum(const double* channel, int64_t width, Span rows, Span columns) {
  if (rows.first >= rows.last || columns.first >= columns.last) return 0;
  double most = -kInfinity;
  for (int64_t row = rows.first; row < rows.last; ++row) {
    const double* pixels = channel + row * width;
    most = std::max(most, *std::max_element(pixels + columns.first, pixels + columns.last));
  }
  return most;
}

void MaxRoiPool(KernelContext& context) {
  const float scale = context.node().Float("spatial_scale");
  const Tensor& regions = context.In(1);
  const auto image = [&](int64_t region) { return regions.DoubleAt(5 * region); };
  const auto cut = [&](int64_t region, int64_t axis, int64_t bins, int64_t pixels) {
    return WholePixelBins(FloatAt(regions, 5 * region + 1 + axis) * scale,
                          FloatAt(regions, 5 * region + 3 + axis) * scale, bins, pixels);
  };
  PoolRegions(context, image, cut, BinMaximum);
}

std::vector<DetectedBox> ReadBoxes(const Tensor& tensor, bool by_centre) {
  const Tensor numbers = tensor.Cast(DType::kFloat32);
  std::vector<DetectedBox> boxes;
  for (int64_t first = 0; first < numbers.size(); first += 4) {
    boxes.emplace_back(numbers.data<float>() + first, by_centre);
  }
  return boxes;
}

float IntersectionOverUnion(const DetectedBox& a, const DetectedBox& b) {
  float shared = 1;
  for (size_t axis = 0; axis < 2; ++axis) {
    shared *=
        std::max(std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]), 0.0F);
  }
  return shared > 0 ? shared / (a.area + b.area - shared) : 0;
}

// Of boxes with equal scores, the first is taken first.
void NonMaxSuppression(KernelContext& context) {
  const int64_t limit = context.Has(2) ? context.In(2).IntAt(0) : 0;
  const double max_overlap = DoublesOr(context, 3, 1)[0];
  const double min_score = DoublesOr(context, 4, 1, -kInfinity)[0];
  const std::vector<DetectedBox> all_boxes =
      ReadBoxes(context.In(0), context.node().Int("center_point_box") == 1);
  const Doubles all_scores = context.In(1).ToDoubles();
  const int64_t classes = context.In(1).dim(1);
  const int64_t count = context.In(1).dim(2);

  Ints selected;
  for (int64_t list = 0; list * count < context.In(1).size(); ++list) {
    const DetectedBox* boxes = all_boxes.data() + list / classes * count;
    const double* scores = all_scores.data() + list * count;
    Ints candidates;
    for (int64_t i = 0; i < count; ++i) {
      if (context.Has(4) ? scores[i] > min_score : !std::isnan(scores[i])) candidates.push_back(i);
    }
    std::stable_sort(candidates.begin(), candidates.end(),
                     [&](int64_t a, int64_t b) { return scores[a] > scores[b]; });
    std::vector<DetectedBox> kept;
    for (const int64_t i : candidates) {
      if (std::cmp_greater_equal(kept.size(), limit)) break;
      const auto hides = [&](const DetectedBox& box) {
        return IntersectionOverUnion(box, boxes[i]) > max_overlap;
      };
      if (std::any_of(kept.begin(), kept.end(), hides)) continue;
      kept.push_back(boxes[i]);
      selected.insert(selected.end(), {list / classes, list % classes, i});
    }
  }
  const auto size = static_cast<int64_t>(selected.size());
  context.Allocate(0, {size / 3, 3}).WriteInts(0, size, selected.data());
}

}  // namespace

void AddDetectionKernels(KernelRegistry& kernels) {
  kernels.Add("MaxRoiPool", UnlessEmpty(MaxRoiPool));
  kernels.Add("NonMaxSuppression", NonMaxSuppression);
  kernels.Add("RoiAlign", UnlessEmpty(RoiAlign));
}

}  // namespace tenon::nn
