// What the commands that take a profile share.
#pragma once

#include <string>
#include <vector>

#include "api/partition.h"
#include "cli/output.h"

namespace tenon::cli {

Json CheckJson(const CheckReport& report);

// Empty if there are none.
std::string AssumptionsText(const std::vector<AssumedRange>& ranges);

}  // namespace tenon::cli
