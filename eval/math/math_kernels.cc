#include "eval/math/math_kernels.h"

#include <string>
#include <utility>

#include "eval/math/families.h"
#include "support/make_error.h"

namespace tenon {
namespace {

ReferenceKernel Guarded(bool (*takes)(DType), ReferenceKernel kernel) {
  const auto expect = [takes](DType dtype) {
    if (!takes(dtype)) throw Unimplemented("tenon does not compute with {}", ToString(dtype));
  };
  return [expect, kernel = std::move(kernel)](KernelContext& context) {
    for (size_t input = 0; input < context.input_count(); ++input) {
      if (context.Has(input)) expect(context.In(input).dtype());
    }
    bool has_elements = false;
    for (size_t output = 0; output < context.output_count(); ++output) {
      expect(context.OutDType(output));
      has_elements = has_elements || ElementCount(context.OutShape(output)) > 0;
    }
    if (has_elements) return kernel(context);
    for (size_t output = 0; output < context.output_count(); ++output) context.Allocate(output);
  };
}

}  // namespace

void math::AddKernel(KernelRegistry& kernels, std::string_view op, ReferenceKernel kernel) {
  kernels.Add(std::string(op), Guarded(IsComputable, std::move(kernel)));
}

void math::AddConvertingKernel(KernelRegistry& kernels, std::string_view op,
                               ReferenceKernel kernel) {
  kernels.Add(std::string(op), Guarded(IsNumeric, std::move(kernel)));
}

bool math::ReadsFloats(const KernelContext& context) {
  for (size_t input = 0; input < context.input_count(); ++input) {
    if (context.Has(input) && IsFloat(context.In(input).dtype())) return true;
  }
  return false;
}

ReferenceKernel math::FloatsOr(void (*on_floats)(KernelContext&),
                               void (*on_integers)(KernelContext&)) {
  return [=](KernelContext& context) { (ReadsFloats(context) ? on_floats : on_integers)(context); };
}

void AddMathKernels(KernelRegistry& kernels) {
  math::AddElementwiseKernels(kernels);
  math::AddReduceKernels(kernels);
  math::AddAxisKernels(kernels);
  math::AddMatrixKernels(kernels);
  math::AddEinsumKernel(kernels);
  math::AddQuantizeKernels(kernels);
  math::AddLossKernels(kernels);
  math::AddRandomKernels(kernels);
  math::AddSignalKernels(kernels);
  math::AddTfIdfKernel(kernels);
}

}  // namespace tenon
