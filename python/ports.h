// A model's inputs and outputs as its callers see them.
#pragma once

#include "python/bindings.h"

namespace tenon::python {

struct PortView {
  std::string name;
  Type type;
  bool has_default = false;
};

std::vector<PortView> InputsOf(const Graph& graph);
std::vector<PortView> OutputsOf(const Graph& graph);

// "(x: float32[batch, 3]) -> (y: float32[batch])", with a long list cut short.
std::string Signature(const Graph& graph);

// Each size is a number, an expression, or None if unknown.
using Size = std::optional<std::variant<int64_t, std::string>>;
std::optional<std::vector<Size>> ShapeOf(const Type& type);

}  // namespace tenon::python
