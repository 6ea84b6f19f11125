#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/junit.h"
#include "cli/listing.h"
#include "cli/verifier.h"
#include "support/job_files.h"
#include "support/make_error.h"
#include "support/stopwatch.h"
#include "verify/jobs/golden_tests.h"

namespace tenon::cli {
namespace {

void ExpectReportIsNoCase(const std::string& report, const std::vector<GoldenCase>& cases) {
  JobFiles files;
  for (const GoldenCase& test : cases) {
    for (const std::string& path : {test.model, test.pipeline, test.golden}) files.AddInput(path);
  }
  files.AddOutput(report, FileRole::kReport);
}

JUnitCase AsJUnit(const GoldenCase& test, const GoldenResult& result, const char* status,
                  double seconds) {
  using Status = GoldenResult::Status;
  if (result.status == Status::kPassed || result.status == Status::kUpdated)
    return {test.name, seconds};
  return {test.name, seconds, JUnitCase::Outcome::kFailure, status,
          result.status == Status::kMissing    ? "No graph is stored for it."
          : result.status == Status::kOrphaned ? "The stored graph has no model."
                                               : result.diff};
}

}  // namespace

ExitStatus Test(const Arguments& arguments) {
  using Status = GoldenResult::Status;
  // In the order of Status.
  constexpr const char* kStatusNames[] = {"passed",  "updated",  "differs",
                                          "missing", "orphaned", "wrong"};
  Progress progress(arguments);
  Json json = {{"cases", Json::array()}};
  const std::vector<GoldenCase> all = FindGoldenCases(arguments.model);
  const std::vector<GoldenCase> cases = SelectGoldenCases(all, arguments.only_cases);
  if (!arguments.report.empty()) ExpectReportIsNoCase(arguments.report, all);
  std::vector<JUnitCase> junit;
  size_t failures = 0, errors = 0, orphans = 0, wrong = 0, old = 0;
  for (const GoldenCase& test : cases) {
    progress.Set(Format("case {} of {}", json["cases"].size() + 1, cases.size()));
    const Stopwatch stopwatch;
    try {
      const GoldenResult result = RunGoldenCase(
          test, arguments.update, std::bind_front(ApplySettings, std::cref(arguments)));
      const char* status = kStatusNames[static_cast<size_t>(result.status)];
      junit.push_back(AsJUnit(test, result, status, stopwatch.ms() / 1000));
      failures += result.status == Status::kDiffers || result.status == Status::kMissing;
      orphans += result.status == Status::kOrphaned;
      wrong += result.status == Status::kWrong;
      old += result.old_format;
      const std::string title =
          Format("{:<8} {}{}", status, test.name,
                 result.verified ? Format(" (judged by {})", result.verified->judge) : "");
      Stream(arguments, progress,
             result.diff.empty() ? title + "\n" : Section(arguments, title, Lines(result.diff)));
      json["cases"].push_back(
          {{"name", test.name}, {"status", status}, {"diff", Lines(result.diff)}});
      if (result.verified) json["cases"].back()["verify"] = FindingsJson(*result.verified);
    } catch (const Error& error) {
      ++errors;
      junit.push_back(
          {test.name, stopwatch.ms() / 1000, JUnitCase::Outcome::kError, "error", error.what()});
      progress.Interrupt([&] { fmt::print(stderr, "{}\n", error.At(test.name).what()); });
      json["cases"].push_back({{"name", test.name}, {"status", "error"}, {"error", error.what()}});
    }
  }
  progress.Stop();
  if (!arguments.report.empty())
    WriteFile(arguments.report, JUnitXml(arguments.model, junit), FileRole::kReport);
  std::string text = Format("\n{} of {} cases match their stored graphs.\n",
                            cases.size() - failures - errors - orphans - wrong, cases.size());
  if (failures > 0) text += "If the changes are right, run again with --update.\n";
  if (orphans > 0)
    text += "An orphaned graph has no model. Restore the model, or delete the graph.\n";
  if (old > 0) {
    text += Format(
        "Stored in format 1, which rounds constants to six digits: {}. "
        "--update stores them exactly.\n",
        old);
  }
  Show(arguments, text, json);
  return errors > 0 ? kBadInput : failures + orphans + wrong > 0 ? kFaultFound : kDone;
}

}  // namespace tenon::cli
