#include "backends/accelerator/judge.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "backends/accelerator/limits.h"
#include "backends/accelerator/narrowing.h"
#include "backends/accelerator/refusals.h"
#include "backends/accelerator/rounding.h"
#include "backends/accelerator/stated.h"
#include "formats/onnx/opsets.h"
#include "ops/op_def.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

void Append(Judgement from, Judgement& to) {
  std::ranges::move(from.breaches, std::back_inserter(to.breaches));
  std::ranges::move(from.assumptions, std::back_inserter(to.assumptions));
}

// The first alternative that holds; or else what is wrong with each. That is certain only if every
// alternative is certainly broken.
Judgement JudgeEither(const Limit& limit, const Node& node, const Evidence& evidence) {
  Judgement all;
  bool certain = true;
  // Then it is not only a size that leaves the limit open.
  bool open_on_values = false;
  for (const Limits& alternative : limit.alternatives) {
    Judgement one = JudgeLimits(alternative, node, evidence);
    if (one.Fits()) return one;
    certain = certain && one.support() == Support::kUnsupported;
    open_on_values = open_on_values || (one.support() == Support::kConditional &&
                                        KindOf(one.breaches[0].aspect) != LimitKind::kForm);
    if (!all.breaches.empty()) one.breaches[0].reason.insert(0, "or else ");
    one.assumptions.clear();
    Append(std::move(one), all);
  }
  for (Breach& breach : all.breaches) {
    breach.certain = breach.certain && certain;
    if (open_on_values) breach.symbols.clear();
  }
  return all;
}

void AddBreach(Aspect aspect, const Value* value, std::string reason, Judgement& judgement,
               bool certain = true) {
  judgement.breaches.push_back({aspect, nullptr, value, certain, std::move(reason)});
}

bool Lists(const Profile& profile, std::string_view op) {
  return profile.Has(op) || profile.Fuses(op);
}

// Finds the lowest opset at which the node is a listed operator, and returns that operator.
std::string FindOpset(const Profile& profile, const Node& node, Judgement& judgement) {
  for (int64_t opset = profile.min_opset; opset <= profile.max_opset; ++opset) {
    std::string op;
    if (WritesAsOneNode(node, opset, op) && Lists(profile, op)) {
      judgement.opset = opset;
      return op;
    }
  }
  return {};
}

// For a node that no opset makes a listed operator.
void JudgeUnlisted(const Profile& profile, const Node& node, const Evidence& evidence,
                   Judgement& judgement) {
  const std::string& op = ListedName(node);
  std::string written;
  const Verdict writes = WritesAsOneNode(node, profile.max_opset, written);
  if (profile.Has(op) && !writes && FirstOpsetOf(op) <= profile.max_opset &&
      !Has(node, Trait::kLocalFunction)) {
    return AddBreach(
        Aspect::kOpset, nullptr,
        Format("it cannot be written at opset {}: {}", profile.max_opset, writes.reason()),
        judgement);
  }
  std::string reason = Format("{} has no operator {}", profile.name, op);
  if (profile.Has(op)) reason += Format(" up to opset {}", profile.max_opset);
  for (const auto& [name, own] : profile.own_operators) {
    if (!node.Is(own.like)) continue;
    if (!Def(node).decomposition()) {
      reason += Format(", and ONNX cannot express its own {}", name);
      break;
    }
    judgement.own_operator = name;
    return Append(JudgeLimits(own.limits, node, evidence), judgement);
  }
  AddBreach(Aspect::kOperator, nullptr, std::move(reason), judgement);
}

void JudgeTensor(const Profile& profile, const Value& value, Judgement& judgement) {
  // The types of a quantised chip are judged with the group.
  const bool exempt = profile.quantized || (value.constant() && value.dtype() == DType::kInt64);
  const bool sequence = value.type().kind == Type::Kind::kSequence;
  if (!exempt && !judgement.Find(Aspect::kAnyType) &&
      (!profile.Takes(value.dtype()) || (sequence && !profile.types.empty()))) {
    const bool known = sequence || value.dtype() != DType::kUnknown;
    AddBreach(Aspect::kAnyType, &value,
              known ? Format("{} takes no {}", profile.name,
                             sequence ? "sequences" : ToString(value.dtype()))
                    : Format("the type of '{}' is not known", value.name()),
              judgement, known);
  }
  if (profile.max_rank && !judgement.Find(Aspect::kAnyRank) &&
      (value.rank() < 0 || value.rank() > *profile.max_rank)) {
    AddBreach(
        Aspect::kAnyRank, &value,
        Format("the rank of '{}' is {}, and must be at most {}", value.name(),
               value.rank() < 0 ? "not known" : Format("{}", value.rank()), *profile.max_rank),
        judgement, value.rank() >= 0);
  }
}

