// The threads that help one calling thread.
//
// A part is only *offered* to its helper. If that has not taken it when the caller is done with its
// own, because it sleeps or has lost its core, the caller does it. So a run
// never waits for a thread to wake, and is not much slower than on one thread however busy the
// machine is.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

namespace tenon::cpu {

// Calls `run(part)` for each part below `parts`, in the caller's floating-point mode, and then
// throws what the lowest of them threw.
void RunOnTeam(int parts, llvm::function_ref<void(int part)> run);

// The part that this thread is in; -1 outside RunOnTeam.
int RunningPart();

}  // namespace tenon::cpu
