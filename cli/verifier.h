// What the commands that check outputs share.
#pragma once

#include <string>

#include "api/verification.h"
#include "cli/output.h"
#include "cli/progress.h"

namespace tenon::cli {

// Reads every --data.
CheckOptions MakeCheckOptions(const Arguments& arguments, Progress& progress);

// An error as JSON, which has no infinity: the largest double stands for it.
Json ErrorJson(double error);

std::string JudgeText(const std::string& judge, const std::string& why);
// Who judged, on what, and how near each output is.
std::string FindingsText(const Verified& findings);
Json FindingsJson(const Verified& findings);

// --verify and --verify-each. Without either, it checks and says nothing.
class Verifier {
 public:
  // Before RunStages. It has `progress` watch the job.
  Verifier(const Arguments& arguments, Job& job, Progress& progress);

  void Save(const OptimizedModel& model, const std::string& path);
  void Save(const PartitionedModel& model, const std::string& folder);
  void CheckProgram() { verification_.CheckProgram(); }
  // Adds what was compared to a command's result.
  void AddTo(std::string& text, Json& json) const;

 private:
  Verification verification_;
};

}  // namespace tenon::cli
