// Checks that a job keeps a model's outputs.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "analysis/job.h"
#include "api/optimize.h"
#include "api/partition.h"
#include "support/error.h"
#include "verify/oracle.h"

namespace tenon {

// The check was made, and it failed.
class OutputsChanged : public Error {
 public:
  // `pass` is empty if only the end result was checked.
  OutputsChanged(const std::string& pass, Difference difference, const Tolerance& tolerance);

  const std::string& pass() const { return pass_; }
  const Difference& difference() const { return difference_; }

 private:
  std::string pass_;
  Difference difference_;
};

// The arithmetic that the job's passes, or its simulated device, are asked to bring about.
Arithmetic RequestedArithmetic(const Job& job);

// Runs `program`, with one executor for all calls.
Oracle::Candidate RunnerOf(std::shared_ptr<const Program> program);

// Make it before RunStages. Each check throws OutputsChanged, or else returns the largest error.
class Verification : private PassObserver {
 public:
  // With `each_pass`, RunStages throws OutputsChanged after the first pass that changes the outputs
  // or leaves a malformed graph.
  Verification(Job& job, CheckOptions options, bool each_pass);
  Verification(const Verification&) = delete;
  Verification& operator=(const Verification&) = delete;

  // Writes the model aside, reads it back and runs it, and only then saves it at `path`. A model
  // for a chip with a float type of its own runs twice: as written, and on the simulated device.
  double Save(const OptimizedModel& model, const std::string& path) const;
  // Likewise, with the parts run one after another.
  double Save(const PartitionedModel& model, const std::string& folder) const;
  // Runs the job's program.
  double CheckProgram() const;

  // That of the last check. Throws PreconditionNotMet before the stages have run.
  const Oracle& oracle() const;

 private:
  void AfterPass(const PassRecord& record, const Model& model) override;
  void ExpectStagesRun() const;
  double ExpectOnChip(const std::shared_ptr<const Program>& program) const;
  double JudgeWritten(const OptimizedModel& model, const std::string& path) const;
  double Expect(const Difference& difference, const std::string& pass = {}) const;

  const Job& job_;
  CheckOptions options_;
  std::optional<Oracle> oracle_;
  // With the tolerance of the chip that the written files are for, if it has a float type.
  std::optional<Oracle> chip_oracle_;
};

}  // namespace tenon
