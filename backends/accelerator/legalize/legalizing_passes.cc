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

void AddLegalizingPasses(PassRegistry& passes, const Accelerator& accelerator) {
  for (const legalize::Legalizer& legalizer : legalize::AllLegalizers())
    passes.Add(legalize::MakePass(legalizer, accelerator));
  passes.Add(legalize::DeviationLegalizePass(accelerator));
  passes.Add(legalize::MaskLegalizePass(accelerator));
}

}  // namespace tenon
