#include "api/feeds.h"

#include <llvm/ADT/StringMap.h>

#include <algorithm>
#include <cmath>

#include "ir/narrow.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

// An archive cannot hold a narrow type, so a wider tensor stands for one if it has the same values.
Tensor Narrowed(const Tensor& tensor, DType dtype) {
  if (!IsNarrow(dtype) || !IsComputable(tensor.dtype())) return tensor;
  Tensor narrow = Tensor::Allocate(dtype, tensor.shape());
  const std::vector<double> values = tensor.ToDoubles();
  NarrowCodes::Of(dtype).Pack(values, {.saturate = false}, narrow.mutable_bytes());
  const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  return std::ranges::equal(narrow.ToDoubles(), values, same) ? narrow : tensor;
}

}  // namespace

std::vector<std::string> NamesOf(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

std::map<std::string, Ints> ShapesOf(const NamedTensors& tensors) {
  std::map<std::string, Ints> shapes;
  for (const auto& [name, tensor] : tensors) shapes[name] = tensor.shape();
  return shapes;
}

size_t PortIndex(const std::vector<Port>& ports, const std::string& name, const char* what) {
  for (size_t index = 0; index < ports.size(); ++index) {
    if (ports[index].name == name) return index;
  }
  throw NotFound("the model has no {} '{}'", what, name).WithHint(DidYouMean(name, NamesOf(ports)));
}

std::vector<Datum> OrderInputs(const Graph& graph, const NamedTensors& feeds) {
  std::vector<Datum> inputs(graph.inputs().size());
  const std::vector<Port>& ports = graph.input_ports();
  llvm::StringMap<size_t> indices;
  for (size_t index = 0; index < ports.size(); ++index)
    indices.try_emplace(ports[index].name, index);
  for (const auto& [name, tensor] : feeds) {
    const auto known = indices.find(name);
    const size_t index = known != indices.end() ? known->second : PortIndex(ports, name, "input");
    inputs[index] = Narrowed(tensor, graph.inputs()[index]->dtype());
  }
  return inputs;
}

NamedTensors NameOutputs(const Graph& graph, std::span<const Datum> outputs) {
  NamedTensors named;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = graph.output_ports()[i].name;
    if (outputs[i].IsTensor()) named[name] = outputs[i].tensor();
    if (!outputs[i].IsSequence()) continue;
    for (size_t item = 0; item < outputs[i].sequence().size(); ++item) {
      named[Format("{}.{}", name, item)] = outputs[i].sequence()[item];
    }
  }
  return named;
}

}  // namespace tenon
