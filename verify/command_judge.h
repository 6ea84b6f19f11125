#pragma once

#include <string>

#include "verify/tensor_difference.h"

namespace tenon {

// Runs a shell command on a file. Unless it exits with 0, the problem is its status and the last of
// what it printed. Each {} in `command` stands for the path, quoted or not; without one, the path
// is appended. The shell is given the path as an argument, so no character in it is special.
Difference JudgeByCommand(const std::string& command, const std::string& path);

// `text` as one word of a command.
std::string ShellWord(const std::string& text);

}  // namespace tenon
