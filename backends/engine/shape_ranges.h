// The ranges of sizes for which an engine builds a part.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/engine/subgraph.h"

namespace tenon {

// One point of the range: a value for each size that the model's inputs leave free.
class SizeBindings {
 public:
  // Each entry is such as "x:1x3x224x224". Throws InvalidArgument for one that does not suit the
  // input of `graph` that it names.
  SizeBindings(const Graph& graph, const std::vector<std::string>& shapes);

  // Those of the part's inputs that are not fixed, in the same form and joined by commas. Empty if
  // there are none, or if some size does not follow from the model's.
  std::string ShapesOf(const Subgraph& part) const;

 private:
  std::map<std::string, int64_t> sizes_;
};

}  // namespace tenon
