#include <random>
#include <string>

#include "formats/onnx/export.h"
#include "formats/onnx/import.h"
#include "formats/onnx/value_file.h"
#include "ops/graph_builder.h"
#include "ops/verifier.h"
#include "support/files.h"
#include "support/make_error.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

const Node& OnlyNode(const Model& model) {
  REQUIRE(model.graph().node_count() == 1);
  return *model.graph().first();
}

std::string WithFunctions(std::string_view text) {
  return Format(R"(<ir_version: 10, opset_import: ["": 18, "local": 1, "custom": 1]> {})", text);
}

constexpr std::string_view kLocal = R"(<domain: "local", opset_import: ["": 18, "local": 1]>)";

TEST_CASE("import turns old attributes into operands without adding a node") {
  const auto model = Parse(R"(g (float[4,6] x) => (float[4,2] y) {
    y = Slice<starts = [1], ends = [3], axes = [1]>(x) })",
                           9);
  const Node& slice = OnlyNode(*model);
  CHECK(slice.attributes().empty());
  CHECK(slice.input(1)->constant()->ToInts() == Ints{1});
  CHECK(slice.input(2)->constant()->ToInts() == Ints{3});
  CHECK(ToString(slice.output()->type()) == "float32[4, 2]");
}

TEST_CASE("an old Softmax is held over unless it works on the last axis") {
  CHECK(OnlyNode(*Parse("g (float[2,3] x) => (y) { y = Softmax(x) }", 11)).Is("Softmax"));
  const auto model = Parse("g (float[1,2,2] x) => (y) { y = Softmax(x) }", 11);
  CHECK(OnlyNode(*model).Is("Softmax@11"));
  const auto results = Reference()->Run(model->graph(), {F32({1, 2, 2}, {7, 7, 7, 7})});
  CHECK(Mismatch(results[0], F32({1, 2, 2}, {0.25, 0.25, 0.25, 0.25})) == "");
}

TEST_CASE("opset 6 broadcasts from an axis") {
  const auto model =
      Parse("g (float[1,2,2] x, float[2] b) => (y) { y = Add<broadcast = 1, axis = 1>(x, b) }", 6);
  const auto results =
      Reference()->Run(model->graph(), {F32({1, 2, 2}, {1, 2, 3, 4}), F32({2}, {10, 20})});
  CHECK(Mismatch(results[0], F32({1, 2, 2}, {11, 12, 23, 24})) == "");
}

TEST_CASE("each anonymous input size gets a symbol of its own") {
  const auto model = Parse(R"(g (float[?, "None", n] x, float["-1", "None", n] y) => (x, y) {})");
  CHECK(ToString(model->graph().inputs()[0]->type()) == "float32[x.0, x.1, n]");
  CHECK(ToString(model->graph().inputs()[1]->type()) == "float32[y.0, y.1, n]");
  CHECK(ToString(model->graph().input_ports()[0].declared) == "float32[?, ?, n]");
  CHECK(ExportOnnxBytes(*model).find("x.0") == std::string::npos);
}

TEST_CASE("an initializer that is listed as an input is a default from IR version 4") {
  const auto import = [](int ir_version) {
    return Parse(Format(R"(<ir_version: {}, opset_import: ["": 9]>
      g (float[1] x, float[1] w = {{2}}) => (float[1] y) {{ y = Mul(x, w) }})",
                        ir_version));
  };
  CHECK(OnlyNode(*import(3)).input(1)->constant());
  CHECK(import(3)->graph().inputs().size() == 1);
  CHECK(import(4)->graph().input_ports().at(1).default_value == F32({1}, {2}));
}

TEST_CASE("declared element types count for opaque results alone, and shapes never") {
  const auto model = Parse(R"(g (float[n,3] x) => (y) <float[9,9] stale, int32[n,other] known> {
    stale = Relu(x)
    known = custom.Relu(stale)
    y = Neg(known) })");
  CHECK(ToString(model->graph().first()->output()->type()) == "float32[n, 3]");
  CHECK(ToString(model->graph().outputs()[0]->type()) == "int32[*]");
}

