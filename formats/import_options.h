// What the importers of Paddle and Caffe are told beside the path.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "ir/dim.h"
#include "support/logger.h"

namespace tenon {

class Model;

struct ImportOptions {
  // Empty to derive the weights' file from the model's path.
  std::string weights = {};
  // If not, weights that are in no file become typed inputs of the graph.
  bool needs_weights = true;
  // In these formats an input's declared sizes are only a default. These replace them; a name that
  // is no input's is ignored.
  std::map<std::string, Dims> shapes = {};
  // Is told of what the importer ignores.
  Logger logger = {};
};

// A model whose files have been read. Each call translates it afresh, at the `shapes` that it is
// given, and touches no file. The results share their weights.
using ModelSource = std::function<std::unique_ptr<Model>(const ImportOptions&)>;

}  // namespace tenon
