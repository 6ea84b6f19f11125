#include <cstdlib>

#include "support/files.h"
#include "support/line_diff.h"
#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {

std::string GoldenDiff(const std::string& name, const std::string& text) {
  // A generated page is its own golden file.
  const std::string path = name.ends_with(".md") ? name : Format("tests/goldens/{}.txt", name);
  if (const char* checkout = std::getenv("TENON_UPDATE_GOLDENS")) {
    CreateDirectories(Format("{}/{}", checkout, path.substr(0, path.rfind('/'))));
    WriteFile(Format("{}/{}", checkout, path), text);
    return "";
  }
  std::string expected;
  const std::string error = ErrorOf([&] { expected = ReadTextFile(path); });
  if (error != "no error") return Format("{}\nThe graph is:\n{}", error, text);
  if (expected == text) return "";
  return Format("differs from {}:\n{}", path, LineDiff(expected, text));
}

}  // namespace tenon::testing
