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

// A manifest as read.
struct Manifest {
  std::string path;
  // The name of the profile, and what that says of floats.
  std::string profile = {};
  DType float_type = DType::kUnknown;
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  // Never empty. Their ports are left to their files.
  std::vector<PartInfo> parts = {};

  std::string PathOf(const std::string& file) const;
};

std::string PartFileName(size_t index, const std::string& device);
// Of what a compiler makes of that part.
std::string CompiledFileName(const std::string& part_file);

PartInfo DescribePart(const PartModel& part, size_t index, const Profile& profile);

// `graph` is the model's before it was split.
std::string ManifestText(const Profile& profile, const Graph& graph,
                         const std::vector<PartInfo>& parts, const CompilerRecord& compiler);

// The manifest that `path` names, itself or as its folder; empty if there is none. A folder that
// also holds a Paddle model stands for that model.
std::string FindManifest(const std::string& path);

// Errors name the JSON path at fault.
Manifest ReadManifest(const std::string& path);

// The names of the manifest in `folder`, of its parts, of their external data and of what was
// compiled. None if there is no manifest, or it is another program's.
std::set<std::string> FilesOfEarlierRun(const std::string& folder);

}  // namespace tenon
