#include "backends/engine/shape_ranges.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {

SizeBindings::SizeBindings(const Graph& graph, const std::vector<std::string>& shapes) {
  std::vector<std::string> names;
  for (const Port& port : graph.input_ports()) names.push_back(port.name);
  for (const std::string& entry : shapes) {
    const auto [name, text] = llvm::StringRef(entry).rsplit(':');
    // As in Paddle, the ranges of inner tensors may be listed too. Here they follow from the rest.
    const auto found = llvm::find(names, name);
    if (found == names.end()) continue;
    const Value& input = *graph.inputs()[found - names.begin()];
    llvm::SmallVector<llvm::StringRef> sizes;
    text.split(sizes, 'x', -1, /*KeepEmpty=*/false);
    if (std::ssize(sizes) != input.rank()) {
      throw InvalidArgument("the shape '{}' does not suit an input that is {}", entry,
                            ToString(input.type()));
    }
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
      int64_t size = 0;
      if (!llvm::to_integer(sizes[axis], size, 10) || size < 0)
        throw InvalidArgument("the shape '{}' is not such as 'x:1x3x224x224'", entry);
      if (const Dim own = input.dim(axis); own.symbol()) sizes_.emplace(*own.symbol(), size);
    }
  }
}

std::string SizeBindings::ShapesOf(const Subgraph& part) const {
  std::vector<std::string> shapes;
  for (const auto& [input, name] : llvm::zip(part.inputs(), part.input_names())) {
    if (input->type().FixedShape()) continue;
    if (!input->type().HasRank()) return "";
    std::vector<std::string> sizes;
    for (const Dim& size : *input->type().shape) {
      const Dim bound = size.Substitute([&](const std::string& symbol) {
        return sizes_.contains(symbol) ? Dim(sizes_.at(symbol)) : Dim();
      });
      if (!bound.IsNumber()) return "";
      sizes.push_back(ToString(bound));
    }
    shapes.push_back(Format("{}:{}", name, Join(sizes, "x")));
  }
  return Join(shapes, ",");
}

}  // namespace tenon
