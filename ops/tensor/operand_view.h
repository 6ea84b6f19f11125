#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "ops/type_context.h"

namespace tenon {

// A node and what is known of its operands, so that one function can read an operator's meaning for
// its type rule, its kernel, a pass and a backend: `ResolveSlice(context)`, `ResolveSlice(node)`.
// Whatever it is made from must outlive it.
class OperandView {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  OperandView(const TypeContext& context);
  OperandView(const Node& node);
  // NOLINTEND(google-explicit-constructor)
  // An operand whose contents are given needs no type.
  OperandView(const Node& node, std::vector<Operand> operands);

  const Node& node() const { return node_; }
  bool Has(size_t input) const;
  // Empty if the rank is unknown.
  std::optional<Dims> Shape(size_t input) const;

  // A list of integers, with "?" for each unknown one; empty if not even its length is known.
  // Throws InvalidArgument, naming `what`, if the operand is no such list.
  std::optional<Dims> List(size_t input, const char* what) const;
  // The same, of a list that must have `length` entries.
  Dims ListOfLength(size_t input, size_t length, const char* what) const;
  // A list of distinct axes, each in [0, rank); empty unless all are known.
  std::optional<Ints> Axes(size_t input, int64_t rank) const;

 private:
  const Operand& Get(size_t input) const;

  const Node& node_;
  std::vector<Operand> operands_;
};

// Each of `axes` in [0, rank). Throws InvalidArgument if one is out of range or repeated.
Ints DistinctAxes(Ints axes, int64_t rank);

// 0, 1, ..., count - 1.
Ints FirstAxes(int64_t count);

}  // namespace tenon
