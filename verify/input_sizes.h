// Chooses a size for each symbol of a model's inputs, such that the model type-checks.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/model.h"

namespace tenon {

using SymbolSizes = std::map<std::string, int64_t>;

// `dim` with sizes in place of its symbols; unknown if one of them has none.
Dim Bound(const Dim& dim, const SymbolSizes& sizes);

class SizeSearch {
 public:
  // An input of unknown rank is given `assumed_rank` axes.
  SizeSearch(const Model& model, int64_t assumed_rank);

  // Distinct sizes, which differ from one `variant` to the next. A symbol that leads a
  // shape counts up from `batch`. The others are multiples of `unit`.
  SymbolSizes Guess(int64_t batch, int64_t unit, int64_t variant) const;

  // The sizes that the inputs' default values have.
  SymbolSizes OfDefaults() const;

  // Changes `sizes`, apart from the `pinned` ones, for as long as that lets type inference get
  // further through the graph. It thus finds sizes that must be equal, be a sum, or suit a weight.
  SymbolSizes Repair(SymbolSizes sizes, const SymbolSizes& pinned, int64_t variant);

  Ints ShapeOf(size_t input, const SymbolSizes& sizes) const;

 private:
  struct Progress {
    size_t typed_nodes = 0;
    // Null if there is none.
    const Node* failed = nullptr;
  };

  Progress TypeCheck(const SymbolSizes& sizes);
  std::vector<SymbolSizes> Changes(const SymbolSizes& sizes, const Node& failed,
                                   int64_t variant) const;

  std::unique_ptr<Model> scratch_;
  // Per input: numbers and lone symbols.
  std::vector<Dims> shapes_;
  std::vector<std::string> leading_;
  std::vector<std::string> inner_;
  // How many more nodes may be typed.
  int64_t budget_;
};

}  // namespace tenon
