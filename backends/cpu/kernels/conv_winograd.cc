// Tiles go by in blocks that fit the cache. A block's pixels are transformed; each of the 36 points
// is then a product of [tiles, inputs] and [inputs, outputs]; and the sums are transformed back.
//
// The transforms mix all 36 pixels of a tile, so each result has the rounding error of the largest,
// even if that lies outside its window. A tile with a NaN, an infinity or a pixel that dwarfs some
// window is therefore convolved directly.

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "backends/cpu/kernels/conv.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/simd/windows.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kTaps = 9;
constexpr int64_t kMostTilesPerBlock = 60;
// How many times a window's sum of squares that of its whole tile may be. It is 4 for an even
// image.
constexpr float kMostContrast = 1024;

// The pixels of a tile, row by row.
using Pixels = std::array<const float*, kWinogradPoints>;

// The place among them of a tap of the window of one result.
int64_t PixelUnder(int64_t row, int64_t column, int64_t tap) {
  return (row + tap / 3) * kWinogradSide + column + tap % 3;
}

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Scratch space that stays in the calling thread's cache from layer to layer. Any part of the arena
// may last have been another core's, and each line of it would have to be fetched from there.
float* ThreadsOwnFloats(int64_t count) {
  thread_local Tensor floats;
  if (!floats.defined() || floats.size() < count)
    floats = Tensor::Allocate(DType::kFloat32, {count});
  return floats.mutable_data<float>();
}

// A panel of a page or less is over before the processor's own prefetching has begun.
void FetchShortPanels(const float* weights, int64_t point, int64_t inputs, int64_t outputs) {
  constexpr int64_t kPageFloats = 1024, kLineFloats = 16;
  if (inputs * PanelWidth() > kPageFloats) return;
  const int64_t size = PackedSize(inputs, outputs);
  for (int64_t at = point * size; at < (point + 1) * size; at += kLineFloats)
    __builtin_prefetch(weights + at, 0, 2);
}

// The transform is linear, so it can be applied to panels that are already packed.
PackedOperand PackWeights(const Convolution& conv, ScratchPlan& scratch) {
  const int64_t inputs = conv.inputs, outputs = conv.outputs, width = PanelWidth();
  const int64_t panel_size = inputs * width, point_size = PackedSize(inputs, outputs);
  const auto pack = [=, threads = conv.request.threads](const std::byte* from, float* to) {
    ParallelFor(threads, DivideUp(outputs, width), kWinogradPoints * panel_size,
                [&](int64_t first, int64_t end) {
                  std::vector<float> taps(kTaps * panel_size);
                  for (int64_t panel = first; panel < end; ++panel) {
                    const float* source =
                        reinterpret_cast<const float*>(from) + panel * panel_size * kTaps;
                    for (int64_t tap = 0; tap < kTaps; ++tap) {
                      PackPanels(source + tap, inputs, std::min(width, outputs - panel * width),
                                 kTaps, inputs * kTaps, taps.data() + tap * panel_size);
                    }
                    Windows().winograd_weights(taps.data(), panel_size, to + panel * panel_size,
                                               point_size);
                  }
                });
  };
  return {conv.request, Convolution::kWeights, "winograd", kWinogradPoints * point_size, pack,
          scratch};
}

class Winograd {
 public:
  explicit Winograd(const Convolution& conv)
      : threads_(conv.request.threads),
        x_(conv.x.shape),
        y_(conv.y.shape),
        pads_(Numbers(conv.window.pads_begin)),
        activation_(conv.activation),
        tiles_down_(DivideUp(y_[2], kWinogradTile)),
        tiles_across_(DivideUp(y_[3], kWinogradTile)),
        tiles_(y_[0] * tiles_down_ * tiles_across_),
        zeros_(conv.inputs),
        weights_(PackWeights(conv, scratch_)) {
    // Wide layers take larger blocks, since each block reads all of the weights.
    const int64_t most_tiles = conv.inputs * conv.outputs <= 64 * 64 ? 24 : kMostTilesPerBlock;
    threads_share_blocks_ = tiles_ < threads_ * most_tiles;
    block_ = std::min(tiles_, most_tiles);
    // The spare cache line keeps the 36 points out of one another's cache sets.
    input_step_ = block_ * conv.inputs + 16;
    output_step_ = block_ * conv.outputs + 16;
    if (threads_share_blocks_) shared_points_ = scratch_.Floats(PointCount());
  }

