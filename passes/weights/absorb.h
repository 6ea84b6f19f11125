// The rules by which a layer absorbs an affine step next to it.
#pragma once

#include <string>

#include "passes/weights/affine.h"
#include "passes/weights/scaling.h"

namespace tenon::weights {

struct Absorption {
  std::string name;
  OpNames layers;
  // Where the step stands.
  Side side;
  StepKinds steps;
  // The layer is a MatMul together with the Add of its bias.
  bool bias_is_added = false;
};

Rule Absorb(const Absorption& what);

}  // namespace tenon::weights
