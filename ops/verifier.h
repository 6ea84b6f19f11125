#pragma once

#include "ir/model.h"

namespace tenon {

// Checks all that passes rely on: values are defined before they are read, use lists are exact,
// nodes have their operator's form, and recorded types agree with the type rules.
// Throws InvalidArgument, naming the first node at fault.
void Verify(const Model& model);

}  // namespace tenon
