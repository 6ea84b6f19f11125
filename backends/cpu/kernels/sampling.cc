// RoiAlign and GridSample. A sample's pixels and weights are worked out once for all channels,
// which fill whole vectors if they are last.

#include <llvm/ADT/SmallVector.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/regions.h"
#include "eval/indexing.h"
#include "ops/nn/grid_axis.h"
#include "ops/nn/regions.h"
#include "ops/nn/resize.h"
#include "runtime/lowering/layout.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

using Terms = llvm::SmallVector<PixelTerm, 16>;

// Adds a term to one of the last `reach`, if that is on the same pixel.
void Merge(Terms& terms, size_t reach, PixelTerm term) {
  for (size_t back = 1; back <= std::min(reach, terms.size()); ++back) {
    PixelTerm& other = terms[terms.size() - back];
    if (other.offset != term.offset) continue;
    other.weight += term.weight;
    return;
  }
  terms.push_back(term);
}

// The terms of a sample over the axes of both.
void Cross(const Terms& outer, const Terms& inner, Terms& both) {
  both.resize_for_overwrite(outer.size() * inner.size());
  PixelTerm* next = both.data();
  for (const PixelTerm& a : outer) {
    for (const PixelTerm& b : inner) *next++ = {a.offset + b.offset, a.weight * b.weight};
  }
}

class RoiAlign {
 public:
  explicit RoiAlign(const KernelRequest& request)
      : node_(request.node),
        threads_(request.threads),
        averages_(node_.String("mode") == "avg"),
        x_(request.inputs[0].shape),
        y_(request.outputs[0].shape),
        steps_(StridesIn(Layout::kChannelsLast, x_)),
        region_size_(SizeBetween(y_, 1, 4)),
        to_planes_(Transposition({y_[2] * y_[3], y_[1]}, {1, 0}, DType::kFloat32)) {}

  size_t scratch_bytes() const { return threads_ * region_size_ * sizeof(float); }

  void operator()(const Buffers& buffers) const {
    ParallelInPieces(threads_, y_[0], 4 * region_size_, 1, [&](int64_t first, int64_t end) {
      float* bins = buffers.Scratch() + PartNumber() * region_size_;
      for (int64_t region = first; region < end; ++region) {
        const int64_t image = buffers.In<int64_t>(2)[region];
        if (image < 0 || image >= x_[0]) {
          throw OutOfRange("a region is in image {}, of a batch of {}", image, x_[0]);
        }
        Pool(buffers.In(0) + image * steps_[0], buffers.In(1) + 4 * region, bins);
        to_planes_.Run(1, buffers.Out() + region * region_size_, {bins});
      }
    });
  }

 private:
  // Along one axis.
  struct Bin {
    Terms terms;
    // It has samples, and none lies off the image.
    bool is_inside = false;
  };

  // A mean is separable, and samples that are less than a pixel apart share their terms. A term
  // of no weight stays apart, since it makes NaN of an infinity.
  std::vector<Bin> Cut(float first, float last, int64_t axis) const {
    constexpr size_t kNeighbours = 3;
    std::vector<Bin> bins;
    bins.reserve(y_[axis]);
    for (const BinSamples& samples : SampleBins(node_, first, last, y_[axis], x_[axis])) {
      Bin& bin = bins.emplace_back();
      bin.is_inside = samples.count > 0 && std::ssize(samples.inside) == samples.count;
      const double divisor = averages_ ? static_cast<double>(samples.count) : 1;
      Terms weightless;
      for (const auto& [pixels, weights] : samples.inside) {
        for (size_t side = 0; side < 2; ++side) {
          Merge(weights[side] == 0 ? weightless : bin.terms, averages_ ? kNeighbours : 0,
                {pixels[side] * steps_[axis], static_cast<float>(weights[side] / divisor)});
        }
      }
      bin.terms.append(weightless);
    }
    return bins;
  }

  // Into [rows, columns, channels]. A sample off the image is zero.
  void Pool(const float* image, const float* corners, float* y) const {
    const std::vector<Bin> columns = Cut(corners[0], corners[2], 3);
    const RegionRoutines& routines = Regions();
    Terms terms;
    for (const Bin& row : Cut(corners[1], corners[3], 2)) {
      for (const Bin& column : columns) {
        Cross(row.terms, column.terms, terms);
        if (averages_) {
          routines.blend(image, terms, x_[1], y);
        } else {
          routines.largest(image, terms, x_[1], row.is_inside && column.is_inside ? -INFINITY : 0,
                           y);
        }
        y += x_[1];
      }
    }
  }

  const Node& node_;
  int threads_;
  bool averages_;
  // Logical shapes, and the image's strides.
  Ints x_;
  Ints y_;
  Ints steps_;
  int64_t region_size_;
  LoopNest to_planes_;
};

// The result is plain, since it is most often scattered or flattened next.
Convention RoiAlignConvention(const Node& /*node*/, Layout /*hint*/) {
  return {{Layout::kChannelsLast}};
}

Kernel MakeRoiAlign(const KernelRequest& request) {
  const RoiAlign kernel(request);
  return Kernel::Running(kernel, kernel.scratch_bytes());
}

