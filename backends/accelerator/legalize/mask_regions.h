// Finds the masks of a model: the values that are made from constants too large for the chip, up to
// the softmaxes and comparisons that make ordinary numbers of them again.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "backends/accelerator/legalize/piece_emitter.h"

namespace tenon::legalize {

// Ordinary numbers beside a mask stay within this magnitude, so that no difference between two of
// them makes up for a large number.
inline constexpr double kLargestScore = 32000;

// What a node does to the large numbers among its operands.
enum class MaskRole : std::uint8_t {
  kNone,
  kFills,   // ConstantOfShape.
  kMoves,   // It is linear in operand 0.
  kJoins,   // It is linear in all of its float operands together: Add, Sub, Where, Concat.
  kScales,  // It multiplies or divides one operand by an ordinary one.
  kBounds,  // It keeps operand 0 within large constants.
  kPeaks,   // ReduceMax.
  // The results of these are ordinary.
  kWeighs,    // Softmax.
  kCompares,  // Also a Cast to bool.
  kMeasures,  // Shape and Size.
};

MaskRole RoleOf(const Node& node);

// Nodes that are connected by large values.
struct MaskRegion {
  // In order.
  std::vector<Node*> nodes;
  // Those whose constants are to be replaced: the finite ones that the chip cannot hold; or else
  // its infinities, unless a result may depend on their being infinite.
  std::vector<Node*> refused;
  // For each binary exponent of its large constants, a small one. Order is kept, and so are ratios
  // of up to 16.
  std::map<int, int> exponents;
  // The softmaxes before which a large number leaves nothing of an ordinary one that it is added
  // to, each with the magnitude up to which that holds.
  llvm::DenseMap<const Node*, double> absorbing;
  // The products with a float mask, each with the least factor that keeps its numbers large.
  llvm::DenseMap<const Node*, double> least_factors;
  // Why it cannot be brought into range.
  std::optional<Refusal> refusal;
};

// Of the main graph. A number is large if its magnitude is above `largest`.
std::vector<MaskRegion> FindMaskRegions(const Graph& graph, double largest);

// Whether the model looks for the NaN that a softmax gives for a row of -inf.
bool IsWatchedForNan(const Node& softmax);

// The small number that stands for a large one, infinity included.
double LevelOf(const MaskRegion& region, double large);

}  // namespace tenon::legalize
