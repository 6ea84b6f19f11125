#include "backends/accelerator/manifest.h"

#include <llvm/Support/FileSystem.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "support/files.h"
#include "support/job_files.h"
#include "support/json_reader.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

using Json = nlohmann::ordered_json;

std::string Text(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

// An open end is null, and a whole number has no fraction.
Json Range(double low, double high) {
  Json ends = Json::array();
  for (const double end : {low, high})
    ends.push_back(std::isfinite(end) ? Json::parse(Format("{}", end)) : Json());
  return ends;
}

Json Entries(const std::vector<AssumedRange>& ranges) {
  Json entries = Json::array();
  for (const AssumedRange& range : ranges) {
    Json entry = {{"tensor", range.tensor}, {"node", range.node}, {"op", range.op}};
    entry["range"] = Range(range.min, range.max);
    if (!range.where.empty()) {
      entry["where"] = {{"tensor", range.where},
                        {"magnitude", Range(range.where_min, range.where_below)}};
    }
    entry["observed"] = range.is_observed ? Range(range.observed_min, range.observed_max)
                                          : Json::array({nullptr, nullptr});
    if (!range.reason.empty()) entry["reason"] = range.reason;
    entries.push_back(entry);
  }
  return entries;
}

Json Entry(const PartInfo& part) {
  Json entry = {{"file", part.file}, {"device", part.device}, {"nodes", part.nodes}};
  entry["inputs"] = part.inputs;
  if (!part.optional_inputs.empty()) entry["optional_inputs"] = part.optional_inputs;
  entry["outputs"] = part.outputs;
  entry["assumes"] = Entries(part.assumes);
  for (const PartInfo::HostNode& node : part.why)
    entry["why"].push_back({{"node", node.name}, {"op", node.op}, {"reason", node.reason}});
  return entry;
}

std::string PartFileName(size_t index, const std::string& device) {
  return Format("part_{}_{}.onnx", index, SafeFileName(device));
}

}  // namespace

PartInfo DescribePart(const PartModel& part, size_t index, const Profile& profile) {
  const Graph& graph = part.model->graph();
  const std::string device(part.device_opset != 0 ? profile.name : kHost);
  PartInfo info = {PartFileName(index, device), device, graph.node_count()};
  for (const Port& port : graph.input_ports())
    (port.default_value.defined() ? info.optional_inputs : info.inputs).push_back(port.name);
  for (const Port& port : graph.output_ports()) info.outputs.push_back(port.name);
  info.assumes = part.assumptions;
  for (const Node& node : graph.nodes()) {
    if (IsOnHost(node))
      info.why.push_back({node.source_name(), ListedName(node), std::string(WhyOnHost(node))});
  }
  return info;
}

std::string ManifestText(const Profile& profile, const Graph& graph,
                         const std::vector<PartInfo>& parts) {
  Json json = {{"version", 1}, {"profile", profile.name}};
  if (IsFloat(profile.float_type)) json["float_type"] = std::string(ToString(profile.float_type));
  for (const char* list : {"inputs", "outputs", "parts"}) json[list] = Json::array();
  for (const Port& port : graph.input_ports()) json["inputs"].push_back(port.name);
  for (const Port& port : graph.output_ports()) json["outputs"].push_back(port.name);
  for (const PartInfo& part : parts) json["parts"].push_back(Entry(part));
  return Text(json) + "\n";
}

std::string AssumptionsJson(const std::vector<AssumedRange>& ranges) {
  return Text(Entries(ranges));
}

std::set<std::string> FilesOfEarlierRun(const std::string& folder) {
  // They are read only to be replaced, which an input may not be.
  const JobFiles::Scope no_job(nullptr);
  const auto is_there = [&](const std::string& file) {
    return llvm::sys::fs::is_regular_file(Format("{}/{}", folder, file));
  };
  if (!is_there(kManifestName)) return {};
  std::set<std::string> files = {kManifestName};
  try {
    const std::string path = Format("{}/{}", folder, kManifestName);
    const JsonReader manifest = JsonReader::Parse(ReadTextFile(path), path);
    const std::vector<JsonReader> parts = manifest.At("parts").Items();
    if (manifest.At("version").Int() != 1 || !manifest.At("profile").IsString() || parts.empty())
      return {};
    for (size_t index = 0; index < parts.size(); ++index) {
      const std::string file = parts[index].At("file").String(), data = file + ".data";
      if (file != PartFileName(index, parts[index].At("device").String())) return {};
      files.insert(file);
      // A part names its external data.
      if (is_there(file) && is_there(data) &&
          MapFile(Format("{}/{}", folder, file)).text().find(data) != std::string_view::npos) {
        files.insert(data);
      }
    }
  } catch (const Error&) {
    return {};
  }
  return files;
}

}  // namespace tenon
