#include "cli/listing.h"

#include <algorithm>

#include "cli/output.h"
#include "support/make_error.h"

namespace tenon::cli {
namespace {

constexpr size_t kMaxShownLines = 120;

}  // namespace

std::vector<std::string> Lines(const std::string& text) {
  std::vector<std::string> lines;
  for (size_t start = 0; start < text.size(); start += lines.back().size() + 1)
    lines.push_back(text.substr(start, text.find('\n', start) - start));
  return lines;
}

std::string Section(const Arguments& arguments, const std::string& title,
                    const std::vector<std::string>& lines) {
  if (lines.empty()) return "";
  const size_t shown = arguments.verbose ? lines.size() : std::min(lines.size(), kMaxShownLines);
  std::string text = title + "\n";
  for (size_t i = 0; i < shown; ++i) text += "  " + lines[i] + "\n";
  if (shown < lines.size())
    text += Format("  ... and {} more lines, which --verbose shows\n", lines.size() - shown);
  return text;
}

void Stream(const Arguments& arguments, Progress& progress, const std::string& text) {
  if (!arguments.json && !arguments.quiet)
    progress.Interrupt([&] { Print(Console(arguments), text); });
}

}  // namespace tenon::cli
