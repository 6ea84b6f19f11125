#pragma once

#include "analysis/job.h"
#include "verify/oracle.h"

namespace tenon {

// Runs the job's ONNX source on ONNX Runtime, behind the interface that the job asks for, which
// `changed` has. The changes are made around the file, apart from the surgery that made them in
// the graph: names and types are converted, constants are fed, and a fixed batch is run as often
// as it takes. Only a cut, or other fixed sizes, change the file's list of inputs and outputs.
Oracle::Candidate LoadSource(const Job& job, const PinnedModel& changed);

}  // namespace tenon
