// manifest.json, which lists the parts of a partitioned model.
#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "backends/accelerator/part_info.h"
#include "backends/accelerator/parts.h"
#include "formats/profile/profile.h"
#include "ir/graph.h"

namespace tenon {

inline constexpr const char* kManifestName = "manifest.json";

PartInfo DescribePart(const PartModel& part, size_t index, const Profile& profile);

// `graph` is the model's before it was split.
std::string ManifestText(const Profile& profile, const Graph& graph,
                         const std::vector<PartInfo>& parts);

// The names of the manifest in `folder`, of its parts and of their external data. None if there is
// no manifest, or it is another program's.
std::set<std::string> FilesOfEarlierRun(const std::string& folder);

}  // namespace tenon
