#include "analysis/model_format.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

namespace tenon {

ModelFormat FormatOf(const std::string& path) {
  const std::string extension = llvm::sys::path::extension(path).lower();
  if (extension == ".prototxt" || extension == ".pt") return ModelFormat::kCaffe;
  const llvm::StringRef name = llvm::sys::path::filename(path);
  const bool paddle = extension == ".pdmodel" || extension == ".json" || name == "__model__" ||
                      name == "model" || llvm::sys::fs::is_directory(path);
  return paddle ? ModelFormat::kPaddle : ModelFormat::kOnnx;
}

}  // namespace tenon
