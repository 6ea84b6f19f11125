#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/output.h"
#include "pass_builder/settings.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

Json OptionJson(const OptionValue& value) {
  return std::visit([](const auto& held) { return Json(held); }, value);
}

std::string ListText(const std::vector<PassEntry>& entries, size_t indent) {
  std::string text;
  for (const PassEntry& entry : entries) {
    text += Format("{:{}}- {}", "", indent, entry.name);
    if (entry.IsGroup()) text += Format(", at most {} times:", entry.max_rounds);
    for (const auto& [name, value] : entry.options.values())
      text += Format(" {}={}", name, OptionJson(value).dump());
    text += "\n" + ListText(entry.group, indent + 4);
  }
  return text;
}

void ShowAll(const Arguments& arguments, const Registry& registry) {
  std::string text = "IR passes\n";
  Json json = {{"passes", Json::array()}, {"analysis_passes", Json::array()}};
  for (const PassDef* pass : registry.passes().All()) {
    text +=
        Format("\n  {} ({})\n    {}\n", pass->name(), ToString(pass->numerics()), pass->purpose());
    Json options = Json::array();
    for (const PassDef::OptionSpec& option : pass->option_specs()) {
      text += Format("    option {} = {}: {}\n", option.name,
                     OptionJson(option.default_value).dump(), option.doc);
      options.push_back({{"name", option.name},
                         {"default", OptionJson(option.default_value)},
                         {"doc", option.doc}});
    }
    Json rules = Json::array();
    for (const Rule& rule : pass->DefaultRules()) rules.push_back(rule.name());
    json["passes"].push_back({{"name", pass->name()},
                              {"purpose", pass->purpose()},
                              {"before", pass->before()},
                              {"after", pass->after()},
                              {"numerics", ToString(pass->numerics())},
                              {"rules", rules},
                              {"conditions", pass->ConditionNames()},
                              {"options", options}});
  }
  text += "\nAnalysis passes\n";
  for (const auto& [name, pass] : registry.analysis_passes()) {
    text += Format("\n  {}\n    {}\n", name, pass.purpose);
    json["analysis_passes"].push_back({{"name", name}, {"purpose", pass.purpose}});
  }
  json["targets"] = registry.TargetNames();
  for (const Setting& setting : AllSettings()) {
    json["settings"][setting.key] = {{"description", setting.doc + "."}};
    json["settings"][setting.key].update(setting.schema());
  }
  Show(arguments, text, json);
}

}  // namespace

ExitStatus Passes(const Arguments& arguments) {
  const Config config = MakeConfig(arguments, "onnx");
  const Job job = tenon::MakeJob(config, "onnx");
  if (arguments.all) {
    ShowAll(arguments, *job.registry);
    return kDone;
  }
  std::string text = Format("IR passes, for target {}:\n{}Analysis passes:\n", config.target(),
                            ListText(job.passes, 2));
  for (const std::string& name : job.analysis_passes) text += Format("  - {}\n", name);
  Show(arguments, text, Json::parse(config.PipelineJson()));
  return kDone;
}

}  // namespace tenon::cli
