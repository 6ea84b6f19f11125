#pragma once

#include "analysis/job.h"

namespace tenon {

AnalysisPass IrGraphBuildPass();
AnalysisPass IrGraphCleanPass();
AnalysisPass IrAnalysisPass();
AnalysisPass IrParamsSyncAmongDevicesPass();
AnalysisPass IrGraphToProgramPass();
AnalysisPass MemoryPlanPass();
AnalysisPass OpStatsPass();

inline void AddAnalysisPasses(Registry& registry) {
  registry.AddAnalysisPass(IrGraphBuildPass());
  registry.AddAnalysisPass(IrGraphCleanPass());
  registry.AddAnalysisPass(IrAnalysisPass());
  registry.AddAnalysisPass(IrParamsSyncAmongDevicesPass());
  registry.AddAnalysisPass(IrGraphToProgramPass());
  registry.AddAnalysisPass(MemoryPlanPass());
  registry.AddAnalysisPass(OpStatsPass());
}

}  // namespace tenon
