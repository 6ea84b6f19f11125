#pragma once

#include <functional>
#include <memory>

#include "ir/model.h"

namespace tenon {

// A copy of `model` in which each chosen node that has a decomposition is replaced by it, as are
// the chosen nodes among the pieces.
std::unique_ptr<Model> Opened(const Model& model, const std::function<bool(const Node&)>& chosen);

}  // namespace tenon
