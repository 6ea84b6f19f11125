#include "backends/accelerator/legalize/mask_regions.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/IntEqClasses.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/walk.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::legalize {
namespace {

// From here on float32's spacing is 64, which leaves nothing of an attention score.
constexpr double kAbsorbs = 0x1p29;
// A float32 swallows what is less than this share of it.
constexpr double kSwallowed = 0x1p-25;
// Below this a number no longer stands out from the scores.
constexpr double kStandsOut = 2 * kLargestScore + 128;
// Two levels that are closer than this share of their size may round to the same float16.
constexpr double kDistinct = 0x1p-9;
// Levels are scaled in the chip's own floats, so by no more than this.
constexpr double kMaxFactor = 64;
constexpr int kMaxExponentGap = 4;
constexpr int kMaxLevelExponent = 9;
// What stands in for infinity: more than the sum of two of float32's largest.
constexpr double kBeyondFloat = 0x1p130;

int ExponentOf(double large) { return std::ilogb(std::min(std::abs(large), kBeyondFloat)); }

const Tensor* FillOf(const Node& node) {
  return node.Is("ConstantOfShape") ? &node.Attr("value").AsTensor() : nullptr;
}

// What is known of the large numbers in a value.
struct Mask {
  // A member of its region.
  unsigned member = 0;
  double least = kUnbounded;
  // Whether they were multiplied by floats that need not be whole.
  bool is_graded = false;
  // Whether they swallowed whatever was added to them.
  bool absorbs = true;
  // Up to which magnitude they did.
  double swallows = kUnbounded;
  bool has_infinity = false;
};

struct Member {
  Node* node;
  // Its large constants, with a finite number for infinity.
  std::set<double> numbers = {};
  bool is_refused = false;
  bool needs_infinity = false;
  std::optional<double> swallows = {};
  std::optional<double> least_factor = {};
  std::optional<Refusal> refusal = {};
};

class Finder {
 public:
  explicit Finder(double largest) : largest_(largest) {}

  std::vector<MaskRegion> Find(const Graph& graph) {
    for (Node* node : AllNodes(graph)) {
      NoteResult(*node);
      Visit(*node);
    }
    classes_.compress();
    std::vector<MaskRegion> regions(classes_.getNumClasses());
    std::vector<std::set<double>> numbers(regions.size());
    for (unsigned i = 0; i < members_.size(); ++i) {
      const Member& member = members_[i];
      MaskRegion& region = regions[classes_[i]];
      region.nodes.push_back(member.node);
      if (member.is_refused) region.refused.push_back(member.node);
      if (member.swallows) region.absorbing[member.node] = *member.swallows;
      if (member.least_factor) region.least_factors[member.node] = *member.least_factor;
      if (!region.refusal) region.refusal = member.refusal;
      numbers[classes_[i]].insert(member.numbers.begin(), member.numbers.end());
    }
    AddInfinities(regions);
    for (size_t i = 0; i < regions.size(); ++i) AssignLevels(regions[i], numbers[i]);
    return regions;
  }

 private:
  void AddInfinities(std::vector<MaskRegion>& regions) const {
    std::vector<bool> is_settled(regions.size());
    for (unsigned i = 0; i < members_.size(); ++i) {
      if (members_[i].is_refused || members_[i].needs_infinity) is_settled[classes_[i]] = true;
    }
    for (unsigned i = 0; i < members_.size(); ++i) {
      if (!is_settled[classes_[i]] && !members_[i].numbers.empty())
        regions[classes_[i]].refused.push_back(members_[i].node);
    }
  }

  static void AssignLevels(MaskRegion& region, const std::set<double>& numbers) {
    const auto are_close = [](double a, double b) {
      return b - a < std::max(kStandsOut, kDistinct * std::abs(a));
    };
    if (std::ranges::adjacent_find(numbers, are_close) != numbers.end() && !region.refusal)
      region.refusal = {"stays_large", "two of its large constants are nearly equal"};
    for (const double number : numbers) region.exponents[ExponentOf(number)] = 0;
    int level = 0;
    int previous = region.exponents.begin()->first;
    for (auto& [exponent, small] : region.exponents)
      small = level += std::min(exponent - std::exchange(previous, exponent), kMaxExponentGap);
    if (level > kMaxLevelExponent && !region.refusal)
      region.refusal = {"stays_large", "its large constants are of too many different sizes"};
  }

  bool IsLarge(const Tensor* tensor) const {
    return tensor && IsFloat(tensor->dtype()) && Interval::Of(*tensor).Magnitude() > largest_;
  }

  bool IsMask(const Value* value) const {
    return value && (masks_.contains(value) || IsLarge(value->constant()));
  }

