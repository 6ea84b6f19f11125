#include "cli/verifier.h"

#include <algorithm>
#include <limits>

#include "cli/accelerators.h"
#include "cli/commands.h"
#include "cli/configure.h"
#include "formats/npz/npz.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

constexpr size_t kMaxShownOutputs = 8;

// The furthest off come first, if there are too many to show.
std::string OutputsText(std::vector<OutputAgreement> outputs) {
  const size_t count = outputs.size();
  if (count > kMaxShownOutputs) {
    std::ranges::stable_sort(outputs, std::greater(), &OutputAgreement::relative_error);
    outputs.resize(kMaxShownOutputs);
  }
  Rows rows = {{"  output", "largest error", "of L2 norm", "cosine", "same top class"}};
  for (const OutputAgreement& output : outputs) {
    rows.push_back({"  " + output.name, Format("{:.3g}", output.max_error),
                    Format("{:.3g}", output.relative_error), Format("{:.6f}", output.cosine),
                    output.top_class ? Format("{:.4g}%", 100 * *output.top_class) : "-"});
  }
  return Table(rows, "lrrrr") +
         (count > kMaxShownOutputs ? Format("  and {} nearer\n", count - kMaxShownOutputs) : "");
}

std::string InputsText(const std::vector<std::string>& labels) {
  std::string text;
  for (auto run = labels.begin(); run != labels.end();) {
    const auto end = std::find_if(run, labels.end(), [&](const auto& l) { return l != *run; });
    text += Format("  on {}{}\n", end - run > 1 ? Format("{} sets of ", end - run) : "", *run);
    run = end;
  }
  return text;
}

bool Verifies(const Job& job) { return job.settings.verify || job.settings.verify_each; }

}  // namespace

CheckOptions MakeCheckOptions(const Arguments& arguments, Progress& progress) {
  const JobSettings settings = MakeConfig(arguments, "onnx").settings();
  CheckOptions options = {.tolerance = {settings.atol, settings.rtol}};
  for (const std::string& path : arguments.data) options.data.push_back({path, ReadNpz(path)});
  options.progress = [&progress](const std::string& activity) { progress.Set(activity); };
  return options;
}

Json ErrorJson(double error) { return std::min(error, std::numeric_limits<double>::max()); }

std::string JudgeText(const std::string& judge, const std::string& why) {
  return Format("  judged by {}{}\n", judge, why.empty() ? "" : Format(" ({})", Printable(why)));
}

std::string FindingsText(const Verified& findings) {
  std::string text = JudgeText(findings.judge, findings.why);
  if (findings.result_run_by != findings.judge)
    text += Format("  the result ran on {}\n", Printable(findings.result_run_by));
  text += InputsText(findings.inputs) + OutputsText(findings.outputs);
  if (findings.not_compared.empty()) return text;
  return text +
         Format(
             "  not compared, since they are random, empty or all NaN, or rounding changes their "
             "shape: {}\n",
             Join(findings.not_compared));
}

Json FindingsJson(const Verified& findings) {
  Json json = {{"judge", findings.judge},
               {"result_run_by", findings.result_run_by},
               {"why", findings.why.empty() ? Json() : Json(findings.why)},
               {"tolerance", findings.tolerance},
               {"max_error", ErrorJson(findings.max_error)},
               {"cosine", nullptr},
               {"top_class", nullptr},
               {"inputs", findings.inputs},
               {"compared", Json::array()},
               {"not_compared", findings.not_compared},
               {"outputs", Json::array()}};
  const auto keep_least = [&](const char* key, double value) {
    if (json[key].is_null() || value < json[key].get<double>()) json[key] = value;
  };
  for (const OutputAgreement& output : findings.outputs) {
    keep_least("cosine", output.cosine);
    if (output.top_class) keep_least("top_class", *output.top_class);
    json["compared"].push_back(output.name);
    json["outputs"].push_back({{"name", output.name},
                               {"max_error", ErrorJson(output.max_error)},
                               {"relative_error", ErrorJson(output.relative_error)},
                               {"cosine", output.cosine},
                               {"top_class", output.top_class ? Json(*output.top_class) : Json()}});
  }
  return json;
}

Verifier::Verifier(const Arguments& arguments, Job& job, Progress& progress)
    : verification_(job, Verifies(job) ? MakeCheckOptions(arguments, progress) : CheckOptions()) {
  progress.Watch(job);
}

void Verifier::Save(const OptimizedModel& model, const std::string& path) {
  verification_.Check(model, path);
  model.Save(path);
}

void Verifier::Save(const PartitionedModel& model, const std::string& folder) {
  verification_.CheckAndSave(model, folder);
}

void Verifier::AddTo(std::string& text, Json& json) const {
  const Verified* verified = verification_.verified();
  if (!verified) return;
  const size_t count = verified->outputs.size();
  text +=
      Format("\nVerified {} output{} against the source's: largest error {:.3g} (tolerance: {})\n",
             count, count == 1 ? "" : "s", verified->max_error, verified->tolerance);
  text += FindingsText(*verified);
  json["verify"] = {{"passed", true}};
  json["verify"].update(FindingsJson(*verified));
}

ExitStatus RunChecked(ExitStatus (*command)(const Arguments&), const Arguments& arguments) {
  try {
    return command(arguments);
  } catch (const OutputsChanged& failure) {
    fmt::print(stderr, "{}\n", failure.what());
    Json verify = {{"passed", false}, {"problem", failure.problem()}};
    if (!failure.pass().empty()) verify["pass"] = failure.pass();
    verify.update(FindingsJson(failure.findings()));
    Show(arguments, "", {{"verify", verify}});
    return kFaultFound;
  } catch (const DoesNotFit& failure) {
    fmt::print(stderr, "{}\n", failure.what());
    Show(arguments, failure.obstacles().GroupsText(), CheckJson(failure.obstacles()));
    return kFaultFound;
  }
}

}  // namespace tenon::cli
