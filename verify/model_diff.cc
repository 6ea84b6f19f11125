#include "verify/model_diff.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "ir/walk.h"
#include "ops/op_def.h"
#include "support/line_diff.h"
#include "support/make_error.h"
#include "support/text.h"
#include "verify/graph_match.h"
#include "verify/opened.h"
#include "verify/tensor_difference.h"

namespace tenon {
namespace {

using Twins = std::unordered_map<const Node*, const Node*>;

// Keeps a name on one line, and apart from the punctuation around it.
std::string Quoted(const std::string& name) {
  const bool plain = !name.empty() && std::none_of(name.begin(), name.end(), [](unsigned char c) {
    return c <= ' ' || c == '"' || c == ',' || c == '#';
  });
  return plain ? name : Format("{:?}", name);
}

std::string InterfaceText(const Model& model) {
  std::set<std::string> domains = {""};
  for (const Node* node : AllNodes(model.graph())) domains.insert(node->op().domain);
  std::string text;
  for (const auto& [domain, version] : model.info().opsets) {
    if (domains.contains(domain))
      text += Format("opset {}{}\n", domain.empty() ? "" : Quoted(domain) + " ", version);
  }
  for (const Port& port : model.graph().input_ports()) {
    text += Format("input {}: {}{}\n", Quoted(port.name), ToString(port.declared),
                   port.default_value.defined() ? " default " + ExactText(port.default_value) : "");
  }
  for (const Port& port : model.graph().output_ports())
    text += Format("output {}: {}\n", Quoted(port.name), ToString(port.declared));
  return text;
}

// Writes both models with one set of names, so that equal lines mean equal nodes.
class StructureWriter {
 public:
  StructureWriter(const Model& a, const Signatures& of_a, const Model& b, const Signatures& of_b,
                  const Twins& twins) {
    for (const Model* model : {&a, &b}) {
      for (const Port& port : model->graph().input_ports()) counts_[port.name] = 1;
    }
    for (const Node* node : of_a.nodes()) labels_[node] = NewLabel(*node);
    for (const Node* node : of_b.nodes()) {
      const auto twin = twins.find(node);
      const std::string label = twin == twins.end() ? NewLabel(*node) : labels_.at(twin->second);
      labels_[node] = label;
    }
  }

  std::string Write(const Model& model, const Signatures& signatures) const {
    std::string text;
    for (const Node* node : signatures.nodes()) {
      const size_t results = CountResults(*node);
      text += Format("{}{} = {}({})", labels_.at(node), results > 1 ? Format("[{}]", results) : "",
                     Signatures::Operation(*node), Names(node->inputs(), signatures));
      for (const Graph* body : SortedBodies(*node))
        text += Format(" {} -> ({})", Quoted(body->role()), Names(body->outputs(), signatures));
      if (node->graph().parent()) text += " in " + Place(node->graph());
      text += "\n";
    }
    const Graph& graph = model.graph();
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      text += Format("output {} = {}\n", Quoted(graph.output_ports()[i].name),
                     Name(graph.outputs()[i], signatures));
    }
    return text;
  }

 private:
  // Optional results that are left out at the end do not count.
  static size_t CountResults(const Node& node) {
    size_t count = node.outputs().size();
    while (count > 1 && node.output(count - 1)->name().empty()) --count;
    return count;
  }

  std::string NewLabel(const Node& node) {
    const std::string& name = node.output() ? node.output()->name() : node.source_name();
    const int count = ++counts_[name];
    return count == 1 ? Quoted(name) : Format("{}#{}", Quoted(name), count);
  }

  std::string Place(const Graph& body) const {
    return Format("{}.{}", labels_.at(body.parent()), Quoted(body.role()));
  }

