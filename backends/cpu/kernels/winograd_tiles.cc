#include "backends/cpu/kernels/winograd_tiles.h"

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <cmath>

#include "backends/cpu/simd/gemm.h"

namespace tenon::cpu {
namespace {

// How many times a window's sum of squares that of its whole tile may be. It is 4 for an even
// image.
constexpr float kMostContrast = 1024;

// The place among the pixels of a tap of the window of one result.
int64_t PixelUnder(int64_t row, int64_t column, int64_t tap) {
  return (row + tap / 3) * kWinogradSide + column + tap % 3;
}

}  // namespace

WinogradTiles::WinogradTiles(const Convolution& conv)
    : x_(conv.x.shape),
      y_(conv.y.shape),
      pads_(Numbers(conv.window.pads_begin)),
      activation_(conv.activation),
      down_(llvm::divideCeilSigned(y_[2], kWinogradTile)),
      across_(llvm::divideCeilSigned(y_[3], kWinogradTile)),
      zeros_(conv.inputs) {}

WinogradTiles::Place WinogradTiles::PlaceOf(int64_t tile) const {
  const int64_t row = tile / across_ % down_ * kWinogradTile,
                column = tile % across_ * kWinogradTile;
  return {tile / across_ / down_, row, column, std::min<int64_t>(kWinogradTile, y_[2] - row),
          std::min<int64_t>(kWinogradTile, y_[3] - column)};
}

int64_t WinogradTiles::OffsetOf(const Place& place) const {
  return ((place.image * y_[2] + place.row) * y_[3] + place.column) * y_[1];
}

WinogradTiles::Pixels WinogradTiles::PixelsAt(const Buffers& buffers, const Place& place) const {
  Pixels pixels;
  for (int i = 0; i < kWinogradPoints; ++i) {
    const int64_t row = place.row + i / kWinogradSide - pads_[0];
    const int64_t column = place.column + i % kWinogradSide - pads_[1];
    const bool inside = row >= 0 && row < x_[2] && column >= 0 && column < x_[3];
    pixels[i] = inside ? buffers.In(0) + ((place.image * x_[2] + row) * x_[3] + column) * x_[1]
                       : zeros_.data();
  }
  return pixels;
}

bool WinogradTiles::Read(const Buffers& buffers, int64_t tile, const TilePoints& points) const {
  const Place place = PlaceOf(tile);
  const Pixels pixels = PixelsAt(buffers, place);
  const float squares = Winograd().transform_input(pixels.data(), x_[1], points);
  if (!std::isfinite(squares)) return false;
  const float least = squares / kMostContrast;
  const auto squares_at = [&](int64_t pixel) {
    return Winograd().sum_of_squares(pixels[pixel], x_[1]);
  };
  // Every window has one of the four middle pixels, which settle most tiles. Only the last row or
  // column of results lacks the first of them.
  bool settled = true;
  for (int64_t row = 2; row < std::max<int64_t>(3, place.height); ++row) {
    for (int64_t column = 2; column < std::max<int64_t>(3, place.width); ++column)
      settled &= squares_at(row * kWinogradSide + column) >= least;
  }
  if (settled) return true;

  std::array<float, kWinogradPoints> by_pixel;
  for (int pixel = 0; pixel < kWinogradPoints; ++pixel) by_pixel[pixel] = squares_at(pixel);
  for (int64_t row = 0; row < place.height; ++row) {
    for (int64_t column = 0; column < place.width; ++column) {
      float window = 0;
      for (int64_t tap = 0; tap < kWinogradTaps; ++tap)
        window += by_pixel[PixelUnder(row, column, tap)];
      // An empty window, as sparse images have, gives no scale. It counts as one pixel of ones.
      if ((window == 0 ? static_cast<float>(x_[1]) : window) < least) return false;
    }
  }
  return true;
}

void WinogradTiles::Write(const Buffers& buffers, int64_t tile, const TilePoints& sums,
                          int64_t first, int64_t end) const {
  const Place place = PlaceOf(tile);
  const int64_t offset = OffsetOf(place) + first;
  const float* bias = buffers.In(Convolution::kBias);
  const float* residual = buffers.In(Convolution::kResidual);
  Winograd().transform_output(
      sums, {bias ? bias + first : nullptr, residual ? residual + offset : nullptr, activation_},
      {buffers.Out() + offset, place.height, place.width, end - first, y_[3] * y_[1], y_[1]});
}

// The weights as they lie, [outputs, inputs * taps], times a column for each result's window.
void WinogradTiles::Convolve(const Buffers& buffers, int64_t tile) const {
  const Place place = PlaceOf(tile);
  const Pixels pixels = PixelsAt(buffers, place);
  const int64_t width = place.width, results = place.height * width;
  const int64_t outputs = y_[1], depth = x_[1] * kWinogradTaps;
  std::vector<float> windows(depth * results), sums(outputs * results);
  for (int64_t result = 0; result < results; ++result) {
    for (int64_t tap = 0; tap < kWinogradTaps; ++tap) {
      const float* pixel = pixels[PixelUnder(result / width, result % width, tap)];
      for (int64_t c = 0; c < x_[1]; ++c)
        windows[(c * kWinogradTaps + tap) * results + result] = pixel[c];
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
    const int64_t at = OffsetOf(place) + (result / width * y_[3] + result % width) * outputs;
    for (int64_t c = 0; c < outputs; ++c) {
      const float sum =
          sums[c * results + result] + (bias ? bias[c] : 0) + (residual ? residual[at + c] : 0);
      buffers.Out()[at + c] = std::min(std::max(sum, activation_.low), activation_.high);
    }
    activation_.then.InPlace(buffers.Out() + at, 1, outputs, 0);
  }
}

}  // namespace tenon::cpu
