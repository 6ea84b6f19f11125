#include "tests/harness/harness.h"
#include "viz/dot.h"
#include "viz/render.h"

namespace tenon::testing {
namespace {

// A chain in which every node also reads the input, as each layer of a decoder reads the mask.
std::string Picture(int length) {
  std::string text = "g (float[2] v0) => (v" + std::to_string(length) + ") {";
  for (int i = 0; i < length; ++i)
    text += " v" + std::to_string(i + 1) + " = Sub(v" + std::to_string(i) + ", v0)";
  return Render(ToDot(*Parse(text + "}")), "svg");
}

size_t Count(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST_CASE("a small graph is drawn whole") { CHECK(Count(Picture(20), "_goes_on</title>") == 0); }

TEST_CASE("a large graph is drawn in sections, which lose no edge") {
  const std::string picture = Picture(448);  // With its input and output, ten sections.
  const size_t dots = 9 + 1, edges = 2 * 448 + 1;
  CHECK(Count(picture, "_goes_on</title>") == 2 * dots);  // A dot, and the edge to it.
  CHECK(Count(picture, "class=\"edge\"") == edges + dots);
  CHECK(Count(picture, "float32[2]") == edges);
}

}  // namespace
}  // namespace tenon::testing
