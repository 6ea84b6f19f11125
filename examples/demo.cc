// What `./dev demo` runs: makes a small residual network, then optimizes, runs and draws it.
// Usage: demo OUT_DIR
#include <tenon/pass.h>
#include <tenon/tenon.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <string>

#include "api/builtins.h"
#include "formats/onnx/export.h"
#include "support/files.h"

namespace {

using tenon::DType;
using tenon::Ints;
using tenon::Tensor;
using tenon::Value;

Tensor RandomTensor(const Ints& shape, double low, double high) {
  static std::mt19937 engine(1);
  std::vector<double> values(tenon::ElementCount(shape));
  for (double& value : values) value = std::uniform_real_distribution(low, high)(engine);
  return Tensor::FromDoubles(DType::kFloat32, shape, values);
}

class Network {
 public:
  explicit Network(tenon::Model& model) : builder_(model.graph()) {
    Value* image = builder_.AddInput(
        "image", tenon::Type::OfTensor(DType::kFloat32,
                                       tenon::Dims{tenon::Dim::Symbol("batch"), 3, 32, 32}));
    Value* stem = Node("Relu", "stem/relu", {ConvAndNorm("stem", image, 3)});
    Value* sum = Node("Add", "block/add", {ConvAndNorm("block", stem, kChannels), stem});
    Value* pooled = Node("GlobalAveragePool", "pool", {Node("Relu", "block/relu", {sum})});
    Value* features = Node("Dropout", "dropout", {Node("Flatten", "flatten", {pooled})});
    Value* product = Node("MatMul", "head/matmul", {features, Weight("head/w", {kChannels, 10})});
    builder_.SetOutputs({Node("Add", "logits", {product, Weight("head/b", {10})})});
  }

 private:
  static constexpr int64_t kChannels = 16;

  Value* Node(const char* op, const std::string& name, const tenon::Values& inputs,
              const tenon::Attributes& attributes = {}) {
    return builder_
        .EmitNode({.op = &builder_.model().ops().Get(op),
                   .inputs = inputs,
                   .attributes = attributes,
                   .name = name,
                   .output_names = {name}})
        .output();
  }

  Value* Weight(const std::string& name, const Ints& shape, double low = -0.3, double high = 0.3) {
    return builder_.Constant(RandomTensor(shape, low, high), name);
  }

  Value* ConvAndNorm(const std::string& name, Value* x, int64_t channels) {
    Value* conv =
        Node("Conv", name + "/conv", {x, Weight(name + "/w", {kChannels, channels, 3, 3})},
             {{"pads", Ints{1, 1, 1, 1}}});
    return Node(
        "BatchNormalization", name + "/norm",
        {conv, Weight(name + "/gamma", {kChannels}, 0.5, 1.5), Weight(name + "/beta", {kChannels}),
         Weight(name + "/mean", {kChannels}), Weight(name + "/variance", {kChannels}, 0.5, 1.5)});
  }

  tenon::GraphBuilder builder_;
};

// Draws the graph before and after the target's passes.
tenon::Config Drawing(const std::string& model, const std::string& target,
                      const std::string& folder) {
  tenon::Config config(model);
  config.SetTarget(target);
  config.SetDebugDir(folder);
  const tenon::PassEntry draw = {"graph_viz_pass", {{"format", std::string("svg")}}};
  config.pass_builder()->InsertEntry(0, draw);
  config.pass_builder()->AppendEntry(draw);
  return config;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  const std::string folder = argv[1];
  const std::string path = folder + "/model.onnx";
  tenon::CreateDirectories(folder);
  tenon::Model model(tenon::BuiltinOps());
  const Network network(model);
  tenon::ExportOnnx(model, path);

  const tenon::OptimizedModel small = tenon::Optimize(Drawing(path, "onnx", folder + "/onnx"));
  small.Save(folder + "/small.onnx");
  std::printf("Optimized %s from %zu nodes to %zu:\n", path.c_str(), small.report().nodes_before,
              small.report().nodes_after);
  for (const tenon::PassRecord& pass : small.report().passes) {
    if (pass.rewrites > 0)
      std::printf("  %-32s %zu -> %zu nodes\n", pass.name.c_str(), pass.nodes_before,
                  pass.nodes_after);
  }

  const Tensor image = RandomTensor({2, 3, 32, 32}, -1, 1);
  tenon::Config reference(path);
  reference.SetTarget("reference");
  const Tensor expected = tenon::CreatePredictor(reference)->Run({{"image", image}}).at("logits");
  const Tensor actual = tenon::CreatePredictor(Drawing(path, "cpu", folder + "/cpu"))
                            ->Run({{"image", image}})
                            .at("logits");
  double error = 0;
  for (int64_t i = 0; i < expected.size(); ++i)
    error = std::max(error, std::abs(actual.DoubleAt(i) - expected.DoubleAt(i)));
  std::printf("Ran it on the CPU: the logits are within %.1e of the reference evaluator's.\n",
              error);
  std::printf("Pictures, before and after the passes: %s/onnx/*.svg and %s/cpu/*.svg\n",
              folder.c_str(), folder.c_str());
  return error < 1e-4 ? 0 : 1;
} catch (const tenon::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
