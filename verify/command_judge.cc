#include "verify/command_judge.h"

#include <algorithm>
#include <cctype>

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

std::string ShellWord(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) || c >= 0x80 ||
           std::string_view("_-+./").find(c) != std::string_view::npos;
  };
  if (std::all_of(text.begin(), text.end(), is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

}  // namespace tenon
