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

constexpr std::string_view kKeysSuffix = ".keys";

// Maps that have the same keys, as a classifier's do, become the rows of one matrix.
void NameMaps(const std::string& name, const Datum& datum, NamedTensors& named) {
  const std::vector<TensorMap>& maps = datum.maps();
  const auto add = [&](const std::string& stem, const Tensor& keys, Tensor values) {
    named[stem] = std::move(values);
    named[stem + std::string(kKeysSuffix)] = keys;
  };
  if (maps.empty()) return add(name, Tensor::OfInts({}), Tensor::Zeros(DType::kFloat32, {0, 0}));
  const TensorMap& first = maps[0];
  if (datum.IsMap()) return add(name, first.keys, first.values);
  if (!IsComputable(first.values.dtype()) ||
      std::ranges::count(maps, first.keys, &TensorMap::keys) != std::ssize(maps)) {
    for (size_t item = 0; item < maps.size(); ++item)
      add(Format("{}.{}", name, item), maps[item].keys, maps[item].values);
    return;
  }
  Tensor rows = Tensor::Allocate(first.values.dtype(), {std::ssize(maps), first.values.size()});
  std::byte* row = rows.mutable_bytes();
  for (const TensorMap& map : maps)
    row = std::copy_n(map.values.bytes(), map.values.byte_size(), row);
  add(name, first.keys, std::move(rows));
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
    if (llvm::StringRef stem = name; known == indices.end() && stem.consume_back(kKeysSuffix) &&
                                     indices.contains(stem) && feeds.contains(stem.str())) {
      // A map's values have been met already, since the names are in order.
      inputs[indices[stem]] = Datum::Map({tensor, feeds.at(stem.str())});
      continue;
    }
    const size_t index = known != indices.end() ? known->second : PortIndex(ports, name, "input");
    inputs[index] = Narrowed(tensor, graph.inputs()[index]->dtype());
  }
  return inputs;
}

NamedTensors NameOutputs(const Graph& graph, std::vector<Datum> outputs) {
  NamedTensors named;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = graph.output_ports()[i].name;
    if (outputs[i].IsTensor()) {
      named[name] = std::move(outputs[i]).TakeTensor();
      continue;
    }
    if (outputs[i].IsMap() || outputs[i].IsMapSequence()) NameMaps(name, outputs[i], named);
    if (!outputs[i].IsSequence()) continue;
    for (size_t item = 0; item < outputs[i].sequence().size(); ++item) {
      named[Format("{}.{}", name, item)] = outputs[i].sequence()[item];
    }
  }
  return named;
}

}  // namespace tenon
