// What a chip that computes only on quantised tensors asks of a QDQ group. The nodes of a group
// stand or fall together.
#include <llvm/ADT/STLExtras.h>

#include <optional>
#include <utility>

#include "backends/accelerator/limits.h"
#include "backends/accelerator/measures.h"
#include "backends/accelerator/qdq.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::accelerator {
namespace {

std::string Spell(const std::vector<DType>& types) {
  std::vector<std::string> names;
  for (const DType dtype : types) names.emplace_back(ToString(dtype));
  return Join(names, " or ");
}

class GroupJudge {
 public:
  GroupJudge(const Profile& profile, const QuantizedScheme& scheme, const QdqGroup& group)
      : profile_(profile), scheme_(scheme), group_(group) {}

  std::vector<Breach> Run() && {
    if (group_.unquantized) {
      Unquantized(*group_.unquantized);
      return std::move(breaches_);
    }
    Pattern();
    for (const Node* node : group_.body) Integers(*node);
    for (const Node* qdq : group_.dequantizes) Scales(*qdq);
    for (const Node* qdq : group_.quantizes) Scales(*qdq);
    return std::move(breaches_);
  }

 private:
  void Break(Aspect aspect, const Value* value, std::string reason, bool legalizable) {
    if (llvm::any_of(breaches_, [&](const Breach& breach) { return breach.aspect == aspect; }))
      return;
    breaches_.push_back({aspect, nullptr, value, true, std::move(reason), legalizable});
  }

  void Unquantized(const Value& value) {
    const bool is_float_model = group_.dequantizes.empty() && group_.quantizes.empty();
    const std::string fault =
        is_float_model ? "this node is not quantised; --precision int8 with --calibration does that"
                       : Format("'{}' is {}", value.name(), ToString(value.dtype()));
    Break(Aspect::kQuantized, &value,
          Format("{} computes only on quantised tensors, and {}", profile_.name, fault),
          /*legalizable=*/!is_float_model);
  }

  void Pattern() {
    if (group_.body.empty() || IsPatternOf(profile_, group_)) return;
    std::vector<std::string> chain;
    for (const Node* node : group_.body) chain.push_back(ListedName(*node));
    if (chain.size() > 1) {
      Break(Aspect::kFused, nullptr,
            Format("nothing is quantised inside {}, and {} fuses no such pattern", Join(chain, "+"),
                   profile_.name),
            /*legalizable=*/llvm::any_of(group_.body, [](const Node* node) {
              return Selects(*node) || node->Is("Clip");
            }));
    } else if (profile_.Fuses(chain[0])) {
      Break(Aspect::kFused, nullptr,
            Format("{} has {} only inside a fused pattern", profile_.name, chain[0]), false);
    }
  }

  void ExpectType(const Value& levels, const char* role, const std::vector<DType>& types) {
    if (llvm::is_contained(types, levels.dtype())) return;
    Break(Aspect::kQuantizedType, &levels,
          Format("'{}' is {}, and the {} of {} are {}", levels.name(), ToString(levels.dtype()),
                 role, profile_.name, Spell(types)),
          /*legalizable=*/llvm::is_contained(types, WithOtherSign(levels.dtype())));
  }

  // Wider integers and booleans, such as indices, pass only if the profile lists their type.
  void Integers(const Node& node) {
    for (const Values& values : {node.inputs(), node.outputs()}) {
      for (const Value* value : values) {
        if (!value || value->constant() || value->use_count() == 0 || IsFloat(value->dtype()))
          continue;
        const bool may_be_levels = WithOtherSign(value->dtype()) != DType::kUnknown;
        if (may_be_levels || !llvm::is_contained(profile_.types, value->dtype()))
          ExpectType(*value, "activations", scheme_.activations);
      }
    }
    if (node.IsOneOf({"QLinearConv", "QLinearMatMul"}) && node.input(3)->constant())
      ExpectType(*node.input(3), "weights", scheme_.weights);
  }

  void Scales(const Node& qdq) {
    const Value& levels = LevelsOf(qdq);
    if (!HasConstantScale(qdq)) {
      return Break(Aspect::kQuantized, &levels,
                   Format("the scale of '{}' is computed, and {} needs constant ones",
                          levels.name(), profile_.name),
                   false);
    }
    if (!levels.constant()) return Activations(qdq);
    for (const Node* node : group_.body) {
      if (IsWeightOf(*node, *qdq.output())) return Weights(qdq, *node);
    }
    // A bias is added to the sums, and any other constant may be of either kind.
    if (levels.dtype() == DType::kInt32) return;
    if (!llvm::is_contained(scheme_.weights, levels.dtype()))
      ExpectType(levels, "activations", scheme_.activations);
    if (scheme_.symmetric_activations && scheme_.symmetric_weights) ExpectSymmetric(qdq);
    if (!scheme_.per_channel) ExpectPerTensor(qdq);
  }

