#include "backends/accelerator/legalize/legalizing_passes.h"

#include "backends/accelerator/legalize/legalizer.h"

namespace tenon {
namespace legalize {

const std::vector<Legalizer>& AllLegalizers() {
  static const std::vector<Legalizer> kAll = {
      ConvLegalizer(),        ConvTransposeLegalizer(), DecomposeLegalizer(), DomainLegalizer(),
      ElementwiseLegalizer(), IntegerLegalizer(),       LayerLegalizer(),     MovementLegalizer(),
      NormLegalizer(),        PadLegalizer(),           PowerLegalizer(),     RankLegalizer(),
      ReduceLegalizer(),      ResizeLegalizer(),        VariadicLegalizer(),  WindowLegalizer(),
  };
  return kAll;
}

}  // namespace legalize

std::vector<PassDef> LegalizingPasses() {
  std::vector<PassDef> passes = {legalize::DeviationLegalizePass(), legalize::MaskLegalizePass()};
  for (const legalize::Legalizer& legalizer : legalize::AllLegalizers())
    passes.push_back(legalize::MakePass(legalizer));
  return passes;
}

}  // namespace tenon
