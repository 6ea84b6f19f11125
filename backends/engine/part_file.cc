#include "backends/engine/part_file.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/FileSystem.h>

#include "formats/onnx/export.h"
#include "support/files.h"
#include "support/job_files.h"
#include "support/make_error.h"

namespace tenon {

PartFile::PartFile(const Model& part) {
  constexpr size_t kMaxBytesInMemory = size_t{64} << 20;
  size_t weights = 0;
  for (const Value* constant : part.Constants()) weights += constant->constant()->byte_size();
  if (weights <= kMaxBytesInMemory) {
    bytes_ = ExportOnnxBytes(part);
    return;
  }
  const JobFiles::Scope no_job(nullptr);
  folder_.emplace();
  ExportOnnx(part, path(), {.external_data = true});
}

std::string PartFile::Hash(const std::string& context) const {
  llvm::BLAKE3 hasher;
  hasher.update(Format("{}:{}", context.size(), context));
  hasher.update(bytes_);
  const JobFiles::Scope no_job(nullptr);
  for (const char* suffix : {"", ".data"}) {
    if (folder_ && llvm::sys::fs::exists(path() + suffix))
      hasher.update(llvm::StringRef(MapFile(path() + suffix).text()));
  }
  return llvm::toHex(hasher.final<16>(), /*LowerCase=*/true);
}

}  // namespace tenon
