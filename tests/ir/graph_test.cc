#include "ir/printer.h"
#include "ir/walk.h"
#include "ops/graph_builder.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

constexpr std::string_view kNested = R"(
  g (float[N,2] x, bool c) => (float[N,2] y) {
    a = LeakyRelu<alpha = 0.5>(x)
    y = If(c) <
      then_branch = t () => (float[N,2] p) { k = Constant<value = float[2] {1, 2}>()  p = Add(a, k) },
      else_branch = e () => (float[N,2] q) { q = Neg(x) }>
  })";

TEST_CASE("the text form shows types, attributes, constants and nested graphs") {
  CHECK(Print(*Parse(kNested)) == R"(graph g {
  input x: float32[N, 2]
  input c: bool[]
  a: float32[N, 2] = LeakyRelu<alpha=0.5>(x)
  y: float32[N, 2] = If(c)
    then_branch {
      const k = float32[2] {1, 2}
      p: float32[N, 2] = Add(a, k)
      output p
    }
    else_branch {
      q: float32[N, 2] = Neg(x)
      output q
    }
  output y
}
)");
}

TEST_CASE("a captured value is a use") {
  const auto model = Parse(kNested);
  Value* a = model->graph().first()->output();
  CHECK(a->use_count() == 1);
  CHECK(Captures(*model->graph().last()) == Values{a, model->graph().inputs()[0]});
  CHECK(AncestorIn(model->graph(), *a->OnlyUser()) == model->graph().last());
}

TEST_CASE("a clone outlives its original, and shares its constants' bytes") {
  auto model = Parse(kNested);
  const std::string text = Print(*model);
  const auto clone = model->Clone();
  CHECK(clone->Constants().at(0)->constant()->bytes() ==
        model->Constants().at(0)->constant()->bytes());
  model.reset();
  CHECK(Print(*clone) == text);
}

TEST_CASE("a body that no node came to hold leaves no reader behind") {
  Model model(Ops());
  GraphBuilder builder(model.graph());
  Value* x = builder.AddInput("x", Type::OfTensor(DType::kFloat32, Dims{1}));
  std::unique_ptr<Graph> body = builder.NewBody("then_branch");
  GraphBuilder inner(*body);
  inner.SetOutputs({x, inner.Emit("Neg", {x})});
  body.reset();
  CHECK(x->use_count() == 0);
}

TEST_CASE("a graph 100,000 deep is built, copied and destroyed without recursion") {
  Model model(Ops());
  GraphBuilder builder(model.graph());
  Value* value = builder.AddInput("x", Type::OfTensor(DType::kFloat32, Dims{1}));
  for (int i = 0; i < 100000; ++i) value = builder.Emit("Neg", {value});
  builder.SetOutputs({value});
  CHECK(CountNodes(model.Clone()->graph()) == 100000);
}

}  // namespace
}  // namespace tenon::testing
