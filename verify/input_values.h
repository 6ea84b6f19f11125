#pragma once

#include <cstddef>
#include <cstdint>

#include "verify/input_roles.h"
#include "verify/input_sizes.h"

namespace tenon {

// From the values that test the most to those that are the most likely to run.
enum class Caution : std::uint8_t {
  kNone,
  kPositive,  // Floats between 0 and 1, counts of 1, and integer defaults as they are.
  kZeros,     // And integers as low as they may be.
};

struct InputRecipe {
  const Port& port;
  const InputRole& role;
  DType dtype;
  Ints shape;
  const SymbolSizes& sizes;
  // Which input this is, and for which set of inputs. They seed the values.
  size_t input;
  size_t set;
  // Of a single boolean.
  bool truth;
  Caution caution;
};

// The same recipe gives the same tensor on every machine.
Tensor MakeInput(const InputRecipe& recipe);

}  // namespace tenon
