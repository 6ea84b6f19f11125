#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace tenon {

// What a type rule knows of one operand.
struct Operand {
  const Type* type = nullptr;        // Null if the operand is left out.
  const Tensor* constant = nullptr;  // Null unless its contents are known.
};

// A node's operands, as the graph knows them.
std::vector<Operand> OperandsOf(const Node& node);

// A type rule's view of a node. Operands come from here and never from `node().inputs()`, since
// the caller may know more of them than the graph does.
class TypeContext {
 public:
  TypeContext(const Node& node, std::span<const Operand> operands);

  // For attributes and nested graphs.
  const Node& node() const { return node_; }
  size_t input_count() const { return operands_.size(); }
  size_t output_count() const { return results_.size(); }

  bool Has(size_t input) const { return input < operands_.size() && operands_[input].type; }
  // Throws InvalidArgument if the operand is left out.
  const Type& In(size_t input) const;
  // For a rule that another applies in its own: the first `count`, some perhaps left out.
  std::vector<Operand> FirstOperands(size_t count) const;
  // These three are empty if the operand is left out, or its contents are not known.
  const Tensor* Constant(size_t input) const;
  std::optional<Ints> Numbers(size_t input) const;
  // An integer or boolean operand's contents, with "?" for each unknown one. Known as soon as its
  // shape is fixed and small, so a Reshape's rank follows from the length of its second operand.
  std::optional<Dims> Elements(size_t input) const;

  // Each does nothing if the node has no such result. A rank above 128 throws ResourceExhausted.
  void Set(size_t output, Type type);
  void SetTensor(size_t output, DType dtype, std::optional<Dims> shape);
  // Records a result's contents, after its type. Ignored unless they can be tracked. A number that
  // the element type cannot hold becomes unknown, as does any symbol in a type below 32 bits.
  void SetElements(size_t output, Dims elements);

  std::vector<Type> TakeResults() { return std::move(results_); }

 private:
  const Node& node_;
  std::span<const Operand> operands_;
  std::vector<Type> results_;
};

// The rule of an operator whose first result has its first operand's type and shape.
void SameAsInput(TypeContext& context);

// `axis` in [0, rank). Throws InvalidArgument unless it is in [-rank, rank).
int64_t NormalizeAxis(int64_t axis, int64_t rank);

// NumPy broadcasting; empty if either rank is unknown. Throws InvalidArgument on a sure mismatch.
std::optional<Dims> BroadcastShapes(const std::optional<Dims>& a, const std::optional<Dims>& b);

// The better known of two sizes that must be equal. Throws InvalidArgument, naming `what`, if they
// provably differ.
Dim MergeDims(const Dim& a, const Dim& b, const char* what);

// The element type that the given operands share. Throws InvalidArgument if two differ.
DType CommonDType(const TypeContext& context, std::initializer_list<size_t> inputs);

}  // namespace tenon
