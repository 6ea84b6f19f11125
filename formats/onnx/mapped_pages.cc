#include "formats/onnx/mapped_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <map>
#include <mutex>

#include "support/fork.h"
#include "support/job_files.h"

namespace tenon::onnx_format {
namespace {

constexpr size_t kPieceBytes = size_t{4} << 20U;

uintptr_t Address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// The address ranges that are backed by a file. Dropping any other page would lose its contents.
class FileBackedRanges {
 public:
  static FileBackedRanges& OfProcess() {
    static auto* ranges = new FileBackedRanges;
    return *ranges;
  }

  void Add(std::string_view range) {
    const std::scoped_lock lock(mutex_);
    start_by_end_[Address(range.end())] = Address(range.data());
  }
  void Remove(std::string_view range) {
    const std::scoped_lock lock(mutex_);
    start_by_end_.erase(Address(range.end()));
  }
  bool Contains(std::string_view bytes) {
    const std::scoped_lock lock(mutex_);
    const auto found = start_by_end_.lower_bound(Address(bytes.end()));
    return found != start_by_end_.end() && found->second <= Address(bytes.data());
  }

 private:
  ForkSafeMutex mutex_;
  std::map<uintptr_t, uintptr_t> start_by_end_;
};

void DropPages(std::string_view bytes) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const uintptr_t first = (Address(bytes.data()) + page - 1) / page * page;
  const uintptr_t last = Address(bytes.end()) / page * page;
  if (first < last && FileBackedRanges::OfProcess().Contains(bytes)) {
    madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
  }
}

}  // namespace

MappedFile MapWeights(const std::string& path) {
  MappedFile file = MapFile(path);
  if (!file.file_backed) return file;
  FileBackedRanges::OfProcess().Add(file.text());
  const auto release = [file](const std::byte*) {
    FileBackedRanges::OfProcess().Remove(file.text());
  };
  return {{file.data.get(), release}, file.size, file.file_backed};
}

bool MayShare(const MappedFile& file) {
  return !file.file_backed || (JobFiles::Current() && JobFiles::Current()->borrows());
}

std::shared_ptr<const std::byte> ShareMapped(const MappedFile& file, std::string_view bytes) {
  return {reinterpret_cast<const std::byte*>(bytes.data()),
          [mapping = file.data, bytes](const std::byte*) { DropPages(bytes); }};
}

void Stream(std::string_view bytes, const std::function<void(std::string_view)>& consume) {
  for (size_t done = 0; done < bytes.size(); done += kPieceBytes) {
    const std::string_view piece = bytes.substr(done, kPieceBytes);
    consume(piece);
    DropPages(piece);
  }
}

}  // namespace tenon::onnx_format
