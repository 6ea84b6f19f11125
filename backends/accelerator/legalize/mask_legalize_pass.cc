// A mask puts a huge number, such as -3.4e38, on the scores that a softmax is to ignore. A smaller
// number in its place would not do: masks are added up, compared and multiplied, and in a row that
// is all masked the huge one swallows the scores, which a smaller one leaves.
//
// So each such value is carried as two tensors of ordinary numbers, `rest + level * huge`. Linear
// operators act on each. A softmax then gives all its weight to the elements at a row's top level,
// by their `rest` if that level is 0, and equally if it swallows them. What this
// relies on of the scores and of a float mask is stated with `Assume`.
#include <llvm/ADT/DenseMap.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/mask_regions.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::legalize {
namespace {

// A part that is left out stands for zeros. Broadcast together, the two have the value's shape.
struct Parts {
  Expr rest = {};
  Expr level = {};
};

class Splitter {
 public:
  Splitter(const MaskRegion& region, Rewriter& rewriter, PieceEmitter& emitter)
      : region_(region),
        rewriter_(rewriter),
        m_(emitter),
        largest_(Highest(emitter.profile().float_type)) {}

  void Visit(Node& node) {
    rewriter_.SetInsertionPoint(node);
    switch (RoleOf(node)) {
      case MaskRole::kFills:
        return Define(node, Fill(node));
      case MaskRole::kMoves:
        return Define(node, Move(node));
      case MaskRole::kJoins:
        return Define(node, Join(node));
      case MaskRole::kScales:
        return Define(node, Scale(node));
      case MaskRole::kBounds:
        return Define(node, Bound(node));
      case MaskRole::kPeaks:
        return Define(node, Peak(node));
      case MaskRole::kWeighs:
        return rewriter_.SetInput(node, 0, Scores(node).value());
      case MaskRole::kCompares:
        return rewriter_.ReplaceResults(node, {Compare(node).value()});
      case MaskRole::kMeasures:
        return rewriter_.SetInput(node, 0, Whole(Of(node.input(0))).level.value());
      case MaskRole::kNone:
        TENON_CHECK(false);
    }
  }

 private:
  void Define(Node& node, const Parts& parts) {
    if (!parts.level) return rewriter_.ReplaceResults(node, {parts.rest.value()});
    parts_[node.output()] = parts;
  }

  Parts Of(Value* value) {
    if (!value || !IsFloat(value->dtype())) return {m_.Use(value)};
    if (const auto known = parts_.find(value); known != parts_.end()) return known->second;
    const Tensor* tensor = value->constant();
    if (!tensor || Interval::Of(*tensor).Magnitude() <= largest_) return {m_.Use(value)};
    std::vector<double> rest = tensor->ToDoubles();
    std::vector<double> level(rest.size(), 0);
    for (size_t i = 0; i < rest.size(); ++i) {
      if (std::abs(rest[i]) > largest_) level[i] = LevelOf(region_, std::exchange(rest[i], 0));
    }
    const auto constant = [&](const std::vector<double>& numbers, const char* name) {
      return m_.Named(Tensor::FromDoubles(tensor->dtype(), tensor->shape(), numbers), name);
    };
    const bool has_rest = std::ranges::count(rest, 0.0) != std::ssize(rest);
    return parts_[value] = {has_rest ? constant(rest, "unmasked") : Expr(),
                            constant(level, "mask")};
  }

  Expr OrZero(Expr part, const Value* like) const {
    return part ? part : m_.Scalar(like->dtype(), 0);
  }

  // With each part broadcast to the whole shape.
  Parts Whole(const Parts& parts) const {
    if (!parts.rest || !parts.level ||
        SameShape(parts.rest.value()->type(), parts.level.value()->type()))
      return parts;
    const auto stretched = [&](Expr part, Expr other) {
      if (BroadcastsInto(other.value()->type(), part.value()->type())) return part;
      const std::optional<Ints> fixed = other.value()->type().FixedShape();
      return part.Apply("Expand", {fixed ? m_.IntList(*fixed) : other.Apply("Shape")});
    };
    return {stretched(parts.rest, parts.level), stretched(parts.level, parts.rest)};
  }

  // The node, with `part` for one operand.
  Expr Redo(const Node& node, size_t operand, Expr part) const {
    if (!part) return {};
    Exprs inputs = m_.UseAll(node.inputs());
    inputs[operand] = part;
    return Apply(node.op().id, inputs, node.attributes());
  }

  Parts Fill(const Node& node) const {
    const Tensor& fill = node.Attr("value").AsTensor();
    const Tensor level = Tensor::Full(fill.dtype(), {1}, LevelOf(region_, fill.DoubleAt(0)));
    return {{}, Apply("ConstantOfShape", m_.UseAll(node.inputs()), {{"value", level}})};
  }