  size_t scratch_bytes() const { return scratch_.byte_size(); }

  void operator()(const Buffers& buffers) const {
    const float* weights = weights_.Get(buffers);
    ParallelInPieces(threads_share_blocks_ ? 1 : threads_, tiles_, x_[1] * y_[1], block_,
                     [&](int64_t first, int64_t end) {
                       float* points = threads_share_blocks_ ? shared_points_.In(buffers)
                                                             : ThreadsOwnFloats(PointCount());
                       const int64_t block = DivideUp(end - first, DivideUp(end - first, block_));
                       for (; first < end; first += block) {
                         RunBlock(buffers, weights, first, std::min(block, end - first), points);
                       }
                     });
  }

 private:
  // Of a tile's first result.
  struct Corner {
    int64_t image, row, column;
  };

  // In floats, of a block: its points, and then its sums.
  int64_t PointCount() const { return kWinogradPoints * (input_step_ + output_step_); }

  // How many of the tile's results lie within the image.
  int64_t HeightAt(const Corner& corner) const {
    return std::min<int64_t>(kWinogradTile, y_[2] - corner.row);
  }
  int64_t WidthAt(const Corner& corner) const {
    return std::min<int64_t>(kWinogradTile, y_[3] - corner.column);
  }
  int64_t OffsetOf(const Corner& corner) const {
    return ((corner.image * y_[2] + corner.row) * y_[3] + corner.column) * y_[1];
  }

  Corner CornerOf(int64_t tile) const {
    return {tile / tiles_across_ / tiles_down_, tile / tiles_across_ % tiles_down_ * kWinogradTile,
            tile % tiles_across_ * kWinogradTile};
  }

