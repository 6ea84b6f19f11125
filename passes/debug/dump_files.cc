#include "passes/debug/dump_files.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/xxhash.h>

#include "support/files.h"
#include "support/make_error.h"

namespace tenon {
namespace {

namespace fs = llvm::sys::fs;

bool IsOfKernel(llvm::StringRef name) {
  return name.ends_with(".cl") || name.ends_with(".cu") || name.ends_with(".ptxas");
}

// Its length follows from the name alone. Readers of PNG stop before it.
std::string Seal(llvm::StringRef name, llvm::StringRef contents) {
  const std::string text =
      Format("tenon dump {:016x}", llvm::xxh3_64bits(name) ^ llvm::xxh3_64bits(contents));
  return name.ends_with(".dot") || IsOfKernel(name) ? Format("// {}\n", text)
                                                    : Format("<!-- {} -->\n", text);
}

bool IsSealed(const std::string& path, llvm::StringRef name) {
  if (!name.contains("_ir_") && !name.ends_with(".html") && !IsOfKernel(name)) return false;
  if (fs::get_file_type(path, /*Follow=*/false) != fs::file_type::regular_file) return false;
  // MapFile would make it an input of the job, which could then not be written.
  const auto file = llvm::MemoryBuffer::getFile(path);
  if (!file) return false;
  const llvm::StringRef bytes = (*file)->getBuffer();
  const size_t length = Seal(name, "").size();
  return bytes.size() >= length && bytes.ends_with(Seal(name, bytes.drop_back(length)));
}

}  // namespace

std::string DumpFolder(const PassEnvironment& environment) {
  return environment.debug_dir.empty() ? "." : environment.debug_dir;
}

std::string WriteDump(const std::string& folder, const std::string& name, std::string contents) {
  std::string path = Format("{}/{}", folder, name);
  contents += Seal(name, contents);
  CreateDirectories(folder);
  WriteFile(path, contents, FileRole::kDrawing);
  return path;
}

std::vector<std::string> ListDumps(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code code;
  for (fs::directory_iterator entry(folder, code), end; !code && entry != end;
       entry.increment(code)) {
    const llvm::StringRef name = llvm::sys::path::filename(entry->path());
    if (IsSealed(entry->path(), name)) names.push_back(name.str());
  }
  return names;
}

}  // namespace tenon
