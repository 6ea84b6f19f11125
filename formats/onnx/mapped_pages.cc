#include "formats/onnx/mapped_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>

namespace tenon::onnx_format {
namespace {

constexpr size_t kChunkBytes = size_t{8} << 20U;

// The pages stay readable: the next read maps them again from the file.
void DropPages(std::string_view bytes) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  const uintptr_t first = (start + page - 1) / page * page;
  const uintptr_t last = (start + bytes.size()) / page * page;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
}

}  // namespace

std::shared_ptr<const std::byte> ShareMapped(const MappedFile& file, std::string_view bytes) {
  return {reinterpret_cast<const std::byte*>(bytes.data()),
          [mapping = file.data, bytes](const std::byte*) { DropPages(bytes); }};
}

void CopyMapped(std::string_view bytes, std::byte* destination) {
  for (size_t done = 0; done < bytes.size(); done += kChunkBytes) {
    const std::string_view chunk = bytes.substr(done, kChunkBytes);
    std::memcpy(destination + done, chunk.data(), chunk.size());
    DropPages(chunk);
  }
}

}  // namespace tenon::onnx_format
