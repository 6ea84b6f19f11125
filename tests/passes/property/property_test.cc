// Any list of passes, on any graph, gives the outputs that the evaluator gets from the original.
// TENON_PROPERTY_SEEDS=FIRST:COUNT tries other seeds than those that every run does.
#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "formats/onnx/export.h"
#include "formats/onnx/import.h"
#include "ir/printer.h"
#include "ops/verifier.h"
#include "pass_manager/pass_manager.h"
#include "support/make_error.h"
#include "tests/harness/harness.h"
#include "tests/harness/jobs.h"
#include "tests/passes/property/graph_maker.h"

namespace tenon::testing {
namespace {

constexpr uint64_t kUsualSeeds = 250;
constexpr double kTolerance = 1e-3;

using Data = std::vector<Datum>;
using Rewrites = std::map<std::string, uint64_t>;

const PassRegistry& Passes() { return Builtins()->passes(); }

// Every pass that keeps the results and writes no file, twice over.
std::vector<PassEntry> ShuffledPasses(Dice& dice) {
  const std::vector<const PassDef*> all = Passes().All();
  std::vector<PassEntry> list;
  for (const int64_t index : dice.Permutation(2 * std::ssize(all))) {
    const PassDef& pass = *all[index / 2];
    if (pass.numerics() != Numerics::kApproximate && pass.name() != "graph_viz_pass")
      list.push_back({pass.name()});
  }
  return list;
}

// Throws at the first step after which the model is invalid or gives other outputs.
class Trial : public PassObserver {
 public:
  Trial(const RandomModel& random, Rewrites& rewrites) : random_(random), rewrites_(rewrites) {
    for (const Data& inputs : random.runs)
      expected_.push_back(Reference()->Run(random.model->graph(), inputs));
  }

  void Evaluate(const Model& model, const std::string& step) {
    Check(model, step, [&](const Data& inputs) { return Reference()->Run(model.graph(), inputs); });
  }

  void RunOnCpu(const Model& model) {
    Check(model, "the CPU backend", [&](const Data& inputs) {
      NamedTensors feeds;
      for (const Value* input : model.graph().inputs())
        feeds[input->name()] = inputs[input->index()].tensor();
      return BuiltinRunner(Reference(), /*threads=*/1)(model, feeds, {});
    });
  }

  void AfterPass(const PassRecord& record, const Model& model) override {
    rewrites_[record.name] += record.rewrites;
    if (record.rewrites > 0) Evaluate(model, record.name);
  }

  const std::string& last_good() const { return last_good_; }

 private:
  void Check(const Model& model, const std::string& step,
             const std::function<Data(const Data&)>& run) {
    try {
      Verify(model);
      for (size_t i = 0; i < expected_.size(); ++i) {
        const Data actual = run(random_.runs[i]);
        for (size_t output = 0; output < expected_[i].size(); ++output) {
          const std::string mismatch =
              Mismatch(actual.at(output), expected_[i][output], kTolerance, kTolerance);
          if (!mismatch.empty()) throw Fatal("run {}, output {}: {}", i, output, mismatch);
        }
      }
    } catch (const Error& error) {
      throw Fatal("{}: {}\n{}", step, error.summary(), Print(model, {.node_names = false}));
    }
    last_good_ = Print(model, {.node_names = false});
  }

  const RandomModel& random_;
  Rewrites& rewrites_;
  std::vector<Data> expected_;
  std::string last_good_;
};

// Empty if all is well.
std::string FaultAt(uint64_t seed, Rewrites& rewrites) {
  Dice dice(seed);
  const RandomModel random = MakeRandomModel(dice);
  Trial trial(random, rewrites);
  const int64_t opset = dice.Among({13, 17, 18, 21, 23});
  try {
    for (const std::string target : {"onnx", "cpu"}) {
      const std::unique_ptr<Model> model =
          ImportOnnxBytes(ExportOnnxBytes(*random.model, {.opset = opset}), Ops());
      trial.Evaluate(*model, "writing the original");

      PassManager manager = ManagerFor(target, opset);
      manager.Observe(trial);
      manager.Run(dice.OneIn(3) ? JobFor(target).passes : ShuffledPasses(dice), *model);

      if (target == "cpu") trial.RunOnCpu(*model);
      const std::string bytes = ExportOnnxBytes(*model, {.fused_as_functions = target == "cpu"});
      trial.Evaluate(*ImportOnnxBytes(bytes, Ops()), "writing the result");
    }
  } catch (const Error& error) {
    return Format("seed {}, opset {}: {}\nThe last good graph was:\n{}", seed, opset,
                  error.summary(), trial.last_good());
  }
  return "";
}

TEST_CASE("random graphs keep their outputs through any order of passes") {
  uint64_t first = 0, count = kUsualSeeds;
  if (const char* seeds = std::getenv("TENON_PROPERTY_SEEDS"))
    REQUIRE(std::sscanf(seeds, "%" SCNu64 ":%" SCNu64, &first, &count) == 2);
  Rewrites rewrites;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const std::string fault = FaultAt(seed, rewrites);
    CHECK_MESSAGE(fault.empty(), fault);
  }
  if (count < kUsualSeeds) return;

  // The graphs would prove little if few passes found anything in them. They hold no quantised or
  // contributed operator, and without a profile there is nothing to legalise.
  CHECK(std::ranges::count_if(rewrites, [](const auto& pass) { return pass.second > 0; }) >= 44);
}

}  // namespace
}  // namespace tenon::testing
