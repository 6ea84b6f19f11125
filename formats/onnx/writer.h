// The second half of export: names a plan's values, and encodes it.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "formats/onnx/plan.h"
#include "formats/onnx/wire.h"

namespace tenon::onnx_format {

// The file beside a model that holds its large constants.
struct DataFile {
  struct Entry {
    size_t offset;
    Tensor tensor;
  };

  std::string name;
  std::vector<Entry> entries = {};
};

// Makes the names of the values in `graph` unique at every depth. Ports' names never change.
void NameValues(PlannedGraph& graph);

// The GraphProto of a plan whose values are named. Large constants go to `data` unless it is null.
Message EncodeMainGraph(const Plan& plan, DataFile* data);

// Names the values of `body`, and returns the inputs, outputs and nodes of its FunctionProto.
std::string EncodeFunctionBody(PlannedGraph& body);

}  // namespace tenon::onnx_format
