#include <nlohmann/json.hpp>

#include "pass_builder/pipeline.h"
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

void AddSurgery(const Surgery& surgery, Json& file) {
  if (!surgery.inputs.empty()) file["inputs"] = surgery.inputs;
  if (!surgery.outputs.empty()) file["outputs"] = surgery.outputs;
  for (const auto& [name, sizes] : surgery.shapes) file["shape"][name] = sizes;
  for (const auto& [name, axis] : surgery.batch_axes)
    file["batch_axis"][name] = axis ? Json(*axis) : Json("none");
  for (const auto& [name, size] : surgery.dims) file["dim"][name] = size;
  for (const auto& [name, dtype] : surgery.types) file["type"][name] = ToString(dtype);
  for (const auto& [name, value] : surgery.constants) file["const"][name] = value;
  if (surgery.constant_defaults) file["const_defaults"] = true;
  for (const auto& [name, renamed] : surgery.renames) file["rename"][name] = renamed;
}

}  // namespace

std::string PipelineJson(const Pipeline& pipeline) {
  const JobSettings& settings = pipeline.settings;
  Json file;
  file["version"] = 1;
  if (!pipeline.target.empty()) file["target"] = pipeline.target;
  file["passes"] = ListJson(pipeline.builder.entries());
  file["analysis_passes"] = pipeline.builder.AnalysisPasses();
  for (const WrittenRule& rule : pipeline.rules) {
    file["rules"].emplace_back(Json{{"name", rule.name}}).update(Json::parse(rule.json->Text()));
  }
  for (const PluginPath& plugin : pipeline.plugins) file["plugins"].push_back(plugin.path);
  AddSurgery(settings.surgery, file);
  if (settings.opset != 0) file["opset"] = settings.opset;
  if (settings.external_data) file["external_data"] = true;
  if (!settings.precision.empty()) file["precision"] = settings.precision;
  if (!settings.calibration.empty()) file["calibration"] = settings.calibration;
  if (!settings.weights.empty()) file["weights"] = settings.weights;
  if (settings.device != 0) file["device"] = settings.device;
  if (!settings.host_nodes.empty()) file["host"] = settings.host_nodes;
  if (settings.threads != 0) file["threads"] = settings.threads;
  if (!settings.debug_dir.empty()) file["debug"] = settings.debug_dir;
  return file.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace tenon
