// RoiAlign and GridSample. With the channels last, a sample's pixels and weights are worked out
// once, and then serve whole vectors of channels.

#include <llvm/ADT/SmallVector.h>

#include <algorithm>
#include <cmath>
#include <utility>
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

class GridSample {
 public:
  explicit GridSample(const KernelRequest& request)
      : axis_(request.node),
        threads_(request.threads),
        nearest_(request.node.String("mode") == "nearest"),
        cubic_(request.node.String("mode") == "cubic"),
        x_(request.inputs[0].shape),
        steps_(StridesIn(Layout::kChannelsLast, x_)),
        points_(request.outputs[0].size() / (x_[0] * x_[1])) {}

  // A grid lists a point's coordinates last axis first.
  void operator()(const Buffers& buffers) const {
    constexpr int64_t kCostOfTerms = 128;
    const int64_t channels = x_[1], axes = std::ssize(x_) - 2;
    const RegionRoutines& routines = Regions();
    const auto sample = [&](int64_t first, int64_t end) {
      Terms one, other, along;
      for (int64_t point = first; point < end; ++point) {
        const float* coordinate = buffers.In(1) + (point + 1) * axes;
        Terms *terms = &one, *spare = &other;
        FindTerms(*--coordinate, 2, *terms);
        for (int64_t axis = 3; axis < axes + 2; ++axis) {
          FindTerms(*--coordinate, axis, along);
          Cross(*terms, along, *spare);
          std::swap(terms, spare);
        }
        routines.blend(buffers.In(0) + point / points_ * steps_[0], *terms, channels,
                       buffers.Out() + point * channels);
      }
    };
    ParallelFor(threads_, x_[0] * points_, 4 * channels + kCostOfTerms, sample);
  }

 private:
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
  // The image's logical shape, and its strides.
  Ints x_;
  Ints steps_;
  // Of one image.
  int64_t points_;
};

Kernel MakeGridSample(const KernelRequest& request) { return Kernel::Running(GridSample(request)); }

}  // namespace

void AddSamplingKernels(KernelTable& table) {
  table["GridSample"] = {MakeGridSample, OnFloat32, NeedsChannelsLast};
  table["RoiAlign"] = {MakeRoiAlign, FirstIsFloat32, RoiAlignConvention};
}

}  // namespace tenon::cpu
