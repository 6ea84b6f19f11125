#include "tests/backends/gpu/tiled/layers.h"

#include <algorithm>

#include "rewrite/rewriter.h"
#include "support/make_error.h"
#include "support/text.h"
#include "tests/backends/gpu/gpu_run.h"

namespace tenon::testing {
namespace {

std::string TypeName(DType dtype) {
  return dtype == DType::kFloat32 ? "float" : std::string(ToString(dtype));
}

// The values whose names start with "last" are to be channels-last.
struct GraphText {
  std::string Operand(const LayerOperand& operand, DType dtype) {
    std::string name = Format("x{}", inputs.size());
    if (const Tensor* tensor = std::get_if<Tensor>(&operand)) {
      inputs.push_back(
          Format("{}{} {}", TypeName(tensor->dtype()), ToString(ToDims(tensor->shape())), name));
      feeds.emplace(name, *tensor);
      return name;
    }
    const auto& shape = std::get<std::string>(operand);
    if (shape.empty()) return "\"\"";
    const std::string sizes = shape.substr(std::min(shape.size(), shape.find_first_not_of("=~?")));
    inputs.push_back(Format("{}{} {}", shape[0] == '?' ? "bool" : TypeName(dtype),
                            sizes.empty() ? "" : "[" + sizes + "]", name));
    if (shape[0] == '=') weights.emplace_back(name.c_str());
    if (shape[0] != '~') return name;
    nodes += Format("last_{0} = tenon.Reorder({0})\n", name);
    return "last_" + name;
  }

  void Add(const Layer& layer, DType dtype) {
    std::vector<std::string> operands, results, shown;
    for (const LayerOperand& operand : layer.operands) {
      operands.push_back(Operand(operand, dtype));
      shown.push_back(operand.index() == 0 ? std::get<std::string>(operand) : "a tensor");
    }
    const bool last = layer.op[0] == '~';
    for (int index = 0; index < layer.results; ++index) {
      results.push_back(Format("{}{}", last ? "last" : "y", outputs.size()));
      outputs.push_back(results.back());
      labels.push_back(Format("result {} of {}({})", index, layer.op, Join(shown, "; ")));
    }
    nodes += Format("{} = {}({})\n", Join(results, ", "), layer.op.substr(last ? 1 : 0),
                    Join(operands, ", "));
  }

  std::vector<std::string> inputs, outputs, labels;
  std::string nodes;
  Weights weights;
  NamedTensors feeds;
};

void Annotate(Model& model) {
  Rewriter rewriter(model);
  rewriter.ForEachNode([&](Node& node) {
    for (Value* result : node.outputs()) {
      if (!result->name().starts_with("last")) continue;
      rewriter.Rewrite(node, [&] { rewriter.SetLayout(*result, Layout::kChannelsLast); });
    }
  });
  rewriter.Finish();
}

}  // namespace

std::string LayerFaults(const std::vector<Layer>& layers, DType dtype) {
  GraphText text;
  for (const Layer& layer : layers) text.Add(layer, dtype);
  std::unique_ptr<Model> model =
      ParseWithWeights(Format("g ({}) => ({}) {{ {} }}", Join(text.inputs, ", "),
                              Join(text.outputs, ", "), text.nodes),
                       text.weights, /*opset=*/22);
  const std::vector<Datum> inputs = SeededInputs(*model, {}, text.feeds);
  const std::vector<Datum> expected = Reference()->Run(model->graph(), inputs);
  Annotate(*model);

  std::vector<KernelTime> profile;
  const std::vector<Datum> actual =
      Executor(GpuProgram(std::move(model))).Run(inputs, {.profile = &profile});
  // The evaluator rounds after each part of a fused operator, and the kernels only at the end.
  const double tolerance = IsFloat(dtype) ? std::max(1e-4, 4 * Epsilon(dtype)) : 0;
  std::string faults;
  for (size_t index = 0; index < expected.size(); ++index) {
    const std::string fault = Mismatch(actual[index], expected[index], tolerance, tolerance);
    if (!fault.empty()) faults += Format("{}: {}\n", text.labels[index], fault);
  }
  for (const KernelTime& entry : profile) {
    if (!entry.is_copy && entry.backend != "opencl" && entry.op != "tenon.Reorder") {
      faults += Format("{} '{}' ran on {}\n", entry.op, entry.name, entry.backend);
    }
  }
  return faults;
}

}  // namespace tenon::testing
