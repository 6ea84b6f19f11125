// The matrix product. It needs no preparation per size, and may be called inside a parallel
// loop, so it also serves recurrent cells and other kernels that are made of small products.
#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/simd/plane.h"

namespace tenon::cpu {

// Columns per panel: the lanes of one vector.
int64_t PanelWidth();

// A product's right operand. Element (k, j) is at
// `data[j / PanelWidth() * panel_step + k * row_step + j % PanelWidth()]`.
struct Panels {
  const float* data = nullptr;
  int64_t row_step = 0;
  int64_t panel_step = 0;
  // Then the last panel is filled up with zeros.
  bool is_packed = false;

  // A row-major matrix, read where it lies. Best if it is small, or used by few rows.
  static Panels InPlace(const float* data, int64_t row_step) {
    return {data, row_step, PanelWidth()};
  }
  // What PackPanels wrote.
  static Panels Packed(const float* data, int64_t depth) {
    return {data, PanelWidth(), depth * PanelWidth(), true};
  }
};

// In floats.
int64_t PackedSize(int64_t depth, int64_t columns);
// Packs the matrix whose element (k, j) is `from[k * row_step + j * column_step]`.
void PackPanels(const float* from, int64_t depth, int64_t columns, int64_t row_step,
                int64_t column_step, float* to);

// What the four bytes of an element of either factor hold. A pair is two steps of the depth.
enum class Arithmetic : std::uint8_t {
  kFloat32,
  kBFloat16Pairs,
};

// Places in an image, in row-major order. They are counted off as they are needed, since a table of
// them would be as large as the image.
struct Grid {
  std::span<const int64_t> sizes;
  std::span<const int64_t> steps;
  // How many to pass over.
  int64_t first = 0;
};

// Of the grid's next places.
void ListOffsets(const Grid& grid, std::span<int64_t> offsets);

// c = activation(a b * scales + bias + addend). No size is zero. Pairs need `b` packed.
struct MatrixProduct {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  // Row-major.
  const float* a = nullptr;
  int64_t a_step = 0;
  Panels b = {};
  float* c = nullptr;
  int64_t c_step = 0;
  // One per column, or null.
  const float* bias = nullptr;
  // Null, or laid out like `c`, which it may be.
  const float* addend = nullptr;
  Epilogue activation = {};
  // These gather `a` from an image, with an `a_step` of 0. Each row starts at the next place of
  // `row_starts`, and is made of `run_count` contiguous runs of equal length, which start at
  // `run_offsets` from there.
  Grid row_starts = {};
  const int64_t* run_offsets = nullptr;
  int64_t run_count = 1;
  // One per column, or null. With these there is no addend.
  const float* scales = nullptr;
  Arithmetic arithmetic = Arithmetic::kFloat32;
  // Multiply lists `row_starts` here, for some rows at a time.
  const int64_t* row_offsets = nullptr;

  // The part that makes those rows, or those panels of columns, of `c`.
  MatrixProduct Rows(int64_t first, int64_t end) const;
  MatrixProduct Columns(int64_t first_panel, int64_t end_panel) const;
};

// On the calling thread. If `b` is one contiguous column, the vectors run along the depth.
void Multiply(const MatrixProduct& product);
// Its part for pairs.
void MultiplyPairs(const MatrixProduct& product);

}  // namespace tenon::cpu
