#include "cli/verifier.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "cli/accelerators.h"
#include "cli/commands.h"
#include "cli/configure.h"
#include "formats/npz/npz.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

// One program takes all the samples, so a fed size on which they disagree is left free.
void FreeSizesThatVary(const std::vector<Sample>& samples, Job& job) {
  for (auto& [name, shape] : job.fed_shapes) {
    for (const Sample& sample : samples) {
      const auto fed = sample.inputs.find(name);
      if (fed == sample.inputs.end() || fed->second.shape().size() != shape.size()) continue;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (fed->second.shape()[axis] != shape[axis]) shape[axis] = -1;
      }
    }
  }
}

}  // namespace

CheckOptions MakeCheckOptions(const Arguments& arguments, Progress& progress) {
  const JobSettings settings = MakeConfig(arguments, "onnx").settings();
  CheckOptions options = {.tolerance = {settings.atol, settings.rtol}};
  for (const std::string& path : arguments.data) options.data.push_back({path, ReadNpz(path)});
  options.progress = [&progress](const std::string& activity) { progress.Set(activity); };
  return options;
}

Json ErrorJson(double error) { return std::min(error, std::numeric_limits<double>::max()); }

Verifier::Verifier(const Arguments& arguments, Job& job, Progress& progress) {
  progress.Watch(job);
  if (!job.settings.verify && !job.settings.verify_each) return;
  CheckOptions options = MakeCheckOptions(arguments, progress);
  FreeSizesThatVary(options.data, job);
  verification_.emplace(job, std::move(options), job.settings.verify_each);
}

void Verifier::Save(const OptimizedModel& model, const std::string& path) {
  if (!verification_) return model.Save(path);
  max_error_ = verification_->Save(model, path);
}

void Verifier::Save(const PartitionedModel& model, const std::string& folder) {
  if (!verification_) return model.Save(folder);
  max_error_ = verification_->Save(model, folder);
}

void Verifier::CheckProgram() {
  if (verification_) max_error_ = verification_->CheckProgram();
}

void Verifier::AddTo(std::string& text, Json& json) const {
  if (!verification_) return;
  const Oracle& oracle = verification_->oracle();
  const size_t count = oracle.compared().size();
  text += Format("\nVerified {} output{} against the original's: largest error {:.3g} ({})\n",
                 count, count == 1 ? "" : "s", max_error_, ToString(oracle.tolerance()));
  std::vector<std::string> labels;
  for (const Sample& sample : oracle.samples()) labels.push_back(sample.label);
  for (auto run = labels.begin(); run != labels.end();) {
    const auto end = std::find_if(run, labels.end(), [&](const auto& l) { return l != *run; });
    text += Format("  on {}{}\n", end - run > 1 ? Format("{} sets of ", end - run) : "", *run);
    run = end;
  }
  if (!oracle.not_compared().empty())
    text += Format("  not compared, since they are random: {}\n", Join(oracle.not_compared()));
  json["verify"] = {{"passed", true},
                    {"max_error", max_error_},
                    {"atol", oracle.tolerance().atol},
                    {"rtol", oracle.tolerance().rtol},
                    {"inputs", labels},
                    {"compared", oracle.compared()},
                    {"not_compared", oracle.not_compared()}};
}

ExitStatus RunChecked(ExitStatus (*command)(const Arguments&), const Arguments& arguments) {
  try {
    return command(arguments);
  } catch (const OutputsChanged& failure) {
    fmt::print(stderr, "{}\n", failure.what());
    Json verify = {{"passed", false},
                   {"max_error", ErrorJson(failure.difference().max_error)},
                   {"problem", failure.difference().problem}};
    if (!failure.pass().empty()) verify["pass"] = failure.pass();
    Show(arguments, "", {{"verify", verify}});
    return kFaultFound;
  } catch (const DoesNotFit& failure) {
    fmt::print(stderr, "{}\n", failure.what());
    Show(arguments, failure.obstacles().GroupsText(), CheckJson(failure.obstacles()));
    return kFaultFound;
  }
}

}  // namespace tenon::cli
