// Which nodes go to an accelerator.
#pragma once

#include <cstddef>

#include "backends/accelerator/accelerator.h"
#include "backends/accelerator/judge.h"
#include "runtime/partition/partition.h"

namespace tenon {

// What settles verdicts and placements, as against what legalising plans for: no margin is asked,
// and a value that is seen to overflow or underflow keeps its nodes on the host.
Evidence FinalEvidence(const Ranges& ranges);

// Whether the user has asked for it to stay on the host.
bool IsPinned(const Accelerator& accelerator, const Node& node);

// Whether the node, with all that is nested in it, fits and can be written for the device.
Verdict CanOffload(const Profile& profile, const Node& node, const Evidence& evidence);

// Throws InvalidArgument, and suggests `--shape`, if only the sizes of the model's inputs leave
// the judgement open.
void ExpectSettledSizes(const Judgement& judgement, const Node& node);

// For an accelerator with a profile. Throws as ExpectSettledSizes does.
Partitioning PartitionFor(const Accelerator& accelerator, const Model& model, const Ranges& ranges,
                          size_t min_nodes = PartitionOptions().min_nodes);

PassDef AcceleratorPartitionPass();

}  // namespace tenon
