// Pointwise work and copies over strided views, as the fewest loops around a Plane.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "backends/cpu/simd/plane.h"
#include "ir/tensor.h"

namespace tenon::cpu {

// How one operand is walked.
struct View {
  // In elements, one per axis.
  Ints strides;
  size_t width = sizeof(float);
  // Of the first element, in elements.
  int64_t offset = 0;
};

class LoopNest {
 public:
  // `views` starts with the result's. `op` always meets a result whose column step is 1.
  LoopNest(const Ints& shape, const std::vector<View>& views, PlaneOp op);
  // Both views have the same width.
  static LoopNest Copy(const Ints& shape, const View& to, const View& from);

  // `operands` has a base address per view, after the result's.
  void Run(int threads, void* result, std::initializer_list<const void*> operands) const;

 private:
  using PerOperand = std::array<int64_t, Plane::kMaxOperands>;
  using Addresses = std::array<std::byte*, Plane::kMaxOperands>;
  struct Axis {
    int64_t size = 1;
    PerOperand steps = {};
  };

  LoopNest(const Ints& shape, const std::vector<View>& views);
  Axis TakeAxis(size_t index);
  Axis TakeInnermost();
  // Rows are numbered across all the outer loops.
  void RunPart(const Addresses& bases, int64_t first_row, int64_t end_row, int64_t first_column,
               int64_t end_column) const;

  // Outermost first.
  std::vector<Axis> outer_;
  Axis rows_;
  Axis columns_;
  int64_t size_;
  PerOperand widths_ = {};
  PerOperand offsets_ = {};
  PlaneOp op_;
};

}  // namespace tenon::cpu
