#include "cli/output.h"

#include <algorithm>

#include "support/errors.h"
#include "support/files.h"

namespace tenon::cli {

std::string JsonText(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

void Show(const Arguments& arguments, const std::string& text, const Json& json) {
  if (arguments.json || !arguments.quiet) fmt::print("{}", arguments.json ? JsonText(json) : text);
}

std::string Table(const Rows& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += alignment[column] == 'l' ? Format("{:<{}}  ", row[column], widths[column])
                                       : Format("{:>{}}  ", row[column], widths[column]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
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
  return {{"nodes_before", report.nodes_before},
          {"nodes_after", report.nodes_after},
          {"passes", passes}};
}

void WriteReport(const Arguments& arguments, const Report& report) {
  if (!arguments.report.empty()) WriteFile(arguments.report, JsonText(ReportJson(report)));
}

}  // namespace tenon::cli
