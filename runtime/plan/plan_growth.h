// Carries a plan over from one step of a decoder to the next. Its steps, its layout of memory and
// most of its launches stay; only the instructions that see the cache's length are bound again.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "runtime/plan/plan.h"

namespace tenon {

// Whether the values in `slots` are those that the plan was made for, except for their contents and
// for some sizes that have all grown by the same number.
bool HaveOnlyGrown(const Plan& plan, const std::vector<SlotValue>& slots);

// For such values. Returns the steps that have changed; or nothing if the plan cannot hold them, in
// which case it is left unusable, as it is if this throws.
std::optional<std::vector<size_t>> GrowPlan(Plan& plan, const std::vector<SlotValue>& slots,
                                            const ProgramState& program);

}  // namespace tenon