TEST_CASE("nodes are sorted, also by what their nested graphs read") {
  const auto model = Parse(R"(g (bool c, float[1] x) => (float[1] y) {
    y = If(c) <then_branch = t () => (float[1] a) { a = Neg(late) },
               else_branch = e () => (float[1] b) { b = Abs(x) }>
    late = Relu(x) })");
  CHECK(model->graph().first()->Is("Relu"));
}

TEST_CASE("a long chain in reverse order needs no deep recursion") {
  constexpr int kLength = 20000;
  std::string text = Format("g (float[1] v0) => (float[1] v{}) {{", kLength);
  for (int i = kLength; i > 0; --i) text += Format(" v{} = Neg(v{})", i, i - 1);
  CHECK(Parse(text + "}")->graph().first()->output()->name() == "v1");
}

TEST_CASE("a malformed graph is refused by name") {
  CHECK_ERROR(Parse("g (float x) => (y) { a = Add(x, y) y = Neg(a) }"), "has a cycle");
  CHECK_ERROR(Parse("g (float x) => (y) { y = Add(x, z) }"), "reads 'z', which nothing defines");
  CHECK_ERROR(Parse("g (float x) => (y) { y = Neg(x) y = Abs(x) }"), "'y' is defined more than");
  CHECK_ERROR(Parse("g (float x) => (y) { z = Neg(x) }"), "nothing defines the output 'y'");
  CHECK_ERROR(Parse("g (float x) => (y) { y = other.Neg(x) }"), "domain 'other'");
  CHECK_ERROR(Parse("g (float x) => (y) { y = Neg(x) }", 99), "(Unimplemented)");
  CHECK_ERROR(Parse("g (float x) => (y) { y = }"), "not valid ONNX text");
  CHECK_ERROR(Parse("g () => (w) <float[1000000,1000000] w = {1}> {}"),
              "tensor 'w': it holds 4 bytes where float32[1000000, 1000000] needs");
}

TEST_CASE("a file that is no model is refused by name") {
  const TempDir folder;
  const auto import = [&](std::string_view contents) {
    WriteFile(folder / "m.onnx", contents);
    return ImportOnnx(folder / "m.onnx", Ops());
  };
  CHECK_ERROR(import(""), "m.onnx': it is empty");
  CHECK_ERROR(import("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer");
  CHECK_ERROR(import("<html>"), "not ONNX");
  CHECK_ERROR(ImportOnnx(folder / "none.onnx", Ops()), "(NotFound)");
}

TEST_CASE("damaged bytes give an error or a sound model") {
  const std::string bytes = ExportOnnxBytes(*Parse(R"(<ir_version: 4, opset_import: ["": 9]>
    g (bool c, float[n,2,4,4] x) => (float[n,?] y) <float[2,2,1,1] w = {1, 2, 3, 4}> {
      a = Conv<pads = [0, 0, 1, 1]>(x, w)
      b = If(c) <then_branch = t () => (float[n,2,5,5] p) { p = Clip<min = 0.0>(a) },
                 else_branch = e () => (float[n,2,5,5] q) { q = Softmax(a) }>
      s = Slice<starts = [1], ends = [3], axes = [2]>(b)
      y = Flatten(s) })"));
  for (size_t size = 0; size < bytes.size(); ++size) {
    CHECK_ERROR(ImportOnnxBytes(bytes.substr(0, size), Ops()), "(InvalidArgument)");
  }
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string damaged = bytes;
    damaged[random() % bytes.size()] = static_cast<char>(random() % (round % 2 ? 256 : 24));
    const std::string error = ErrorOf([&] {
      const auto model = ImportOnnxBytes(damaged, Ops());
      Verify(*model);
      ExportOnnxBytes(*model, {.opset = 18});
    });
    CHECK_MESSAGE(!error.starts_with("(Fatal)"), error);
  }
}

TEST_CASE("a local function is typed and run through its body") {
  const auto model = Parse(WithFunctions(Format(R"(
    g (float[n] x) => (y, z) {{ y = local.Outer<slope = 0.5>(x) z = local.Outer(x) }}
    {0} Outer <slope: float = 0.25> (a) => (b) {{ b = local.Inner<alpha: float = @slope>(a) }}
    {0} Inner <alpha> (a) => (b) {{ b = LeakyRelu<alpha: float = @alpha>(a) }})",
                                                kLocal)));
  CHECK(Has(*model->graph().first(), Trait::kLocalFunction));
  CHECK(ToString(model->graph().outputs()[0]->type()) == "float32[n]");
  const auto results = Reference()->Run(model->graph(), {F32({1}, {-8})});
  CHECK(Mismatch(results[0], F32({1}, {-4})) == "");
  CHECK(Mismatch(results[1], F32({1}, {-2})) == "");
}

