#include "tests/harness/pass_run.h"

#include <utility>

#include "formats/onnx/export.h"
#include "ir/printer.h"
#include "ir/walk.h"
#include "ops/verifier.h"
#include "pass_manager/pass_manager.h"
#include "support/make_error.h"
#include "support/text.h"
#include "tests/harness/jobs.h"

namespace tenon::testing {
namespace {

uint64_t SeedOf(const std::string& name) { return Attribute(name).Hash(); }

Report RunList(const std::vector<PassEntry>& entries, Model& model, const PassSetup& setup) {
  PassManager manager = ManagerFor(setup.target);
  manager.CollectRemarks(true);
  Report report = manager.Run(entries, model);
  Verify(model);
  return report;
}

}  // namespace

std::unique_ptr<Model> ParseWithWeights(std::string_view text, const Weights& weights,
                                        int64_t opset) {
  std::unique_ptr<Model> model = Parse(text, opset);
  Graph& graph = model->graph();
  Rewriter rewriter(*model);
  for (const Weight& weight : weights) {
    size_t index = 0;
    while (graph.input_ports().at(index).name != weight.name) ++index;
    Value& input = *graph.inputs()[index];
    rewriter.Rewrite(graph.returns(), [&] {
      const Ints shape = input.type().FixedShape().value();
      rewriter.ReplaceAllUses(
          input, *rewriter.Constant(
                     Random(input.dtype(), shape, SeedOf(weight.name), weight.low, weight.high)));
      rewriter.RemoveInput(graph, index);
    });
  }
  rewriter.Finish();
  return model;
}

std::vector<Datum> SeededInputs(const Model& model, const Sizes& sizes, const NamedTensors& feeds) {
  std::vector<Datum> inputs;
  for (const Value* input : model.graph().inputs()) {
    if (const auto fed = feeds.find(input->name()); fed != feeds.end()) {
      inputs.emplace_back(fed->second);
      continue;
    }
    Ints shape;
    for (const Dim& dim : input->type().shape.value()) {
      shape.push_back(dim.Substitute([&](const std::string& name) {
                           return sizes.contains(name) ? sizes.at(name) : 3;
                         })
                          .number());
    }
    const bool real = IsFloat(input->dtype());
    inputs.emplace_back(
        Random(input->dtype(), shape, SeedOf(input->name()), real ? -1 : 0, real ? 1 : 2));
  }
  return inputs;
}

PassRun RunPass(const std::string& pass, std::string_view text, const Weights& weights,
                const PassSetup& setup) {
  std::unique_ptr<Model> model = ParseWithWeights(text, weights, setup.opset);
  PassRun run;
  run.original_ = model->Clone();
  for (const std::string& earlier : setup.first) RunList({{earlier}}, *model, setup);
  run.record_ = RunList({{pass, setup.options}}, *model, setup).passes.at(0);
  run.after_ = model->Clone();
  RunList({{pass, setup.options}}, *model, setup);
  CHECK_MESSAGE(Print(*model) == Print(*run.after_), "a second run changed the graph again");
  // Whatever a pass leaves must be a model that can be written.
  ExportOnnxBytes(*model);
  return run;
}

std::string PassRun::After() const { return Print(*after_, {.node_names = false}); }

std::string PassRun::Operators() const {
  std::vector<std::string> ids;
  for (const Node* node : AllNodes(after_->graph())) ids.push_back(node->op().id);
  return Join(ids, " ");
}

const Remark* PassRun::FindMiss(const std::string& node) const {
  for (const Remark& remark : record_.remarks) {
    if (!remark.applied && remark.node == node) return &remark;
  }
  return nullptr;
}

std::string PassRun::MissedAt(const std::string& node) const {
  return FindMiss(node) ? FindMiss(node)->condition : "no miss";
}

std::string PassRun::MissDetail(const std::string& node) const {
  return FindMiss(node) ? FindMiss(node)->detail : "no miss";
}

std::string PassRun::GoldenDiff(const std::string& name) const {
  return testing::GoldenDiff(Format("{}/{}", record_.name, name), After());
}

std::string PassRun::Mismatch(const Sizes& sizes, const NamedTensors& feeds, double atol,
                              double rtol) const {
  const std::vector<Datum> inputs = SeededInputs(*original_, sizes, feeds);
  const std::vector<Datum> expected = Reference()->Run(original_->graph(), inputs);
  const std::vector<Datum> actual = Reference()->Run(after_->graph(), inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::string mismatch = testing::Mismatch(actual.at(i), expected[i], atol, rtol);
    if (!mismatch.empty()) return Format("output {}: {}", i, mismatch);
  }
  return "";
}

}  // namespace tenon::testing
