#include <string>

#include "formats/onnx/export.h"
#include "formats/onnx/import.h"
#include "ir/printer.h"
#include "ir/walk.h"
#include "ops/graph_builder.h"
#include "ops/verifier.h"
#include "support/files.h"
#include "support/make_error.h"
#include "support/text.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

std::unique_ptr<Model> RoundTrip(const Model& model, const ExportOptions& options = {}) {
  std::unique_ptr<Model> result = ImportOnnxBytes(ExportOnnxBytes(model, options), Ops());
  Verify(*result);
  return result;
}

std::string Operators(const Model& model) {
  std::vector<std::string> names;
  for (const Node* node : AllNodes(model.graph())) names.push_back(node->op().name);
  return Join(names, " ");
}

// y = x + w.
std::unique_ptr<Model> AddsWeights(const Tensor& weights) {
  auto model = std::make_unique<Model>(Ops());
  GraphBuilder b(model->graph());
  Value* x = b.AddInput("x", Type::OfTensor(DType::kFloat32, Dims{1}));
  b.SetOutputs({b.Emit("Add", {x, b.Constant(weights, "w")})}, {{"y"}});
  return model;
}

TEST_CASE("export leaves the model alone and settles after one round") {
  const auto model = Parse(R"(g (float[n,4] x, float[4] s) => (float[n,4] y) {
    a = LayerNormalization(x, s)
    y = Gelu(a) })");
  const std::string before = Print(*model);
  const std::string bytes = ExportOnnxBytes(*model, {.opset = 11});
  CHECK(Print(*model) == before);
  CHECK(ExportOnnxBytes(*model, {.opset = 11}) == bytes);
  const auto again = RoundTrip(*model);
  CHECK(Operators(*again) == "LayerNormalization Gelu");
  CHECK(ExportOnnxBytes(*again) == ExportOnnxBytes(*model));
}

TEST_CASE("a Softplus of a type that the opset lacks is not spelt with Exp, which overflows") {
  const auto model = Parse("g (bfloat16[4] x) => (y) { y = Softplus(x) }");
  CHECK(Operators(*RoundTrip(*model, {.opset = 17})) == "Cast Softplus Cast");
  CHECK(Operators(*RoundTrip(*model, {.opset = 22})) == "Softplus");
}

TEST_CASE("an Identity is added only where an output needs one") {
  Model model(Ops());
  GraphBuilder b(model.graph());
  Value* x = b.AddInput("x", Type::OfTensor(DType::kFloat32, Dims{1}));
  Value* y = b.Emit("Neg", {x});
  Value* one = b.Scalar(DType::kFloat32, 1);
  b.SetOutputs({y, y, x, x, one, one}, {{"a"}, {"b"}, {"x"}, {"c"}, {"d"}, {"e"}});
  const auto result = RoundTrip(model);
  CHECK(Operators(*result) == "Neg Identity Identity");
  std::string names;
  for (const Port& port : result->graph().output_ports()) names += port.name;
  CHECK(names == "abxcde");
  CHECK(result->info().opsets.at("") == 17);
}

TEST_CASE("ports keep their names, then the source's values, and the rest give way") {
  Model model(Ops());
  GraphBuilder b(model.graph());
  Value* made_up = b.Emit("Neg", {b.AddInput("x", Type::OfTensor(DType::kFloat32, Dims{1}))});
  Value* named = b.Emit("Abs", {made_up});
  GraphBuilder::NameValue(*named, made_up->name());
  Value* like_a_port = b.Emit("Exp", {named});
  GraphBuilder::NameValue(*like_a_port, "y");
  b.SetOutputs({b.Emit("Relu", {like_a_port})}, {{"y"}});
  const auto result = RoundTrip(model);
  std::vector<std::string> names;
  for (const Node& node : result->graph().nodes()) names.push_back(node.output()->name());
  CHECK(Join(names) == "Neg_1, Neg, y_1, y");
}

TEST_CASE("a nested graph returns what it captures through an Identity") {
  const auto model = Parse(R"(g (bool c, float[1] x) => (float[1] y) {
    y = If(c) <then_branch = t () => (float[1] x) {},
               else_branch = e () => (float[1] w) <float[1] w = {3}> {}> })");
  CHECK(Operators(*RoundTrip(*model)) == "Identity If");
}

