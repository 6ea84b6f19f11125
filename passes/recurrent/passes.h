#pragma once

#include <functional>

#include "pass_manager/pass.h"

namespace tenon {

PassDef AttentionLstmFusePass();
PassDef FcGruFusePass();
PassDef FcLstmFusePass();

namespace recurrent {

// These two remember the weights that they have made, so each serves one run on one model.
// `cell` is "GRU" or "LSTM".
Rule JoinProjection(const char* cell);
Rule SplitProductOfConcat();

inline constexpr const char* kCannotFail = "cannot_fail";
void HoistLoopInvariants(PassContext& context);

Rule FuseLstmCell();
// `is_step` says whether a match lies in a recurrent decoder.
Rule FuseAdditiveScores(const Condition& is_step);
Rule FuseAttentionPool(const Condition& is_step);

}  // namespace recurrent
}  // namespace tenon
