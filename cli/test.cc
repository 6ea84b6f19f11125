#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/listing.h"
#include "cli/verifier.h"
#include "support/make_error.h"
#include "verify/jobs/golden_tests.h"

namespace tenon::cli {

ExitStatus Test(const Arguments& arguments) {
  using Status = GoldenResult::Status;
  // In the order of Status.
  constexpr const char* kStatusNames[] = {"passed",  "updated",  "differs",
                                          "missing", "orphaned", "wrong"};
  Progress progress(arguments);
  Json json = {{"cases", Json::array()}};
  const std::vector<GoldenCase> cases = FindGoldenCases(arguments.model);
  size_t failures = 0, errors = 0, orphans = 0, wrong = 0, old = 0;
  for (const GoldenCase& test : cases) {
    progress.Set(Format("case {} of {}", json["cases"].size() + 1, cases.size()));
    try {
      const GoldenResult result = RunGoldenCase(
          test, arguments.update, std::bind_front(ApplySettings, std::cref(arguments)));
      const char* status = kStatusNames[static_cast<size_t>(result.status)];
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
      progress.Interrupt([&] { fmt::print(stderr, "{}\n", error.At(test.name).what()); });
      json["cases"].push_back({{"name", test.name}, {"status", "error"}, {"error", error.what()}});
    }
  }
  progress.Stop();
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