  Parts Move(const Node& node) {
    const Parts x = Whole(Of(node.input(0)));
    return {Redo(node, 0, x.rest), Redo(node, 0, x.level)};
  }

  Parts Scale(const Node& node) {
    const size_t operand = Of(node.input(0)).level ? 0 : 1;
    const Parts x = Of(node.input(operand));
    Exprs inputs = m_.UseAll(node.inputs());
    Expr& factor = inputs[1 - operand];
    if (const auto least = region_.least_factors.find(&node);
        least != region_.least_factors.end()) {
      factor = m_.Assume(factor, {0, 0}, "a float mask must either hide a score or leave it",
                         factor, {0, least->second});
    }
    // Levels keep the order of the large constants, but not their ratios.
    const auto [lowest, highest] =
        std::pair(*region_.exponents.begin(), *region_.exponents.rbegin());
    if (!SplatValue(factor.value()) && highest.first - lowest.first != highest.second)
      factor = m_.Assume(factor, Interval::Around0(2), "a mask must not outweigh a far larger one");
    const auto scaled = [&](Expr part) {
      inputs[operand] = part;
      return part ? Apply(node.op().id, inputs) : Expr();
    };
    return {scaled(x.rest), scaled(x.level)};
  }

  Parts Join(const Node& node) {
    std::vector<Parts> operands;
    for (Value* input : node.inputs()) {
      const Parts parts = Of(input);
      operands.push_back(node.Is("Concat") ? Whole(parts) : parts);
    }
    return {JoinPart(node, operands, &Parts::rest, &Parts::level),
            JoinPart(node, operands, &Parts::level, &Parts::rest)};
  }

  Expr JoinPart(const Node& node, const std::vector<Parts>& operands, Expr Parts::* part,
                Expr Parts::* other) const {
    const bool selects = node.Is("Where");
    Exprs inputs;
    for (size_t i = selects ? 1 : 0; i < operands.size(); ++i) inputs.push_back(operands[i].*part);
    const auto present = std::ranges::count_if(inputs, &Expr::value);
    if (present == 0) return {};
    if (node.Is("Add") || node.Is("Sum") || (node.Is("Sub") && inputs[0])) {
      std::erase_if(inputs, [](const Expr& input) { return !input; });
      return present == 1 ? inputs[0] : Apply(node.op().id, inputs);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]) continue;
      inputs[i] = m_.Scalar(node.output()->dtype(), 0);
      if (node.Is("Concat"))
        inputs[i] = inputs[i].Apply("Expand", {(operands[i].*other).Apply("Shape")});
    }
    if (selects) inputs.insert(inputs.begin(), m_.Use(node.input(0)));
    return Apply(node.op().id, inputs, node.attributes());
  }

  // Ordinary numbers keep their bounds as a Clip's, which a chip never holds as tensors.
  Parts Bound(const Node& node) {
    Parts x = Of(node.input(0));
    for (size_t i = 1; !x.level && i < node.inputs().size(); ++i) {
      const Expr bound = node.input(i)->constant()->DoubleAt(0);
      x.rest = x.rest.Apply("Clip", node.Is("Max") ? Exprs{bound} : Exprs{Expr(), bound});
    }
    if (!x.level) return x;
    Exprs levels;
    for (Value* input : node.inputs()) levels.push_back(Of(input).level);
    return {x.rest, Apply(node.op().id, levels)};
  }

  // The level, with the rank of the whole.
  Expr AlignedLevel(const Parts& x) const {
    if (!x.rest || x.level.value()->rank() < 0 || x.rest.value()->rank() < 0) return Whole(x).level;
    Ints axes;
    for (int64_t axis = 0; axis < x.rest.rank() - x.level.rank(); ++axis) axes.push_back(axis);
    return x.level.Unsqueeze(axes);
  }

  Expr AsScores(Expr rest) const {
    const char* reason = "a score beside a mask must lie within 32000 of zero";
    return rest ? m_.Assume(rest, Interval::Around0(kLargestScore), reason) : Expr();
  }

  // `rest` where the level is `top`, and elsewhere a number below any score. That is half of the
  // chip's lowest, so that a score can still be taken from it.
  Expr AtTop(Expr level, Expr top, Expr rest) const {
    const Expr is_below = level < top;
    return Where(is_below, m_.Scalar(level.dtype(), -largest_ / 2), rest ? rest : Expr(0));
  }

  Parts Peak(const Node& node) {
    const Parts x = Of(node.input(0));
    const Expr level = AlignedLevel(x);
    Expr rest = AsScores(x.rest);
    if (rest) rest = AtTop(level, level.Apply("ReduceMax", {m_.Use(node.input(1))}), rest);
    return {Redo(node, 0, rest), Redo(node, 0, level)};
  }

  Expr Scores(const Node& softmax) {
    const Parts x = Of(softmax.input(0));
    const Expr level = AlignedLevel(x);
    Expr top = level.Apply("ReduceMax", {m_.IntList({softmax.Int("axis")})});
    // In float32, a row whose top is below -overflow is all -inf, and its softmax all NaN.
    const auto& [exponent, small] = *region_.exponents.rbegin();
    const bool may_overflow = exponent >= kHighestExponent;
    const double overflow = std::ldexp(1, small + kHighestExponent + 1 - exponent);
    if (may_overflow && !IsWatchedForNan(softmax))
      top = m_.Assume(top, {-overflow, overflow}, "the masks of a row must not all be infinite");

    Expr rest = AsScores(x.rest);
    const bool may_be_masked =
        !top.value()->constant() || Interval::Of(*top.value()->constant()).Magnitude() > 0;
    const auto swallowed = region_.absorbing.find(&softmax);
    if (rest && may_be_masked && swallowed != region_.absorbing.end()) {
      if (swallowed->second < kLargestScore) {
        rest = m_.Assume(rest, Interval::Around0(swallowed->second),
                         "the mask must swallow the scores of a row that is all masked", top,
                         {std::numeric_limits<float>::min(), kUnbounded});
      }
      rest = Where(top.Apply("Abs") > 0, 0, rest);
    }
    const Expr scores = AtTop(level, top, rest);
    if (!may_overflow || !IsWatchedForNan(softmax)) return scores;
    return Where(top < -overflow, -kUnbounded, scores);
  }

  // By the levels, unless both are 0.
  Expr Compare(const Node& node) {
    const Value* like = node.input(0);
    const Parts a = Of(node.input(0));
    const Parts b = Of(node.input(1));
    Exprs sides = {OrZero(a.level, like), OrZero(b.level, like)};
    if (a.rest || b.rest) {
      const Expr first = sides[0].Apply("Abs");
      const Expr is_large = first + sides[1].Apply("Abs") > 0;
      sides = {Where(is_large, sides[0], OrZero(a.rest, like)),
               Where(is_large, sides[1], OrZero(b.rest, like))};
    }
    sides.resize(node.inputs().size());
    return Apply(node.op().id, sides, node.attributes());
  }

  // Of float32.
  static constexpr int kHighestExponent = 127;

  const MaskRegion& region_;
  Rewriter& rewriter_;
  PieceEmitter& m_;
  const double largest_;
  llvm::DenseMap<const Value*, Parts> parts_;
};

