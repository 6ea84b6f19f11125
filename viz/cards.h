// The parts of a page that show what passes changed.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "viz/changes.h"

namespace tenon {

// "1 place", "2 places".
std::string Plural(size_t count, std::string_view one, std::string_view many);

// Writes HTML for one page, and keeps it small on any model. The page says where it left things
// out.
class Cards {
 public:
  // A card for each kind of change, the commonest first, drawn before and after. `before` is a
  // clone of what `after` was.
  std::string OfChanges(const Model& before, const Model& after);
  // A card with the diff of the two graphs' text.
  std::string OfText(std::string_view before, std::string_view after);
  // Lines of text that open on a click. `summary` is HTML.
  std::string List(const std::string& summary, const std::vector<std::string>& lines);

 private:
  std::string Card(const std::vector<Change>& group, bool drawn);

  size_t drawings_ = 0;
  size_t listed_bytes_ = 0;
};

}  // namespace tenon
