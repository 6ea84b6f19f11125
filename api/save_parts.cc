#include "api/save_parts.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include "analysis/checks/scratch_folder.h"
#include "api/manifest.h"
#include "support/errors.h"
#include "support/files.h"

namespace tenon {

namespace fs = llvm::sys::fs;

void SaveParts(const std::string& folder, const std::vector<PartInfo>& parts,
               const std::string& manifest_text,
               const std::function<void(size_t index, const std::string& path)>& write,
               const std::function<void(const std::vector<std::string>&)>& inspect) {
  if (folder.empty() || (fs::exists(folder) && !fs::is_directory(folder)))
    throw InvalidArgument("cannot write the parts to '{}': it is not a folder", folder);
  const auto inside = [&](std::string_view name) { return Format("{}/{}", folder, name); };
  // In the nearest folder that exists, so that a failure leaves no new one behind.
  llvm::StringRef home = folder;
  while (!home.empty() && !fs::exists(home)) home = llvm::sys::path::parent_path(home);
  const ScratchFolder staging(Format("{}/.parts", home.empty() ? "." : home.str()));
  std::vector<std::string> staged;
  for (size_t index = 0; index < parts.size(); ++index)
    write(index, staged.emplace_back(staging / parts[index].file));
  if (inspect) inspect(staged);

  // The manifest goes first and comes last, so that it never lists a mixture of two runs.
  CreateDirectories(folder);
  const std::string manifest = inside("manifest.json");
  const std::vector<std::string> earlier = ListedParts(manifest);
  if (const std::error_code code = fs::remove(manifest)) throw FileError(code, "write", manifest);
  for (const char* suffix : {".data", ""}) {
    for (const std::string& file : earlier) (void)fs::remove(inside(file + suffix));
    for (const PartInfo& part : parts) {
      const std::string from = staging / (part.file + suffix), to = inside(part.file + suffix);
      if (!fs::exists(from)) continue;
      if (const std::error_code code = fs::rename(from, to)) throw FileError(code, "write", to);
    }
  }
  WriteFile(manifest, manifest_text);
}

}  // namespace tenon
