#pragma once

#include "pass_manager/pass.h"

namespace tenon::movement {

// Refuses a node that could be moved next to another of its kind, but at no gain.
inline constexpr const char* kFewerMoves = "fewer_moves";

// Moves the nodes of `ops`, which rearrange, down or up through the operators next to them wherever
// they then merge with others. `tidy` is applied first, and again after each sweep that moved one.
void SinkUntilSettled(PassContext& context, const OpNames& ops, const Rules& tidy);

}  // namespace tenon::movement
