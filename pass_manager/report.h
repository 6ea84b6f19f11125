// What the passes did. Compiles as C++17.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace tenon {

struct Verified;

// A rewrite that was made, or a near miss.
struct Remark {
  std::string pass;
  // The source model's name for the last node of the match.
  std::string node;
  std::string op;
  bool applied = false;
  // Of a miss: the condition that failed, and how.
  std::string condition = {};
  std::string detail = {};
};

// What a pass that lowers precision did with one layer.
struct LayerRecord {
  // The source model's name for it.
  std::string node;
  std::string op;
  // What it computes in now, such as "int8" or "fp32".
  std::string precision;
  // What it alone adds in the lower precision to the worst output, as a share of that output's L2
  // norm. Negative if that was not measured.
  double error = -1;
  // Whether it was measured together with its neighbours, and `error` is an equal share.
  bool error_is_shared = false;
  // Why it stayed in the higher precision; empty if it did not.
  std::string reason = {};
};

// One run of one pass. A pass in a `repeat` group has one per round.
struct PassRecord {
  std::string name;
  uint64_t rewrites = 0;
  double ms = 0;
  size_t nodes_before = 0;
  size_t nodes_after = 0;
  // Empty unless remarks were asked for.
  std::vector<Remark> remarks = {};
  // Of a pass that lowers precision: its layers, and each output's error on the calibration data,
  // if that was measured.
  std::vector<LayerRecord> layers = {};
  std::vector<std::pair<std::string, double>> output_errors = {};
};

struct Report {
  size_t nodes_before = 0;
  size_t nodes_after = 0;
  std::vector<PassRecord> passes;
  // Null unless the result was verified; see verify/verified.h.
  std::shared_ptr<const Verified> verified = {};
};

}  // namespace tenon
