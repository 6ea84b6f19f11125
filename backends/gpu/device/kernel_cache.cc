// An entry is a file named by the hash of the toolchain and the source. It holds the hash of its
// name and the binary, then the binary; so one that is cut short, altered or renamed is not
// believed.
#include "backends/gpu/device/kernel_cache.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/Path.h>

#include <chrono>
#include <cstdlib>
#include <utility>

#include "support/files.h"
#include "support/job_files.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr size_t kHashLength = 2 * LLVM_BLAKE3_OUT_LEN;
// pruneCache knows entries by this prefix, and leaves the folder's other files alone.
constexpr const char* kEntryPrefix = "llvmcache-";
// There is no limit in bytes: to apply one pruneCache measures the disk, and it ends the process
// if the folder is deleted meanwhile.
constexpr llvm::CachePruningPolicy kPruning = {.Expiration = std::chrono::days(30),
                                               .MaxSizePercentageOfAvailableSpace = 0,
                                               .MaxSizeFiles = 20'000};

std::string HashOf(std::string_view head, std::string_view rest) {
  llvm::BLAKE3 hasher;
  hasher.update(Format("{}:{}", head.size(), head));
  hasher.update(llvm::StringRef(rest));
  return llvm::toHex(hasher.final(), /*LowerCase=*/true);
}

}  // namespace

std::string KernelCache::DefaultFolder() {
  if (const char* folder = std::getenv("TENON_KERNEL_CACHE")) return folder;
  llvm::SmallString<128> folder;
  if (!llvm::sys::path::cache_directory(folder)) return "";
  llvm::sys::path::append(folder, "tenon", "kernels");
  return std::string(folder);
}

KernelCache::KernelCache(std::string toolchain, std::string folder)
    : toolchain_(std::move(toolchain)), folder_(std::move(folder)) {}

std::string KernelCache::KeyOf(std::string_view source) const {
  return kEntryPrefix + HashOf(toolchain_, source);
}

std::optional<std::string> KernelCache::Find(std::string_view source) const {
  if (folder_.empty()) return std::nullopt;
  const std::string key = KeyOf(source);
  const JobFiles::Scope no_job(nullptr);
  try {
    const MappedFile file = MapFile(folder_ + "/" + key);
    if (file.size < kHashLength) return std::nullopt;
    const std::string_view binary = file.text().substr(kHashLength);
    if (file.text().starts_with(HashOf(key, binary))) return std::string(binary);
  } catch (const Error&) {
    // As good as none.
  }
  return std::nullopt;
}

void KernelCache::Store(std::string_view source, std::string_view binary) const {
  if (folder_.empty()) return;
  const std::string key = KeyOf(source);
  const JobFiles::Scope no_job(nullptr);
  try {
    CreateDirectories(folder_);
    WriteFile(folder_ + "/" + key, HashOf(key, binary).append(binary));
  } catch (const Error&) {
    // The next process compiles it again.
  }
  llvm::pruneCache(folder_, kPruning);
}

}  // namespace tenon
