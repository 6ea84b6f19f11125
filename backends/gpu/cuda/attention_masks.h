// Puts any masks and a NaN guard to a library whose attention only adds one bias to the scores.
//
// A generated kernel first folds the masks into that bias, unless it is there already. The library
// also gives, for each query, the log of the sum of its exponentials. Where that is of ordinary
// size, some key has an ordinary score, no score is NaN, and hidden keys weigh nothing however they
// were hidden, so the library's result is right. The generated kernel redoes the other queries.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "backends/gpu/cuda/candidate.h"
#include "backends/gpu/device/gpu_device.h"
#include "backends/gpu/problems/attention.h"

namespace tenon::cuda {

struct MaskPlan {
  // Dense, and of rank 4. Not present if there is no mask.
  TensorSpec bias = {};
  // The operand that is the bias. If there is none, it lies at `bias_offset` in the scratch space.
  std::optional<size_t> bias_operand = {};
  size_t bias_offset = 0;
  // If so, the scratch space starts with the logs, as float32 [batch, heads, queries].
  bool redoes = false;
  size_t scratch_bytes = 0;
  // The operands that may hide every key.
  std::vector<size_t> masks = {};
  // Whether a finite value may take a score's place. The bias has -inf there all the same, though a
  // query that sees no key then weighs them all.
  bool hides_finitely = false;
};

// Empty if the steps do more than add and hide, or their bias would be too large.
std::optional<MaskPlan> PlanMasks(const KernelRequest& request, const AttentionProblem& attention,
                                  const Terms& terms);

// Adds the generated kernels. `request` is the attention's; it and `device` outlive the candidate.
Candidate WithMasks(Candidate candidate, const KernelRequest& request, const MaskPlan& plan,
                    GpuDevice& device);

}  // namespace tenon::cuda
