#include "api/manifest.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/JSON.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/errors.h"
#include "support/files.h"
#include "support/job_files.h"
#include "support/json_reader.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr double kOpenEnd = std::numeric_limits<double>::infinity();

class ManifestWriter {
 public:
  explicit ManifestWriter(llvm::raw_ostream& stream) : json_(stream, /*IndentSize=*/2) {}

  void Write(const Profile& profile, const Graph& graph, const std::vector<PartInfo>& parts) {
    json_.object([&] {
      json_.attribute("version", 1);
      Text("profile", profile.name);
      if (IsFloat(profile.float_type))
        Text("float_type", std::string(ToString(profile.float_type)));
      List("inputs", graph.input_ports(), [&](const Port& port) { Text(port.name); });
      List("outputs", graph.output_ports(), [&](const Port& port) { Text(port.name); });
      List("parts", parts, [&](const PartInfo& part) { json_.object([&] { Members(part); }); });
    });
  }

  void Write(const std::vector<AssumedRange>& ranges) {
    json_.array([&] {
      for (const AssumedRange& range : ranges) json_.object([&] { Members(range); });
    });
  }

 private:
  static std::string Utf8(const std::string& text) {
    return llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text);
  }
  void Text(const std::string& text) { json_.value(Utf8(text)); }
  void Text(const char* key, const std::string& text) { json_.attribute(key, Utf8(text)); }

  // An open end is null.
  void Range(const char* key, double low, double high) {
    json_.attributeArray(key, [&] {
      for (const double end : {low, high})
        json_.rawValue(std::isfinite(end) ? Format("{}", end) : "null");
    });
  }

  template <typename Items, typename WriteItem>
  void List(const char* key, const Items& items, WriteItem write) {
    json_.attributeArray(key, [&] { std::ranges::for_each(items, write); });
  }

  void Members(const AssumedRange& range) {
    Text("tensor", range.tensor);
    Text("node", range.node);
    Text("op", range.op);
    Range("range", range.min, range.max);
    if (!range.where.empty()) {
      json_.attributeObject("where", [&] {
        Text("tensor", range.where);
        Range("magnitude", range.where_min, range.where_below);
      });
    }
    if (range.is_observed) {
      Range("observed", range.observed_min, range.observed_max);
    } else {
      Range("observed", -kOpenEnd, kOpenEnd);
    }
    if (!range.reason.empty()) Text("reason", range.reason);
  }

  void Members(const PartInfo& part) {
    const auto name = [&](const std::string& text) { Text(text); };
    Text("file", part.file);
    Text("device", part.device);
    json_.attribute("nodes", part.nodes);
    List("inputs", part.inputs, name);
    if (!part.optional_inputs.empty()) List("optional_inputs", part.optional_inputs, name);
    List("outputs", part.outputs, name);
    json_.attributeBegin("assumes");
    Write(part.assumes);
    json_.attributeEnd();
    if (part.why.empty()) return;
    List("why", part.why, [&](const PartInfo::HostNode& node) {
      json_.object([&] {
        Text("node", node.name);
        Text("op", node.op);
        Text("reason", node.reason);
      });
    });
  }

  llvm::json::OStream json_;
};

}  // namespace

std::string PartFileName(size_t index, const std::string& device) {
  return Format("part_{}_{}.onnx", index, SafeFileName(device));
}

std::string ManifestText(const Profile& profile, const Graph& graph,
                         const std::vector<PartInfo>& parts) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  ManifestWriter(stream).Write(profile, graph, parts);
  return text + "\n";
}

std::string AssumptionsJson(const std::vector<AssumedRange>& ranges) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  ManifestWriter(stream).Write(ranges);
  return text;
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
