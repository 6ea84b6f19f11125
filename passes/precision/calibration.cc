#include "passes/precision/calibration.h"

#include <llvm/ADT/StringMap.h>

#include <algorithm>

#include "facts/calibration.h"
#include "formats/npz/npz.h"
#include "passes/precision/magnitudes.h"

namespace tenon::precision {

Peaks Calibrate(const Model& model, const ModelRunner& runner, const std::string& path) {
  Peaks peaks;
  const auto record = [&](const Value* value, const Tensor& tensor) {
    if (tensor.dtype() != DType::kFloat32) return;
    float& peak = peaks[value];
    peak = std::max(peak, LargestMagnitude(tensor));
  };

  const Graph& graph = model.graph();
  // What runs is a copy. Its nodes keep their ids, except those that were broken into pieces. A
  // piece has the whole's source name, and would take its type, so it counts towards its peak.
  llvm::DenseMap<uint64_t, const Node*> by_id;
  llvm::StringMap<std::vector<const Node*>> by_source;
  for (const Node& node : graph.nodes()) {
    by_id[node.id()] = &node;
    by_source[node.source_name()].push_back(&node);
  }
  Peaks of_pieces;
  const auto observe = [&](const Value& value, const Tensor& tensor) {
    const Node& producer = *value.producer();
    if (const Node* node = by_id.lookup(producer.id())) {
      record(node->output(value.index()), tensor);
    } else if (tensor.dtype() == DType::kFloat32 && !producer.Is("tenon.Reorder")) {
      const float magnitude = LargestMagnitude(tensor);
      for (const Node* whole : by_source[producer.source_name()]) {
        for (const Value* result : whole->outputs()) {
          of_pieces[result] = std::max(of_pieces.lookup(result), magnitude);
        }
      }
    }
  };

  // Calibration cuts the data into samples and runs each. Its own extents will not do here: they
  // count a mask's infinities, and pass over all pieces but the last.
  const ModelRunner measure = [&](const Model&, const NamedTensors& feeds, const auto&) {
    for (const Value* input : graph.inputs()) {
      const Port& port = graph.input_ports()[input->index()];
      const auto fed = feeds.find(port.name);
      record(input, fed == feeds.end() ? port.default_value : fed->second);
    }
    return runner(model, feeds, observe);
  };
  Calibration(path, [&] { return ReadNpz(path); }).Observe(model, runner ? measure : runner);
  peaks.insert(of_pieces.begin(), of_pieces.end());
  return peaks;
}

}  // namespace tenon::precision
