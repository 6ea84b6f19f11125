#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "formats/caffe/files.h"
#include "formats/import_options.h"
#include "ops/graph_builder.h"

namespace tenon::caffe {

// What a layer wants as one of its weights.
struct WeightRequest {
  size_t index;
  // Names the value: "<layer>/<role>".
  std::string role;
  Ints shape;
  // How Caffe would make it if no file had it.
  std::optional<Fields> filler = {};
  // Axes of size 1 to add after `shape`, for broadcasting.
  int64_t trailing_axes = 0;
};

// Binds a net's weights: by layer name, then by position. Each translation works on a copy, which
// the original must outlive.
class Weights {
 public:
  // Reads the file that the options name, or else the one that goes with `prototxt`, if any.
  Weights(const NetSpec& net, const std::string& prototxt, const ImportOptions& options);

  // Whether there is no file and none is needed, so that weights become the graph's inputs.
  bool AreInputs(const LayerSpec& layer) const;
  // A constant, or a new input. Throws if the weight is missing or mis-sized.
  Value* Get(GraphBuilder& builder, const LayerSpec& layer, const WeightRequest& request);
  // Throws if the file has more than the `count` weights that the layer took.
  void CheckAllTaken(const LayerSpec& layer, size_t count);

 private:
  const std::vector<StoredBlob>& StoredFor(const LayerSpec& layer) const;
  Tensor Find(const LayerSpec& layer, const WeightRequest& request);

  bool needed_;
  std::string path_;  // Empty if there is no file.
  std::string hint_;  // Then, what to do about it.
  StoredWeights stored_;
  std::map<std::string, const StoredBlob*> shared_blobs_;
  std::map<std::pair<std::string, Ints>, Value*> shared_values_;
  std::map<std::string, const LayerSpec*> takers_;
  int64_t filled_ = 0;  // Values that fillers have made.
};

}  // namespace tenon::caffe
