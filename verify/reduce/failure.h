// Tells whether a command has failed in the same way as before.
#pragma once

#include <set>
#include <string>

#include "ir/model.h"
#include "support/shell.h"

namespace tenon::reduce {

// Two runs fail alike if they end alike, and the second prints the first's last line and each of
// its lines that speak of an error. The model's names, numbers and paths do not count.
class Failure {
 public:
  // A `pattern`, if not empty, is an extended regular expression that takes those lines' place.
  // Throws InvalidArgument if it is malformed.
  Failure(const ShellResult& first, const Model& model, std::string pattern);

  bool Recurs(const ShellResult& result) const;

 private:
  std::string Gist(const std::string& line) const;

  int status_;
  bool timed_out_;
  std::string pattern_;
  // The words of the model's names.
  std::set<std::string> names_;
  std::set<std::string> gists_;
};

// "exits with 1: " and the last line that it printed.
std::string Summary(const ShellResult& result);

}  // namespace tenon::reduce
