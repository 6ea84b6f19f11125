// What kernels share in reading their operands.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "backends/cpu/kernels/loop_nest.h"
#include "ops/fused/activation.h"
#include "ops/tensor/operand_view.h"
#include "runtime/backend.h"

namespace tenon::cpu {

// Hands out a kernel's scratch space.
class ScratchPlan {
 public:
  // A place in it, for `Buffers` to give an address to.
  struct Part {
    size_t offset = 0;

    template <typename T = float>
    T* In(const Buffers& buffers) const {
      return reinterpret_cast<T*>(buffers.scratch + offset);
    }
  };

  Part Bytes(size_t count);
  Part Floats(int64_t count) { return Bytes(count * sizeof(float)); }
  size_t byte_size() const { return byte_size_; }

 private:
  size_t byte_size_ = 0;
};

// Scratch space that stays in the calling thread's cache from layer to layer. Any part of the arena
// may last have been another core's, and each line of it would have to be fetched from there.
// The next call on this thread may move it.
float* ThreadsOwnFloats(int64_t count);

// An operand in the form that a kernel wants. If its contents are known it is packed now, once for
// the whole program; if not, into scratch space on every run.
class PackedOperand {
 public:
  using Pack = std::function<void(const std::byte* from, float* to)>;

  // `format` tells this form from every other that some kernel makes of the same constant.
  PackedOperand(const KernelRequest& request, size_t input, const std::string& format,
                int64_t float_count, Pack pack, ScratchPlan& scratch);

  // Call once per run.
  const float* Get(const Buffers& buffers) const;
  // What Get returns, without packing anything.
  const float* Address(const Buffers& buffers) const;

 private:
  size_t input_;
  Tensor packed_;
  Pack pack_;
  ScratchPlan::Part scratch_;
};

// For sizes that are bound.
Ints Numbers(const Dims& dims);

// The offset of every position of `shape`, in row-major order.
Ints Offsets(const Ints& shape, const Ints& strides);

// A view of a row-major tensor.
View DenseView(const Ints& shape, DType dtype);

// The copy that puts the axes of a row-major tensor in the order `permutation`.
LoopNest Transposition(const Ints& shape, const Ints& permutation, DType dtype);

// A float32 operand, seen as of `shape`, with its axes in the order `permutation`.
PackedOperand PackedTransposed(const KernelRequest& request, size_t input,
                               const std::string& format, const Ints& shape,
                               const Ints& permutation, ScratchPlan& scratch);

// Applies `op` to each element of the result and the broadcast `operands`, in any layouts.
LoopNest Broadcasting(const TensorSpec& result, const std::vector<TensorSpec>& operands,
                      PlaneOp op);

// Those of the first `count` operands that are laid out exactly as the result is.
std::vector<size_t> AlignedOperands(const KernelRequest& request, size_t count);

PlaneOp ActivationOp(const Activation& activation);
// Of a fused node; none for a node of the standard.
Epilogue EpilogueOf(const Node& node);

}  // namespace tenon::cpu