TEST_CASE("fused operators are decomposed, or written as one function per specialisation") {
  const auto model = Parse(R"(g (float[2,3] x, float[3,3] w, float[3] b) => (float[2,3] y) {
    p = tenon.FullyConnected(x, w, b)
    q = tenon.FullyConnected(p, w, b)
    y = tenon.FullyConnected(q, w, "", x) })");
  const std::vector<Datum> inputs = {Random(DType::kFloat32, {2, 3}, 1),
                                     Random(DType::kFloat32, {3, 3}, 2),
                                     Random(DType::kFloat32, {3}, 3)};
  const Datum expected = Reference()->Run(model->graph(), inputs)[0];
  const auto plain = RoundTrip(*model);
  CHECK(Operators(*plain) == "MatMul Add MatMul Add MatMul Add");
  CHECK(plain->graph().first()->next()->output()->name() == "p");
  const auto calls = RoundTrip(*model, {.fused_as_functions = true});
  CHECK(Operators(*calls) == "FullyConnected FullyConnected FullyConnected_1");
  CHECK(Has(*calls->graph().first(), Trait::kLocalFunction));
  for (const Model* result : {plain.get(), calls.get()}) {
    CHECK(Mismatch(Reference()->Run(result->graph(), inputs)[0], expected) == "");
  }
}

TEST_CASE("what an opset lacks is refused by name, and leaves no file") {
  const TempDir folder;
  const auto model = Parse("g (int32[2] x) => (int32[2] y) { [flip] y = BitwiseNot(x) }");
  CHECK_ERROR(ExportOnnx(*model, folder / "m.onnx", {.opset = 17}),
              "(Unimplemented) BitwiseNot 'flip' cannot be written at opset 17");
  CHECK_ERROR(ExportOnnx(*model, folder / "m.onnx", {.opset = 99}), "there is no opset 99");
  CHECK(folder.List().empty());
}

TEST_CASE("CanWriteOnnx judges the operator, its type and its attributes") {
  const auto model = Parse("g (float x) => (float x) {}", 11);
  const auto can = [&](int64_t opset, std::string_view op, DType dtype,
                       const Attributes& with = {}) {
    return static_cast<bool>(CanWriteOnnx(*model, opset, op, dtype, with));
  };
  constexpr DType kFloat = DType::kFloat32;
  CHECK(can(0, "Clip", kFloat));
  CHECK(!can(0, "Clip", DType::kInt32));
  CHECK(can(12, "Clip", DType::kInt32));
  CHECK(!can(19, "Gelu", kFloat));
  CHECK(can(20, "Gelu", kFloat));
  CHECK(!can(18, "GroupNormalization", kFloat));
  CHECK(can(0, "Softmax", kFloat));
  CHECK(!can(0, "Softmax", kFloat, {{"axis", 1}}));
  CHECK(can(0, "AveragePool", kFloat, {{"dilations", Ints{1, 1}}}));
  CHECK(!can(0, "AveragePool", kFloat, {{"dilations", Ints{2, 1}}}));
  CHECK(!can(0, "Cast", kFloat, {{"to", DType::kBFloat16}}));
  CHECK(!can(21, "tenon.FullyConnected", kFloat));
  CHECK(CanWriteOnnx(*model, 13, "Reshape", kFloat, {{"allowzero", 1}}).reason() ==
        "Reshape cannot be written at opset 13: it has no attribute 'allowzero'");
}

TEST_CASE("a model may be written over the files that its weights are mapped from") {
  // The smaller file is read into the heap, whose pages must not be given back.
  for (const int64_t size : {3000, 300000}) {
    for (const bool external : {false, true}) {
      const TempDir folder;
      const Tensor weights = Random(DType::kFloat32, {size}, 1);
      const ExportOptions options = {.external_data = external};
      ExportOnnx(*AddsWeights(weights), folder / "m.onnx", options);
      const auto mapped = ImportOnnx(folder / "m.onnx", Ops());
      ExportOnnx(*mapped, folder / "m.onnx", options);
      CHECK(*ImportOnnx(folder / "m.onnx", Ops())->Constants().at(0)->constant() == weights);
      ExportOnnx(*AddsWeights(Random(DType::kFloat32, {size}, 2)), folder / "m.onnx", options);
      CHECK(*mapped->Constants().at(0)->constant() == weights);
      CHECK(Join(folder.List()) == (external ? "m.onnx, m.onnx.data" : "m.onnx"));
    }
  }
}

TEST_CASE("external data needs the model's file") {
  const TempDir folder;
  ExportOnnx(*AddsWeights(Random(DType::kFloat32, {1000}, 1)), folder / "m.onnx",
             {.external_data = true});
  CHECK_ERROR(ImportOnnxBytes(MapFile(folder / "m.onnx").text(), Ops()), "not read from a file");
  WriteFile(folder / "m.onnx.data", "cut");
  CHECK_ERROR(ImportOnnx(folder / "m.onnx", Ops()), "past the end of 'm.onnx.data'");
}

}  // namespace
}  // namespace tenon::testing
