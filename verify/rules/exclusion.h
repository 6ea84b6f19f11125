#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>

#include "verify/rules/instance.h"

namespace tenon::rule_testing {

// Looks for one entry of `where` that tells the instances that passed from those that failed.
class Exclusion {
 public:
  explicit Exclusion(const Sketch& sketch) : sketch_(sketch) {}

  void Add(const Instance& instance, bool passed);
  // The entry, as JSON, that no failure meets and most passes do. Empty if none is evident.
  std::string Best() const;

 private:
  const Sketch& sketch_;
  std::map<std::string, size_t> passes_;
  std::set<std::string> refuted_;
  std::set<std::string> failed_as_constant_;
  size_t passed_ = 0;
  size_t failed_ = 0;
};

}  // namespace tenon::rule_testing
