// Compiles as C++17.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "api/config.h"
#include "pass_manager/report.h"

namespace tenon {

class JobFiles;
class Model;
struct Job;

// A model after its passes.
class OptimizedModel {
 public:
  // Takes the model of a job whose stages have run.
  explicit OptimizedModel(Job& job);

  // Writes ONNX: the whole file, or nothing. Target "onnx" and profiles use standard operators
  // only; the others write their fused operators as local functions. Throws InvalidArgument rather
  // than overwrite a file that the job read, unless `path` is the ONNX model itself.
  void Save(const std::string& path) const;
  std::string ToBytes() const;
  // The nodes that the file holds, by operator. It may spell out some of the graph's.
  std::map<std::string, size_t> WrittenOperators() const;
  // The graph as `tenon print` shows it.
  std::string ToText() const;

  const Report& report() const { return report_; }
  const Model& model() const { return *model_; }

 private:
  std::shared_ptr<const Model> model_;
  Report report_;
  JobSettings settings_;
  bool fused_as_functions_;
  std::shared_ptr<const JobFiles> files_;
};

// Runs both lists. The default target is "onnx". For a profile, throws DoesNotFit (api/partition.h)
// unless the whole model can go to that chip.
OptimizedModel Optimize(const Config& config);

}  // namespace tenon
