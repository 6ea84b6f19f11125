#include "api/manifest.h"

#include <llvm/Support/JSON.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "support/errors.h"
#include "support/files.h"
#include "support/job_files.h"
#include "support/json_reader.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr std::string_view kPartPrefix = "part_";

class ManifestWriter {
 public:
  explicit ManifestWriter(llvm::raw_ostream& stream) : json_(stream, /*IndentSize=*/2) {}

  void Write(const std::string& profile, const Graph& graph, const std::vector<PartInfo>& parts) {
    json_.object([&] {
      json_.attribute("version", 1);
      Text("profile", profile);
      List("inputs", graph.input_ports(), [&](const Port& port) { Text(port.name); });
      List("outputs", graph.output_ports(), [&](const Port& port) { Text(port.name); });
      List("parts", parts, [&](const PartInfo& part) { json_.object([&] { Members(part); }); });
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

  void Members(const PartInfo& part) {
    const auto name = [&](const std::string& text) { Text(text); };
    Text("file", part.file);
    Text("device", part.device);
    json_.attribute("nodes", part.nodes);
    List("inputs", part.inputs, name);
    if (!part.optional_inputs.empty()) List("optional_inputs", part.optional_inputs, name);
    List("outputs", part.outputs, name);
    List("assumes", part.assumes, [&](const AssumedRange& range) {
      json_.object([&] {
        Text("tensor", range.tensor);
        Text("node", range.node);
        Text("op", range.op);
        Range("range", range.min, range.max);
        Range("observed", range.observed_min, range.observed_max);
      });
    });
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
  return Format("{}{}_{}.onnx", kPartPrefix, index, SafeFileName(device));
}

std::string ManifestText(const std::string& profile, const Graph& graph,
                         const std::vector<PartInfo>& parts) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  ManifestWriter(stream).Write(profile, graph, parts);
  return text + "\n";
}

std::vector<std::string> ListedParts(const std::string& path) {
  // It is read only to be replaced, which an input may not be.
  const JobFiles::Scope no_job(nullptr);
  std::vector<std::string> files;
  try {
    for (const JsonReader& part : JsonReader::Parse(ReadTextFile(path), path).At("parts").Items()) {
      const std::string file = part.At("file").String();
      if (file.starts_with(kPartPrefix) && file.find('/') == std::string::npos)
        files.push_back(file);
    }
  } catch (const Error&) {
    // No manifest, or another program's: nothing here is tenon's to remove.
  }
  return files;
}

}  // namespace tenon
