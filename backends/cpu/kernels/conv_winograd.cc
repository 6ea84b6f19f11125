// Tiles go by in blocks that fit the cache. A block's pixels are transformed; each of the 36 points
// is then a product of [tiles, inputs] and [inputs, outputs]; and the sums are transformed back.
//
// Transformed weights are four times as large. For a few tiles, reading them would take longer than
// the products do, so they are then transformed as they are used.

#include <llvm/ADT/SmallVector.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <array>
#include <vector>

#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/kernels/products.h"
#include "backends/cpu/kernels/winograd_tiles.h"

namespace tenon::cpu {
namespace {

using llvm::divideCeilSigned;

// A spare line keeps arrays that are read together out of one another's cache sets.
constexpr int64_t kLineFloats = 16;

// A panel of a page or less is over before the processor's own prefetching has begun.
void FetchShortPanels(const float* weights, int64_t point, int64_t inputs, int64_t outputs) {
  constexpr int64_t kPageFloats = 1024;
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
    ParallelFor(threads, divideCeilSigned(outputs, width), kWinogradPoints * panel_size,
                [&](int64_t first, int64_t end) {
                  std::vector<float> taps(kWinogradTaps * panel_size);
                  for (int64_t panel = first; panel < end; ++panel) {
                    const float* source =
                        reinterpret_cast<const float*>(from) + panel * panel_size * kWinogradTaps;
                    for (int64_t tap = 0; tap < kWinogradTaps; ++tap) {
                      PackPanels(source + tap, inputs, std::min(width, outputs - panel * width),
                                 kWinogradTaps, inputs * kWinogradTaps,
                                 taps.data() + tap * panel_size);
                    }
                    Winograd().transform_weights(taps.data(), panel_size, to + panel * panel_size,
                                                 point_size);
                  }
                });
  };
  return {conv.request, Convolution::kWeights, "winograd", kWinogradPoints * point_size, pack,
          scratch};
}

class ManyTiles {
 public:
  explicit ManyTiles(const Convolution& conv)
      : threads_(conv.request.threads),
        inputs_(conv.inputs),
        outputs_(conv.outputs),
        tiles_(conv),
        weights_(PackWeights(conv, scratch_)) {
    // Wide layers take larger blocks, since each block reads all of the weights.
    const int64_t most_tiles = inputs_ * outputs_ <= 64 * 64 ? 24 : kMostTiles;
    threads_share_blocks_ = tiles_.count() < threads_ * most_tiles;
    block_ = std::min(tiles_.count(), most_tiles);
    if (threads_share_blocks_) shared_points_ = scratch_.Floats(BlockFloats());
  }

  size_t scratch_bytes() const { return scratch_.byte_size(); }

  void operator()(const Buffers& buffers) const {
    const float* weights = weights_.Get(buffers);
    ParallelInPieces(threads_share_blocks_ ? 1 : threads_, tiles_.count(), inputs_ * outputs_,
                     block_, [&](int64_t first, int64_t end) {
                       float* floats = threads_share_blocks_ ? shared_points_.In(buffers)
                                                             : ThreadsOwnFloats(BlockFloats());
                       const int64_t block =
                           divideCeilSigned(end - first, divideCeilSigned(end - first, block_));
                       for (; first < end; first += block) {
                         RunBlock(buffers, weights, first, std::min(block, end - first), floats);
                       }
                     });
  }

 private:
  static constexpr int64_t kMostTiles = 60;

  // [points, tiles, channels].
  TilePoints Laid(float* data, int64_t channels) const {
    return {data, channels, block_ * channels + kLineFloats, PanelWidth()};
  }
  // Its points, and then its sums.
  int64_t BlockFloats() const {
    return kWinogradPoints * (block_ * (inputs_ + outputs_) + 2 * kLineFloats);
  }

  void RunBlock(const Buffers& buffers, const float* weights, int64_t first_tile, int64_t tiles,
                float* floats) const {
    const int threads = threads_share_blocks_ ? threads_ : 1;
    const TilePoints points = Laid(floats, inputs_);
    const TilePoints sums = Laid(floats + kWinogradPoints * points.point_step, outputs_);
    std::array<bool, kMostTiles> even = {};
    ParallelFor(threads, tiles, kWinogradPoints * inputs_, [&](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i)
        even[i] = tiles_.Read(buffers, first_tile + i, points.From(i));
    });
    ParallelInPieces(
        threads, kWinogradPoints, tiles * inputs_ * outputs_ / 8, /*unit=*/1,
        [&](int64_t first, int64_t end) {
          for (int64_t point = first; point < end; ++point) {
            if (first_tile == 0) FetchShortPanels(weights, point, inputs_, outputs_);
            Multiply({.rows = tiles,
                      .columns = outputs_,
                      .depth = inputs_,
                      .a = points.data + point * points.point_step,
                      .a_step = inputs_,
                      .b = Panels::Packed(weights + point * PackedSize(inputs_, outputs_), inputs_),
                      .c = sums.data + point * sums.point_step,
                      .c_step = outputs_});
          }
        });
    ParallelFor(threads, tiles, kWinogradPoints * outputs_, [&](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) {
        even[i] ? tiles_.Write(buffers, first_tile + i, sums.From(i), 0, outputs_)
                : tiles_.Convolve(buffers, first_tile + i);
      }
    });
  }

  int threads_;
  int64_t inputs_;
  int64_t outputs_;
  WinogradTiles tiles_;
  ScratchPlan scratch_;
  PackedOperand weights_;
  // If not, each thread has tiles of its own.
  bool threads_share_blocks_;
  int64_t block_;
  ScratchPlan::Part shared_points_;
};

