#include "backends/accelerator/join_parts.h"

#include <algorithm>
#include <map>
#include <utility>

#include "backends/accelerator/narrowing.h"
#include "formats/onnx/import.h"
#include "ir/walk.h"
#include "ops/named_sizes.h"
#include "support/make_error.h"

namespace tenon {
namespace {

using ValuesByName = std::map<std::string, Value*>;

ValuesByName NamedValues(const Graph& graph) {
  ValuesByName values;
  for (Value* input : graph.inputs()) values.emplace(input->name(), input);
  for (const Node* node : AllNodes(graph)) {
    for (Value* result : node->outputs()) values.emplace(result->name(), result);
  }
  return values;
}

// The use that has the assumption's node, or else its operator; null if there is none.
const Use* UseOf(const Value& value, const AssumedRange& range) {
  const Use* found = nullptr;
  for (const Use& use : value.uses()) {
    if (use.user().op().name == range.op && (!found || use.user().source_name() == range.node))
      found = &use;
  }
  return found;
}

// The simulated device follows what its float type loses, and traps only a loss that matters.
bool IsOfNarrowing(const AssumedRange& range, DType chip, const Node& reader,
                   const Ranges& ranges) {
  return std::ranges::any_of(accelerator::NarrowingAssumptions(chip, reader, ranges),
                             [&](const Assumption& one) { return one.reason == range.reason; });
}

void StateAssumptions(const PartInfo& part, DType chip, Model& model) {
  const ValuesByName values = NamedValues(model.graph());
  struct Stated {
    const AssumedRange& range;
    Node& reader;
    size_t operand;
    Value* where;
  };
  std::vector<Stated> all;
  const Ranges ranges(model);
  for (const AssumedRange& range : part.assumes) {
    const auto value = values.find(range.tensor), where = values.find(range.where);
    const Use* use = value == values.end() ? nullptr : UseOf(*value->second, range);
    if (!use || IsOfNarrowing(range, chip, use->user(), ranges)) continue;
    if (range.where.empty()) {
      all.push_back({range, use->user(), use->index(), nullptr});
    } else if (where != values.end() && IsAvailableAt(*where->second, use->user())) {
      all.push_back({range, use->user(), use->index(), where->second});
    }
  }
  Rewriter rewriter(model);
  for (const Stated& one : all) {
    const AssumedRange& range = one.range;
    Attributes attributes = {
        {"min", range.min},
        {"max", range.max},
        {"reason", range.reason.empty() ? Format("{} needs it in {}", Describe(one.reader),
                                                 ToString(Bounds{range.min, range.max}))
                                        : range.reason}};
    if (one.where)
      attributes =
          attributes.With({{"where_min", range.where_min}, {"where_below", range.where_below}});
    rewriter.Rewrite(one.reader, [&] {
      rewriter.SetInput(one.reader, one.operand,
                        rewriter.Emit(accelerator::kAssume,
                                      {one.reader.input(one.operand), one.where}, attributes));
    });
  }
  rewriter.Finish();
}

void Place(const PartInfo& part, Model& model) {
  std::map<std::string, std::string> reasons;
  for (const PartInfo::HostNode& node : part.why) reasons[node.name] = node.reason;
  Rewriter rewriter(model);
  rewriter.Rewrite(model.graph().returns(), [&] {
    for (Node& node : model.graph().nodes()) {
      const auto why = reasons.find(node.source_name());
      rewriter.SetPlacement(
          node, part.device != kHost
                    ? part.device
                    : Format("{}: {}", kHost,
                             why == reasons.end() ? "its part is the host's" : why->second));
    }
  });
  rewriter.Finish();
}

// As the first part that reads it declares it. Nothing is known of one that no part reads.
Value* AddInput(const std::string& name, const std::vector<std::unique_ptr<Model>>& parts,
                GraphBuilder& builder) {
  for (const auto& part : parts) {
    const std::vector<Port>& ports = part->graph().input_ports();
    if (const auto port = std::ranges::find(ports, name, &Port::name); port != ports.end())
      return builder.AddInput(*port, part->graph().inputs()[port - ports.begin()]->type());
  }
  Type unread = Type::OfTensor(DType::kUnknown, std::nullopt);
  unread.optional = true;
  return builder.AddInput(name, unread);
}

}  // namespace

std::unique_ptr<Model> JoinParts(const Manifest& manifest, std::shared_ptr<const OpRegistry> ops,
                                 bool places) {
  std::vector<std::unique_ptr<Model>> parts;
  ModelInfo info;
  for (const PartInfo& part : manifest.parts) {
    // Each part's own operators lie over those of the one before, so the last has them all.
    Model& model = *parts.emplace_back(ImportOnnx(manifest.PathOf(part.file), ops));
    ops = model.shared_ops();
    info.ir_version = std::max(info.ir_version, model.info().ir_version);
    for (const auto& [domain, opset] : model.info().opsets)
      info.opsets[domain] = std::max(info.opsets[domain], opset);
    info.carried = model.info().carried;
    if (!places) continue;
    StateAssumptions(part, manifest.float_type, model);
    Place(part, model);
  }

  auto whole = std::make_unique<Model>(std::move(ops));
  whole->info() = std::move(info);
  GraphBuilder builder(whole->graph());
  builder.NameGraph(parts.front()->graph().name());
  ValuesByName values;
  for (const std::string& name : manifest.inputs) values[name] = AddInput(name, parts, builder);
  SeparateSizes(*whole);
  const auto find = [&](const std::string& name, std::string_view reader) {
    if (const auto found = values.find(name); found != values.end()) return found->second;
    throw InvalidArgument("{}: {} '{}', which is no input and no earlier part's output",
                          manifest.path, reader, name);
  };
  std::map<std::string, Port> ports;
  for (size_t index = 0; index < parts.size(); ++index) {
    const Graph& graph = parts[index]->graph();
    const std::string& file = manifest.parts[index].file;
    Values arguments;
    for (const Port& port : graph.input_ports()) {
      arguments.push_back(find(port.name, file + " reads"));
      const Type &given = arguments.back()->type(),
                 &taken = graph.inputs()[arguments.size() - 1]->type();
      if (Compatible(given, taken)) continue;
      throw InvalidArgument("{}: {} takes '{}' as {}, but it is {}", manifest.path, file, port.name,
                            ToString(taken), ToString(given));
    }
    const Values results = builder.Inline(graph, arguments);
    for (size_t output = 0; output < results.size(); ++output) {
      const Port& port = graph.output_ports()[output];
      values[port.name] = results[output];
      ports[port.name] = port;
    }
  }
  Values outputs;
  std::vector<Port> output_ports;
  for (const std::string& name : manifest.outputs) {
    outputs.push_back(find(name, "the model returns"));
    output_ports.push_back(ports.try_emplace(name, Port{name}).first->second);
  }
  builder.SetOutputs(outputs, std::move(output_ports));
  return whole;
}

}  // namespace tenon
