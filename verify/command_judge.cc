#include "verify/command_judge.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Program.h>

#include <limits>
#include <optional>

#include "support/files.h"
#include "support/make_error.h"
#include "verify/scratch_folder.h"

namespace tenon {
namespace {

constexpr size_t kMaxShownBytes = 600;

// With "$1" for each {}, spelt so that it is one word inside either kind of quotes too.
std::string Script(const std::string& command) {
  if (command.find("{}") == std::string::npos) return command + " \"$1\"";
  std::string script;
  char quote = 0;
  for (size_t i = 0; i < command.size(); ++i) {
    const char c = command[i];
    if (command.compare(i, 2, "{}") == 0) {
      script += quote == '"' ? "${1}" : quote == '\'' ? "'\"$1\"'" : "\"$1\"";
      ++i;
      continue;
    }
    script += c;
    if (c == '\\' && quote != '\'' && i + 1 < command.size()) {
      script += command[++i];
    } else if (c == quote) {
      quote = 0;
    } else if (!quote && (c == '"' || c == '\'')) {
      quote = c;
    }
  }
  return script;
}

}  // namespace

Difference JudgeByCommand(const std::string& command, const std::string& path) {
  const ScratchFolder folder;
  const std::string script = Script(command), log = folder / "log";
  const std::optional<llvm::StringRef> redirects[] = {llvm::StringRef(), log, log};
  std::string failure;
  bool not_started = false;
  const int status =
      llvm::sys::ExecuteAndWait("/bin/sh", {"sh", "-c", script, "sh", path}, std::nullopt,
                                redirects, 0, 0, &failure, &not_started);
  if (not_started) throw Unavailable("cannot start /bin/sh: {}", failure);
  if (status == 0) return {};

  const MappedFile output = MapFile(log);
  const std::string printed = llvm::StringRef(output.text()).take_back(kMaxShownBytes).trim().str();
  return {std::numeric_limits<double>::infinity(),
          Format("the command {}{}{}",
                 status > 0 ? Format("exits with {}", status) : Format("fails ({})", failure),
                 printed.empty() ? "" : ": ", printed)};
}

}  // namespace tenon
