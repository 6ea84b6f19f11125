// Judges nodes against a profile.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "facts/ranges.h"
#include "formats/profile/profile.h"
#include "ir/graph.h"

namespace tenon {

// A limit that a node breaks, or that nothing shows it to keep.
struct Breach {
  Aspect aspect = Aspect::kOperator;
  // The profile's, with the bound; null for the aspects that follow from the profile as a whole.
  const Limit* limit = nullptr;
  // The operand or result at fault, if one is.
  const Value* value = nullptr;
  // False if it depends on values or sizes that are not known.
  bool certain = true;
  // "its kernel is 11, and may be at most 9".
  std::string reason = {};
  // Whether legalising sees it. It does not see those that `Evidence::checks_overflow` adds.
  bool legalizable = false;
  // If a size that is not a number leaves it open: that size's symbols.
  std::vector<std::string> symbols = {};
};

// A range that a value must stay in, and is not proved to.
struct Assumption {
  const Value* value = nullptr;
  Bounds limit = {};
  // For a limit of the profile, which is assumed only if it held on the calibration data.
  Interval observed = {};
  // For any other: "smaller numbers underflow float16".
  std::string reason = {};
  // If set, the range binds only the elements at which the magnitude of this value is so.
  const Value* where = nullptr;
  Bounds magnitude = {};
};

enum class Support : std::uint8_t {
  kSupported,
  kConditional,  // It depends on values.
  kUnsupported,
};

std::string_view ToString(Support support);

struct Judgement {
  // Of a kEither that fails, those of every alternative.
  std::vector<Breach> breaches = {};
  std::vector<Assumption> assumptions = {};
  // The lowest of the profile's opsets at which the node is one listed operator; 0 if none.
  int64_t opset = 0;
  // The chip's own operator that does the job, where ONNX's is not listed. The node is then
  // supported, but must be decomposed before it is written.
  std::string own_operator = {};

  Support support() const;
  // Whether it may go to the device: no limit is in doubt, though some may be assumed.
  bool Fits() const { return breaches.empty(); }
  // The first breach of that aspect; else null.
  const Breach* Find(Aspect aspect) const;
  // The breaches and assumptions, in words.
  std::string Reason() const;
};

// What is known of the elements of operands that are not constants.
struct Evidence {
  // Implicit, so that `Judge(profile, node, &ranges)` reads well.
  // NOLINTNEXTLINE(google-explicit-constructor)
  Evidence(const Ranges* ranges = nullptr) : ranges(ranges) {}

  const Ranges* ranges;
  // Whether an observed range must fit with kCalibrationMargin to spare. Legalising asks for that;
  // what it could not rewrite still goes to the device if the data itself fits.
  bool needs_margin = true;
  // Whether computed values are held to the chip's float type, as constants always are.
  bool checks_overflow = false;
  // During a run: an operand's elements.
  std::function<Tensor(size_t operand)> contents = {};
};

// Limits on values are judged only if those on form hold. Nested graphs are not looked into.
// For a node that does not exist yet, ask the profile: `Has`, `Takes`, `BoundsOf`, `Find`.
Judgement Judge(const Profile& profile, const Node& node, const Evidence& evidence = {});

// The same, but for what a chip that computes only on quantised tensors asks of the QDQ group.
Judgement JudgeAlone(const Profile& profile, const Node& node, const Evidence& evidence = {});

// Against these limits alone. No breach is marked as legalizable.
Judgement JudgeLimits(const Limits& limits, const Node& node, const Evidence& evidence = {});

// The name by which a profile lists the node's operator.
const std::string& ListedName(const Node& node);

// Whether an operand is a setting of the node, such as Clip's bounds or Resize's scales, which a
// chip's compiler reads and the chip never holds as a tensor.
bool IsSetting(const Node& node, size_t operand);

// Whether, at `opset`, the node is written as one operator that the profile lists.
bool IsListedAt(const Profile& profile, const Node& node, int64_t opset);

}  // namespace tenon
