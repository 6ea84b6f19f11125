// Vector routines that look along an axis. Each runs on the calling thread.
#pragma once

#include <cstdint>

namespace tenon::cpu {

enum class Reduction : std::uint8_t { kSum, kMax, kMin };

// (x - mean) / sqrt(variance + epsilon) * scale + bias, over one row.
struct Normalization {
  int64_t size = 0;
  float epsilon = 0;
  // If not, the mean is taken to be 0.
  bool centres = true;
  // If so, `scale` and `bias` have one element each and not one per column.
  bool scalar_parameters = false;
};

// (a, b) cos + (-b, a) sin, for each pair of a row.
struct Rotation {
  int64_t pairs = 0;
  // If not, a pair is one element from each half.
  bool interleaved = false;
  // If not, the tables have one entry per pair.
  bool per_element = false;
};

// Rows that are each multiplied by one vector.
struct DotRows {
  const float* rows = nullptr;
  int64_t count = 0;
  int64_t depth = 0;
  int64_t step = 0;
  // Memory of the same form, which is brought into cache meanwhile. It need not exist.
  const float* upcoming = nullptr;
};

// Of a row that has become exp(x - peak), where the peak is its largest element.
struct Exponentials {
  float peak = 0;
  float sum = 0;
};

struct RowRoutines {
  // `y` may be `x` in these three.
  void (*softmax)(const float* x, float* y, int64_t size);
  void (*log_softmax)(const float* x, float* y, int64_t size);
  // `bias` may be null.
  void (*normalize)(const Normalization& how, const float* x, const float* scale, const float* bias,
                    float* y);
  void (*rotate)(const Rotation& how, const float* x, const float* cos, const float* sin, float* y);
  // y[j] becomes other[j * other_step] where flags[j * flag_step] is `hides`. Each step is 0 or 1.
  void (*mask)(const uint8_t* flags, int64_t flag_step, bool hides, const float* other,
               int64_t other_step, float* y, int64_t size);
  // y = x[0], x[half], x[1], x[half + 1], ...
  void (*interleave_halves)(const float* x, float* y, int64_t half);

  // Of `size` contiguous floats.
  float (*reduce)(Reduction reduction, const float* x, int64_t size);
  // y[j] = the reduction over i of x[i * step + j], divided by `divisor`.
  void (*reduce_columns)(Reduction reduction, const float* x, int64_t rows, int64_t step,
                         int64_t columns, float divisor, float* y);
  // Of each column of a row-major matrix: its mean, and the sum of its squared distances from that.
  void (*column_moments)(const float* x, int64_t rows, int64_t columns, float* means,
                         float* squares);
  // y = (x - means) * factors + shifts, each of which has one number per column. `y` may be `x`.
  void (*normalize_columns)(const float* x, int64_t rows, int64_t columns, const float* means,
                            const float* factors, const float* shifts, float* y);

  // One LSTM step from the gates' sums, in the order i, o, f, c. Updates `cell`.
  void (*lstm_cell)(const float* gates, float* cell, float* hidden, int64_t size);
  // A GRU step, from the input's and the state's shares of the gates z, r, h. Updates `hidden`.
  // With `resets_after`, r scales the state's share of h; if not, that share was made from r *
  // hidden.
  void (*gru_cell)(const float* from_input, const float* from_state, bool resets_after,
                   float* hidden, int64_t size);
  // reset = r * hidden.
  void (*gru_reset)(const float* from_input, const float* from_state, const float* hidden,
                    float* reset, int64_t size);

  // y[i] = scale * (row i . x). `y` has room for whole vectors.
  void (*dot_rows)(const DotRows& rows, const float* x, float scale, float* y);
  // In place. A row of nothing but -infinity becomes zeros.
  Exponentials (*exponentiate)(float* x, int64_t size);
};

const RowRoutines& Rows();

}  // namespace tenon::cpu
