// JUnit's XML, which build servers show as a table of tests.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenon::cli {

struct JUnitCase {
  enum class Outcome : std::uint8_t { kPassed, kFailure, kError };

  std::string name;
  double seconds = 0;
  Outcome outcome = Outcome::kPassed;
  // Unless it passed: the kind of fault, and the details, whose first line is a summary.
  std::string type = {};
  std::string details = {};
};

std::string JUnitXml(const std::string& suite, const std::vector<JUnitCase>& cases);

}  // namespace tenon::cli
