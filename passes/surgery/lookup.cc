#include "ir/walk.h"
#include "passes/surgery/steps.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::surgery {

Value& FindInput(const Graph& graph, const std::string& name) {
  std::vector<std::string> names;
  for (Value* input : graph.inputs()) {
    if (input->name() == name) return *input;
    names.push_back(input->name());
  }
  throw NotFound("the model has no input '{}'", name).WithHint(DidYouMean(name, names));
}

Value& FindTensor(const Graph& graph, const std::string& name) {
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    if (graph.output_ports()[i].name == name) return *graph.outputs()[i];
  }
  Values values = graph.inputs();
  for (const Node* node : AllNodes(graph))
    values.insert(values.end(), node->outputs().begin(), node->outputs().end());
  for (Value* constant : graph.model().Constants()) values.push_back(constant);

  std::vector<std::string> names;
  for (Value* value : values) {
    if (!value->has_source_name()) continue;
    if (value->name() == name && (value->constant() || value->graph() == &graph)) return *value;
    if (value->name() == name) {
      throw InvalidArgument("'{}' is inside {}, and cannot be reached from outside it", name,
                            Describe(*value->graph()->parent()));
    }
    names.push_back(value->name());
  }
  throw NotFound("the model has no tensor '{}'", name).WithHint(DidYouMean(name, names));
}

}  // namespace tenon::surgery
