#include "backends/engine/part_compiler.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SetVector.h>

#include <utility>

#include "backends/engine/zip_maps.h"
#include "ops/fused/engine.h"
#include "runtime/partition/partition.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr size_t kMaxNamedNodes = 6;

// "part 'openvino_0', of the nodes 'a', 'b' and 3 more".
std::string DescribePart(const Node& part) {
  llvm::SetVector<llvm::StringRef> sources;
  for (const Node& node : part.body(kEngineBody).nodes()) {
    if (node.origins().empty()) sources.insert(node.source_name());
    for (const std::string& origin : node.origins()) sources.insert(origin);
  }
  std::vector<std::string> names;
  for (const llvm::StringRef source : sources.getArrayRef().take_front(kMaxNamedNodes))
    names.push_back(Format("'{}'", source.str()));
  const size_t more = sources.size() - names.size();
  return Format("part '{}', of the node{} {}{}", part.source_name(), sources.size() == 1 ? "" : "s",
                Join(names), more == 0 ? "" : Format(" and {} more", more));
}

// Nodes with one signature are taken or refused alike, sizes aside.
std::string SignatureOf(const Node& node) {
  std::string signature = node.op().id;
  if (!node.bodies().empty()) signature += Format("#{}", node.id());
  for (const auto& [name, value] : node.attributes())
    signature += Format(" {}={}", name, value.Hash());
  for (const Values& values : {node.inputs(), node.outputs()}) {
    for (const Value* value : values) {
      signature += !value ? " -"
                          : Format(" {}:{}:{}:{}:{}", ToString(value->dtype()), value->rank(),
                                   value->constant() != nullptr, value->use_count() > 0,
                                   value->type().FixedShape().has_value());
    }
  }
  return signature;
}

std::unique_ptr<Model> TrivialModel(const Model& like) {
  auto model = std::make_unique<Model>(like.shared_ops());
  GraphBuilder builder(model->graph());
  Value* x = builder.AddInput("x", Type::OfTensor(DType::kFloat32, Dims{1, 4}));
  builder.SetOutputs({builder.Emit("Relu", {x})});
  return model;
}

// Empty if the engine compiles it.
std::string Objection(const Engine& engine, const CompileRequest& request) {
  try {
    engine.Compile(request);
    return "";
  } catch (const Error& error) {
    return error.summary();
  }
}

}  // namespace

PartCompiler::PartCompiler(Delegation& delegation, JobSettings settings)
    : delegation_(delegation),
      settings_(std::move(settings)),
      names_(delegation.rewriter().model()) {
  if (settings_.threads == 0) settings_.threads = delegation.threads();
}

Node* PartCompiler::Outline(std::vector<Node*> nodes, const Engine& engine) {
  const Subgraph subgraph(std::move(nodes));
  if (subgraph.empty()) return nullptr;
  return subgraph.Outline(delegation_.rewriter(), names_.Next(engine.name()),
                          {{"engine", engine.name()}});
}

void PartCompiler::Inline(Node& part) {
  Rewriter& rewriter = delegation_.rewriter();
  rewriter.Replace(part, [&] { return rewriter.Decompose(part); });
}

JobSettings PartCompiler::SettingsFor(const Node& part) const {
  JobSettings settings = settings_;
  const Attribute* own = part.FindAttr("options");
  if (!own || !(settings.engine.empty() || settings.engine == part.String("engine")))
    return settings;
  for (const llvm::StringRef option : own->AsStrings())
    settings.engine_options.emplace(option.split('=').first, option.split('=').second);
  return settings;
}

void PartCompiler::Compile(Node& part, const Engine& engine) {
  const std::string place = DescribePart(part);
  const bool runs_alone = !part.graph().parent() && part.graph().node_count() == 1;
  const std::unique_ptr<Model> model = ModelOfPart(part);
  const ZipMaps zip_maps(*model);
  CompiledPart compiled;
  try {
    compiled = engine.Compile({*model, SettingsFor(part), runs_alone});
  } catch (const Error& error) {
    throw error.At(place);
  }
  for (const auto& [node, op] : compiled.refusals) {
    delegation_.Report({node.empty() ? part.source_name() : node,
                        op.empty() ? "Some of the part" : op, kOnnxRuntimeEngine,
                        Format("{} has handed it back to the CPU", engine.name())});
  }
  const auto run = [place, zip_maps, run = std::move(compiled.run)](std::span<const Datum> inputs) {
    try {
      std::vector<Datum> outputs = run(inputs);
      zip_maps.Apply(outputs);
      return outputs;
    } catch (const Error& error) {
      throw error.At(place);
    }
  };
  zip_maps.Apply(compiled.output_types);
  delegation_.Replace(part, {engine.name(), run}, compiled.output_types);
}

PartCompiler::Refusals PartCompiler::Blame(const Node& part, const Engine& engine) const {
  JobSettings settings = settings_;
  settings.engine_cache.clear();
  settings.threads = 1;
  // If it refuses everything, the fault lies with its options or its installation.
  if (!Objection(engine, {*TrivialModel(part.graph().model()), settings}).empty()) return {};
  const auto is_untyped = [](const Value* input) { return input->dtype() == DType::kUnknown; };
  std::map<std::string, std::string> objections;
  Refusals refusals;
  for (Node& node : part.body(kEngineBody).nodes()) {
    const Subgraph alone({&node});
    if (alone.empty() || llvm::any_of(alone.inputs(), is_untyped)) continue;
    const auto [entry, is_new] = objections.try_emplace(SignatureOf(node));
    if (is_new) entry->second = Objection(engine, {*alone.ToModel(), settings});
    if (!entry->second.empty()) refusals[&node] = entry->second;
  }
  return refusals;
}

void PartCompiler::CompileOrSplit(Node& part, const Engine& engine) {
  Refusals refusals;
  try {
    return Compile(part, engine);
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::kUnavailable) refusals = Blame(part, engine);
    // If tenon cannot run one of them either, the engine's words are the best account.
    const auto runs = [&](const auto& refusal) { return delegation_.HasKernel(*refusal.first); };
    if (refusals.empty() || !llvm::all_of(refusals, runs)) throw;
  }
  Graph& body = part.body(kEngineBody);
  const auto supports = [&](const Node& node) {
    return refusals.contains(&node) ? Verdict::No(refusals.at(&node)) : Verdict(true);
  };
  ApplyPartitioning(Partition(body, {engine.name(), supports}), body, delegation_.rewriter());
  std::vector<Node*> pieces;
  for (const Part& piece : PartsOf(body)) {
    if (Node* made = piece.on_device ? Outline(piece.nodes, engine) : nullptr)
      pieces.push_back(made);
  }
  for (Node* piece : pieces) CompileOrSplit(*piece, engine);
  Inline(part);
}

}  // namespace tenon
