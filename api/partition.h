// A model for an accelerator: whole, or in parts. Compiles as C++17.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "api/check.h"
#include "backends/accelerator/part_info.h"
#include "pass_manager/report.h"
#include "support/error.h"

namespace tenon {

class Model;

// A model after its passes, split between an accelerator and the host.
class PartitionedModel {
 public:
  // Takes the model of a job whose stages have run, and whose target is a profile. If the job names
  // a compiler, the parts are such as that accepts.
  explicit PartitionedModel(Job& job);

  // In running order.
  const std::vector<PartInfo>& parts() const;
  const CompilerRecord& compiler() const;
  const Report& report() const;
  // Before it was split.
  const Model& model() const;

  // The text of manifest.json.
  std::string Manifest() const;
  // One part as a serialised ONNX model.
  std::string PartBytes(size_t index) const;
  // Writes every part, what the compiler made of it, and then manifest.json, and removes the parts
  // of an earlier manifest there. Throws AlreadyExists if any other file is in the way. The parts
  // are first written aside: if that fails, or `inspect` throws when it is given their paths, the
  // folder stays as it was.
  void Save(const std::string& folder,
            const std::function<void(const std::vector<std::string>&)>& inspect = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

// Throws InvalidArgument unless the job's target is a profile.
void ExpectProfileTarget(const Job& job);

// What runs a model if no target is given: "cpu" or, for a folder of parts, their manifest.
std::string DefaultRunTarget(const std::string& model_path);

// Runs both lists, and splits the result.
PartitionedModel PartitionModel(const Config& config);

// The whole model cannot go to the accelerator.
class DoesNotFit : public Error {
 public:
  DoesNotFit(const std::string& reason, CheckReport obstacles);

  // The nodes that are in the way, after the passes.
  const CheckReport& obstacles() const { return obstacles_; }

 private:
  CheckReport obstacles_;
};

// If the target of a job whose stages have run is a profile, readies the job for OptimizedModel to
// write what that chip's compiler reads, or throws DoesNotFit. Returns what the result relies on.
std::vector<AssumedRange> FitWhole(Job& job);

}  // namespace tenon
