// The order in which a reducer tries its edits.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "verify/reduce/test_case.h"

namespace tenon::reduce {

// Whether a case still shows the failure. If so, the search goes on from that case.
using StillFails = std::function<bool(const TestCase&)>;

// Edits `best` until no one edit keeps the failure. Nodes go in runs of halving length (delta
// debugging), so finding k nodes among n takes on the order of k log n tests.
void Shrink(TestCase& best, const StillFails& still_fails, const ModelRunner& runner);

// Makes up new weights. Returns the names of those without which the failure goes, which stay.
std::vector<std::string> ReplaceWeights(TestCase& best, const StillFails& still_fails);

}  // namespace tenon::reduce
