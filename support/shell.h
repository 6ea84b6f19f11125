// Runs a user's command on files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenon {

// In a command, these stand for the path that it reads and the one that it writes.
inline constexpr std::string_view kInputPlaceholder = "{}";
inline constexpr std::string_view kOutputPlaceholder = "{out}";

struct ShellResult {
  // As a shell gives it: 128 more than the number of a signal that ended the command.
  int status = 0;
  bool timed_out = false;
  // The last 64 KB of its standard output and error.
  std::string printed = {};

  // "exits with 4", "dies of signal 11".
  std::string Ending() const;
};

// Runs `command` in /bin/sh, with no standard input. A placeholder may be quoted or not. Without
// one for the input, that path is appended; without an `output`, its placeholder is plain text. The
// shell is given the paths as arguments, so no character in them is special.
// The command and all that it has started are killed after `seconds`, unless that is 0, when this
// process dies, and when ThrowIfInterrupted throws.
ShellResult RunShell(const std::string& command, const std::string& input,
                     const std::string& output = {}, int64_t seconds = 0);

}  // namespace tenon
