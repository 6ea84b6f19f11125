// What every bridge to an engine must see to.
#pragma once

#include <span>
#include <string>

#include "eval/datum.h"

namespace llvm {
class Regex;
}  // namespace llvm

namespace tenon {

// Throws Unavailable in a process that was forked after the first call, since an engine would wait
// there for threads and drivers that are gone.
void ExpectEnginesUsable();

// Copies each result that an engine has left in the bytes that it was lent.
void DetachFromInputs(std::span<Datum> results, std::span<const Datum> inputs);

// An engine's message on one line, without the places in its source, which `place` matches.
std::string Tidied(std::string message, const llvm::Regex& place);

}  // namespace tenon
