#include "verify/verified.h"

#include <utility>

#include "support/make_error.h"

namespace tenon {

OutputsChanged::OutputsChanged(const std::string& pass, const std::string& problem,
                               Verified findings)
    : Error(ErrorCategory::kPreconditionNotMet,
            Format("{} changed the outputs: {}", pass.empty() ? "optimizing" : pass, problem),
            Format("The judge is {}, and the tolerance is {}. `tenon bisect`, with the same model "
                   "and pipeline, finds the rewrite at fault.",
                   findings.judge, findings.tolerance)),
      pass_(pass),
      problem_(problem),
      findings_(std::move(findings)) {}

}  // namespace tenon
