// The nodes of a quantised model that no border between parts may separate.
#pragma once

#include <vector>

#include "backends/accelerator/judge.h"
#include "rewrite/rewriter.h"

namespace tenon::accelerator {

// Gives each reader in the main graph a DequantizeLinear of its own, which can then go with it.
void UnshareDequantizes(Rewriter& rewriter);

// For PartitionOptions::units. On a chip that computes only on quantised tensors they are the QDQ
// groups. On any other, each is a node with the DQs that it reads and the Qs that read it.
std::vector<std::vector<const Node*>> QuantizedUnits(const Profile& profile, const Graph& graph,
                                                     const Evidence& evidence);

}  // namespace tenon::accelerator
