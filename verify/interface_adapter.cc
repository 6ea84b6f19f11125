#include "verify/interface_adapter.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "support/make_error.h"

namespace tenon {
namespace {

Tensor Converted(const Tensor& tensor, DType to) {
  const DType from = tensor.dtype();
  const bool alike = (IsFloat(from) && IsFloat(to)) || (IsInteger(from) && IsInteger(to));
  return from != to && alike ? tensor.Cast(to) : tensor;
}

}  // namespace

NamedTensors ConvertedFor(const Graph& graph, NamedTensors inputs) {
  for (const Value* input : graph.inputs()) {
    const auto given = inputs.find(graph.input_ports()[input->index()].name);
    if (given != inputs.end()) given->second = Converted(given->second, input->dtype());
  }
  return inputs;
}

Oracle::Candidate WithInterfaceOf(const Graph& a, const Graph& b, Oracle::Candidate run_b) {
  std::vector<size_t> places;
  for (const Port& port : a.output_ports()) {
    const auto twin = std::ranges::find(b.output_ports(), port.name, &Port::name);
    if (twin == b.output_ports().end())
      throw NotFound("output '{}': B has no such output", port.name);
    places.push_back(twin - b.output_ports().begin());
  }
  return [&a, &b, places, run_b = std::move(run_b)](const NamedTensors& inputs) {
    const std::vector<Datum> results = run_b(ConvertedFor(b, inputs));
    std::vector<Datum> outputs;
    for (size_t i = 0; i < places.size(); ++i) {
      const Datum& result = results[places[i]];
      outputs.push_back(result.IsTensor() ? Converted(result.tensor(), a.outputs()[i]->dtype())
                                          : result);
    }
    return outputs;
  };
}

}  // namespace tenon
