// What the commands that check outputs share.
#pragma once

#include <optional>
#include <string>

#include "cli/output.h"
#include "cli/progress.h"
#include "verify/jobs/verification.h"

namespace tenon::cli {

// Reads every --data.
CheckOptions MakeCheckOptions(const Arguments& arguments, Progress& progress);

// An error as JSON, which has no infinity: the largest double stands for it.
Json ErrorJson(double error);

// --verify and --verify-each. Without either, it checks and says nothing.
class Verifier {
 public:
  // Before RunStages. It has `progress` watch the job.
  Verifier(const Arguments& arguments, Job& job, Progress& progress);

  void Save(const OptimizedModel& model, const std::string& path);
  void Save(const PartitionedModel& model, const std::string& folder);
  void CheckProgram();
  // Adds what was compared to a command's result.
  void AddTo(std::string& text, Json& json) const;

 private:
  std::optional<Verification> verification_;
  double max_error_ = 0;
};

}  // namespace tenon::cli
