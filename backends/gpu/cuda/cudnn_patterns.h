// Convolution and attention as graphs. cuDNN picks its engines by the exact order of operations.
#pragma once

#include "backends/gpu/cuda/cudnn_graph.h"
#include "backends/gpu/problems/attention.h"
#include "backends/gpu/problems/convolution.h"

namespace tenon::cuda {

// Each problem is one that Cudnn::CanExpress.
void BuildConvolution(CudnnGraph& graph, const KernelRequest& request, ConvProblem conv);
void BuildAttention(CudnnGraph& graph, const AttentionProblem& attention);

}  // namespace tenon::cuda
