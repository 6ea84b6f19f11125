// Each section adds its keys to the JSON, and returns its text.
#include "api/model_summary.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "analysis/table.h"
#include "api/make_job.h"
#include "eval/evaluator.h"
#include "facts/cost.h"
#include "formats/onnx/producer.h"
#include "ir/walk.h"
#include "ops/op_def.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kLineWidth = 96;
constexpr size_t kMaxShownPorts = 7;

std::string Section(const std::string& title, llvm::StringRef lines) {
  if (lines.empty()) return "";
  std::string text = title + "\n";
  for (const llvm::StringRef line : llvm::split(lines.rtrim('\n'), '\n'))
    text += "  " + line.str() + "\n";
  return text;
}

std::string Origin(const Model& model, Json& json) {
  const ModelInfo& info = model.info();
  const std::string producer = ProducerOf(model);
  json["producer"] = producer.empty() ? Json() : Json(producer);
  json["ir_version"] = info.ir_version == 0 ? Json() : Json(info.ir_version);
  json["opsets"] = Json::object();
  std::vector<std::string> opsets;
  for (const auto& [domain, version] : info.opsets) {
    const std::string name = domain.empty() ? "ai.onnx" : domain;
    json["opsets"][name] = version;
    opsets.push_back(Format("{} {}", name, version));
  }
  if (info.ir_version != 0) opsets.push_back(Format("IR version {}", info.ir_version));
  return (producer.empty() ? "" : Format("Producer: {}\n", producer)) +
         (opsets.empty() ? "" : Format("Opsets: {}\n", Join(opsets)));
}

std::string Ports(const std::vector<Port>& ports, const Values& values, bool all, Json& json) {
  json = Json::array();
  Rows rows;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    Type type = values[i]->type();
    if (!type.FixedShape() && port.declared.HasRank()) type = port.declared;
    type.elements.reset();
    Json shape = type.HasRank() ? Json::array() : Json();
    for (const Dim& size : type.shape.value_or(Dims()))
      shape.push_back(size.IsNumber()  ? Json(size.number())
                      : size.IsKnown() ? Json(ToString(size))
                                       : Json());
    const bool has_default = port.default_value.defined();
    json.push_back({{"name", port.name},
                    {"type", ToString(type)},
                    {"dtype", ToString(type.dtype)},
                    {"shape", shape},
                    {"has_default", has_default}});
    rows.push_back({port.name, ToString(type) + (has_default ? ", with a default" : "")});
  }
  if (all || rows.size() <= kMaxShownPorts + 1) return Table(rows, "ll");
  rows.resize(kMaxShownPorts);
  return Table(rows, "ll") +
         Format("... and {} more, which --verbose shows", ports.size() - rows.size());
}

// The commonest first, several to a line.
std::string Operators(const std::vector<Node*>& nodes, Json& json) {
  std::map<std::string, size_t> counts;
  for (const Node* node : nodes) ++counts[node->op().id];
  json = counts;
  std::vector<std::pair<std::string, size_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted,
                           [](const auto& a, const auto& b) { return a.second > b.second; });
  std::vector<std::string> lines;
  for (const auto& [op, count] : sorted) {
    const std::string item = Format("{} {}", count, op);
    if (lines.empty() || lines.back().size() + item.size() > kLineWidth) {
      lines.push_back(item);
    } else {
      lines.back() += ", " + item;
    }
  }
  return Join(lines, "\n");
}

