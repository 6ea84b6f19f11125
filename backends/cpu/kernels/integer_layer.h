// What the kernels of ConvInteger, MatMulInteger and the tenon.Quantized products share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/simd/integer_gemm.h"

namespace tenon::cpu {

// What a fused node's attributes say of its uint8 tensor of that name.
std::optional<LevelMap> LevelMapOf(const Node& node, const std::string& tensor);

// Whether the weights are int8 once their zero points are taken off, whatever they are.
bool HasCentredWeights(const KernelRequest& request);

// The node's constant weights, in strips. Pairs have their zero points taken off.
class IntegerWeights {
 public:
  struct Shape {
    WordFormat format;
    int64_t groups;
    // Per group.
    int64_t columns;
    // Term t of column j is the weight at `j * column_step + terms[t]`, or 0 if that is -1. Columns
    // are counted across the groups, and the terms are a whole number of words.
    int64_t column_step;
    Ints terms;
    // Each group stands for so many of a convolution's. Its filters then have the inputs of them
    // all, and those of other groups count for nothing.
    int64_t merged = 1;
  };

  IntegerWeights(const KernelRequest& request, const Shape& shape);

  // Sets the right factor to the columns [first, end) of a group. `first` starts a strip.
  void Select(int64_t group, int64_t first, int64_t end, IntegerProduct& product) const;
  int64_t strip_width() const { return strip_width_; }

 private:
  Tensor Pack(const KernelRequest& request, const Shape& shape) const;

  WordFormat format_;
  int64_t columns_;
  int64_t strip_width_;
  // Of a strip.
  int64_t rows_;
  // In words.
  int64_t group_size_;
  // Then a strip of ones follows the last group.
  bool has_zero_points_;
  int64_t groups_;
  Tensor strips_;
};

// x as a product reads it.
class IntegerInput {
 public:
  struct Bound {
    const uint8_t* data;
    uint8_t zero_point;
  };

  // x is read where it lies if it is uint8, unless it is to be copied or `widened`: to int16, less
  // its zero point.
  IntegerInput(const KernelRequest& request, bool widened, bool copied, ScratchPlan& scratch);

  Bound Get(const Buffers& buffers) const;

 private:
  int threads_;
  int64_t size_;
  uint8_t flip_;
  bool widened_;
  std::optional<ScratchPlan::Part> copy_;
};

// All that follows the sums.
class IntegerOutput {
 public:
  IntegerOutput(const KernelRequest& request, int64_t channels);

  IntegerEpilogue Get(const Buffers& buffers) const;

 private:
  IntegerEpilogue epilogue_;
};

}  // namespace tenon::cpu
