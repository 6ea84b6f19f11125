#include "analysis/model_format.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include "support/errors.h"

namespace tenon {
namespace {

std::string ExtensionOf(const std::string& path) {
  return llvm::sys::path::extension(path).lower();
}

}  // namespace

ModelFormat FormatOf(const Job& job) {
  if (job.model_bytes) return job.weight_bytes ? ModelFormat::kPaddle : ModelFormat::kOnnx;
  const std::string& path = job.model_path;
  const std::string extension = ExtensionOf(path);
  if (extension == ".onnx" || extension == ".onnxtxt") return ModelFormat::kOnnx;
  if (extension == ".caffemodel" || extension == ".pdiparams" || extension == ".pdparams") {
    throw InvalidArgument("{}: this file holds a model's weights, not its graph", path)
        .WithHint(
            "Give the .prototxt, .pdmodel or .json file as the model, and this one as --weights.");
  }
  // Apollo ships nets as deploy.pt, with their weights in deploy.model.
  if (extension == ".prototxt" || extension == ".pt" ||
      ExtensionOf(job.settings.weights) == ".caffemodel") {
    return ModelFormat::kCaffe;
  }
  // Paddle 1.x models often come as the two files "model" and "params".
  const llvm::StringRef name = llvm::sys::path::filename(path);
  const bool has_params =
      name == "model" &&
      llvm::sys::fs::exists(path.substr(0, path.size() - name.size()) + "params");
  const bool paddle = has_params || extension == ".pdmodel" || extension == ".json" ||
                      name == "__model__" || llvm::sys::fs::is_directory(path) ||
                      !job.settings.weights.empty();
  return paddle ? ModelFormat::kPaddle : ModelFormat::kOnnx;
}

}  // namespace tenon
