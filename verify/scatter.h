#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "verify/tensor_difference.h"

namespace tenon {

// How far one tensor moves when the model that makes it rounds differently, and so how far a right
// rewrite may move it. Each further run can only widen the allowance.
class Scatter {
 public:
  // Takes the tensor from a plain run, and from a jittered one.
  void Add(const Tensor& jittered, const Tensor& plain);
  void NoteOtherShape() { shape_varies_ = true; }

  bool shape_varies() const { return shape_varies_; }
  // Before any run, that is a few units in the last place.
  Allowance For(const Tensor& expected) const;

 private:
  // Elements are grouped by magnitude, so that large ones do not excuse errors in small ones.
  static constexpr size_t kGroups = 48;
  static size_t GroupOf(double magnitude);

  std::array<double, kGroups> error_ = {};
  double mean_error_ = 0;
  int64_t flips_ = 0;
  bool shape_varies_ = false;
};

}  // namespace tenon
