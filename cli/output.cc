#include "cli/output.h"

#include <sys/stat.h>
#include <unistd.h>

#include "cli/layer_report.h"
#include "support/printable.h"

namespace tenon::cli {
namespace {

bool IsStandardOutput(const std::string& path) {
  struct stat file = {}, output = {};
  // /dev/null has room for both.
  return !path.empty() && stat(path.c_str(), &file) == 0 && fstat(STDOUT_FILENO, &output) == 0 &&
         file.st_dev == output.st_dev && file.st_ino == output.st_ino &&
         (!S_ISCHR(file.st_mode) || isatty(STDOUT_FILENO));
}

}  // namespace

FILE* Console(const Arguments& arguments) {
  return IsStandardOutput(arguments.output) || IsStandardOutput(arguments.report) ? stderr : stdout;
}

void Print(FILE* stream, std::string_view text) {
  std::fputs(PrintableLines(text).c_str(), stream);
}

std::string JsonText(const Json& json) {
  const auto dump = [&](bool ascii) {
    return json.dump(2, ' ', ascii, Json::error_handler_t::replace) + "\n";
  };
  // JSON's own escapes cover only ASCII's control characters.
  const std::string text = dump(false);
  return PrintableLines(text) == text ? text : dump(true);
}

void Show(const Arguments& arguments, const std::string& text, const Json& json) {
  if (arguments.json || !arguments.quiet)
    Print(Console(arguments), arguments.json ? JsonText(json) : text);
}

Json ReportJson(const Report& report) {
  Json passes = Json::array();
  for (const PassRecord& pass : report.passes) {
    passes.push_back({{"name", pass.name},
                      {"rewrites", pass.rewrites},
                      {"ms", pass.ms},
                      {"nodes_before", pass.nodes_before},
                      {"nodes_after", pass.nodes_after}});
  }
  Json json = {{"nodes_before", report.nodes_before},
               {"nodes_after", report.nodes_after},
               {"passes", passes}};
  AddLayersJson(report, json);
  return json;
}

}  // namespace tenon::cli
