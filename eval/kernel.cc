#include "eval/kernel.h"

#include <utility>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {

KernelContext::KernelContext(const Node& node, std::span<const Datum> inputs,
                             std::vector<Type> result_types, size_t max_bytes,
                             const BodyRunner& run_body)
    : node_(node),
      inputs_(inputs),
      result_types_(std::move(result_types)),
      allocated_(result_types_.size()),
      results_(result_types_.size()),
      max_bytes_(max_bytes),
      run_body_(run_body) {
  for (const Type& type : result_types_) {
    if (const std::optional<Ints> shape = type.FixedShape()) CheckSize(type.dtype, *shape);
  }
}

const Datum& KernelContext::InDatum(size_t input) const {
  static const Datum kNone;
  return input < inputs_.size() ? inputs_[input] : kNone;
}

Ints KernelContext::OutShape(size_t output) const {
  if (std::optional<Ints> shape = result_types_.at(output).FixedShape()) return *std::move(shape);
  throw InvalidArgument("the operands give result {} no definite shape: it is {}", output,
                        ToString(result_types_[output]));
}

Tensor& KernelContext::Allocate(size_t output) { return Allocate(output, OutShape(output)); }

Tensor& KernelContext::Allocate(size_t output, Ints shape) {
  TENON_CHECK(output < results_.size());
  CheckSize(OutDType(output), shape);
  return allocated_[output] = Tensor::Allocate(OutDType(output), std::move(shape));
}

void KernelContext::Set(size_t output, Datum value) {
  if (output >= results_.size()) return;
  results_[output] = std::move(value);
  allocated_[output] = Tensor();
}

void KernelContext::SetDoubles(size_t output, const std::vector<double>& values) {
  if (output < results_.size())
    Set(output, Tensor::FromDoubles(OutDType(output), OutShape(output), values));
}

void KernelContext::SetInts(size_t output, const Ints& values) {
  if (output < results_.size())
    Set(output, Tensor::FromInts(OutDType(output), OutShape(output), values));
}

void KernelContext::CheckSize(DType dtype, const Ints& shape) const {
  if (static_cast<double>(ElementCount(shape)) * BitWidth(dtype) / 8 >
      static_cast<double>(max_bytes_)) {
    throw ResourceExhausted("a {}{} result is larger than the limit of {}", ToString(dtype),
                            ToString(shape), FormatBytes(max_bytes_));
  }
}

std::vector<Datum> KernelContext::RunBody(const Graph& body, std::vector<Datum> inputs) const {
  return run_body_(body, std::move(inputs));
}

std::vector<Datum> KernelContext::TakeResults() {
  for (size_t i = 0; i < results_.size(); ++i) {
    if (allocated_[i].defined()) results_[i] = std::move(allocated_[i]);
  }
  return std::move(results_);
}

void KernelRegistry::Add(std::string op, ReferenceKernel kernel) {
  if (Find(op)) throw AlreadyExists("operator '{}' has two reference kernels", op);
  kernels_.emplace(std::move(op), std::move(kernel));
}

void KernelRegistry::AddPreferred(std::string op, ReferenceKernel kernel) {
  Add(op, std::move(kernel));
  preferred_.insert(std::move(op));
}

const ReferenceKernel* KernelRegistry::Find(std::string_view op) const {
  const auto entry = kernels_.find(op);
  return entry == kernels_.end() ? nullptr : &entry->second;
}

}  // namespace tenon
