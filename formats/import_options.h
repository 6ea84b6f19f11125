// What the importers of Paddle and Caffe are told beside the path.
#pragma once

#include <map>
#include <string>

#include "ir/dim.h"
#include "support/logger.h"

namespace tenon {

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

}  // namespace tenon
