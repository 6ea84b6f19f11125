#include "verify/command_judge.h"

#include <llvm/ADT/StringRef.h>

#include <limits>

#include "support/make_error.h"
#include "support/shell.h"

namespace tenon {

Difference JudgeByCommand(const std::string& command, const std::string& path) {
  constexpr size_t kMaxShownBytes = 600;
  const ShellResult result = RunShell(command, path);
  if (result.status == 0) return {};
  const std::string printed =
      llvm::StringRef(result.printed).take_back(kMaxShownBytes).trim().str();
  return {std::numeric_limits<double>::infinity(),
          Format("the command {}{}{}", result.Ending(), printed.empty() ? "" : ": ", printed)};
}

}  // namespace tenon
