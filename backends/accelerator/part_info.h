// What manifest.json says of a part. Compiles as C++17.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace tenon {

// A range that a part relies on, and that is not proved.
struct AssumedRange {
  // As the written part names it.
  std::string tensor;
  // The reader that has the limit.
  std::string node;
  std::string op;
  double min = 0;
  double max = 0;
  double observed_min = 0;
  double observed_max = 0;
  // False if calibration data has not shown that range.
  bool is_observed = true;
  // Why it is needed; empty for a limit of the profile.
  std::string reason = {};
  // If not empty, the range binds only where this tensor's magnitude is in [where_min,
  // where_below).
  std::string where = {};
  double where_min = 0;
  double where_below = 0;
};

// The list as JSON, in the form that manifest.json has it.
std::string AssumptionsJson(const std::vector<AssumedRange>& ranges);

// An entry of manifest.json.
struct PartInfo {
  struct HostNode {
    std::string name;
    std::string op;
    std::string reason;
  };

  // Within the folder.
  std::string file;
  // "host", or the profile's name.
  std::string device;
  size_t nodes = 0;
  // Each is the model's, or an earlier part's output.
  std::vector<std::string> inputs = {};
  // The model's inputs that have a default, which the part holds.
  std::vector<std::string> optional_inputs = {};
  std::vector<std::string> outputs = {};
  std::vector<AssumedRange> assumes = {};
  // Of a host part: why each node stayed there.
  std::vector<HostNode> why = {};
  // The file that a vendor's compiler made of it, within the folder; empty if there is none.
  std::string compiled = {};
};

// What manifest.json says of a vendor's compiler.
struct CompilerRecord {
  struct Refusal {
    std::string node;
    std::string op;
    // "legalized", "host", or "cut" if the node is on the device and starts a part of its own.
    std::string outcome;
    // What the compiler printed.
    std::string words;
  };

  // 0 if the job has no compiler.
  size_t runs = 0;
  std::vector<Refusal> refusals = {};
};

}  // namespace tenon
