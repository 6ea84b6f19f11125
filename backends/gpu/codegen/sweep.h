// Kernels in which each thread has an element, or a few neighbours, to itself.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "backends/gpu/codegen/kernel_writer.h"

namespace tenon::gpu {

// A visit to every element of a tensor, in the order in which they lie.
struct Sweep {
  TensorSpec over;
  std::function<void(KernelWriter&, const Indices& at)> visit;
};

// Adds launches for sweeps that do not depend on each other: one, unless they are very many.
void AddSweeps(GeneratedKernel& kernel, const std::string& name, const KernelRequest& request,
               std::span<const Sweep> sweeps);

// The element `at` of an operand. A known number is a literal.
std::string ReadOperand(KernelWriter& writer, const KernelRequest& request, size_t operand,
                        const Indices& at);
void WriteResult(KernelWriter& writer, const KernelRequest& request, size_t result,
                 const Indices& at, const std::string& value);

}  // namespace tenon::gpu
