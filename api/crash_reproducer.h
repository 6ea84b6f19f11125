// What a pass that crashes leaves behind: the model as it entered the pass, and a pipeline of that
// pass. Nothing is saved beforehand. The job is run again as far as the pass.
#pragma once

#include <exception>

#include "analysis/job.h"
#include "api/config.h"

namespace tenon {

// Does nothing unless `config` has a `crash_dir`. While the job's IR list runs, tenon then handles
// those of SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP and SIGABRT that the program neither handles
// nor ignores. The process still dies of the signal, and an exception still reaches the caller.
void LeaveReproducerOnCrash(const Config& config, Job& job);

// For a program that stops a job by throwing through it, as Python does at Ctrl-C. That is no
// crash.
void SetInterruptTest(bool (*is_interrupt)(const std::exception&));

}  // namespace tenon
