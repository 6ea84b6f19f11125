#include "backends/accelerator/legalize/legalizing_passes.h"

#include <llvm/ADT/STLExtras.h>

#include "backends/accelerator/legalize/legalizer.h"

namespace tenon {
namespace legalize {

// A breach that no pass lists goes to the first that takes it, so decomposing is the last resort.
const std::vector<Legalizer>& AllLegalizers() {
  static const std::vector<Legalizer> kAll = {
      ConvLegalizer(),    ConvTransposeLegalizer(), DomainLegalizer(),   ElementwiseLegalizer(),
      IntegerLegalizer(), LayerLegalizer(),         MovementLegalizer(), NormLegalizer(),
      PadLegalizer(),     PowerLegalizer(),         RankLegalizer(),     ReduceLegalizer(),
      ResizeLegalizer(),  VariadicLegalizer(),      WindowLegalizer(),   DecomposeLegalizer(),
  };
  return kAll;
}

namespace {

// For the breaches that one pass repairs, whatever the operator; else empty.
std::string_view PassForAspect(const Breach& breach) {
  switch (breach.aspect) {
    case Aspect::kChannels:
    case Aspect::kOutputChannels:
      return "channel_legalize_pass";
    case Aspect::kQuantizedType:
      return "sign_legalize_pass";
    case Aspect::kPerTensor:
      return "weight_legalize_pass";
    case Aspect::kQuantized:
    case Aspect::kFused:
    case Aspect::kSameScale:
      return breach.value && breach.value->constant() ? "weight_legalize_pass"
                                                      : "group_legalize_pass";
    default:
      return "";
  }
}

}  // namespace
}  // namespace legalize

std::vector<PassDef> LegalizingPasses() {
  std::vector<PassDef> passes = {
      legalize::AffineLegalizePass(),    legalize::ChannelLegalizePass(),
      legalize::DeviationLegalizePass(), legalize::FakeQuantLegalizePass(),
      legalize::GroupLegalizePass(),     legalize::MaskLegalizePass(),
      legalize::ProductLegalizePass(),   legalize::QLinearLegalizePass(),
      legalize::SignLegalizePass(),      legalize::WeightLegalizePass()};
  for (const legalize::Legalizer& legalizer : legalize::AllLegalizers())
    passes.push_back(legalize::MakePass(legalizer));
  return passes;
}

std::string_view LegalizingPassFor(const Node& node, const Breach& breach) {
  if (!breach.legalizable) return "";
  if (breach.aspect == Aspect::kOperator && (node.Is("Dropout") || node.Is("Identity")))
    return "simplify_with_basic_ops_pass";
  if (breach.aspect == Aspect::kOperator && node.IsOneOf({"QLinearConv", "QLinearMatMul"}))
    return "qlinear_legalize_pass";
  if (const std::string_view pass = legalize::PassForAspect(breach); !pass.empty()) return pass;
  for (const legalize::Legalizer& legalizer : legalize::AllLegalizers()) {
    for (const auto& [operators, aspects] : legalizer.legalizes) {
      if (llvm::is_contained(aspects, breach.aspect) && llvm::is_contained(operators, node.op().id))
        return legalizer.name;
    }
  }
  if (breach.aspect == Aspect::kFloatRange) return "mask_legalize_pass";
  for (const legalize::Legalizer& legalizer : legalize::AllLegalizers()) {
    if (legalizer.takes && legalizer.takes(node, breach)) return legalizer.name;
  }
  return "";
}

}  // namespace tenon
