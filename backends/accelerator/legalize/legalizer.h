// The legalising passes. Each is one rule, made from what its file declares.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backends/accelerator/accelerator.h"
#include "backends/accelerator/judge.h"
#include "backends/accelerator/legalize/piece_emitter.h"

namespace tenon::legalize {

// Every legaliser's last condition: every piece is an operator that the profile has, or that a
// further rewrite turns into such, and none is refused just as the whole was.
inline constexpr const char* kPiecesFit = "pieces_fit";

// Any of these operators, where it breaks a limit on any of these aspects.
struct IllegalForms {
  std::vector<std::string_view> operators;
  std::vector<Aspect> aspects;
};

// A pass that rewrites refused nodes one at a time.
struct Legalizer {
  const char* name;
  const char* purpose;
  const char* before;
  const char* after;
  // All that `legalize` may Need.
  std::vector<std::string> conditions;
  Exprs (*legalize)(PieceEmitter&);
  // No two passes list the same operator with the same aspect.
  std::vector<IllegalForms> legalizes;
  // For a pass that lists no operators: a cheap test of whether a node may need it, and whether it
  // takes a breach that no pass lists.
  bool (*concerns)(const Profile&, const Node&) = nullptr;
  bool (*takes)(const Node&, const Breach&) = nullptr;
  // Runs afterwards, on what lies between the legalised nodes.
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
// These look at several nodes at once.
PassDef AffineLegalizePass();
PassDef ChannelLegalizePass();
PassDef DeviationLegalizePass();
PassDef FakeQuantLegalizePass();
PassDef GroupLegalizePass();
PassDef MaskLegalizePass();
PassDef ProductLegalizePass();
PassDef QLinearLegalizePass();
PassDef SignLegalizePass();
PassDef WeightLegalizePass();

const std::vector<Legalizer>& AllLegalizers();

PassDef MakePass(const Legalizer& legalizer);

// No, with the first that is missing, unless the profile has all of `ops`.
Verdict HasAll(const Profile& profile, std::initializer_list<const char*> ops);

// False for a node that is pinned to the host, or is nested in one that the chip lacks.
bool MayGoToDevice(const Node& node, const Accelerator& accelerator);

}  // namespace tenon::legalize
