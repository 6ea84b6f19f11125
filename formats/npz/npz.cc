#include "formats/npz/npz.h"

#include <zip.h>

#include <array>
#include <deque>
#include <memory>

#include "formats/npz/npy.h"
#include "support/files.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr std::string_view kSuffix = ".npy";
// 1 January 1980, in the archive's own encoding.
constexpr zip_uint16_t kFixedDate = (1 << 5) | 1;
// What an archive may unpack to, beyond its own size.
constexpr uint64_t kMaxGrowth = 2'000'000'000;

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;
using Source = std::unique_ptr<zip_source_t, void (*)(zip_source_t*)>;

// Null if `source` holds no archive. The source stays the caller's.
Archive Open(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (archive) zip_source_keep(source.get());
  return archive;
}

// Reads to the end, or until there are more than `most` bytes. False on an error.
template <typename Handle>
bool ReadAll(zip_int64_t (*read)(Handle*, void*, zip_uint64_t), Handle* handle, std::string& bytes,
             uint64_t most = UINT64_MAX) {
  std::array<char, 1 << 16> chunk;
  zip_int64_t count = 0;
  while (bytes.size() <= most && (count = read(handle, chunk.data(), chunk.size())) > 0)
    bytes.append(chunk.data(), count);
  return count >= 0;
}

// Takes the entry's size from `allowance`. The size that it states is a bound, and reserves
// nothing.
Tensor ReadEntry(zip_t* archive, zip_int64_t index, uint64_t& allowance) {
  zip_stat_t stated;
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> entry(zip_fopen_index(archive, index, 0),
                                                                zip_fclose);
  if (!entry || zip_stat_index(archive, index, 0, &stated) != 0)
    throw InvalidArgument("{}", zip_strerror(archive));
  if (stated.size > allowance) {
    throw ResourceExhausted("the archive unpacks to over {} more than its size",
                            FormatBytes(kMaxGrowth))
        .WithHint("Write it with numpy.savez, which does not compress.");
  }
  allowance -= stated.size;
  std::string bytes;
  if (!ReadAll(zip_fread, entry.get(), bytes, stated.size))
    throw InvalidArgument("{}", zip_file_strerror(entry.get()));
  if (bytes.size() > stated.size) throw InvalidArgument("it is longer than the archive states");
  return DecodeNpy(bytes);
}

}  // namespace

NamedTensors ReadNpz(const std::string& path) {
  const MappedFile file = MapFile(path);
  const Source source(zip_source_buffer_create(file.data.get(), file.size, 0, nullptr),
                      zip_source_free);
  const Archive archive = file.size == 0 ? Archive(nullptr, zip_discard) : Open(source, ZIP_RDONLY);
  if (!archive) {
    throw InvalidArgument("{}: it is not an .npz archive, or is cut short", path)
        .WithHint("Write it with numpy.savez(path, **{input_name: array}).");
  }
  NamedTensors arrays;
  uint64_t allowance = file.size + kMaxGrowth;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    std::string name = zip_get_name(archive.get(), index, ZIP_FL_ENC_RAW);
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    try {
      arrays[name] = ReadEntry(archive.get(), index, allowance);
    } catch (const Error& error) {
      throw error.At(Format("{}: array '{}'", path, name));
    }
  }
  return arrays;
}

void WriteNpz(const std::string& path, const NamedTensors& arrays) {
  // libzip writes nothing for an empty archive, which is an end record of zeros.
  if (arrays.empty()) return WriteFile(path, "PK\5\6" + std::string(18, '\0'));
  const Source memory(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  Archive archive = Open(memory, ZIP_TRUNCATE);
  TENON_CHECK(archive);
  const auto check = [&](bool succeeded) {
    if (!succeeded) throw External("cannot write '{}': {}", path, zip_strerror(archive.get()));
  };
  std::deque<std::string> entries;
  for (const auto& [name, tensor] : arrays) {
    const std::string& bytes = entries.emplace_back(EncodeNpy(tensor));
    zip_source_t* entry = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const zip_int64_t index =
        zip_file_add(archive.get(), Format("{}{}", name, kSuffix).c_str(), entry, ZIP_FL_ENC_GUESS);
    if (index < 0) zip_source_free(entry);
    check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
          zip_file_set_dostime(archive.get(), index, 0, kFixedDate, 0) == 0);
  }
  check(zip_close(archive.get()) == 0);
  (void)archive.release();

  std::string bytes;
  TENON_CHECK(zip_source_open(memory.get()) == 0 && ReadAll(zip_source_read, memory.get(), bytes));
  zip_source_close(memory.get());
  WriteFile(path, bytes);
}

}  // namespace tenon
