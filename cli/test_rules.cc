#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "support/make_error.h"
#include "support/text.h"
#include "verify/rules/rule_tester.h"

namespace tenon::cli {

ExitStatus TestRules(const Arguments& arguments) {
  Config config = MakeConfig(arguments, "onnx");
  // A rule is tested whether or not a list names it.
  for (const WrittenRule& rule : config.pipeline().rules)
    config.pipeline().builder.AppendPass(rule.name);
  const Job job = tenon::MakeJob(config, "onnx");
  std::vector<WrittenRule> rules = config.pipeline().rules;
  if (rules.empty()) throw InvalidArgument("{} has no rules", arguments.pipeline);
  if (!arguments.only_pass.empty()) {
    std::vector<std::string> names;
    for (const WrittenRule& rule : rules) names.push_back(rule.name);
    std::erase_if(rules, [&](const WrittenRule& rule) { return rule.name != arguments.only_pass; });
    if (rules.empty()) {
      throw NotFound("{} has no rule '{}'", arguments.pipeline, arguments.only_pass)
          .WithHint(DidYouMean(arguments.only_pass, names));
    }
  }

  Progress progress(arguments);
  Json json = {{"rules", Json::array()}};
  size_t passed = 0;
  for (const WrittenRule& rule : rules) {
    progress.Set(Format("rule {} of {}", json["rules"].size() + 1, rules.size()));
    const RuleFinding finding = TestRule(*rule.json, job.registry->passes().Get(rule.name),
                                         job.registry->ops(), job.environment);
    passed += finding.status == RuleFinding::Status::kPassed;
    Stream(arguments, progress, ToString(finding));
    json["rules"].push_back({{"name", finding.name},
                             {"place", rule.json->place()},
                             {"status", ToString(finding.status)},
                             {"instances", finding.instances},
                             {"detail", Lines(finding.detail)},
                             {"condition", finding.condition}});
  }
  progress.Stop();
  Show(arguments,
       Format("\n{} of {} rules passed. This is a test, not a proof.\n", passed, rules.size()),
       json);
  return passed == rules.size() ? kDone : kFaultFound;
}

}  // namespace tenon::cli
