#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/job.h"
#include "verify/oracle.h"
#include "verify/verified.h"

namespace tenon {

// The arithmetic that the job's passes are asked to bring about.
Arithmetic RequestedArithmetic(const Job& job);

// An oracle whose judge, tolerances and inputs are those of a job, which must outlive it.
class JobOracle {
 public:
  // `original` is the job's model before any IR pass. Without data of their own, the options take
  // the calibration's if the arithmetic is coarse, since it holds only for inputs like those.
  // Throws Unavailable if the job asks for ONNX Runtime and that does not load.
  JobOracle(const Job& job, const Model& original, CheckOptions options, Arithmetic requested);

  const Oracle& oracle() const { return *oracle_; }

  // As Oracle::Judge. Here and below, it goes on to JudgeInStages.
  Difference Judge(const Model& model) const;
  // Runs ONNX files in order: each reads the inputs and the earlier ones' outputs, by name.
  // `interface` has the outputs of them all; it may be null for one file. If ONNX Runtime ran the
  // source and refuses a file, that is a problem, unless the job asked for what it lacks.
  Difference JudgeFiles(const std::vector<std::string>& paths, const Graph* interface = nullptr);
  // Runs the source of another job, whose model is `model`. `adapt` fits it to this interface.
  Difference JudgeSource(const Job& other, const Model& model,
                         const std::function<Oracle::Candidate(Oracle::Candidate)>& adapt);

  // Of a difference that was found through `oracle()`, or by the last call above.
  Verified Findings(const Difference& difference) const;

 private:
  bool MayRefuse(const Error& refusal) const;
  Difference WithStages(Difference outputs, const Model& candidate) const;

  const Job& job_;
  Arithmetic requested_;
  bool judges_stages_ = false;
  // Whether ONNX Runtime may run the results.
  bool uses_engine_ = false;
  // Why it did not run the source, and the last result.
  std::string why_;
  std::string why_not_result_;
  bool engine_ran_result_ = false;
  std::optional<Oracle> oracle_;
};

}  // namespace tenon
