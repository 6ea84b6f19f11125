// How commands show their results.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "cli/arguments.h"
#include "pass_manager/report.h"

namespace tenon::cli {

using Json = nlohmann::ordered_json;
using Rows = std::vector<std::vector<std::string>>;

std::string JsonText(const Json& json);

// Prints `json` with --json, nothing with --quiet, and else `text`.
void Show(const Arguments& arguments, const std::string& text, const Json& json);

// Aligned columns. `alignment` has an 'l' or an 'r' for each.
std::string Table(const Rows& rows, std::string_view alignment);

Json ReportJson(const Report& report);

// Does nothing without --report.
void WriteReport(const Arguments& arguments, const Report& report);

}  // namespace tenon::cli
