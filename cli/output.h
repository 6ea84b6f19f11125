// How commands show their results.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "analysis/table.h"
#include "cli/arguments.h"
#include "pass_manager/report.h"

namespace tenon::cli {

using Json = nlohmann::ordered_json;

std::string JsonText(const Json& json);

// Prints `json` with --json, nothing with --quiet, and else `text`.
void Show(const Arguments& arguments, const std::string& text, const Json& json);

Json ReportJson(const Report& report);

}  // namespace tenon::cli
