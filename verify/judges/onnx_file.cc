#include "verify/judges/onnx_file.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Path.h>

#include <algorithm>
#include <set>
#include <utility>

#include "formats/onnx/cut_file.h"
#include "formats/onnx/export.h"
#include "ir/walk.h"
#include "rewrite/rewriter.h"
#include "runtime/engine/session.h"
#include "support/files.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// Each thread of a DynamicQuantizeLSTM quantises its own rows, so its results depend on their
// number.
EngineSessionOptions PlainOptions(const JobSettings& settings, const Model& model) {
  const bool one_thread = std::ranges::any_of(AllNodes(model.graph()), [](const Node* node) {
    return node->Is("com.microsoft.DynamicQuantizeLSTM");
  });
  return {.optimizes = false,
          .threads = one_thread ? 1 : settings.threads,
          .op_libraries = settings.op_libraries};
}

EngineSession Open(EngineSessionOptions options, const OnnxFile& file,
                   const std::optional<FileInterface>& cut) {
  const bool is_text = !file.bytes && llvm::StringRef(file.path).ends_with_insensitive(".onnxtxt");
  if (!file.bytes && !is_text && !cut) return EngineSession::FromFile(file.path, options);
  if (!file.bytes) {
    options.config["session.model_external_initializers_file_folder_path"] =
        llvm::sys::path::parent_path(Locate(file.path).path).str();
  }
  const std::string encoded = is_text ? EncodeOnnxText(ReadTextFile(file.path)) : "";
  const MappedFile mapped = file.bytes || is_text ? MappedFile() : MapFile(file.path);
  const std::string_view whole = file.bytes ? std::string_view(*file.bytes)
                                 : is_text  ? std::string_view(encoded)
                                            : mapped.text();
  if (!cut) return EngineSession::FromBytes(whole, options);
  return EngineSession::FromBytes(CutOnnxBytes(whole, cut->inputs, cut->outputs), options);
}

Oracle::Candidate RunnerOf(EngineSession session) {
  return [session = std::move(session)](const NamedTensors& inputs) {
    return session.Run(std::map<std::string, Datum>(inputs.begin(), inputs.end()));
  };
}

}  // namespace

FileInterface InterfaceOf(const Graph& graph) {
  FileInterface interface;
  for (const Value* input : graph.inputs()) {
    interface.inputs[graph.input_ports()[input->index()].name] =
        input->type().IsTensor() ? input->dtype() : DType::kUnknown;
  }
  for (const Port& port : graph.output_ports()) interface.outputs.push_back(port.name);
  return interface;
}

Oracle::Candidate LoadFile(const Job& job, const Model& model, const OnnxFile& file,
                           const std::optional<FileInterface>& cut) {
  return RunnerOf(Open(PlainOptions(job.settings, model), file, cut));
}

std::function<NamedTensors(const NamedTensors&)> LoadDraws(const Job& job,
                                                           const PinnedModel& pinned) {
  if (pinned.has_hidden_draws)
    throw Unimplemented(
        "a random operator in a nested graph or a function cannot be fed its draws");
  if (pinned.draws.empty()) return [](const NamedTensors&) { return NamedTensors(); };
  std::set<std::string> names;
  for (const Value* draw : pinned.draws) names.insert(draw->name());
  const std::shared_ptr<Model> head = pinned.model->Clone();
  Values outputs;
  for (const Node& node : head->graph().nodes()) {
    std::ranges::copy_if(node.outputs(), std::back_inserter(outputs), [&](const Value* result) {
      return result->has_source_name() && names.contains(result->name());
    });
  }
  Rewriter rewriter(*head);
  rewriter.Rewrite(head->graph().returns(), [&] { rewriter.SetOutputs(outputs); });
  rewriter.Finish();
  return [head, run = LoadOnDemand(job.environment.runner, *head)](const NamedTensors& inputs) {
    const std::vector<Datum> results = run(inputs);
    NamedTensors draws;
    for (size_t i = 0; i < results.size(); ++i)
      draws[head->graph().output_ports()[i].name] = results[i].tensor();
    return draws;
  };
}

Oracle::Candidate LoadPinnedFile(const Job& job, const std::string& path,
                                 const PinnedModel& pinned) {
  // The whole file must load, whatever is then cut from it.
  Oracle::Candidate whole = LoadFile(job, *pinned.model, {path});
  if (!pinned.HasDraws()) return whole;
  whole = {};
  FileInterface cut = InterfaceOf(pinned.model->graph());
  for (const Value* draw : pinned.draws) cut.inputs[draw->name()] = draw->dtype();
  return [draws = LoadDraws(job, pinned),
          run = LoadFile(job, *pinned.model, {path}, cut)](NamedTensors inputs) {
    inputs.merge(draws(inputs));
    return run(inputs);
  };
}

bool SaturatesProducts(const Job& job, const Model& model) {
  const auto multiplies_int8 = [](const Node* node) {
    return node->op().name != "DequantizeLinear" &&
           std::ranges::any_of(node->inputs(), [](Value* v) {
             return v && v->constant() && v->dtype() == DType::kInt8 && v->rank() > 1;
           });
  };
  if (std::ranges::none_of(AllNodes(model.graph()), multiplies_int8)) return false;
  constexpr int64_t kTerms = 64;
  const auto probe = std::make_shared<const std::string>(EncodeOnnxText(R"(
      <ir_version: 7, opset_import: ["": 13]>
      g (uint8[M,K] a, int8[K,N] b) => (int32[M,N] y) { y = MatMulInteger(a, b) })"));
  const std::vector<Datum> sums = LoadFile(
      job, model, {"", probe})({{"a", Tensor::Full(DType::kUInt8, {kTerms, kTerms}, UINT8_MAX)},
                                {"b", Tensor::Full(DType::kInt8, {kTerms, kTerms}, INT8_MAX)}});
  return sums[0].tensor().IntAt(0) != kTerms * UINT8_MAX * INT8_MAX;
}

ModelRunner ExportingRunner(const Job& job) {
  return ModelRunner(
      ModelRunner::Loader([settings = job.settings](const Model& model) -> ModelRunner::Session {
        const EngineSessionOptions options = PlainOptions(settings, model);
        return [run = RunnerOf(EngineSession::FromBytes(ExportOnnxBytes(model), options))](
                   const NamedTensors& inputs, const ValueObserver&) { return run(inputs); };
      }));
}

}  // namespace tenon
