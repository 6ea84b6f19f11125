#include "eval/nn/nn_kernels.h"

#include <algorithm>
#include <cmath>

#include "eval/nn/kernels.h"

namespace tenon {
namespace nn {

ReferenceKernel UnlessEmpty(void (*kernel)(KernelContext&)) {
  return [kernel](KernelContext& context) {
    for (size_t output = 0; output < context.output_count(); ++output) {
      if (ElementCount(context.OutShape(output)) > 0) return kernel(context);
    }
    for (size_t output = 0; output < context.output_count(); ++output) context.Allocate(output);
  };
}

Doubles DoublesOr(const KernelContext& context, size_t input, int64_t count, double fallback) {
  return context.Has(input) ? context.In(input).ToDoubles() : Doubles(count, fallback);
}

double RoundToInteger(double value, DType dtype) {
  return std::clamp(std::nearbyint(value), Lowest(dtype), Highest(dtype));
}

}  // namespace nn

void AddNnKernels(KernelRegistry& kernels) {
  nn::AddAttentionKernels(kernels);
  nn::AddConvKernels(kernels);
  nn::AddDetectionKernels(kernels);
  nn::AddNormKernels(kernels);
  nn::AddPoolKernels(kernels);
  nn::AddRecurrentKernels(kernels);
  nn::AddSamplingKernels(kernels);
}

}  // namespace tenon
