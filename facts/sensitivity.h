// Finds the nodes whose rounding must not change, because something after them magnifies it.
// Floor(n * 7 / 10) is 7 for n = 10, but Floor(n * 0.7) need not be.
//
// A *magnifier* is an operand at which a small error can become a large one: that of a Cast to an
// integer, a Floor or a comparison, a divisor, an angle. Every node that it is computed from is
// sensitive, through any operator and any nested graph, back to where the value is *noisy*: the
// result of a layer with learned weights that follows another such layer. No two runtimes agree on
// the last bits of that, so a model cannot rely on them, and a threshold at the end of a network
// does not bind the layers before it.
#pragma once

#include <cstdint>
#include <memory>

#include "ir/graph.h"
#include "support/verdict.h"

namespace tenon {

// How much a rewrite changes a value.
enum class RoundingChange : std::uint8_t {
  kLastBits,
  // To a 16-bit type. That keeps zeros and signs, so no divisor minds it, but it is far more than
  // noise, so angles and coordinates always do. A threshold lets any learned layer be narrowed.
  kNarrowing,
};

// Takes linear time. It may be kept through the rewrites of one pass.
class Sensitivity {
 public:
  explicit Sensitivity(const Graph& graph, RoundingChange change = RoundingChange::kLastBits);
  Sensitivity(const Sensitivity&) = delete;
  Sensitivity& operator=(const Sensitivity&) = delete;
  ~Sensitivity();

  // Whether the node's results may be rounded differently. A refusal names the magnifier.
  Verdict Tolerates(const Node& node) const;

  // Makes `replacement` as sensitive as the node whose work it does.
  void Inherit(const Node& replacement, const Node& original);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon
