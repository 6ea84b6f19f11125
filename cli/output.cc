#include "cli/output.h"

#include "support/errors.h"

namespace tenon::cli {

std::string JsonText(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

void Show(const Arguments& arguments, const std::string& text, const Json& json) {
  if (arguments.json || !arguments.quiet) fmt::print("{}", arguments.json ? JsonText(json) : text);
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

}  // namespace tenon::cli
