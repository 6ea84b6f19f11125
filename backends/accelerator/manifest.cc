#include "backends/accelerator/manifest.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "support/files.h"
#include "support/job_files.h"
#include "support/json_reader.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t kFormatVersion = 1;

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
  if (!part.compiled.empty()) entry["compiled"] = part.compiled;
  entry["inputs"] = part.inputs;
  if (!part.optional_inputs.empty()) entry["optional_inputs"] = part.optional_inputs;
  entry["outputs"] = part.outputs;
  entry["assumes"] = Entries(part.assumes);
  for (const PartInfo::HostNode& node : part.why)
    entry["why"].push_back({{"node", node.name}, {"op", node.op}, {"reason", node.reason}});
  return entry;
}

Json Entry(const CompilerRecord& compiler) {
  Json entry = {{"runs", compiler.runs}, {"refusals", Json::array()}};
  for (const auto& [node, op, outcome, words] : compiler.refusals)
    entry["refusals"].push_back(
        {{"node", node}, {"op", op}, {"outcome", outcome}, {"words", words}});
  return entry;
}

void ReadRange(const JsonReader& json, double& low, double& high) {
  constexpr double kOpen = std::numeric_limits<double>::infinity();
  const std::vector<JsonReader> ends = json.Items();
  if (ends.size() != 2) throw json.Invalid("a range has two ends");
  low = ends[0].Text() == "null" ? -kOpen : ends[0].Number();
  high = ends[1].Text() == "null" ? kOpen : ends[1].Number();
}

AssumedRange ReadAssumption(const JsonReader& json) {
  AssumedRange range = {json.At("tensor").String(), json.At("node").String(),
                        json.At("op").String()};
  range.is_observed = false;
  ReadRange(json.At("range"), range.min, range.max);
  if (const auto reason = json.Find("reason")) range.reason = reason->String();
  if (const auto where = json.Find("where")) {
    range.where = where->At("tensor").String();
    ReadRange(where->At("magnitude"), range.where_min, range.where_below);
  }
  return range;
}

PartInfo ReadPart(const JsonReader& json, const std::string& profile) {
  const auto items = [&](const char* key) {
    return json.Find(key) ? json.At(key).Items() : std::vector<JsonReader>();
  };
  PartInfo part = {json.At("file").String(), json.At("device").String()};
  if (part.file.empty() || part.file.find('/') != std::string::npos)
    throw json.At("file").Invalid("a part lies in the folder of its manifest");
  if (part.device != kHost && part.device != profile)
    throw json.At("device").Invalid(Format("expected '{}' or '{}'", kHost, profile));
  if (const auto compiled = json.Find("compiled")) part.compiled = compiled->String();
  for (const JsonReader& range : items("assumes")) part.assumes.push_back(ReadAssumption(range));
  for (const JsonReader& node : items("why"))
    part.why.push_back(
        {node.At("node").String(), node.At("op").String(), node.At("reason").String()});
  return part;
}

bool HoldsPaddleModel(const std::string& folder) {
  std::error_code error;
  for (llvm::sys::fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string& path = entry->path();
    if (path.ends_with(".pdmodel") || path.ends_with(".pdiparams") || path.ends_with("/__model__"))
      return true;
  }
  return false;
}

}  // namespace

std::string Manifest::PathOf(const std::string& file) const {
  return path.substr(0, path.rfind('/') + 1) + file;
}

std::string PartFileName(size_t index, const std::string& device) {
  return Format("part_{}_{}.onnx", index, SafeFileName(device));
}

std::string CompiledFileName(const std::string& part_file) {
  return part_file.substr(0, part_file.rfind('.')) + ".bin";
}

PartInfo DescribePart(const PartModel& part, size_t index, const Profile& profile) {
  const Graph& graph = part.model->graph();
  const std::string device(part.device_opset != 0 ? profile.name : kHost);
  PartInfo info = {PartFileName(index, device), device, graph.node_count()};
  for (const Port& port : graph.input_ports())
    (port.default_value.defined() ? info.optional_inputs : info.inputs).push_back(port.name);
  for (const Port& port : graph.output_ports()) info.outputs.push_back(port.name);
  info.assumes = part.assumptions;
  if (part.compiled) info.compiled = CompiledFileName(info.file);
  for (const Node& node : graph.nodes()) {
    if (IsOnHost(node))
      info.why.push_back({node.source_name(), ListedName(node), std::string(WhyOnHost(node))});
  }
  return info;
}

std::string ManifestText(const Profile& profile, const Graph& graph,
                         const std::vector<PartInfo>& parts, const CompilerRecord& compiler) {
  Json json = {{"version", kFormatVersion}, {"profile", profile.name}};
  if (IsFloat(profile.float_type)) json["float_type"] = std::string(ToString(profile.float_type));
  for (const char* list : {"inputs", "outputs", "parts"}) json[list] = Json::array();
  for (const Port& port : graph.input_ports()) json["inputs"].push_back(port.name);
  for (const Port& port : graph.output_ports()) json["outputs"].push_back(port.name);
  for (const PartInfo& part : parts) json["parts"].push_back(Entry(part));
  if (compiler.runs > 0) json["compiler"] = Entry(compiler);
  return Text(json) + "\n";
}

std::string FindManifest(const std::string& path) {
  if (llvm::sys::path::filename(path) == kManifestName) return path;
  const std::string inside = Format("{}/{}", llvm::StringRef(path).rtrim('/').str(), kManifestName);
  return !path.empty() && llvm::sys::fs::exists(inside) && !HoldsPaddleModel(path) ? inside : "";
}

Manifest ReadManifest(const std::string& path) {
  const JsonReader json = JsonReader::Parse(ReadTextFile(path), path);
  json.At("version").Int(kFormatVersion, kFormatVersion);
  Manifest manifest = {path, json.At("profile").String()};
  if (const auto type = json.Find("float_type")) {
    manifest.float_type = ParseDType(type->String()).value_or(DType::kUnknown);
    if (!IsFloat(manifest.float_type)) throw type->Invalid("expected a float type");
  }
  manifest.inputs = json.At("inputs").Strings();
  manifest.outputs = json.At("outputs").Strings();
  for (const JsonReader& part : json.At("parts").Items())
    manifest.parts.push_back(ReadPart(part, manifest.profile));
  if (manifest.parts.empty()) throw json.At("parts").Invalid("the list is empty");
  return manifest;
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
    const std::vector<PartInfo> parts = ReadManifest(Format("{}/{}", folder, kManifestName)).parts;
    for (size_t index = 0; index < parts.size(); ++index) {
      const std::string &file = parts[index].file, data = file + ".data";
      if (file != PartFileName(index, parts[index].device)) return {};
      files.insert(file);
      if (parts[index].compiled == CompiledFileName(file)) files.insert(parts[index].compiled);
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
