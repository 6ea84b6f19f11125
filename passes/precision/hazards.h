// Finds the values that 16 bits cannot hold, by following them from where they arise.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

#include <cstdint>
#include <optional>
#include <span>

#include "facts/calibration.h"
#include "facts/sensitivity.h"
#include "passes/precision/magnitudes.h"
#include "support/verdict.h"

namespace tenon::precision {

class Hazards {
 public:
  // `nodes` are all of the graph's, in order. `observations` is null without calibration data.
  Hazards(const Graph& graph, std::span<Node* const> nodes, const SafeRange& range,
          const Observations* observations);

  // Each says whether the node could compute in 16 bits, as far as one hazard goes.
  Verdict ConstantsFit(const Node& node) const;
  Verdict OperandsFit(const Node& node) const;
  Verdict IsNotMagnified(const Node& node) const { return sensitivity_.Tolerates(node); }
  Verdict FitsCalibration(const Node& node) const;

  // Whether the value has elements so large that they only serve to decide a Softmax. They do that
  // as well when saturated, and it must be if it is narrowed. An input in a mask's place counts.
  bool IsMask(const Value& value) const;
  // Whether that Softmax gives zeros for a row of -inf. A mask's -inf must then not be saturated.
  bool MeetsNanGuard(const Value& mask) const;

 private:
  // Where two meet, the later one wins.
  enum class Kind : std::uint8_t {
    kNone,
    kDelicate,  // A power, a long sum, or something guarded by a tiny constant.
    kWhole,     // Sizes, positions and other whole numbers, or what is computed from them alone.
    kMask,
    kHuge,
  };

  Kind KindOf(const Value* value) const { return kinds_.lookup(value); }
  Kind KindOfConstant(const Tensor& tensor) const;
  Kind KindAt(const Node& node, size_t operand) const;
  Kind KindPassedOn(const Node& node, size_t operand) const;
  Kind KindOfResults(const Node& node) const;
  // Finds the kind of a constant or an input.
  void NoteSource(const Value* value);
  void FollowForwards(Node& node);
  bool ToleratesSaturation(const Node& node) const;
  bool LeadsToNanGuard(const Node& node) const;
  bool OnlyDecidesSoftmax(const Value& value) const;
  bool IsHazardAt(const Node& node, size_t operand) const;

  SafeRange range_;
  const Observations* observations_;
  llvm::DenseMap<const Value*, Kind> kinds_;
  // Nodes whose masks reach nothing but a Softmax, and that unscaled.
  llvm::DenseSet<const Node*> saturating_;
  // Those of them whose Softmax has a guard against NaN.
  llvm::DenseSet<const Node*> guarded_;
  Sensitivity sensitivity_;
};

}  // namespace tenon::precision
