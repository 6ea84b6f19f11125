// A placed model as a chain of models, each for the device or for the host.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/accelerator/part_info.h"
#include "backends/accelerator/placement.h"
#include "backends/accelerator/stated.h"
#include "support/files.h"

namespace tenon {

struct PartModel {
  // Its ports are named as the whole model's, or as an earlier or later part's.
  std::unique_ptr<Model> model;
  // For the device, the opset to write; 0 for the host.
  int64_t device_opset = 0;
  std::vector<AssumedRange> assumptions = {};
  // What a vendor's compiler has made of it.
  std::optional<MappedFile> compiled = {};
};

// In running order; never empty. It follows the placements, unless some node has none or no longer
// fits: then it partitions afresh. `opset` is the one to write device parts at; 0 for the nearest
// to the model's own that will do.
std::vector<PartModel> SplitIntoParts(const Accelerator& accelerator, Model& model,
                                      const Ranges& ranges, int64_t opset);

// Makes `model`, all of whose nodes CanOffload, ready to be exported for the device, or says why it
// cannot be one part. An `opset` of 0 is chosen as for a part.
Verdict PrepareWhole(const Profile& profile, Model& model, int64_t& opset);

// Of all the nodes of `graph`, at any depth.
std::vector<AssumedRange> AssumptionsOf(const Profile& profile, const Graph& graph,
                                        const Ranges& ranges,
                                        const accelerator::StatedAssumptions& stated);

}  // namespace tenon
