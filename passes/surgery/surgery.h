#pragma once

#include "ir/model.h"
#include "pass_builder/job_settings.h"
#include "pass_manager/pass.h"

namespace tenon {

// Cuts the graph, then sets sizes, constants, element types and names, in that order. Errors name
// the tensor or the node at fault, and leave the model unusable. What is asked of an input that the
// cut removes is passed over with a warning.
void ApplySurgery(Model& model, const Surgery& asked, const PassEnvironment& environment);

// The sizes that a Surgery gives for `input`.
Dims ParseShape(const std::string& input, const std::vector<std::string>& sizes);

// The value that a Surgery gives for an input of this type.
Tensor ParseConstant(const std::string& text, const Type& type);

// The fixed number of samples that a Surgery changes.
struct Batch {
  // In the source.
  int64_t size = 0;
  // By input; empty if the batch does not change.
  std::map<std::string, int64_t> axes;
  // Whether the user has marked an axis as the batch, rather than left it to be the first.
  bool is_stated = false;

  // How many samples the changed model is checked on.
  int64_t CheckedSize() const { return size == 3 ? 2 : 3; }
};

// An input lists its samples on the axis that `batch_axes` gives; or else on one that is named
// "batch" or "batch_size", or as another input's batch is; or else on the first.
Batch FindBatch(const Graph& graph, const Surgery& surgery);

// Whether `model`, whose batch is CheckedSize(), gives for each sample what `source` does.
bool KeepsSamplesApart(const Model& source, const Model& model, const Batch& batch,
                       const Surgery& surgery, const ModelRunner& runner);

}  // namespace tenon
