#include "analysis/model_format.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include "support/make_error.h"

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
  // The model's own name counts for more than that of its weights.
  const llvm::StringRef name = llvm::sys::path::filename(path);
  if (extension == ".pdmodel" || extension == ".json" || name == "__model__" ||
      llvm::sys::fs::is_directory(path)) {
    return ModelFormat::kPaddle;
  }
  // Apollo ships nets as deploy.pt, with their weights in deploy.model. Browsers add ".txt".
  const std::string& weights = job.settings.weights;
  if (extension == ".prototxt" || extension == ".pt" ||
      name.ends_with_insensitive(".prototxt.txt") || ExtensionOf(weights) == ".caffemodel" ||
      (!weights.empty() && (extension == ".txt" || extension == ".proto"))) {
    return ModelFormat::kCaffe;
  }
  // Paddle 1.x models often come as the two files "model" and "params".
  const bool has_params =
      name == "model" &&
      llvm::sys::fs::exists(path.substr(0, path.size() - name.size()) + "params");
  return has_params || !weights.empty() ? ModelFormat::kPaddle : ModelFormat::kOnnx;
}

}  // namespace tenon
