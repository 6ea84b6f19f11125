#pragma once

#include <span>
#include <string>
#include <vector>

#include "pass_manager/pass_registry.h"
#include "pass_manager/report.h"

namespace tenon {

// Watches the run loop from outside the passes. Verification, reports and bisection are observers.
class PassObserver {
 public:
  virtual ~PassObserver() = default;

  // `pass` is the very name that its entry in the list holds.
  virtual void BeforePass(const std::string& /*pass*/, const Model& /*model*/) {}
  // The rewrite is skipped if any observer says no.
  virtual bool AllowRewrite(const std::string& /*pass*/, const Node& /*anchor*/) { return true; }
  virtual void AfterPass(const PassRecord& /*record*/, const Model& /*model*/) {}
};

// Runs a list of IR passes.
class PassManager {
 public:
  PassManager(const PassRegistry& registry, PassEnvironment environment);

  // The observer must outlive every Run.
  void Observe(PassObserver& observer) { observers_.push_back(&observer); }
  void CollectRemarks(bool collect) { collect_remarks_ = collect; }

  // Throws for an unknown pass or a bad option.
  void Validate(std::span<const PassEntry> entries) const;
  // Validates the whole list before any pass runs. An error from a pass names it.
  Report Run(std::span<const PassEntry> entries, Model& model) const;

 private:
  class Loop;

  const PassRegistry& registry_;
  PassEnvironment environment_;
  std::vector<PassObserver*> observers_;
  bool collect_remarks_ = false;
};

}  // namespace tenon
