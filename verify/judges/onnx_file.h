// Runs ONNX files on ONNX Runtime's CPU provider, with its optimisations off.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/job.h"
#include "verify/oracle.h"

namespace tenon {

struct OnnxFile {
  // Of an `.onnx` or `.onnxtxt` file; unused if there are bytes.
  std::string path;
  std::shared_ptr<const std::string> bytes = {};
};

// See CutOnnxBytes.
struct FileInterface {
  std::map<std::string, DType> inputs;
  std::vector<std::string> outputs;

  bool operator==(const FileInterface&) const = default;
};

FileInterface InterfaceOf(const Graph& graph);

// Runs the file that `model` was read from, or a cut of it. Throws if ONNX Runtime refuses it.
Oracle::Candidate LoadFile(const Job& job, const Model& model, const OnnxFile& file,
                           const std::optional<FileInterface>& cut = {});

// Gives, by name, what stands for the random results of a model on these inputs. A file that is
// cut there and fed these has the same draws. Throws Unimplemented if some have no name.
std::function<NamedTensors(const NamedTensors&)> LoadDraws(const Job& job,
                                                           const PinnedModel& pinned);

// Runs the file that `pinned` was read from, with the same draws.
Oracle::Candidate LoadPinnedFile(const Job& job, const std::string& path,
                                 const PinnedModel& pinned);

// Whether ONNX Runtime's products of uint8 and int8 overflow 16 bits here, as they do on x86
// without VNNI, and the model has such a product.
bool SaturatesProducts(const Job& job, const Model& model);

// Exports each model that it is given. It shows no values to an observer.
ModelRunner ExportingRunner(const Job& job);

}  // namespace tenon
