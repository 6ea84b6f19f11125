// manifest.json, which lists the parts of a partitioned model.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "api/partition.h"
#include "ir/graph.h"

namespace tenon {

std::string PartFileName(size_t index, const std::string& device);

// `graph` is the model's before it was split.
std::string ManifestText(const std::string& profile, const Graph& graph,
                         const std::vector<PartInfo>& parts);

// The files that the manifest at `path` lists, if they are named as parts are. None if there is no
// such file, or it is another program's.
std::vector<std::string> ListedParts(const std::string& path);

}  // namespace tenon
