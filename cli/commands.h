// Each returns the exit status, or throws.
#pragma once

#include "cli/arguments.h"

namespace tenon::cli {

ExitStatus Opt(const Arguments& arguments);
ExitStatus Run(const Arguments& arguments);
ExitStatus Bench(const Arguments& arguments);
ExitStatus Passes(const Arguments& arguments);
ExitStatus PrintGraph(const Arguments& arguments);
ExitStatus Viz(const Arguments& arguments);
ExitStatus Explain(const Arguments& arguments);

}  // namespace tenon::cli
