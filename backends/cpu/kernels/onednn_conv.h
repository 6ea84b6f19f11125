// A float32 convolution on oneDNN.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "ops/fused/activation.h"
#include "ops/nn/window.h"
#include "runtime/backend.h"

namespace tenon::cpu {

struct ConvProblem {
  TensorSpec x;
  // Row-major, as in the model.
  Ints weights;
  TensorSpec y;
  Window window;
  int64_t groups = 1;
  bool has_bias = false;
  // The result is added to what its buffer holds, before the activation.
  bool accumulates = false;
  Activation activation = {};
  int threads = 1;
};

class OneDnnConv {
 public:
  // Throws Unimplemented if oneDNN has no way.
  explicit OneDnnConv(const ConvProblem& problem);

  // Tells the form that it wants its weights in from every other.
  std::string weight_format() const;
  int64_t packed_floats() const;
  void Pack(const void* weights, float* packed) const;

  size_t scratch_bytes() const;
  Launch Bind(const float* x, const float* packed, const float* bias, float* y,
              void* scratch) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace tenon::cpu
