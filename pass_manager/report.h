// What the passes did. Compiles as C++17.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace tenon {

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

// One run of one pass. A pass in a `repeat` group has one per round.
struct PassRecord {
  std::string name;
  uint64_t rewrites = 0;
  double ms = 0;
  size_t nodes_before = 0;
  size_t nodes_after = 0;
  // Empty unless remarks were asked for.
  std::vector<Remark> remarks = {};
};

struct Report {
  size_t nodes_before = 0;
  size_t nodes_after = 0;
  std::vector<PassRecord> passes;
};

}  // namespace tenon
