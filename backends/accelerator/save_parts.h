// Replaces the parts in a folder, wholly or not at all.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "backends/accelerator/part_info.h"

namespace tenon {

// Throws as SaveParts would for any parts, so that a long job need not be done in vain.
void ExpectFolderForParts(const std::string& folder);

// As PartitionedModel::Save. `write` puts one part at a path, and any external data and compiled
// file beside it. A job must be current (support/job_files.h).
void SaveParts(const std::string& folder, const std::vector<PartInfo>& parts,
               const std::string& manifest_text,
               const std::function<void(size_t index, const std::string& path)>& write,
               const std::function<void(const std::vector<std::string>&)>& inspect);

}  // namespace tenon