TEST_CASE("a local function has the traits of its body") {
  const auto call = [](std::string_view body) {
    return Parse(WithFunctions(Format(
        "g (float[2] x) => (y) {{ y = local.F(x) }} {} F (a) => (b) {{ {} }}", kLocal, body)));
  };
  CHECK(Has(OnlyNode(*call("b = RandomUniformLike(a)")), Trait::kRandom));
  CHECK(Has(OnlyNode(*call("b = custom.Mystery(a)")), Trait::kOpaque));
  CHECK(IsDeterministic(OnlyNode(*call("b = Neg(a)"))));
  CHECK_ERROR(call("b = local.F(a)"), "function 'local.F' calls itself");
}

TEST_CASE("functions that double at each level are not expanded") {
  std::string text = Format("g (float[2] x) => (float[2] y) {{ y = local.F0(x) }}");
  for (int i = 0; i < 40; ++i) {
    text +=
        Format("{0} F{1} (a) => (c) {{ b = local.F{2}(a) c = local.F{2}(b) }}", kLocal, i, i + 1);
  }
  const auto model =
      Parse(WithFunctions(Format("{} {} F40 (a) => (b) {{ b = Neg(a) }}", text, kLocal)));
  CHECK(Has(OnlyNode(*model), Trait::kOpaque));
  CHECK(ExportOnnxBytes(*model).find("F40") != std::string::npos);
}

TEST_CASE("a standard operator without a definition gets one from its schema") {
  const auto model = ImportOnnxText(R"(<ir_version: 10, opset_import: ["": 21]>
    g (float[n,3] x, float[3,5] w) => (y, r) { y = MatMul(x, w) r = RandomNormalLike(y) })",
                                    std::make_shared<OpRegistry>());
  CHECK(ToString(model->graph().outputs()[1]->type()) == "float32[n, 5]");
  CHECK(Has(*model->graph().last(), Trait::kRandom));
}

TEST_CASE("value files hold tensors, sequences and optionals") {
  const TempDir folder;
  const auto read = [&](const std::string& bytes, const Type& type) {
    WriteFile(folder / "v.pb", bytes);
    return ReadOnnxValue(folder / "v.pb", type);
  };
  // dims: 2, data_type: INT64, int64_data: [5, 6]
  const std::string tensor = "\x08\x02\x10\x07\x3a\x02\x05\x06"s;
  Type type = Type::OfTensor(DType::kInt64, std::nullopt);
  CHECK(read(tensor, type).tensor() == I64({2}, {5, 6}));
  const std::string listed = "\x1a\x08"s + tensor;
  CHECK(read(listed + listed, Type::OfSequence(DType::kInt64, {})).sequence().size() == 2);
  type.optional = true;
  CHECK(read(listed, type).tensor() == I64({2}, {5, 6}));
  CHECK(read("", type).IsNone());
}

}  // namespace
}  // namespace tenon::testing
