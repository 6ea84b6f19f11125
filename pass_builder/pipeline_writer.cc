#include <nlohmann/json.hpp>

#include "pass_builder/pipeline.h"
#include "pass_builder/settings.h"
#include "support/json_reader.h"

namespace tenon {
namespace {

using Json = nlohmann::ordered_json;

Json ListJson(const std::vector<PassEntry>& entries) {
  Json list = Json::array();
  for (const PassEntry& entry : entries) {
    Json& item = list.emplace_back();
    if (entry.IsGroup()) {
      item["repeat"] = ListJson(entry.group);
      item["max"] = entry.max_rounds;
    } else if (entry.options.values().empty()) {
      item = entry.name;
    } else {
      item["name"] = entry.name;
      for (const auto& [name, value] : entry.options.values()) {
        item["options"][name] = std::visit([](const auto& held) { return Json(held); }, value);
      }
    }
  }
  return list;
}

}  // namespace

std::string PipelineJson(const Pipeline& pipeline) {
  Json file;
  file["version"] = 1;
  if (!pipeline.target.empty()) file["target"] = pipeline.target;
  file["passes"] = ListJson(pipeline.builder.entries());
  file["analysis_passes"] = pipeline.builder.AnalysisPasses();
  for (const WrittenRule& rule : pipeline.rules) {
    file["rules"].emplace_back(Json{{"name", rule.name}}).update(Json::parse(rule.json->Text()));
  }
  for (const PluginPath& plugin : pipeline.plugins) file["plugins"].push_back(plugin.path);
  for (const Setting& setting : AllSettings()) {
    if (Json json = setting.write(pipeline.settings); !json.is_null())
      file[setting.key] = std::move(json);
  }
  return file.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace tenon