// Takes either layout, since a few points may sample a large image. Points go by in blocks.
class GridSample {
 public:
  explicit GridSample(const KernelRequest& request)
      : axis_(request.node),
        threads_(request.threads),
        nearest_(request.node.String("mode") == "nearest"),
        cubic_(request.node.String("mode") == "cubic"),
        is_plain_(request.inputs[0].layout == Layout::kPlain),
        x_(request.inputs[0].shape),
        steps_(StridesIn(request.inputs[0].layout, x_)),
        points_(request.outputs[0].size() / (x_[0] * x_[1])) {
    // They stay in the second-level cache while each plane goes by.
    constexpr int64_t kTermsPerBlock = 8192;
    const int64_t taps = cubic_ ? 4 : nearest_ ? 1 : 2;
    for (size_t axis = 2; axis < x_.size(); ++axis) most_terms_ *= std::min(taps, x_[axis]);
    block_ = std::clamp<int64_t>(kTermsPerBlock / most_terms_, 1, points_);
  }

  void operator()(const Buffers& buffers) const {
    const int64_t cost = 4 * (x_[1] + 2) * most_terms_, axes = std::ssize(x_) - 2;
    ParallelFor(threads_, x_[0] * points_, cost, [&](int64_t first, int64_t end) {
      std::vector<PixelTerm> terms(block_ * most_terms_);
      std::vector<Sample> samples(block_);
      for (int64_t count = 0; first < end; first += count) {
        const int64_t image = first / points_, point = first % points_;
        count = std::min({block_, points_ - point, end - first});
        for (int64_t i = 0; i < count; ++i)
          samples[i] = SampleAt(buffers.In(1) + (first + i) * axes, &terms[i * most_terms_]);
        Blend(buffers.In(0) + image * steps_[0], std::span(samples).first(count),
              buffers.Out() + image * points_ * x_[1] + point * (is_plain_ ? 1 : x_[1]));
      }
    });
  }

 private:
  using Sample = std::span<const PixelTerm>;

  void Blend(const float* image, std::span<const Sample> samples, float* y) const {
    const int64_t channels = x_[1];
    if (!is_plain_) {
      const auto blend = Regions().blend;
      for (size_t i = 0; i < samples.size(); ++i, y += channels)
        blend(image, samples[i], channels, y);
      return;
    }
    for (int64_t channel = 0; channel < channels; ++channel, image += steps_[1], y += points_) {
      std::ranges::transform(samples, y, [image](Sample sample) {
        const auto at = [&](size_t i) { return sample[i].weight * image[sample[i].offset]; };
        if (sample.size() == 4) return (at(0) + at(1)) + (at(2) + at(3));
        float sum = 0;
        for (size_t i = 0; i < sample.size(); ++i) sum += at(i);
        return sum;
      });
    }
  }

  // Writes its terms at `terms`. A grid lists a point's coordinates last axis first.
  Sample SampleAt(const float* coordinates, PixelTerm* terms) const {
    const int64_t rank = std::ssize(x_);
    if (rank == 4 && !nearest_ && !cubic_ && FindInnerTerms(coordinates, terms)) return {terms, 4};
    Terms all = {{0, 1}}, along, outer;
    for (int64_t axis = 2; axis < rank; ++axis) {
      FindTerms(coordinates[rank - 1 - axis], axis, along);
      outer = all;
      Cross(outer, along, all);
    }
    std::ranges::copy(all, terms);
    return {terms, all.size()};
  }

  // The usual case: bilinear, among four pixels of the image. False for a point that is not.
  bool FindInnerTerms(const float* coordinates, PixelTerm* terms) const {
    const float x = axis_.ToPixels(coordinates[0], x_[3]);
    const float y = axis_.ToPixels(coordinates[1], x_[2]);
    const auto is_inner = [](double place, int64_t size) {
      return place >= 0 && place < static_cast<double>(size - 1);
    };
    if (!is_inner(x, x_[3]) || !is_inner(y, x_[2])) return false;
    const auto column = static_cast<int64_t>(x), row = static_cast<int64_t>(y);
    const float right = x - static_cast<float>(column), below = y - static_cast<float>(row);
    const int64_t down = steps_[2], across = steps_[3], corner = row * down + column * across;
    terms[0] = {corner, (1 - below) * (1 - right)};
    terms[1] = {corner + across, (1 - below) * right};
    terms[2] = {corner + down, below * (1 - right)};
    terms[3] = {corner + down + across, below * right};
    return true;
  }

  void FindTerms(float coordinate, int64_t axis, Terms& terms) const {
    const int64_t size = x_[axis], first = cubic_ ? -1 : 0, last = nearest_ ? 0 : 1 - first;
    const float place = axis_.ToPixels(coordinate, size);
    const auto [before, fraction] = LocatePixel(nearest_ ? std::nearbyint(place) : place);
    terms.clear();
    for (int64_t step = first; step <= last; ++step) {
      const int64_t pixel = axis_.Padded(before + step, size);
      if (pixel < 0 || pixel >= size) continue;
      const double distance = std::abs(static_cast<double>(step) - fraction);
      const double weight = cubic_ ? CubicWeight(distance, -0.75) : 1 - distance;
      Merge(terms, terms.size(), {pixel * steps_[axis], static_cast<float>(weight)});
    }
  }

  GridAxis axis_;
  int threads_;
  bool nearest_;
  bool cubic_;
  bool is_plain_;
  // The image's logical shape, and its strides.
  Ints x_;
  Ints steps_;
  // Of one image.
  int64_t points_;
  // Of one point.
  int64_t most_terms_ = 1;
  int64_t block_;
};

Kernel MakeGridSample(const KernelRequest& request) { return Kernel::Running(GridSample(request)); }

}  // namespace

void AddSamplingKernels(KernelTable& table) {
  table["GridSample"] = {MakeGridSample, OnFloat32, KeepsLayout};
  table["RoiAlign"] = {MakeRoiAlign, FirstIsFloat32, RoiAlignConvention};
}

}  // namespace tenon::cpu