  void Activations(const Node& qdq) {
    ExpectType(LevelsOf(qdq), "activations", scheme_.activations);
    ExpectPerTensor(qdq);
    if (scheme_.symmetric_activations) ExpectSymmetric(qdq);
  }

  void Weights(const Node& dequantize, const Node& product) {
    const Value& levels = LevelsOf(dequantize);
    ExpectType(levels, "weights", scheme_.weights);
    if (scheme_.symmetric_weights) ExpectSymmetric(dequantize);
    if (!scheme_.per_channel) return ExpectPerTensor(dequantize);
    const int64_t axis = dequantize.Int("axis"), outputs = OutputAxisOfWeights(product);
    if (IsPerTensor(dequantize) ||
        (dequantize.Int("block_size") == 0 && (axis == outputs || axis == outputs - levels.rank())))
      return;
    Break(Aspect::kPerTensor, &levels,
          Format("the scales of '{}' do not run along its output channels", levels.name()), false);
  }

  void ExpectSymmetric(const Node& qdq) {
    if (const Verdict verdict = JudgeScale(Aspect::kSymmetric, qdq); !verdict)
      Break(Aspect::kSymmetric, &LevelsOf(qdq), verdict.reason(), false);
  }

  void ExpectPerTensor(const Node& qdq) {
    if (const Verdict verdict = JudgeScale(Aspect::kPerTensor, qdq); !verdict)
      Break(Aspect::kPerTensor, &LevelsOf(qdq), verdict.reason(), LevelsOf(qdq).constant());
  }

  const Profile& profile_;
  const QuantizedScheme& scheme_;
  const QdqGroup& group_;
  std::vector<Breach> breaches_;
};

// As the breach of another node, which no rewrite of that node repairs.
Breach Passed(const Breach& breach, std::string_view relation, const Node& culprit) {
  return {.aspect = breach.aspect,
          .certain = breach.certain,
          .reason = Format("{} {}: {}", relation, Describe(culprit), breach.reason)};
}

// What keeps `node` off the chip, beside its own limits.
std::vector<Breach> BreachesOfGroup(const Profile& profile, const QuantizedScheme& scheme,
                                    const Node& node, const Evidence& evidence) {
  const QdqGroup group = GroupOf(node);
  std::vector<Breach> breaches = GroupJudge(profile, scheme, group).Run();
  for (const Node* member : group.Nodes()) {
    if (!breaches.empty()) break;
    if (member == &node) continue;
    if (const Judgement other = JudgeAlone(profile, *member, evidence); !other.Fits())
      breaches.push_back(Passed(other.breaches[0], "its QDQ group holds", *member));
  }
  return breaches;
}

// The model fits as well as any can, so this is no certain breach.
Breach AtInterface(const Profile& profile, const Node& qdq) {
  const char* step =
      qdq.Is(kQuantize) ? "quantises the model's input" : "dequantises the model's output";
  return {.aspect = Aspect::kQuantized,
          .certain = false,
          .reason = Format("{} takes and gives integers, so the host {}", profile.name, step)};
}

std::optional<Breach> BreachOfReaders(const Profile& profile, const Node& dequantize,
                                      const Evidence& evidence) {
  for (const Use& use : dequantize.output()->uses()) {
    if (use.user().IsReturn()) continue;
    if (const Judgement reader = Judge(profile, use.user(), evidence); !reader.Fits())
      return Passed(reader.breaches[0], "it goes with its reader,", use.user());
  }
  if (dequantize.output()->IsOutput()) return AtInterface(profile, dequantize);
  return std::nullopt;
}

}  // namespace

void JudgeInGroup(const Profile& profile, const Node& node, const Evidence& evidence,
                  Judgement& judgement) {
  if (!profile.quantized) return;
  if (node.Is(kDequantize)) {
    if (std::optional<Breach> breach = BreachOfReaders(profile, node, evidence))
      judgement.breaches.push_back(std::move(*breach));
  } else if (node.Is(kQuantize) && node.input(0)->IsInput()) {
    judgement.breaches.push_back(AtInterface(profile, node));
  } else {
    llvm::append_range(judgement.breaches,
                       BreachesOfGroup(profile, *profile.quantized, node, evidence));
  }
}

}  // namespace tenon::accelerator
