#include "api/optimize.h"

#include <utility>

#include "api/make_job.h"
#include "api/partition.h"
#include "api/verification.h"
#include "formats/onnx/export.h"
#include "ir/printer.h"
#include "support/job_files.h"

namespace tenon {

OptimizedModel::OptimizedModel(Job& job)
    : model_(std::move(job.model)),
      report_(job.report),
      settings_(job.settings),
      fused_as_functions_(job.environment.target.keeps_fusions),
      files_(job.files ? job.files : std::make_shared<JobFiles>()) {}

void OptimizedModel::Save(const std::string& path) const {
  const JobFiles::Scope scope(files_->Copy());
  JobFiles::Current()->SetModelOutput(path);
  ExportOnnx(*model_, path, {settings_.opset, fused_as_functions_, settings_.external_data});
}

std::string OptimizedModel::ToBytes() const {
  return ExportOnnxBytes(*model_, {settings_.opset, fused_as_functions_});
}

std::map<std::string, size_t> OptimizedModel::WrittenOperators() const {
  return CountWrittenOperators(*model_, {settings_.opset, fused_as_functions_});
}

std::string OptimizedModel::ToText() const { return Print(*model_); }

OptimizedModel Optimize(const Config& config) {
  Job job = MakeJob(config, "onnx");
  Verification verification(job, CheckOptionsOf(config));
  RunStages(job);
  FitWhole(job);
  OptimizedModel optimized(job);
  verification.Check(optimized);
  return optimized;
}

}  // namespace tenon
