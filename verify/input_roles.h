// What a model does with each of its inputs, and so which values make sense for it.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/model.h"

namespace tenon {

struct InputRole {
  // Where an input has several uses, the later kind wins.
  enum class Kind : std::uint8_t {
    kData,
    kMask,      // Of 0 and 1.
    kCount,     // A size, a length or a trip count.
    kOne,       // A step or a scale.
    kNewShape,  // A Reshape's whole second operand.
    kIndex,
  };

  // `scale * x + shift` must be below `end`.
  struct Limit {
    Dim end;
    int64_t scale = 1;
    int64_t shift = 0;
  };

  static constexpr int64_t kFewElements = 8;

  Kind kind = Kind::kData;
  int64_t lowest = 0;
  std::vector<Limit> limits;
  // Numbers at which a comparison changes its answer, such as the sample rates that it knows.
  Ints landmarks;
  // Whether some tensor's size is computed from its elements.
  bool decides_sizes = false;

  // Whether it is a few numbers that do so, such as a voice's tempo. Large ones would take long.
  bool IsSetting(int64_t element_count) const {
    return decides_sizes && element_count <= kFewElements;
  }
};

// One per input of the main graph. Uses are traced through casts, data movement, constant offsets
// and factors, nested graphs, local functions and fused operators.
std::vector<InputRole> InputRoles(const Model& model);

}  // namespace tenon
