#include "backends/accelerator/save_parts.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <list>
#include <set>

#include "backends/accelerator/manifest.h"
#include "support/files.h"
#include "support/interrupts.h"
#include "support/job_files.h"
#include "support/make_error.h"
#include "verify/scratch_folder.h"

namespace tenon {

namespace {

namespace fs = llvm::sys::fs;

FileRole RoleOf(const std::string& path) {
  return path.ends_with(".data") ? FileRole::kExternalData : FileRole::kModel;
}

void ExpectReplaceable(const std::string& folder, const std::string& file,
                       const std::set<std::string>& earlier) {
  const std::string path = Format("{}/{}", folder, file);
  if (earlier.contains(file) || !(fs::exists(path) || fs::is_symlink_file(path))) return;
  throw AlreadyExists("'{}' is in the way, and no earlier `partition` wrote it", path)
      .WithHint("Move it, or write the parts to another folder.");
}

// Those that it may have, the part itself last.
std::vector<std::string> FilesOf(const PartInfo& part) {
  std::vector<std::string> files = {part.file + ".data", part.file};
  if (!part.compiled.empty()) files.insert(files.begin(), part.compiled);
  return files;
}

}  // namespace

void ExpectFolderForParts(const std::string& folder) {
  if (folder.empty() || (fs::exists(folder) && !fs::is_directory(folder)))
    throw InvalidArgument("cannot write the parts to '{}': it is not a folder", folder);
  ExpectReplaceable(folder, kManifestName, FilesOfEarlierRun(folder));
}

void SaveParts(const std::string& folder, const std::vector<PartInfo>& parts,
               const std::string& manifest_text,
               const std::function<void(size_t index, const std::string& path)>& write,
               const std::function<void(const std::vector<std::string>&)>& inspect) {
  ExpectFolderForParts(folder);
  const auto inside = [&](std::string_view name) { return Format("{}/{}", folder, name); };
  const std::set<std::string> earlier = FilesOfEarlierRun(folder);

  // In the nearest folder that exists, so that a failure leaves no new one behind.
  llvm::StringRef home = folder;
  while (!home.empty() && !fs::exists(home)) home = llvm::sys::path::parent_path(home);
  const ScratchFolder staging(Format("{}/.parts", home.empty() ? "." : home.str()));
  std::vector<std::string> staged;
  for (size_t index = 0; index < parts.size(); ++index)
    write(index, staged.emplace_back(staging / parts[index].file));
  for (const PartInfo& part : parts) {
    for (const std::string& file : FilesOf(part)) {
      if (fs::exists(staging / file)) ExpectReplaceable(folder, file, earlier);
    }
  }
  if (inspect) inspect(staged);

  const std::string manifest = inside(kManifestName);
  std::set<std::string> stale;
  for (const std::string& file : earlier) {
    if (file != kManifestName) stale.insert(inside(file));
  }
  for (const std::string& path : stale) JobFiles::Current()->AddOutput(path, RoleOf(path));

  const InterruptsHeld held;
  CreateDirectories(folder);
  std::list<AtomicFile> files;
  for (const PartInfo& part : parts) {
    for (const std::string& name : FilesOf(part)) {
      const std::string from = staging / name, to = inside(name);
      if (!fs::exists(from)) continue;
      AtomicFile& file = files.emplace_back(to, RoleOf(to), /*like=*/inside(part.file));
      file.Write(MapFile(from).text());
      file.Close();
      (void)fs::remove(from);
      stale.erase(to);
    }
  }
  files.emplace_back(manifest).Write(manifest_text);
  files.back().Close();

  // The manifest goes first and comes last, so that it never lists a mixture of two runs.
  JobFiles::Current()->ExpectBorrowedUnchanged();
  if (const Location old = Locate(manifest); !old.is_stream) (void)fs::remove(old.path);
  for (const std::string& path : stale) (void)fs::remove(path);
  std::vector<AtomicFile*> in_order;
  for (AtomicFile& file : files) in_order.push_back(&file);
  AtomicFile::CommitTogether(in_order);
}

}  // namespace tenon
