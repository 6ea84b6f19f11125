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
ExitStatus Bisect(const Arguments& arguments);
ExitStatus Reduce(const Arguments& arguments);
ExitStatus Info(const Arguments& arguments);
ExitStatus Check(const Arguments& arguments);
ExitStatus PartitionModel(const Arguments& arguments);
ExitStatus Diff(const Arguments& arguments);
ExitStatus Compare(const Arguments& arguments);
ExitStatus Test(const Arguments& arguments);
ExitStatus TestRules(const Arguments& arguments);

// Runs a command. A verification that fails in it is reported, and gives kFaultFound.
ExitStatus RunChecked(ExitStatus (*command)(const Arguments&), const Arguments& arguments);

}  // namespace tenon::cli
