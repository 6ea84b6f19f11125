#include "formats/onnx/import.h"

#include <llvm/ADT/StringRef.h>

#include <utility>

#include "formats/onnx/codec.h"
#include "formats/onnx/graph_reader.h"
#include "formats/onnx/mapped_pages.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/protos.h"
#include "formats/onnx/standard.h"
#include "support/files.h"
#include "support/job_files.h"
#include "support/make_error.h"

namespace tenon {
namespace {

using onnx_format::kNewestOpset;

// The first IR version in which a model names its operator sets.
constexpr int64_t kIrVersionWithOpsets = 3;

void CheckVersions(onnx_format::ModelProto& proto) {
  if (proto.opsets.empty() && proto.ir_version >= kIrVersionWithOpsets) {
    throw InvalidArgument("the model imports no operator set, so it may be cut short");
  }
  if (proto.ir_version <= 0) throw InvalidArgument("the model has no IR version");
  if (proto.opsets.empty()) proto.opsets[""] = 1;
  const auto standard = proto.opsets.find("");
  if (standard == proto.opsets.end()) return;
  if (standard->second < 1) throw InvalidArgument("there is no opset {}", standard->second);
  if (standard->second > kNewestOpset) {
    throw Unimplemented("the model is of opset {}, and the newest that tenon knows is {}",
                        standard->second, kNewestOpset);
  }
}

// ONNX Runtime takes a domain that it knows to be imported, at its newest version, if the model
// does not say otherwise.
void ImportKnownDomains(onnx_format::ModelProto& proto) {
  constexpr std::pair<std::string_view, int64_t> kKnown[] = {{"", kNewestOpset},
                                                             {"ai.onnx.ml", 5},
                                                             {"com.microsoft", 1},
                                                             {"com.microsoft.nchwc", 1},
                                                             {"ai.onnx.preview", 1},
                                                             {"ai.onnx.preview.training", 1},
                                                             {"com.microsoft.experimental", 1}};
  for (const onnx_format::NodeProto* node : AllNodes(proto.graph)) {
    for (const auto& [domain, version] : kKnown) {
      if (node->domain == domain) proto.opsets.try_emplace(std::string(domain), version);
    }
  }
}

// `file` is the mapping of `path`, and holds `bytes` unless they were parsed from text.
std::unique_ptr<Model> Import(std::string_view bytes, std::shared_ptr<const OpRegistry> ops,
                              const std::string& path = {}, const MappedFile& file = {}) {
  if (bytes.empty()) throw InvalidArgument("it is empty");
  onnx_format::ModelProto proto = onnx_format::ParseModel(bytes);
  CheckVersions(proto);
  ImportKnownDomains(proto);
  ops = onnx_format::DefineOperators(proto, path, std::move(ops));
  return onnx_format::ReadModel(proto, onnx_format::TensorReader(path, file), std::move(ops));
}

}  // namespace

std::unique_ptr<Model> ImportOnnx(const std::string& path, std::shared_ptr<const OpRegistry> ops) {
  const MappedFile file = onnx_format::MapWeights(path);
  const bool is_text = llvm::StringRef(path).ends_with_insensitive(".onnxtxt");
  if (JobFiles::Current() && !is_text) JobFiles::Current()->MarkOnnxModel(path);
  const std::string text = is_text ? ReadTextFile(path) : "";
  try {
    if (!text.empty()) return Import(onnx_format::ParseModelText(text), std::move(ops), path);
    return Import(file.text(), std::move(ops), path, file);
  } catch (const Error& error) {
    throw error.At(Format("cannot read '{}'", path));
  }
}

std::unique_ptr<Model> ImportOnnxBytes(std::string_view bytes,
                                       std::shared_ptr<const OpRegistry> ops) {
  try {
    RefuseLfsPointer(bytes);
    return Import(bytes, std::move(ops));
  } catch (const Error& error) {
    throw error.At("cannot read the model");
  }
}

std::unique_ptr<Model> ImportOnnxText(std::string_view text,
                                      std::shared_ptr<const OpRegistry> ops) {
  return Import(onnx_format::ParseModelText(text), std::move(ops));
}

Type DeclaredOnnxType(const Value& value) {
  if (!value.carried()) return {};
  return onnx_format::DecodeType(onnx_format::ParseValueInfo(*value.carried()).type);
}

}  // namespace tenon