// Threads share pairs of a block and a panel of outputs. Each transforms the blocks that it needs
// for itself, so none waits for another.
class FewTiles {
 public:
  explicit FewTiles(const Convolution& conv)
      : threads_(conv.request.threads),
        inputs_(conv.inputs),
        outputs_(conv.outputs),
        tiles_(conv),
        weights_(PackedMatrices(conv.request, Convolution::kWeights, 1, inputs_ * kWinogradTaps,
                                outputs_, /*transposed=*/true, scratch_)) {}

  size_t scratch_bytes() const { return scratch_.byte_size(); }

  void operator()(const Buffers& buffers) const {
    const float* weights = weights_.Get(buffers);
    const int64_t panels = divideCeilSigned(outputs_, PanelWidth());
    llvm::SmallVector<Block, 8> held(threads_);
    ParallelInPieces(threads_, divideCeilSigned(tiles_.count(), kMostTiles) * panels,
                     kWinogradPoints * inputs_ * PanelWidth(), /*unit=*/1,
                     [&](int64_t first, int64_t end) {
                       Block& block = held[PartNumber()];
                       for (int64_t item = first; item < end; ++item) {
                         const int64_t first_tile = item / panels * kMostTiles;
                         if (block.first != first_tile) block = Read(buffers, first_tile);
                         RunPanel(buffers, weights, block, item % panels);
                       }
                     });
  }

 private:
  static constexpr int64_t kMostTiles = 8;

  struct Block {
    int64_t first = -1;
    int64_t tiles = 0;
    std::array<bool, kMostTiles> even = {};
    TilePoints points = {};
    // Of one panel.
    TilePoints sums = {};
  };

  Block Read(const Buffers& buffers, int64_t first) const {
    const int64_t width = PanelWidth(), vector_step = kWinogradPoints * width;
    const int64_t points_step = PackedSize(kWinogradPoints, inputs_) + kWinogradSide * kLineFloats;
    float* floats = ThreadsOwnFloats(kMostTiles * (points_step + vector_step));
    Block block = {.first = first,
                   .tiles = std::min(kMostTiles, tiles_.count() - first),
                   .points = {floats, points_step, width, vector_step},
                   .sums = {floats + kMostTiles * points_step, vector_step, width, vector_step}};
    for (int64_t i = 0; i < block.tiles; ++i)
      block.even[i] = tiles_.Read(buffers, first + i, block.points.From(i));
    return block;
  }

  void RunPanel(const Buffers& buffers, const float* weights, const Block& block,
                int64_t panel) const {
    const int64_t first = panel * PanelWidth(), end = std::min(first + PanelWidth(), outputs_);
    Winograd().multiply_taps({block.tiles, inputs_, block.points,
                              weights + first * inputs_ * kWinogradTaps, block.sums});
    for (int64_t i = 0; i < block.tiles; ++i) {
      if (block.even[i]) {
        tiles_.Write(buffers, block.first + i, block.sums.From(i), first, end);
      } else if (panel == 0) {
        tiles_.Convolve(buffers, block.first + i);
      }
    }
  }

  int threads_;
  int64_t inputs_;
  int64_t outputs_;
  WinogradTiles tiles_;
  ScratchPlan scratch_;
  PackedOperand weights_;
};

template <typename Algorithm>
Kernel KernelOf(const Convolution& conv) {
  const Algorithm algorithm(conv);
  return Kernel::Running(algorithm, algorithm.scratch_bytes());
}

}  // namespace

std::optional<Kernel> WinogradConv(const Convolution& conv) {
  // Fewer stay in cache when they are transformed.
  constexpr int64_t kLeastChannelPairs = 64 * 64 + 1;
  // Fewer do not repay reading four times the weights.
  constexpr int64_t kLeastPixels = 144;
  const int64_t tiles = WinogradTiles(conv).count(), pixels = conv.y.size() / conv.outputs;
  const int64_t group = Winograd().tiles_in_registers;
  // Multiply-adds for a pair of channels, of which a transformation of the weights takes 60.
  const int64_t steps = kWinogradPoints * tiles + 60 * divideCeilSigned(tiles, group);
  if (conv.inputs * conv.outputs >= kLeastChannelPairs && tiles <= 6 * group &&
      5 * steps <= 4 * pixels * kWinogradTaps && (pixels < kLeastPixels || group >= 4)) {
    return KernelOf<FewTiles>(conv);
  }
  if (pixels < kLeastPixels || conv.y.shape[2] < 3 || conv.y.shape[3] < 3) return std::nullopt;
  return KernelOf<ManyTiles>(conv);
}

}  // namespace tenon::cpu
