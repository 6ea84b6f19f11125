#include "ops/verifier.h"

#include <llvm/ADT/DenseMap.h>

#include "ir/walk.h"
#include "ops/infer.h"
#include "ops/op_def.h"
#include "support/make_error.h"

namespace tenon {
namespace {

class Verifier {
 public:
  void Run(const Model& model) {
    VerifyGraph(model.graph());
    for (const Value* value : values_) {
      if (value->use_count() != reads_.lookup(value)) {
        throw InvalidArgument("{} has a reader that is not in the graph", Describe(*value));
      }
    }
  }

 private:
  void VerifyGraph(const Graph& graph) {
    values_.insert(values_.end(), graph.inputs().begin(), graph.inputs().end());
    for (Node& node : graph.nodes()) {
      VerifyReads(node);
      CheckForm(node);
      for (const std::unique_ptr<Graph>& body : node.bodies()) VerifyGraph(*body);
      // A nested graph may be ill-typed for these inputs, as long as it does not run.
      if (!graph.parent() && !Has(node, Trait::kOpaque)) VerifyTypes(node);
      values_.insert(values_.end(), node.outputs().begin(), node.outputs().end());
    }
    VerifyReads(graph.returns());
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      if (!graph.outputs()[i])
        throw InvalidArgument("output '{}' has no value", graph.output_ports()[i].name);
    }
  }

  void VerifyReads(Node& node) {
    for (const Value* input : node.inputs()) {
      if (!input) continue;
      if (!IsAvailableAt(*input, node)) {
        throw InvalidArgument("{}: it reads '{}', which is not defined before it", Describe(node),
                              input->name());
      }
      if (reads_[input]++ == 0 && input->constant()) values_.push_back(input);
    }
  }

  static void VerifyTypes(const Node& node) {
    const std::vector<Type> types = InferResults(node);
    for (size_t i = 0; i < types.size(); ++i) {
      if (!Compatible(types[i], node.output(i)->type())) {
        throw InvalidArgument("{}: result {} is recorded as {}, but its operands make it {}",
                              Describe(node), i, ToString(node.output(i)->type()),
                              ToString(types[i]));
      }
    }
  }

  std::vector<const Value*> values_;
  llvm::DenseMap<const Value*, size_t> reads_;
};

}  // namespace

void Verify(const Model& model) { Verifier().Run(model); }

}  // namespace tenon
