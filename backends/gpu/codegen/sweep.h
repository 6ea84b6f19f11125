// Kernels in which each thread has an element, or a few neighbours, to itself.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "backends/gpu/codegen/kernel_writer.h"

namespace tenon::gpu {

// A visit to every element of a tensor, about in the order in which they lie.
struct Sweep {
  TensorSpec over;
  std::function<void(KernelWriter&, const Indices& at)> visit;
  // Elements this far apart read neighbours in memory, as in a transposition. If it is not 1, a
  // warp takes a few such runs side by side, so that both its loads and its stores fill whole
  // sectors.
  Size read_stride = 1;
};

// Adds launches for sweeps that do not depend on each other: one, unless they are very many.
void AddSweeps(GeneratedKernel& kernel, const std::string& name, const KernelRequest& request,
               std::span<const Sweep> sweeps);

// The element `at` of an operand. A known integer is a literal or an argument, and a constant
// float is a literal.
std::string ReadOperand(KernelWriter& writer, const KernelRequest& request, size_t operand,
                        const Indices& at);
void WriteResult(KernelWriter& writer, const KernelRequest& request, size_t result,
                 const Indices& at, const std::string& value);

}  // namespace tenon::gpu
