#include <vector>

#include "eval/indexing.h"
#include "eval/tensor/families.h"
#include "eval/tensor/moves.h"
#include "ops/tensor/reshaping.h"
#include "support/make_error.h"

namespace tenon {
namespace {

void Transpose(KernelContext& context) {
  const Tensor& input = context.In(0);
  context.Set(0, Transposed(input, TransposePermutation(context.node(), input.rank())));
}

void Concat(KernelContext& context) {
  std::vector<Tensor> parts;
  parts.reserve(context.input_count());
  for (size_t i = 0; i < context.input_count(); ++i) parts.push_back(context.In(i));
  const int64_t axis = NormalizeAxis(context.node().Int("axis"), parts.front().rank());
  context.Set(0, ConcatAlong(context, parts, axis));
}

void Expand(KernelContext& context) {
  context.Set(0, BroadcastTo(context.In(0), context.OutShape()));
}

// Tiling [a, b] by [r, s] is broadcasting [1, a, 1, b] to [r, a, s, b].
void Tile(KernelContext& context) {
  const Tensor& input = context.In(0);
  const Ints shape = context.OutShape();
  if (ElementCount(shape) == 0) return context.Set(0, Tensor::Allocate(input.dtype(), shape));
  Ints once;
  Ints repeated;
  for (int64_t axis = 0; axis < input.rank(); ++axis) {
    once.insert(once.end(), {1, input.dim(axis)});
    repeated.insert(repeated.end(), {context.In(1).IntAt(axis), input.dim(axis)});
  }
  context.Set(0, BroadcastTo(input.Reshaped(once), repeated).Reshaped(shape));
}

void SetBlocksPermuted(KernelContext& context, const Ints& blocks, const Ints& permutation) {
  const Tensor permuted = Transposed(context.In(0).Reshaped(blocks), permutation);
  context.Set(0, permuted.Reshaped(context.OutShape()));
}

void DepthToSpace(KernelContext& context) {
  const Ints& in = context.In(0).shape();
  const int64_t block = context.node().Int("blocksize");
  const int64_t channels = context.OutShape()[1];
  if (context.node().String("mode") == "DCR") {
    SetBlocksPermuted(context, {in[0], block, block, channels, in[2], in[3]}, {0, 3, 4, 1, 5, 2});
  } else {
    SetBlocksPermuted(context, {in[0], channels, block, block, in[2], in[3]}, {0, 1, 4, 2, 5, 3});
  }
}

void SpaceToDepth(KernelContext& context) {
  const Ints& in = context.In(0).shape();
  const int64_t block = context.node().Int("blocksize");
  SetBlocksPermuted(context, {in[0], in[1], in[2] / block, block, in[3] / block, block},
                    {0, 3, 5, 1, 2, 4});
}

void ReverseSequence(KernelContext& context) {
  const Tensor& input = context.In(0);
  const int64_t time_axis = context.node().Int("time_axis");
  const Ints lengths = context.In(1).ToInts();
  for (const int64_t length : lengths) {
    if (length < 0 || length > input.dim(time_axis)) {
      throw OutOfRange("sequence length {} is outside [0, {}]", length, input.dim(time_axis));
    }
  }
  if (input.size() == 0) return context.Set(0, input);

  // With the first two axes as one, this is a gather along it.
  const Ints grid = {input.dim(0), input.dim(1)};
  Ints sources;
  Ints position(2);
  do {
    Ints source = position;
    const int64_t length = lengths[position[1 - time_axis]];
    if (source[time_axis] < length) source[time_axis] = length - 1 - source[time_axis];
    sources.push_back(source[0] * grid[1] + source[1]);
  } while (NextIndex(position, grid));
  const int64_t rows = grid[0] * grid[1];
  const Tensor flat = input.Reshaped({rows, input.size() / rows});
  context.Set(0, TakeAlong(flat, 0, sources).Reshaped(input.shape()));
}

}  // namespace

void AddRearrangingKernels(KernelRegistry& kernels) {
  kernels.Add("Transpose", Transpose);
  kernels.Add("Concat", Concat);
  kernels.Add("Expand", Expand);
  kernels.Add("Tile", Tile);
  kernels.Add("DepthToSpace", DepthToSpace);
  kernels.Add("SpaceToDepth", SpaceToDepth);
  kernels.Add("ReverseSequence", ReverseSequence);
}

}  // namespace tenon
