#include "cli/junit.h"

#include <algorithm>

#include "cli/listing.h"
#include "support/make_error.h"
#include "viz/dot.h"

namespace tenon::cli {

std::string JUnitXml(const std::string& suite, const std::vector<JUnitCase>& cases) {
  using Outcome = JUnitCase::Outcome;
  std::string body;
  double seconds = 0;
  for (const JUnitCase& test : cases) {
    seconds += test.seconds;
    body += Format(R"(    <testcase classname="{}" name="{}" time="{:.3f}">)", EscapeMarkup(suite),
                   EscapeMarkup(test.name), test.seconds);
    if (test.outcome != Outcome::kPassed) {
      std::string details;
      for (const std::string& line : Lines(test.details)) details += EscapeMarkup(line) + "\n";
      body += Format(R"(<{0} type="{1}" message="{2}">{3}</{0}>)",
                     test.outcome == Outcome::kError ? "error" : "failure", test.type,
                     details.substr(0, details.find('\n')), details);
    }
    body += "</testcase>\n";
  }
  return Format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{}" tests="{}" failures="{}" errors="{}" skipped="0" time="{:.3f}">
{}  </testsuite>
</testsuites>
)",
                EscapeMarkup(suite), cases.size(),
                std::ranges::count(cases, Outcome::kFailure, &JUnitCase::outcome),
                std::ranges::count(cases, Outcome::kError, &JUnitCase::outcome), seconds, body);
}

}  // namespace tenon::cli
