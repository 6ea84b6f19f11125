#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/tensor.h"

namespace tenon::math {

// An Einsum equation with a label for every axis. A letter's label is its character code; the axes
// that an ellipsis stands for are labelled -1, -2, ... from the right.
class EinsumEquation {
 public:
  // `ranks` has one entry per operand, -1 if unknown. Empty if that leaves an ellipsis without a
  // length. Throws InvalidArgument for a malformed equation, or one that does not suit the ranks.
  static std::optional<EinsumEquation> Parse(std::string_view text, const Ints& ranks);

  const Ints& input(size_t operand) const { return inputs_[operand]; }
  const Ints& output() const { return output_; }

  // Whether the output or an operand after `operand` has the label. If not, it can be summed over
  // as soon as the operands up to that one are multiplied.
  bool IsNeededAfter(int64_t label, size_t operand) const { return last_use_.at(label) > operand; }

 private:
  std::vector<Ints> inputs_;
  Ints output_;
  // The last operand with each label. The output counts as one past the last operand.
  std::map<int64_t, size_t> last_use_;
};

}  // namespace tenon::math
