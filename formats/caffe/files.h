// Caffe's two files, read into one form whatever their generation.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/caffe/fields.h"
#include "ir/tensor.h"

namespace tenon::caffe {

// Weights as a file has them. Nothing says yet that the shape suits the values.
struct StoredBlob {
  Ints shape;
  Tensor values;  // float32, of one axis.
};

// What a prototxt says of one of a layer's weights.
struct ParamSpec {
  std::string shared_name;  // Empty if the weight is the layer's own.
  bool any_shape = false;   // Those who share it need agree only on the count.
  bool frozen = false;      // Training leaves it as its filler made it.
};

struct LayerSpec {
  std::string name;
  std::string type;  // The modern name.
  std::vector<std::string> bottoms;
  std::vector<std::string> tops;
  std::vector<ParamSpec> params;
  std::vector<StoredBlob> blobs;  // Written in the prototxt itself.
  Fields fields;
};

struct InputSpec {
  std::string name;
  std::optional<Ints> shape;
};

// A net as it is at inference: without the layers of other phases, and with the inputs, however
// they were declared, apart from the layers.
struct NetSpec {
  std::string name;
  std::vector<InputSpec> inputs;
  std::vector<LayerSpec> layers;
  std::vector<std::string> warnings;
  std::shared_ptr<const void> storage;  // Of every `Fields`.
};

NetSpec ParsePrototxt(const std::string& text);

// By layer name.
using StoredWeights = std::map<std::string, std::vector<StoredBlob>>;

StoredWeights ReadCaffemodel(const std::string& path);

}  // namespace tenon::caffe
