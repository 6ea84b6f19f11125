// The CPU's kernels, by operator. To add one, write a file like softmax.cc and name its Add
// function here and in kernel_table.cc.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/backend.h"

namespace tenon::cpu {

// Every operand and result is float32.
Verdict OnFloat32(const Node& node);
// The first operand is float32.
Verdict FirstIsFloat32(const Node& node);
// The first operand is int32, int64 or float32.
Verdict OnIndicesOrFloat32(const Node& node);
// The first operand is a tensor of numbers or booleans.
Verdict OnAnyType(const Node& node);

// The first operand and the results are in the hinted layout, if they can be.
Convention KeepsLayout(const Node& node, Layout hint);

// The same, for a kernel that needs the contents of some operands.
std::function<Convention(const Node&, Layout)> KeepsLayoutGiven(std::vector<size_t> known_inputs);
// The first operand and the result have their channels last, whatever the hint.
Convention NeedsChannelsLast(const Node& node, Layout hint);
// For an operator that broadcasts: the result is in the hinted layout, as are the operands that
// are whole images. One that is broadcast across pixels or channels is read where it lies.
Convention FollowsResult(const Node& node, Layout hint);

struct KernelDef {
  std::function<Kernel(const KernelRequest&)> make;
  std::function<Verdict(const Node&)> supports = OnFloat32;
  // If empty, everything is plain.
  std::function<Convention(const Node&, Layout hint)> convention = {};
  // If not, a node with an operand of no elements goes to the evaluator.
  bool takes_empty_operands = false;
  // See Backend::PackWeights.
  std::function<void(Node&, Rewriter&, int threads)> pack_weights = {};
};

using KernelTable = std::map<std::string, KernelDef, std::less<>>;

const KernelTable& AllKernels();

void AddAttentionKernel(KernelTable& table);
void AddBlockedMatMulKernel(KernelTable& table);
void AddCastKernel(KernelTable& table);
void AddChannelGroupKernels(KernelTable& table);
void AddConvKernels(KernelTable& table);
void AddConvTransposeKernel(KernelTable& table);
void AddCopyKernels(KernelTable& table);
void AddDecoderStepKernels(KernelTable& table);
void AddExpandedDepthwiseKernel(KernelTable& table);
void AddGeneratorKernels(KernelTable& table);
void AddGroupQueryAttentionKernel(KernelTable& table);
void AddIndexedElementKernels(KernelTable& table);
void AddIndexingKernels(KernelTable& table);
void AddIntegerProductKernels(KernelTable& table);
void AddLocalResponseNormKernel(KernelTable& table);
void AddMatMulKernels(KernelTable& table);
void AddNormKernels(KernelTable& table);
void AddPadKernel(KernelTable& table);
void AddPointwiseKernels(KernelTable& table);
void AddPoolKernels(KernelTable& table);
void AddQuantizeKernels(KernelTable& table);
void AddQuantizedActivationKernels(KernelTable& table);
void AddRecurrentKernels(KernelTable& table);
void AddReduceKernels(KernelTable& table);
void AddResizeKernel(KernelTable& table);
void AddRowKernels(KernelTable& table);
void AddSamplingKernels(KernelTable& table);
void AddSelectionKernels(KernelTable& table);
void AddSoftmaxKernels(KernelTable& table);
void AddTopKKernel(KernelTable& table);

// Makes the kernels of floating-point products take denormal numbers for zero.
void FlushDenormalsInProducts(KernelTable& table);

}  // namespace tenon::cpu