void JudgeTensors(const Profile& profile, const Node& node, Judgement& judgement) {
  const auto expect_in_range = [&](const Tensor& tensor, const Value& value) {
    if (const std::optional<double> large = accelerator::FindOverflow(tensor, profile.float_type)) {
      AddBreach(Aspect::kFloatRange, &value,
                Format("'{}' holds {:g}, which overflows {}", value.name(), *large,
                       ToString(profile.float_type)),
                judgement);
    }
  };
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    const Value* input = node.input(index);
    if (!input || (input->constant() && IsSetting(node, index))) continue;
    JudgeTensor(profile, *input, judgement);
    if (input->constant()) expect_in_range(*input->constant(), *input);
  }
  for (const Value* output : node.outputs()) {
    if (output->index() == 0 || output->use_count() > 0) JudgeTensor(profile, *output, judgement);
  }
  if (node.Is("ConstantOfShape")) expect_in_range(node.Attr("value").AsTensor(), *node.output());
}

// Nothing says which aspect of the node a compiler objects to, so it is the operator as a whole.
void JudgeRefusals(const Profile& profile, const Node& node, Judgement& judgement) {
  const CompilerRefusal* refusal = accelerator::FindRefusal(profile, node);
  if (!refusal || refusal->remedy == CompilerRefusal::Remedy::kCut) return;
  AddBreach(Aspect::kOperator, nullptr, "the compiler refuses it: " + refusal->words, judgement);
  judgement.breaches.back().legalizable = refusal->remedy == CompilerRefusal::Remedy::kLegalize;
}

// The sums of an 8-bit product, which are far larger than what they are then scaled to.
bool IsUnscaledSum(const Value& value) {
  const Node* cast = value.ProducedBy("Cast");
  return cast &&
         (cast->input(0)->ProducedBy("ConvInteger") || cast->input(0)->ProducedBy("MatMulInteger"));
}

// Proofs are far too loose to rule out overflow, so a value passes unless something speaks for it.
// An infinity is the model's own, and the chip has it too.
void JudgeOverflow(DType chip, const Value& value, const Ranges& ranges, Judgement& judgement) {
  if (!IsFloat(value.dtype()) || Highest(value.dtype()) <= Highest(chip)) return;
  const std::optional<Interval> observed = ranges.Observed(value);
  if (!observed) {
    if (IsUnscaledSum(value)) {
      AddBreach(
          Aspect::kFloatRange, &value,
          Format("'{}' holds unscaled sums, which may overflow {}", value.name(), ToString(chip)),
          judgement, /*certain=*/false);
    }
    return;
  }
  const Observation* seen = ranges.Seen(value);
  for (const double end : {observed->low, observed->high, seen ? seen->peak : 0}) {
    if (std::isinf(end) || std::abs(end) <= Highest(chip)) continue;
    return AddBreach(Aspect::kFloatRange, &value,
                     Format("'{}' reaches {:g} on the calibration data, which overflows {}",
                            value.name(), end, ToString(chip)),
                     judgement);
  }
}

void JudgeOverflows(DType chip, const Node& node, const Ranges& ranges, Judgement& judgement) {
  for (const Values& values : {node.inputs(), node.outputs()}) {
    for (const Value* value : values) {
      if (value && !value->constant() && value->use_count() > 0 && judgement.Fits())
        JudgeOverflow(chip, *value, ranges, judgement);
    }
  }
}

// A value that keeps below the open end of a range may still round to it on the chip.
void JudgeOpenEnds(const Profile& profile, const Node& node, const Ranges& ranges,
                   Judgement& judgement) {
  for (size_t index = 0; index < node.inputs().size() && judgement.Fits(); ++index) {
    const Value* value = node.input(index);
    const Limit* limit = profile.Find(ListedName(node), Aspect::kRange, index);
    if (!value || !IsFloat(value->dtype()) || !limit || !limit->bounds.excludes_high) continue;
    const auto assumed = std::ranges::find(judgement.assumptions, value, &Assumption::value);
    const double top = assumed != judgement.assumptions.end() ? assumed->observed.high
                                                              : ranges.Proved(*value).high;
    const double rounded = Tensor::Scalar(profile.float_type, top).DoubleAt(0);
    if (top >= limit->bounds.high || rounded < limit->bounds.high) continue;
    AddBreach(Aspect::kRange, value,
              Format("'{}' may reach {:g}, which is {:g} in {}, and so outside {}", value->name(),
                     top, rounded, ToString(profile.float_type), ToString(limit->bounds)),
              judgement, /*certain=*/false);
  }
}

}  // namespace

