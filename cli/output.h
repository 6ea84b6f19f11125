// How commands show their results.
#pragma once

#include <cstdio>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/table.h"
#include "cli/arguments.h"
#include "pass_manager/report.h"

namespace tenon::cli {

using Json = nlohmann::ordered_json;

std::string JsonText(const Json& json);

// Standard output, unless a file that the command writes goes there; then standard error.
FILE* Console(const Arguments& arguments);

// All text goes through this, since any may quote a model: it escapes control characters.
void Print(FILE* stream, std::string_view text);

// Prints `json` with --json, nothing with --quiet, and else `text`.
void Show(const Arguments& arguments, const std::string& text, const Json& json);

Json ReportJson(const Report& report);

}  // namespace tenon::cli