  bool IsWhole(const Value* value) const {
    if (!value || !IsFloat(value->dtype()) || whole_.contains(value)) return true;
    const std::optional<double> number = SplatValue(value);
    return number && *number == std::floor(*number);
  }

  bool MayHoldCallersMask(const Value* value) const {
    return value && IsFloat(value->dtype()) && (value->IsInput() || fed_.contains(value));
  }

  void NoteResult(const Node& node) {
    const MaskRole role = RoleOf(node);
    const bool keeps = role == MaskRole::kMoves || role == MaskRole::kJoins || node.Is("Mul");
    if (keeps && std::ranges::all_of(node.inputs(), [&](const Value* v) { return IsWhole(v); }))
      whole_.insert(node.output());
    if (keeps &&
        std::ranges::any_of(node.inputs(), [&](const Value* v) { return MayHoldCallersMask(v); }))
      fed_.insert(node.output());
  }

  void AddConstant(const Tensor& tensor, Member& member, Mask& mask) const {
    double last = 0;
    for (const double number : tensor.ToDoubles()) {
      if (std::abs(number) > kLargestScore && std::abs(number) <= largest_ && !member.refusal)
        member.refusal = {"stays_large", Format("{:g} is too large for a score", number)};
      if (!(std::abs(number) > largest_) || std::exchange(last, number) == number) continue;
      member.numbers.insert(std::clamp(number, -kBeyondFloat, kBeyondFloat));
      mask.has_infinity = mask.has_infinity || std::isinf(number);
      member.is_refused = member.is_refused || std::isfinite(number);
      mask.least = std::min(mask.least, std::abs(number));
    }
  }

  void Visit(Node& node) {
    const MaskRole role = node.graph().parent() ? MaskRole::kNone : RoleOf(node);
    const auto is_computed_mask = [&](const Value* value) { return masks_.contains(value); };
    // Large constants start a region only where they can be followed. Clip's are mere settings.
    const bool may_start = role != MaskRole::kNone && !node.Is("Clip");
    const auto is_mask = [&](const Value* value) { return IsMask(value); };
    if (!std::ranges::any_of(node.inputs(), is_computed_mask) &&
        !(may_start && (IsLarge(FillOf(node)) || std::ranges::any_of(node.inputs(), is_mask)))) {
      return;
    }

    Mask mask = {static_cast<unsigned>(members_.size())};
    Member& member = members_.emplace_back(Member{&node});
    classes_.grow(mask.member + 1);
    if (FillOf(node)) AddConstant(*FillOf(node), member, mask);
    for (const Value* input : node.inputs()) {
      if (const auto known = masks_.find(input); known != masks_.end()) {
        classes_.join(mask.member, known->second.member);
        mask.least = std::min(mask.least, known->second.least);
        mask.is_graded = mask.is_graded || known->second.is_graded;
        mask.absorbs = mask.absorbs && known->second.absorbs;
        mask.swallows = std::min(mask.swallows, known->second.swallows);
        mask.has_infinity = mask.has_infinity || known->second.has_infinity;
      } else if (IsMask(input)) {
        AddConstant(*input->constant(), member, mask);
      }
    }
    if (node.Is("Add") || node.Is("Sub") || node.Is("Sum")) {
      mask.absorbs = mask.absorbs && mask.least >= kAbsorbs;
      mask.swallows = std::min(mask.swallows, mask.least * kSwallowed);
    }
    member.is_refused = member.is_refused && !node.Is("Clip");
    try {
      if (Follow(member, role, mask)) masks_[node.output()] = mask;
    } catch (const Refusal& refusal) {
      member.refusal = refusal;
    }
    member.needs_infinity =
        member.refusal || role == MaskRole::kCompares || role == MaskRole::kBounds ||
        (role == MaskRole::kWeighs && (IsWatchedForNan(node) || MayHoldCallersMask(node.input(0))));
    if (mask.absorbs) member.swallows = mask.swallows;
  }

