// Compiled kernels, kept on disk between processes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tenon {

// Any number of threads and processes may share a folder. No failure of the disk is an error: it
// only costs a compilation.
class KernelCache {
 public:
  // TENON_KERNEL_CACHE if that is set, else tenon/kernels in the user's cache folder. Empty if
  // there is none, which turns the cache off.
  static std::string DefaultFolder();

  // `toolchain` is all that a binary depends on but its source: the device, the compiler's version
  // and its options.
  explicit KernelCache(std::string toolchain, std::string folder = DefaultFolder());

  // Empty if there is no entry, or it is damaged.
  std::optional<std::string> Find(std::string_view source) const;
  // Now and then this also removes the entries that have gone unused for longest.
  void Store(std::string_view source, std::string_view binary) const;

 private:
  std::string KeyOf(std::string_view source) const;

  std::string toolchain_;
  std::string folder_;
};

}  // namespace tenon
