// A placed model as a chain of models, each for the device or for the host.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "backends/accelerator/part_info.h"
#include "backends/accelerator/placement.h"
#include "backends/accelerator/stated.h"

namespace tenon {

struct PartModel {
  // Its ports are named as the whole model's, or as an earlier or later part's.
  std::unique_ptr<Model> model;
  // For the device, the opset to write; 0 for the host.
  int64_t device_opset = 0;
  std::vector<AssumedRange> assumptions = {};
};

// In running order; never empty. It follows the placements, unless some node has none or no longer
// fits: then it partitions afresh. `opset` is the one to write device parts at; 0 for the lowest.
std::vector<PartModel> SplitIntoParts(const Accelerator& accelerator, Model& model,
                                      const Ranges& ranges, int64_t opset);

// Makes `model`, all of whose nodes CanOffload, ready to be exported for the device, or says why it
// cannot be one part. An `opset` of 0 becomes the lowest that will do.
Verdict PrepareWhole(const Profile& profile, Model& model, int64_t& opset);

// Of all the nodes of `graph`, at any depth.
std::vector<AssumedRange> AssumptionsOf(const Profile& profile, const Graph& graph,
                                        const Ranges& ranges,
                                        const accelerator::StatedAssumptions& stated);

}  // namespace tenon