std::string Weights(const Model& model, Json& json) {
  struct Total {
    size_t tensors = 0;
    int64_t elements = 0;
    size_t bytes = 0;
  };
  std::map<DType, Total> totals;
  const auto add = [&](const Tensor& tensor) {
    if (!tensor.defined()) return;
    Total& total = totals[tensor.dtype()];
    ++total.tensors;
    total.elements += tensor.size();
    total.bytes += tensor.byte_size();
  };
  for (const Value* constant : model.Constants()) add(*constant->constant());
  for (const Port& port : model.graph().input_ports()) add(port.default_value);
  json = Json::object();
  Rows rows;
  for (const auto& [dtype, total] : totals) {
    const std::string name(ToString(dtype));
    json[name] = {{"tensors", total.tensors}, {"elements", total.elements}, {"bytes", total.bytes}};
    rows.push_back({name, FormatBytes(total.bytes), Format("{} elements", total.elements),
                    Format("in {} tensor{}", total.tensors, total.tensors == 1 ? "" : "s")});
  }
  return Table(rows, "lrrl");
}

std::string WithPrefix(int64_t count) {
  if (count < 1000) return Format("{}", count);
  constexpr std::string_view kPrefixes = "kMGTPE";
  double scaled = static_cast<double>(count) / 1000;
  size_t prefix = 0;
  for (; scaled >= 999.5; ++prefix) scaled /= 1000;
  return Format("{:.3g} {}", scaled, kPrefixes[prefix]);
}

std::string Cost(const Graph& graph, Json& json) {
  Dim total = 0;
  size_t uncounted = 0;
  for (const Node& node : graph.nodes()) {
    const Dim flops = node.bodies().empty() ? Flops(node) : Dim();
    if (flops.IsKnown()) total = total + flops;
    uncounted += flops.IsKnown() ? 0 : 1;
  }
  json["flops"] = total.IsNumber()  ? Json(total.number())
                  : total.IsKnown() ? Json(ToString(total))
                                    : Json();
  json["uncounted_nodes"] = uncounted;
  std::string text = total.IsNumber() ? WithPrefix(total.number()) : ToString(total);
  if (!total.IsKnown() || text.size() > kLineWidth)
    text = "they depend on sizes; give --shape or --dim";
  if (uncounted > 0)
    text += Format(", without {} node{} of unknown cost", uncounted, uncounted == 1 ? "" : "s");
  return Format("FLOPs: {}\n", text);
}

std::string Refusals(const std::vector<Node*>& nodes, const Evaluator& evaluator, Json& json) {
  std::map<std::string, std::pair<size_t, std::string>> refused;
  for (const Node* node : nodes) {
    // What a nested graph holds is listed by itself.
    if (!node->bodies().empty() && !Has(*node, Trait::kOpaque)) continue;
    if (const Verdict verdict = evaluator.Supports(*node); !verdict)
      ++refused.try_emplace(node->op().id, 0, verdict.reason()).first->second.first;
  }
  json = Json::array();
  std::vector<std::string> lines;
  for (const auto& [op, entry] : refused) {
    const auto& [count, reason] = entry;
    json.push_back({{"op", op}, {"nodes", count}, {"reason", reason}});
    lines.push_back(Format("{} {}: {}", count, op, reason));
  }
  return Join(lines, "\n");
}

}  // namespace

ModelSummary Summarize(const Config& config, bool all_ports) {
  const std::unique_ptr<Model> model = ReadModel(config);
  const Evaluator evaluator(MakeRegistry(config)->kernels());
  const Graph& graph = model->graph();
  const std::vector<Node*> nodes = AllNodes(graph);

  Json json = {{"file", config.model_path()}, {"nodes", nodes.size()}};
  std::string text = Origin(*model, json);
  text += Section("Inputs", Ports(graph.input_ports(), graph.inputs(), all_ports, json["inputs"]));
  text +=
      Section("Outputs", Ports(graph.output_ports(), graph.outputs(), all_ports, json["outputs"]));
  text += Section(Format("Nodes: {}", nodes.size()), Operators(nodes, json["operators"]));
  text += Section("Weights", Weights(*model, json["weights"]));
  text += Cost(graph, json);
  const std::string refusals = Refusals(nodes, evaluator, json["cannot_run"]);
  text += refusals.empty() ? "tenon can run every node.\n" : Section("tenon cannot run", refusals);
  return {text, json.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

}  // namespace tenon