  std::string Name(const Value* value, const Signatures& signatures) const {
    if (!value) return "none";
    if (const Tensor* tensor = value->constant()) {
      // The values of weights are compared apart.
      return IsWeight(*tensor) ? ToString(*tensor, 0) : signatures.Constant(*value);
    }
    if (const Node* producer = value->producer()) {
      const std::string& label = labels_.at(producer);
      return value->index() == 0 ? label : Format("{}[{}]", label, value->index());
    }
    const Graph& graph = *value->graph();
    return graph.parent() ? Format("{}[{}]", Place(graph), value->index())
                          : Quoted(graph.input_ports()[value->index()].name);
  }

  std::string Names(const Values& values, const Signatures& signatures) const {
    std::vector<std::string> names;
    for (const Value* value : values) names.push_back(Name(value, signatures));
    return Join(names);
  }

  static bool IsWeight(const Tensor& tensor) {
    return IsFloat(tensor.dtype()) || tensor.size() > 8;
  }

  std::unordered_map<const Node*, std::string> labels_;
  std::map<std::string, int> counts_;
};

class WeightLister {
 public:
  explicit WeightLister(std::vector<std::string>& weights) : weights_(weights) {}

  // `reader` is the place of `a` in its model.
  void Add(const Values& a, const Values& b, const std::string& reader) {
    for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
      const Tensor* old = a[i] ? a[i]->constant() : nullptr;
      const Tensor* now = b[i] ? b[i]->constant() : nullptr;
      if (!old || !now || old->dtype() != now->dtype() || old->shape() != now->shape()) continue;
      if (!seen_.emplace(old, now).second || *old == *now) continue;
      const Difference difference = CompareValues(*now, *old, {});
      weights_.push_back(Format(
          "{}, read by {}: {}", Quoted(a[i]->name()), reader,
          difference.problem.empty() ? "its zeros or NaNs have other bits" : difference.problem));
    }
  }

 private:
  std::vector<std::string>& weights_;
  std::set<std::pair<const Tensor*, const Tensor*>> seen_;
};

std::vector<ModelDiff::OperatorCount> ChangedCounts(const Signatures& a, const Signatures& b) {
  std::map<std::string, std::pair<size_t, size_t>> counts;
  for (const Node* node : a.nodes()) ++counts[node->op().id].first;
  for (const Node* node : b.nodes()) ++counts[node->op().id].second;
  std::vector<ModelDiff::OperatorCount> changed;
  for (const auto& [op, count] : counts) {
    if (count.first != count.second) changed.push_back({op, count.first, count.second});
  }
  return changed;
}

}  // namespace

ModelDiff DiffModels(const Model& model_a, const Model& model_b) {
  const auto is_call = [](const Node& node) { return Has(node, Trait::kLocalFunction); };
  const std::unique_ptr<Model> a = Opened(model_a, is_call), b = Opened(model_b, is_call);
  const Signatures of_a(*a), of_b(*b);
  const Twins twins = MatchNodes(*a, of_a, *b, of_b);
  const StructureWriter writer(*a, of_a, *b, of_b, twins);
  ModelDiff diff = {.interface = LineDiff(InterfaceText(*a), InterfaceText(*b)),
                    .operators = ChangedCounts(of_a, of_b),
                    .structure = LineDiff(writer.Write(*a, of_a), writer.Write(*b, of_b)),
                    .weights = {}};

  WeightLister weights(diff.weights);
  for (const Node* node : of_b.nodes()) {
    const auto twin = twins.find(node);
    if (twin == twins.end() || twin->second->op().id != node->op().id) continue;
    const Node& old = *twin->second;
    weights.Add(old.inputs(), node->inputs(), Describe(old));
    const std::vector<const Graph*> bodies_a = SortedBodies(old), bodies_b = SortedBodies(*node);
    for (size_t i = 0; i < std::min(bodies_a.size(), bodies_b.size()); ++i)
      weights.Add(bodies_a[i]->outputs(), bodies_b[i]->outputs(), Describe(old));
  }
  weights.Add(a->graph().outputs(), b->graph().outputs(), "the graph's outputs");
  return diff;
}

}  // namespace tenon
