#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ir/model.h"

namespace tenon {

// The coarsest arithmetic in a model, from the finest. kInt4 is only ever asked for.
enum class Arithmetic : std::uint8_t { kFloat32, kFloat16, kBFloat16, kQuantized, kInt4 };

// Whether it quantises an activation.
bool RoundsToIntegers(const Node& node);

// A type that is only cast to and from does not count, nor do weights that are only stored
// quantised: no correct rewrite changes how those round.
Arithmetic ArithmeticOf(const Model& model);

// A float element may be off by `atol + rtol * |expected| + share * spread`, where the spread is
// the size of its tensor's ordinary elements. A sum rounds in proportion to its terms and not to
// its result, so an element that cancels to nearly zero carries the error of its neighbours.
struct Tolerance {
  double atol = 0;
  double rtol = 0;
  double share = 0;
};

// What the user asked for. An `atol` is taken at its word: it leaves no share.
struct ToleranceRequest {
  std::optional<double> atol;
  std::optional<double> rtol;
  // Of each output, as a share of its L2 norm. The two above outrank it.
  std::optional<double> max_error = {};
};

// A fixed tolerance. It fills in what a request leaves open.
Tolerance ToleranceFor(Arithmetic arithmetic, const ToleranceRequest& request = {});

// "atol 0.0001, rtol 0.001".
std::string ToString(const Tolerance& tolerance);

}  // namespace tenon
