#include "ops/interfaces.h"

#include "backends/gpu/codegen/recipe.h"
#include "facts/cost.h"
#include "facts/ranges.h"
#include "facts/sensitivity.h"
#include "ops/type_context.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

// y = op(Sigmoid(x)). Of the two operators that the test defines, only my.Step has interfaces.
struct Use {
  explicit Use(const char* op) {
    const auto ops = std::make_shared<OpRegistry>(Ops());
    ops->Add("my.Plain").With(Trait::kElementwise).Types(SameAsInput);
    ops->Add("my.Step")
        .With(Trait::kElementwise)
        .Types(SameAsInput)
        .Implements(RangeRule{[](const OperandRanges& in) { return in[0] * Interval::Point(4); }})
        .Implements(CostRule{[](const Node& use) { return 3 * use.output()->dim(0); }})
        .Implements(PrecisionRole::kSensitive)
        .Implements(RoundingRule{NoiseFlow::kFlattens, ErrorGain::kSteps})
        .Implements(PointwiseFormula{.real = "floor(4.0f * {0})", .costly = true});
    model = std::make_unique<Model>(ops);
    GraphBuilder builder(model->graph());
    Value* x = builder.AddInput("x", Type::OfTensor(DType::kFloat32, Dims{5}));
    builder.SetOutputs({builder.Emit(op, {builder.Emit("Sigmoid", {x})})}, {Port{"y"}});
  }

  const Node& sigmoid() const { return *model->graph().first(); }
  const Node& node() const { return *model->graph().last(); }

  std::unique_ptr<Model> model;
};

struct Fixture {
  Use step{"my.Step"};
  Use plain{"my.Plain"};
};

TEST_CASE_FIXTURE(Fixture, "an operator of one's own gives its range, its cost and its role") {
  CHECK(ToString(Ranges(*step.model).Proved(*step.node().output())) == "[0, 4]");
  CHECK(ToString(Ranges(*plain.model).Proved(*plain.node().output())) == "[-inf, inf]");
  CHECK(Flops(step.node()).number() == 15);
  CHECK(Flops(plain.node()).number() == 5);
  CHECK(FindInAnyOpset<PrecisionRole>(step.node()) != nullptr);
  CHECK(FindInAnyOpset<PrecisionRole>(plain.node()) == nullptr);
}

TEST_CASE_FIXTURE(Fixture, "an operator of one's own can magnify rounding") {
  const auto tolerates = [](const Use& use) {
    return static_cast<bool>(Sensitivity(use.model->graph()).Tolerates(use.sigmoid()));
  };
  CHECK(!tolerates(step));
  CHECK(tolerates(plain));
}

TEST_CASE_FIXTURE(Fixture, "an operator of one's own gets GPU code from its formula") {
  gpu::GeneratorTable table;
  gpu::AddGeneralKernels(table);
  CHECK(table.Find(plain.node()) == nullptr);
  REQUIRE(table.Find(step.node()) != nullptr);
  CHECK(static_cast<bool>(gpu::RecipeSupports(step.node())));
  CHECK(gpu::FindRecipe(step.node())->costly);
}

TEST_CASE("an operator that keeps an older meaning has the role of the newest, but not its range") {
  const auto ops = std::make_shared<OpRegistry>(Ops());
  ops->Add("Softmax@11").Types(SameAsInput);
  Model model(ops);
  GraphBuilder builder(model.graph());
  Value* x = builder.AddInput("x", Type::OfTensor(DType::kFloat32, Dims{2, 3}));
  const Node& node = *builder.Emit("Softmax@11", {x})->producer();
  const auto* role = FindInAnyOpset<PrecisionRole>(node);
  CHECK((role && *role == PrecisionRole::kBounds));
  CHECK(Def(node).Find<RangeRule>() == nullptr);
  // It flattens the axes from `axis` on, so no Transpose may cross it as it does the newest.
  CHECK((AxisRoleOf(node) == AxisRole::kOther));
  CHECK((AxisRoleOf(*builder.Emit("Softmax", {x})->producer()) == AxisRole::kNormalizesAxis));
}

}  // namespace
}  // namespace tenon::testing
