// The tiles of a convolution by Winograd's algorithm: their way from the image to the points, and
// from the sums to the result.
//
// The transforms mix all 36 pixels of a tile, so each result has the rounding error of the largest,
// even if that lies outside its window. A tile with a NaN, an infinity or a pixel that dwarfs some
// window is therefore *uneven*, and is convolved directly.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "backends/cpu/kernels/conv.h"
#include "backends/cpu/simd/winograd.h"

namespace tenon::cpu {

// Tiles are numbered in row-major order, across the batch.
class WinogradTiles {
 public:
  explicit WinogradTiles(const Convolution& conv);

  int64_t count() const { return y_[0] * down_ * across_; }

  // Returns whether the tile is even.
  bool Read(const Buffers& buffers, int64_t tile, const TilePoints& points) const;
  // The channels [first, end) of an even tile.
  void Write(const Buffers& buffers, int64_t tile, const TilePoints& sums, int64_t first,
             int64_t end) const;
  // All the channels of any tile.
  void Convolve(const Buffers& buffers, int64_t tile) const;

 private:
  // The pixels of a tile, row by row.
  using Pixels = std::array<const float*, kWinogradPoints>;
  // Its first result, and how many of its results lie within the image.
  struct Place {
    int64_t image, row, column, height, width;
  };

  Place PlaceOf(int64_t tile) const;
  int64_t OffsetOf(const Place& place) const;
  Pixels PixelsAt(const Buffers& buffers, const Place& place) const;

  // Logical shapes.
  Ints x_;
  Ints y_;
  Ints pads_;
  Epilogue activation_;
  int64_t down_;
  int64_t across_;
  std::vector<float> zeros_;
};

}  // namespace tenon::cpu
