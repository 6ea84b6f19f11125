#include <llvm/ADT/STLExtras.h>

#include <map>
#include <utility>

#include "analysis/analysis_passes.h"
#include "ops/verifier.h"
#include "runtime/program.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// One line for all the nodes that fell back for one reason.
void ReportFallbacks(const Program& program, const Logger& logger) {
  std::map<std::string, std::pair<const Fallback*, size_t>> groups;
  for (const Fallback& fallback : program.fallbacks()) {
    ++groups.try_emplace(fallback.op + fallback.reason, &fallback, 0).first->second.second;
  }
  for (const auto& [key, group] : groups) {
    const auto [first, count] = group;
    logger.Warn(Format("{} '{}'{} on the {} backend: {}", first->op, first->node,
                       count == 1 ? " runs" : Format(" and {} more run", count - 1), first->backend,
                       first->reason));
  }
}

ProgramOptions OptionsOf(const Job& job) {
  ProgramOptions options = {.threads = job.settings.threads, .weights = job.weights};
  for (const Registry::DelegateMaker& make : llvm::reverse(job.registry->delegates())) {
    if (auto delegate = make(job)) options.delegates.push_back(std::move(delegate));
  }
  return options;
}

}  // namespace

AnalysisPass IrGraphToProgramPass() {
  return {"ir_graph_to_program_pass",
          "Verifies the result and, if it is to run, gives each node to a backend. Always last.",
          [](Job& job) {
            if (job.before_passes) std::exchange(job.before_passes, {})(job.RequireModel());
            Verify(job.RequireModel());
            if (!job.wants_program) return;
            job.program = std::make_shared<Program>(std::move(job.model), job.backends,
                                                    job.environment.evaluator, OptionsOf(job));
            ReportFallbacks(*job.program, job.environment.logger);
          }};
}

}  // namespace tenon