  // Whether the node's result holds large numbers, as `mask` then describes.
  bool Follow(Member& member, MaskRole role, Mask& mask) const {
    const Node& node = *member.node;
    const std::string reader = Format("its large numbers reach {}", Describe(node));
    Need("ends_in_softmax", role != MaskRole::kNone, reader);
    if (role == MaskRole::kCompares) {
      Need("ends_in_softmax", masks_.contains(node.input(0)) || masks_.contains(node.input(1)),
           "it compares a large constant with numbers that may be large too");
      Need("stays_large", !mask.is_graded, reader + ", scaled by floats that may be small");
    }
    if (role >= MaskRole::kWeighs) return false;
    if (role == MaskRole::kScales) Scale(member, mask);
    if (role == MaskRole::kPeaks) {
      Need("ends_in_softmax",
           node.input(1) && node.input(1)->constant() && node.input(0)->rank() > 0, reader);
    }
    if (role == MaskRole::kBounds) {
      for (size_t i = 1; i < node.inputs().size(); ++i) {
        if (!node.input(i)) continue;
        const double sign = node.Is("Max") || (node.Is("Clip") && i == 1) ? -1 : 1;
        Need("ends_in_softmax",
             sign * SplatValue(node.input(i)).value_or(0) > largest_ &&
                 BroadcastsInto(node.input(i)->type(), node.input(0)->type()),
             reader);
      }
      if (!IsMask(node.input(0))) return false;
    }
    Need("ends_in_softmax", !node.output()->IsOutput(), "its large numbers reach an output");
    return true;
  }

  void Scale(Member& member, Mask& mask) const {
    const Node& node = *member.node;
    const size_t scaled = IsMask(node.input(0)) ? 0 : 1;
    const Value* factor = node.input(1 - scaled);
    const std::string shrinks = Format("{} may make ordinary numbers of them", Describe(node));
    Need("stays_large", !IsMask(factor) && (scaled == 0 || node.Is("Mul")), shrinks);
    if (const std::optional<double> number = SplatValue(factor); number && *number != 0) {
      const double size = std::abs(node.Is("Mul") ? *number : 1 / *number);
      mask.least *= size;
      mask.swallows *= size;
      Need("stays_large", size >= 1 / kMaxFactor && size <= kMaxFactor && mask.least >= kStandsOut,
           shrinks);
      return;
    }
    Need("stays_large", !mask.has_infinity, Format("{} may make NaNs of them", Describe(node)));
    if (!IsWhole(factor) || node.Is("Div")) {
      // A float mask. Its elements are assumed to be 0, or to leave a number that swallows scores.
      Need("stays_large", node.Is("Mul") && !mask.is_graded && mask.least >= kAbsorbs, shrinks);
      mask.is_graded = true;
      member.least_factor = std::clamp(kLargestScore / kSwallowed / mask.least, kSmallestHalf, 1.0);
      mask.least *= *member.least_factor;
    }
  }

  const double largest_;
  std::vector<Member> members_;
  llvm::IntEqClasses classes_;
  llvm::DenseMap<const Value*, Mask> masks_;
  // Floats that hold whole numbers only.
  llvm::DenseSet<const Value*> whole_;
  // Floats that a graph input reaches linearly.
  llvm::DenseSet<const Value*> fed_;
};

}  // namespace

MaskRole RoleOf(const Node& node) {
  using enum MaskRole;
  static const std::map<std::string_view, MaskRole> kRoles = {
      {"ConstantOfShape", kFills},
      {"Expand", kMoves},
      {"Gather", kMoves},
      {"GatherElements", kMoves},
      {"GatherND", kMoves},
      {"Neg", kMoves},
      {"Slice", kMoves},
      {"Tile", kMoves},
      {"Transpose", kMoves},
      {"Trilu", kMoves},
      {"Add", kJoins},
      {"Concat", kJoins},
      {"Sub", kJoins},
      {"Sum", kJoins},
      {"Where", kJoins},
      {"Div", kScales},
      {"Mul", kScales},
      {"Clip", kBounds},
      {"Max", kBounds},
      {"Min", kBounds},
      {"ReduceMax", kPeaks},
      {"Softmax", kWeighs},
      {"Equal", kCompares},
      {"Greater", kCompares},
      {"GreaterOrEqual", kCompares},
      {"Less", kCompares},
      {"LessOrEqual", kCompares},
  };
  if (Has(node, Trait::kReshapes)) return kMoves;
  if (Has(node, Trait::kReadsShapeOnly)) return kMeasures;
  if (node.Is("Cast")) {
    const DType to = node.output()->dtype();
    return to == DType::kBool ? kCompares : IsFloat(to) ? kMoves : kNone;
  }
  const auto role = kRoles.find(node.op().id);
  return role == kRoles.end() ? kNone : role->second;
}

std::vector<MaskRegion> FindMaskRegions(const Graph& graph, double largest) {
  return Finder(largest).Find(graph);
}

bool IsWatchedForNan(const Node& softmax) {
  const auto uses = softmax.output()->uses();
  return std::any_of(uses.begin(), uses.end(),
                     [](const Use& use) { return use.user().Is("IsNaN"); });
}

double LevelOf(const MaskRegion& region, double large) {
  const int exponent = ExponentOf(large);
  return std::ldexp(std::clamp(large, -kBeyondFloat, kBeyondFloat),
                    region.exponents.at(exponent) - exponent);
}

}  // namespace tenon::legalize