std::string_view ToString(Support support) {
  if (support == Support::kSupported) return "supported";
  return support == Support::kConditional ? "conditional" : "unsupported";
}

Support Judgement::support() const {
  if (std::ranges::any_of(breaches, &Breach::certain)) return Support::kUnsupported;
  return breaches.empty() && assumptions.empty() ? Support::kSupported : Support::kConditional;
}

const Breach* Judgement::Find(Aspect aspect) const {
  const auto found = std::ranges::find(breaches, aspect, &Breach::aspect);
  return found == breaches.end() ? nullptr : &*found;
}

std::string Judgement::Reason() const {
  std::vector<std::string> reasons;
  for (const Breach& breach : breaches) reasons.push_back(breach.reason);
  for (const Assumption& assumption : assumptions) {
    reasons.push_back(Format("'{}' must stay in {}, and lay in {} on the calibration data",
                             assumption.value->name(), ToString(assumption.limit),
                             ToString(assumption.observed)));
  }
  if (!own_operator.empty()) reasons.push_back(Format("it is the chip's own {}", own_operator));
  return Join(reasons, "; ");
}

Judgement JudgeLimits(const Limits& limits, const Node& node, const Evidence& evidence) {
  Judgement judgement;
  for (const Limit& limit : limits) {
    if (KindOf(limit.aspect) == LimitKind::kForm && limit.aspect != Aspect::kEither)
      accelerator::JudgeForm(limit, node, judgement);
  }
  if (!judgement.Fits()) return judgement;
  for (const Limit& limit : limits) {
    if (limit.aspect == Aspect::kEither) {
      Append(JudgeEither(limit, node, evidence), judgement);
    } else if (KindOf(limit.aspect) != LimitKind::kForm) {
      accelerator::JudgeValues(limit, node, evidence, judgement);
    }
  }
  return judgement;
}

Judgement Judge(const Profile& profile, const Node& node, const Evidence& evidence) {
  Judgement judgement = JudgeAlone(profile, node, evidence);
  accelerator::JudgeInGroup(profile, node, evidence, judgement);
  return judgement;
}

Judgement JudgeAlone(const Profile& profile, const Node& node, const Evidence& evidence) {
  Judgement judgement;
  const std::string written = FindOpset(profile, node, judgement);
  if (node.Is(accelerator::kAssume)) {
    // It is never written, and goes wherever its tensors can.
    judgement = {.opset = profile.min_opset};
  } else if (written.empty()) {
    JudgeUnlisted(profile, node, evidence, judgement);
  }
  if (!judgement.Find(Aspect::kOperator)) {
    const auto judge_as = [&](const std::string& op) {
      if (const auto row = profile.operators.find(op); row != profile.operators.end())
        Append(JudgeLimits(row->second, node, evidence), judgement);
    };
    judge_as(ListedName(node));
    // A Resize is an Upsample at opset 9, and its part's opset is not settled yet.
    if (written != ListedName(node) && judgement.Fits()) judge_as(written);
    JudgeTensors(profile, node, judgement);
  }
  for (Breach& breach : judgement.breaches) breach.legalizable = true;
  JudgeRefusals(profile, node, judgement);
  if (evidence.checks_overflow && evidence.ranges && IsFloat(profile.float_type)) {
    JudgeOverflows(profile.float_type, node, *evidence.ranges, judgement);
    JudgeOpenEnds(profile, node, *evidence.ranges, judgement);
    if (auto loss = accelerator::FindLoss(profile.float_type, node, *evidence.ranges))
      AddBreach(Aspect::kFloatRange, loss->value, std::move(loss->reason), judgement);
  }
  return judgement;
}

const std::string& ListedName(const Node& node) {
  return node.op().domain.empty() && !Has(node, Trait::kLocalFunction) ? node.op().name
                                                                       : node.op().id;
}

bool IsSetting(const Node& node, size_t operand) {
  return operand > 0 && (node.Is("Clip") || node.Is("Resize") || node.Is("Dropout") ||
                         (node.Is("OneHot") && operand == 1));
}

bool IsListedAt(const Profile& profile, const Node& node, int64_t opset) {
  std::string op;
  return WritesAsOneNode(node, opset, op) && Lists(profile, op);
}

}  // namespace tenon
