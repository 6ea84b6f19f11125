#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

namespace tenon::cpu {

enum class FloatFormat : std::uint8_t { kFloat32, kFloat16, kBFloat16 };

// The two innermost loops of a pointwise kernel or a copy. Operand 0 is the result.
struct Plane {
  static constexpr size_t kMaxOperands = 4;

  // Steps are in elements, and may be zero or negative.
  struct Operand {
    void* data = nullptr;
    int64_t row_step = 0;
    int64_t column_step = 0;

    template <typename T>
    T* Row(int64_t row) const {
      return static_cast<T*>(data) + row * row_step;
    }
  };

  int64_t rows = 1;
  int64_t columns = 1;
  Operand operands[kMaxOperands] = {};
  // The operator's parameters.
  float alpha = 0;
  float beta = 0;
};

using PlaneRoutine = void (*)(const Plane&);

// A routine with its parameters. A null one stands for the identity.
struct PlaneOp {
  PlaneRoutine routine = nullptr;
  float alpha = 0;
  float beta = 0;

  // Applies a function of one float to `rows` runs of `columns` elements.
  void InPlace(float* data, int64_t rows, int64_t columns, int64_t row_step) const {
    const Plane::Operand both = {data, row_step, 1};
    if (!routine) return;
    if (row_step == columns) return routine({1, rows * columns, {both, both}, alpha, beta});
    routine({rows, columns, {both, both}, alpha, beta});
  }
};

// An activation as a kernel applies it: bounds, which cost nothing while a sum is in a register,
// then any other function on what was just stored.
struct Epilogue {
  float low = -INFINITY;
  float high = INFINITY;
  PlaneOp then = {};
};

}  // namespace tenon::cpu
