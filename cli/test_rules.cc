#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "support/make_error.h"
#include "verify/rules/rule_tester.h"

namespace tenon::cli {

ExitStatus TestRules(const Arguments& arguments) {
  Config config = MakeConfig(arguments, "onnx");
  // A rule is tested whether or not a list names it.
  for (const WrittenRule& rule : config.pipeline().rules)
    config.pipeline().builder.AppendPass(rule.name);
  const Job job = tenon::MakeJob(config, "onnx");
  const std::string& only = arguments.only_pass;
  std::vector<WrittenRule> rules = config.pipeline().rules;
  std::erase_if(rules, [&](const WrittenRule& rule) { return !only.empty() && rule.name != only; });
  if (rules.empty() && only.empty()) {
    throw InvalidArgument("there are no rules to test")
        .WithHint("Give a --pipeline that has some, or name a built-in or plugin's --pass.");
  }

  Progress progress(arguments);
  Json json = {{"rules", Json::array()}};
  size_t passed = 0;
  const auto show = [&](const RuleFinding& finding, const Json& place) {
    passed += finding.status == RuleFinding::Status::kPassed;
    Stream(arguments, progress, ToString(finding));
    json["rules"].push_back({{"name", finding.name},
                             {"place", place},
                             {"status", ToString(finding.status)},
                             {"instances", finding.instances},
                             {"detail", Lines(finding.detail)},
                             {"condition", finding.condition}});
  };
  const RuleTester tester(job.registry->passes(), job.registry->ops(), job.environment,
                          arguments.runs > 0 ? arguments.runs : RuleTester::kInstances);
  for (const WrittenRule& rule : rules) {
    progress.Set(Format("rule {} of {}", json["rules"].size() + 1, rules.size()));
    show(tester.TestEntry(*rule.json), rule.json->place());
  }
  if (rules.empty()) {
    progress.Set(only);
    for (const RuleFinding& finding : tester.TestPass(only)) show(finding, nullptr);
  }
  progress.Stop();
  const size_t count = json["rules"].size();
  Show(arguments, Format("\n{} of {} rules passed. This is a test, not a proof.\n", passed, count),
       json);
  return passed == count ? kDone : kFaultFound;
}

}  // namespace tenon::cli
