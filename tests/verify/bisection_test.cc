#include "verify/bisection.h"

#include "ir/walk.h"
#include "support/files.h"
#include "support/make_error.h"
#include "tests/harness/harness.h"
#include "tests/harness/jobs.h"
#include "verify/command_judge.h"
#include "verify/excerpt.h"

namespace tenon::testing {
namespace {

std::unique_ptr<Model> Negations(int count) {
  std::string body;
  for (int i = 0; i < count; ++i) body += Format("v{} = Neg(v{})\n", i + 1, i);
  return Parse(Format("g (float[4] v0) => (v{}) {{ {} }}", count, body));
}

// Replaces each Neg by a Neg, but the one called `victim` by `op`.
Bisection BisectWith(const Model& model, const std::string& victim, const std::string& op) {
  PassRegistry registry;
  registry.Add(PassDef("my_pass", "").Runs(Numerics::kExact, {}, [&](PassContext& context) {
    Rewriter& rewriter = context.rewriter();
    rewriter.ForEachNode([&](Node& node) {
      const std::string chosen = node.source_name() == victim ? op : "Neg";
      rewriter.Replace(node, [&] { return Values{rewriter.Emit(chosen, node.inputs())}; });
    });
  }));
  const Oracle oracle(model, BuiltinRunner(Reference(), 1), {});
  const PassRunner run = [&](Model& copy, PassObserver& observer) {
    PassManager manager(registry, JobFor("onnx").environment);
    manager.Observe(observer);
    manager.Run(std::vector<PassEntry>{{"my_pass"}}, copy);
  };
  return BisectRewrites(model, run, {[&](const Model& result) { return oracle.Judge(result); }},
                        {});
}

TEST_CASE("the wrong rewrite is found wherever it is, in a logarithmic number of runs") {
  const auto model = Negations(64);
  for (const int place : {1, 2, 37, 63, 64}) {
    const Bisection bisection = BisectWith(*model, Format("v{}", place), "Abs");
    REQUIRE(bisection.culprit.has_value());
    CHECK(bisection.culprit->node == Format("v{}", place));
    CHECK(bisection.culprit->rewrite == place);
    CHECK(bisection.runs == 2 + 6);
  }
  CHECK(!BisectWith(*model, "", "").culprit);
}

TEST_CASE("a rewrite that throws is found too") {
  const Bisection bisection = BisectWith(*Negations(9), "v4", "NoSuchOperator");
  REQUIRE(bisection.culprit.has_value());
  CHECK(bisection.culprit->node == "v4");
}

TEST_CASE("an excerpt has the nodes around one, and the values that flow into them") {
  const auto model = Negations(9);
  const NamedTensors inputs = {{"v0", F32({4}, {1, 2, 3, 4})}};
  const uint64_t fifth = AllNodes(model->graph())[4]->id();
  const Excerpt excerpt = CutOut(*model, {fifth}, 1, BuiltinRunner(Reference(), 1), &inputs);
  CHECK(CountNodes(excerpt.model->graph()) == 3);
  CHECK(excerpt.model->graph().output_ports()[0].name == "v6");
  CHECK(excerpt.inputs == NamedTensors{{"v3", F32({4}, {-1, -2, -3, -4})}});
}

TEST_CASE("a command is given the path as one word, whatever is in it") {
  const TempDir folder;
  const std::string path = folder / "a 'b\" $(false); *.onnx";
  WriteFile(path, "");
  for (const char* command : {"test -f", "test -f {}", "test -f '{}'", "test -f \"{}\""})
    CHECK(JudgeByCommand(command, path).problem == "");
  CHECK(JudgeByCommand("echo no >&2; exit 4; : {}", path).problem ==
        "the command exits with 4: no");
}

}  // namespace
}  // namespace tenon::testing
