// The parts that `partition` wrote, as one model again.
#pragma once

#include <memory>

#include "backends/accelerator/manifest.h"
#include "ir/model.h"
#include "ops/op_registry.h"

namespace tenon {

// If `places`, each node is placed where its part runs, and what the parts assume is stated in the
// graph, for the device to check. Errors name the manifest and the part.
std::unique_ptr<Model> JoinParts(const Manifest& manifest, std::shared_ptr<const OpRegistry> ops,
                                 bool places);

}  // namespace tenon
