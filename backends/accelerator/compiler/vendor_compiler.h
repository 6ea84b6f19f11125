// The command that `--compiler` gives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ir/model.h"
#include "pass_builder/job_settings.h"
#include "support/files.h"
#include "support/logger.h"

namespace tenon::accelerator {

// It is asked at most once about each model. Every call may throw: Unavailable if the command is
// not there, ExecutionTimeout if it hangs, and External if it succeeds without making its file.
class VendorCompiler {
 public:
  struct Answer {
    bool accepted = false;
    // Of a refusal: the gist of what the command printed, on one line.
    std::string words = {};
    // What it made, if the command has an {out}.
    std::optional<MappedFile> made = {};
  };

  VendorCompiler(const JobSettings& settings, Logger logger);

  // A part, which will be saved under the name `file`.
  const Answer& Compile(const Model& model, int64_t opset, const std::string& file);
  // A model that only shows what the compiler takes. What it makes of that is not kept.
  const Answer& Try(const Model& model, int64_t opset);

  // A full disk or a lost licence looks like a refusal. So if the last run was one, this runs the
  // command again on a model that it has accepted, and throws External if that fails too.
  void ExpectStillWorking();

  size_t runs() const { return runs_; }
  bool has_accepted() const { return control_.model != nullptr; }

 private:
  Answer Run(const Model& model, int64_t opset, std::string file);

  const JobSettings& settings_;
  const Logger logger_;
  // By a digest of the model.
  std::map<std::string, Answer> parts_;
  std::map<std::string, Answer> trials_;
  size_t runs_ = 0;
  bool last_run_refused_ = false;
  // The smallest model that it has accepted.
  struct Control {
    std::unique_ptr<Model> model;
    int64_t opset = 0;
    std::string file;
  } control_;
};

}  // namespace tenon::accelerator
