// The nodes and constants that formulas emit.
#include "ops/expr.h"

#include "tests/harness/harness.h"
#include "tests/harness/run_op.h"

namespace tenon::testing {
namespace {

struct Formula {
  explicit Formula(Shortcuts shortcuts = {}) : emitter(builder, shortcuts) {}

  std::string Operators() const {
    std::string names;
    for (const Node& node : builder.graph().nodes()) names += node.op().name + " ";
    return names;
  }

  Model model{Ops()};
  GraphBuilder builder{model.graph()};
  Emitter emitter;
  Expr x = emitter.Use(builder.AddInput("x", ParseType("float16[2, 3]")));
};

TEST_CASE("a formula emits what is written, with numbers in the type of the value") {
  Formula f;
  const Expr y = 3 - (f.x * 1).Apply("Tanh");
  const Expr z = Where(f.x > 0, 5, y);
  CHECK(f.Operators() == "Mul Tanh Sub Greater Where ");
  CHECK(y.value()->producer()->input(0)->constant()->DoubleAt(0) == 3);
  CHECK(z.value()->producer()->input(1)->dtype() == DType::kFloat16);
  CHECK_ERROR(Expr(1) + 2, "needs a value");
}

TEST_CASE("shortcuts spare nodes only when asked for") {
  const auto emitted = [](Shortcuts shortcuts) {
    Formula f(shortcuts);
    const Expr row = f.emitter.RealList(DType::kFloat16, {1, 2, 3}).Unsqueeze({0});
    CHECK((1 / (f.x + 0) * row).dims() == Dims{2, 3});
    return f.Operators();
  };
  CHECK(emitted({}) == "Unsqueeze Add Div Mul ");
  CHECK(emitted({.constants = true}) == "Add Div Mul ");
  CHECK(emitted({.identities = true}) == "Unsqueeze Div Mul ");
}

TEST_CASE("the branches of an If hold their own nodes") {
  Formula f;
  const Expr flag = f.emitter.Use(f.builder.AddInput("flag", Type::OfTensor(DType::kBool, Dims())));
  f.emitter.If(flag, [&] { return f.x + 1; }, [&] { return f.x * 2; }).Apply("Relu");
  CHECK(f.Operators() == "If Relu ");
}

}  // namespace
}  // namespace tenon::testing
