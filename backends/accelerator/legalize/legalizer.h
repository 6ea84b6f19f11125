// The legalising passes, and the driver that they share. Which breach goes to which of them is in
// backends/accelerator/mends.cc.
#pragma once

#include <string>
#include <vector>

#include "backends/accelerator/accelerator.h"
#include "backends/accelerator/legalize/mender.h"

namespace tenon::legalize {

// The driver's own condition: every piece is an operator that the profile has, or that a further
// rewrite turns into such, and none is refused just as the whole was.
inline constexpr const char* kPiecesFit = "pieces_fit";

// A pass that mends refused nodes one at a time.
struct Legalizer {
  const char* name;
  const char* purpose;
  const char* before;
  const char* after;
  // All that `mend` may Need.
  std::vector<std::string> conditions;
  Values (*mend)(const Mender&);
  // Whether it also mends a node that fits, but only in a form newer than its operator.
  bool lowers_opset = false;
  // For a pass that is not tied to operators: a cheap test of whether a node may need it.
  bool (*concerns)(const Profile&, const Node&) = nullptr;
  // Runs afterwards, on what lies between the mended nodes.
  void (*finish)(Rewriter&, const Profile&) = nullptr;
};

// Each is defined in the file of its name.
Legalizer ConvLegalizer();
Legalizer ConvTransposeLegalizer();
Legalizer DecomposeLegalizer();
Legalizer DomainLegalizer();
Legalizer ElementwiseLegalizer();
Legalizer IntegerLegalizer();
Legalizer LayerLegalizer();
Legalizer MovementLegalizer();
Legalizer NormLegalizer();
Legalizer PadLegalizer();
Legalizer PowerLegalizer();
Legalizer RankLegalizer();
Legalizer ReduceLegalizer();
Legalizer ResizeLegalizer();
Legalizer VariadicLegalizer();
Legalizer WindowLegalizer();
// These two replace several nodes at once.
PassDef DeviationLegalizePass();
PassDef MaskLegalizePass();

const std::vector<Legalizer>& AllLegalizers();

PassDef MakePass(const Legalizer& legalizer);

// No, with the first that is missing, unless the profile has all of `ops`.
Verdict HasAll(const Profile& profile, std::initializer_list<const char*> ops);

// False for a node that is pinned to the host, or is nested in one that the chip lacks.
bool MayGoToDevice(const Node& node, const Accelerator& accelerator);

}  // namespace tenon::legalize
