// Checks that a job keeps a model's outputs.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "analysis/job.h"
#include "api/optimize.h"
#include "api/partition.h"
#include "verify/judges/job_oracle.h"

namespace tenon {

// The arithmetic that the job's passes, and the chip that it is for, are asked to bring about.
Arithmetic ArithmeticOnTarget(const Job& job);

// Runs `model`, as it stands, on the job's backends.
Difference JudgeOnTarget(const Job& job, const Oracle& oracle, const Model& model);

// The inputs that a Config has for verifying.
CheckOptions CheckOptionsOf(const Config& config);

// Does what the job's settings `verify` and `verify_each` ask; with neither, it checks nothing.
// Each check throws OutputsChanged, or else fills in `verified` of the job's report.
class Verification : private PassObserver {
 public:
  // Before RunStages, which with `verify_each` throws OutputsChanged after the first pass that
  // changes the outputs or leaves a malformed graph.
  Verification(Job& job, CheckOptions options);
  Verification(const Verification&) = delete;
  Verification& operator=(const Verification&) = delete;

  // Writes the model aside, and runs that file. A model for a chip with a float type of its own
  // runs twice: as written, and on the simulated device. `path` is where it is bound for, if known.
  void Check(const OptimizedModel& model, const std::string& path = {});
  // Likewise, with the parts run one after another. They reach `folder` only if they pass.
  void CheckAndSave(const PartitionedModel& model, const std::string& folder);
  // Runs the job's program.
  void CheckProgram();

  // Null unless the job is verified.
  const Verified* verified() const { return verified_.get(); }

 private:
  void Start(const Model& original);
  void AfterPass(const PassRecord& record, const Model& model) override;
  JobOracle& oracle();
  void ExpectOnChip(const Model& placed);
  void Expect(const JobOracle& oracle, const Difference& difference, const std::string& pass = {});

  const Job& job_;
  CheckOptions options_;
  std::shared_ptr<Verified> verified_;
  std::optional<JobOracle> oracle_;
  // With the tolerance of the chip that the written files are for, if it has a float type.
  std::optional<JobOracle> chip_oracle_;
};

}  // namespace tenon
