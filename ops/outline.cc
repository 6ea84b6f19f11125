#include "ops/outline.h"

#include "ir/mutation.h"
#include "ops/graph_builder.h"
#include "support/make_error.h"

namespace tenon {

std::unique_ptr<Model> OutlineDecomposition(const Node& node, std::span<const Operand> operands) {
  const Model& source = node.graph().model();
  auto model = std::make_unique<Model>(source.shared_ops());
  model->info() = source.info();
  GraphBuilder builder(model->graph());

  Values inputs;
  for (const Operand& operand : operands) {
    Value* input =
        operand.type ? builder.AddInput(Format("in{}", inputs.size()), *operand.type) : nullptr;
    inputs.push_back(operand.constant ? builder.Constant(*operand.constant) : input);
  }
  Node& stand_in = builder.Clone(node, inputs);
  Mutation::SetName(stand_in, node.name(), node.source_name());
  Values results = builder.Decompose(stand_in);
  Mutation::RemoveNode(stand_in);

  // A decomposition may leave out an optional result that nothing reads.
  results.resize(node.outputs().size());
  std::vector<Port> ports;
  for (Value*& result : results) {
    if (!result && node.output(ports.size())->use_count() > 0) {
      throw Unimplemented("result {} of {} has no decomposition", ports.size(), node.op().id);
    }
    if (!result) result = builder.Constant(Tensor::Zeros(DType::kFloat32, {0}));
    ports.push_back({.name = Format("out{}", ports.size())});
  }
  builder.SetOutputs(results, std::move(ports));
  return model;
}

std::unique_ptr<Model> OutlineDecomposition(const Node& node) {
  return OutlineDecomposition(node, OperandsOf(node));
}

}  // namespace tenon