void Run(PassContext& context) {
  const Accelerator accelerator = AcceleratorOf(context.environment());
  if (!accelerator.profile || accelerator.profile->float_type != DType::kFloat16) return;
  const Profile& profile = *accelerator.profile;
  Rewriter& rewriter = context.rewriter();
  const Ranges ranges(context.model());
  for (const MaskRegion& region :
       FindMaskRegions(context.model().graph(), Highest(profile.float_type))) {
    const auto stays = [&](const Node* node) { return !MayGoToDevice(*node, accelerator); };
    if (std::ranges::all_of(region.refused, stays)) continue;
    const Verdict verdict =
        region.refusal ? Verdict::No(region.refusal->reason)
                       : HasAll(profile, {"Abs", "Clip", "Greater", "Less", "ReduceMax", "Where"});
    for (const Node* node : region.refused)
      context.Require(*node, region.refusal ? region.refusal->condition : kPiecesFit, verdict);
    if (!verdict) continue;
    Node& anchor = *region.refused.front();
    const PieceEmitter::Setting setting = {profile, context.evaluator(), ranges, anchor};
    PieceEmitter emitter(rewriter, anchor, setting);
    rewriter.Rewrite(anchor, [&] {
      Splitter splitter(region, rewriter, emitter);
      for (Node* node : region.nodes) splitter.Visit(*node);
    });
  }
}

}  // namespace

PassDef MaskLegalizePass() {
  return PassDef("mask_legalize_pass",
                 "Keeps attention masks apart from the scores, as small numbers, for a chip whose "
                 "float16 cannot hold them. Rows that are all masked keep their result too.")
      .Example("Softmax(s + m * -1e9)",
               "Softmax(Where(-m < top, -32752, Where(top != 0, 0, s))), for top = ReduceMax(-m)")
      .Runs(Numerics::kReassociates, {"ends_in_softmax", "stays_large", kPiecesFit}, Run);
}

}  // namespace tenon::legalize
