#pragma once

#include "analysis/job.h"

namespace tenon {

AnalysisPass IrGraphBuildPass();
AnalysisPass IrGraphCleanPass();
AnalysisPass IrAnalysisPass();
AnalysisPass IrGraphToProgramPass();

inline void AddAnalysisPasses(Registry& registry) {
  registry.AddAnalysisPass(IrGraphBuildPass());
  registry.AddAnalysisPass(IrGraphCleanPass());
  registry.AddAnalysisPass(IrAnalysisPass());
  registry.AddAnalysisPass(IrGraphToProgramPass());
}

}  // namespace tenon