  void RunBlock(const Buffers& buffers, const float* weights, int64_t first_tile, int64_t tiles,
                float* points) const {
    const int threads = threads_share_blocks_ ? threads_ : 1;
    const int64_t inputs = x_[1], outputs = y_[1];
    float* sums = points + kWinogradPoints * input_step_;
    std::array<bool, kMostTilesPerBlock> even = {};
    ParallelFor(threads, tiles, kWinogradPoints * inputs, [&](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i)
        even[i] = ReadTile(buffers, CornerOf(first_tile + i), points + i * inputs);
    });
    ParallelInPieces(
        threads, kWinogradPoints, tiles * inputs * outputs / 8, /*unit=*/1,
        [&](int64_t first, int64_t end) {
          for (int64_t point = first; point < end; ++point) {
            if (first_tile == 0) FetchShortPanels(weights, point, inputs, outputs);
            Multiply({.rows = tiles,
                      .columns = outputs,
                      .depth = inputs,
                      .a = points + point * input_step_,
                      .a_step = inputs,
                      .b = Panels::Packed(weights + point * PackedSize(inputs, outputs), inputs),
                      .c = sums + point * output_step_,
                      .c_step = outputs});
          }
        });
    ParallelFor(threads, tiles, kWinogradPoints * outputs, [&](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) {
        const Corner corner = CornerOf(first_tile + i);
        even[i] ? WriteTile(buffers, corner, sums + i * outputs) : ConvolveTile(buffers, corner);
      }
    });
  }

  Pixels PixelsAt(const Buffers& buffers, const Corner& corner) const {
    Pixels pixels;
    for (int i = 0; i < kWinogradPoints; ++i) {
      const int64_t row = corner.row + i / kWinogradSide - pads_[0];
      const int64_t column = corner.column + i % kWinogradSide - pads_[1];
      const bool inside = row >= 0 && row < x_[2] && column >= 0 && column < x_[3];
      pixels[i] = inside ? buffers.In(0) + ((corner.image * x_[2] + row) * x_[3] + column) * x_[1]
                         : zeros_.data();
    }
    return pixels;
  }

  // Returns whether the tile is even enough for the points to be of use.
  bool ReadTile(const Buffers& buffers, const Corner& corner, float* points) const {
    const Pixels pixels = PixelsAt(buffers, corner);
    const float squares = Windows().winograd_input(pixels.data(), x_[1], points, input_step_);
    if (!std::isfinite(squares)) return false;
    const float least = squares / kMostContrast;
    const auto squares_at = [&](int64_t pixel) {
      return Windows().sum_of_squares(pixels[pixel], x_[1]);
    };
    // Every window has one of the four middle pixels, which settle most tiles. Only the last row or
    // column of results lacks the first of them.
    bool settled = true;
    for (int64_t row = 2; row < std::max<int64_t>(3, HeightAt(corner)); ++row) {
      for (int64_t column = 2; column < std::max<int64_t>(3, WidthAt(corner)); ++column)
        settled &= squares_at(row * kWinogradSide + column) >= least;
    }
    if (settled) return true;

    std::array<float, kWinogradPoints> by_pixel;
    for (int pixel = 0; pixel < kWinogradPoints; ++pixel) by_pixel[pixel] = squares_at(pixel);
    for (int64_t row = 0; row < HeightAt(corner); ++row) {
      for (int64_t column = 0; column < WidthAt(corner); ++column) {
        float window = 0;
        for (int64_t tap = 0; tap < kTaps; ++tap) window += by_pixel[PixelUnder(row, column, tap)];
        // An empty window, as sparse images have, gives no scale. It counts as one pixel of ones.
        if ((window == 0 ? static_cast<float>(x_[1]) : window) < least) return false;
      }
    }
    return true;
  }

  void WriteTile(const Buffers& buffers, const Corner& corner, const float* sums) const {
    const int64_t offset = OffsetOf(corner);
    const float* residual = buffers.In(Convolution::kResidual);
    Windows().winograd_output(
        sums, output_step_, y_[1],
        {buffers.In(Convolution::kBias), residual ? residual + offset : nullptr, activation_},
        HeightAt(corner), WidthAt(corner), buffers.Out() + offset, y_[3] * y_[1]);
  }

  // The weights as they lie, [outputs, inputs * taps], times a column for each result's window.
  void ConvolveTile(const Buffers& buffers, const Corner& corner) const {
    const Pixels pixels = PixelsAt(buffers, corner);
    const int64_t width = WidthAt(corner), results = HeightAt(corner) * width;
    const int64_t outputs = y_[1], depth = x_[1] * kTaps;
    std::vector<float> windows(depth * results), sums(outputs * results);
    for (int64_t result = 0; result < results; ++result) {
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        const float* pixel = pixels[PixelUnder(result / width, result % width, tap)];
        for (int64_t c = 0; c < x_[1]; ++c)
          windows[(c * kTaps + tap) * results + result] = pixel[c];
      }
    }
    Multiply({.rows = outputs,
              .columns = results,
              .depth = depth,
              .a = buffers.In(Convolution::kWeights),
              .a_step = depth,
              .b = Panels::InPlace(windows.data(), results),
              .c = sums.data(),
              .c_step = results});
    const float* bias = buffers.In(Convolution::kBias);
    const float* residual = buffers.In(Convolution::kResidual);
    for (int64_t result = 0; result < results; ++result) {
      const int64_t at = OffsetOf(corner) + (result / width * y_[3] + result % width) * outputs;
      for (int64_t c = 0; c < outputs; ++c) {
        const float sum =
            sums[c * results + result] + (bias ? bias[c] : 0) + (residual ? residual[at + c] : 0);
        buffers.Out()[at + c] = std::min(std::max(sum, activation_.low), activation_.high);
      }
      activation_.then.InPlace(buffers.Out() + at, 1, outputs, 0);
    }
  }

  int threads_;
  // Logical shapes.
  Ints x_;
  Ints y_;
  Ints pads_;
  Epilogue activation_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t tiles_;
  std::vector<float> zeros_;
  ScratchPlan scratch_;
  PackedOperand weights_;
  // If not, each thread has tiles of its own.
  bool threads_share_blocks_;
  int64_t block_;
  // From point to point, in floats.
  int64_t input_step_;
  int64_t output_step_;
  ScratchPlan::Part shared_points_;
};

}  // namespace

Kernel WinogradConv(const Convolution& conv) {
  const Winograd winograd(conv);
  return Kernel::Running(winograd, winograd.scratch_bytes());
}

}  // namespace tenon::cpu
