// Reference kernels: plain loops, plainly right. They are the oracle for folding, for checks and
// for every backend.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "eval/datum.h"
#include "ir/graph.h"

namespace tenon {

// Runs a nested graph on values for its inputs; whoever supplies it also supplies the captures.
// So the control-flow kernels serve both the evaluator and the runtime.
using BodyRunner = std::function<std::vector<Datum>(const Graph& body, std::vector<Datum> inputs)>;

// A kernel's view of one run of one node. The operator's type rule has already accepted the
// operands, and has worked out every result's shape that does not depend on their contents.
class KernelContext {
 public:
  KernelContext(const Node& node, std::span<const Datum> inputs, std::vector<Type> result_types,
                size_t max_bytes, const BodyRunner& run_body);

  const Node& node() const { return node_; }
  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return results_.size(); }

  bool Has(size_t input) const { return input < inputs_.size() && !inputs_[input].IsNone(); }
  const Tensor& In(size_t input) const { return InDatum(input).tensor(); }
  // None if the operand is left out.
  const Datum& InDatum(size_t input) const;

  // As given by the type rule. OutShape throws InvalidArgument if the rule left a size unknown.
  DType OutDType(size_t output = 0) const { return result_types_[output].dtype; }
  Ints OutShape(size_t output = 0) const;
  // The uninitialised result, for the kernel to fill; of the rule's shape unless one is given.
  Tensor& Allocate(size_t output = 0);
  Tensor& Allocate(size_t output, Ints shape);
  // Each does nothing if the node has no such result. The last two convert to the rule's type.
  void Set(size_t output, Datum value);
  void SetDoubles(size_t output, const std::vector<double>& values);
  void SetInts(size_t output, const Ints& values);

  // Throws ResourceExhausted if a result of this type and shape would pass the caller's limit.
  // The results that the rule could size have been checked already.
  void CheckSize(DType dtype, const Ints& shape) const;

  std::vector<Datum> RunBody(const Graph& body, std::vector<Datum> inputs) const;

  std::vector<Datum> TakeResults();

 private:
  const Node& node_;
  std::span<const Datum> inputs_;
  std::vector<Type> result_types_;
  std::vector<Tensor> allocated_;
  std::vector<Datum> results_;
  size_t max_bytes_;
  const BodyRunner& run_body_;
};

// Throws InvalidArgument or OutOfRange for bad operands, and Unimplemented for a form or an
// element type that it does not handle.
using ReferenceKernel = std::function<void(KernelContext&)>;

class KernelRegistry {
 public:
  // Throws AlreadyExists.
  void Add(std::string op, ReferenceKernel kernel);
  // The same for a user's, which the host runs in preference to the operator's decomposition.
  void AddPreferred(std::string op, ReferenceKernel kernel);
  bool Prefers(std::string_view op) const { return preferred_.contains(op); }
  const ReferenceKernel* Find(std::string_view op) const;

 private:
  std::map<std::string, ReferenceKernel, std::less<>> kernels_;
  std::set<std::string, std::less<>> preferred_;
};

}  // namespace tenon
