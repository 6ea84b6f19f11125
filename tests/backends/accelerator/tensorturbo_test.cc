// Each side of each limit of the vendor's table. The numbers here are the table's, not the
// profile's.

#include <algorithm>
#include <cmath>
#include <set>

#include "backends/accelerator/judge.h"
#include "formats/profile/load_profile.h"
#include "support/make_error.h"
#include "support/text.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

const Profile& Turbo() {
  static const std::shared_ptr<const Profile> kProfile = LoadProfile("tensorturbo");
  return *kProfile;
}

// "ok", or the limits that are broken; one that is only in doubt ends in '?'.
std::string Outcome(const Judgement& judgement) {
  std::vector<std::string> names;
  for (const Breach& breach : judgement.breaches)
    names.push_back(Format("{}{}", ToString(breach.aspect), breach.certain ? "" : "?"));
  return names.empty() ? "ok" : Join(names, " ");
}

std::unique_ptr<Model> Build(const std::string& inputs, const std::string& constants,
                             const std::string& node, int64_t opset) {
  return Parse(
      Format("g ({}) => (y) {} {{ {}{} }}", inputs, constants.empty() ? "" : "<" + constants + ">",
             node.find(" = ") < node.find_first_of("<(") ? "" : "y = ", node),
      opset);
}

std::string Judged(const std::string& inputs, const std::string& node,
                   const std::string& constants = "", int64_t opset = 17) {
  return Outcome(Judge(Turbo(), *Build(inputs, constants, node, opset)->graph().last()));
}

std::string JudgedAsOwn(const char* own, const std::string& inputs, const std::string& node,
                        const std::string& constants = "") {
  const std::unique_ptr<Model> model = Build(inputs, constants, node, 19);
  const OwnOperator& row = Turbo().own_operators.at(own);
  CHECK(model->graph().last()->Is(row.like));
  return Outcome(JudgeLimits(row.limits, *model->graph().last()));
}

std::string Repeated(const std::string& word, size_t count) {
  return Join(std::vector(count, word));
}

TEST_CASE("the profile has the table's operators, and no others") {
  std::set<std::string> free;
  for (const auto& [name, limits] : Turbo().operators) {
    if (limits.empty()) free.insert(name);
  }
  CHECK(
      Join(std::vector(free.begin(), free.end()), " ") ==
      "Abs Add And Atan BatchNormalization Cast Ceil Clip Concat Constant ConstantOfShape Cosh "
      "DepthToSpace Div Elu Equal Erf Exp Expand EyeLike Flatten Floor GRU Gather Gemm Greater "
      "GreaterOrEqual Hardmax Identity IsInf IsNaN LeakyRelu Less LessOrEqual LogSoftmax MatMul "
      "MaxUnpool Mul Neg NonZero Not Or PRelu Reciprocal ReduceLogSumExp ReduceMax ReduceMin Relu "
      "Reshape Round Selu Shape Shrink Sigmoid Sign Sinh Size Slice Softmax Softplus Softsign "
      "SpaceToDepth Split Sqrt Squeeze Sub Tanh Tile TopK Transpose Unsqueeze Where Xor");
  // Scatter is there under both its names.
  CHECK(Turbo().operators.size() == 113 + 12 + 1);
  CHECK(Turbo().own_operators.size() == 15);
  for (const char* op :
       {"Compress", "Dropout", "If", "LRN", "Loop", "Multinomial", "RandomNormal",
        "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Scan", "TfIdfVectorizer"}) {
    CHECK_FALSE(Turbo().Has(op));
  }
  CHECK(Judged("float[1,4,2,2] x", "LRN<size=3>(x)") == "operator");
  CHECK(Judged("float[4] x", "HardSwish(x)") == "operator");
}

TEST_CASE("a range holds its ends, and nothing beyond them") {
  struct Row {
    const char* node;
    double low;
    double high;
  };
  const Row rows[] = {{"Acos(x)", -1, 1},
                      {"Asin(x)", -1, 1},
                      {"Acosh(x)", 1, 16950},
                      {"Asinh(x)", -255.9, 255.9},
                      {"Cos(x)", -6.7, 6.7},
                      {"Sin(x)", -5.2, 5.2},
                      {"Tan(x)", -1.48, 1.48},
                      {"Log(x)", 4.2e-5, 33900},
                      {"Sum(zero, x)", -0.2, 0.2},
                      {"Mean(x, zero)", -0.2, 0.2},
                      {"InstanceNormalization(x, big, big)", -5, 5},
                      {"MeanVarianceNormalization(x)", -5, 5},
                      {"LpNormalization(x)", -5, 5},
                      {"ReduceSum(x)", -0.2, 0.2},
                      {"ReduceMean(x)", -0.2, 0.2},
                      {"ReduceL1(x)", -0.2, 0.2},
                      {"ReduceL2(x)", -0.2, 0.2},
                      {"ReduceLogSum(x)", 0, 0.2},
                      {"ReduceSumSquare(x)", -0.45, 0.45},
                      {"ReduceProd(x)", -1.4, 1.4},
                      {"CumSum(x, axis)", -0.2, 0.2},
                      {"LayerNormalization(x, big)", -0.2, 0.2}};
  for (const Row& row : rows) {
    const std::string node = row.node;
    CAPTURE(node);
    const std::string others = "float[1] zero = {0}, float[1] big = {9}, int64 axis = {3}";
    const auto at = [&](double x) {
      return Judged("", node, Format("float[1,1,1,1] x = {{{:.12f}}}, {}", x, others));
    };
    CHECK(at(row.low) == "ok");
    CHECK(at(row.high) == "ok");
    CHECK(at(row.low - std::abs(row.low) * 1e-5 - 1e-9) == "range");
    CHECK(at(row.high * (1 + 1e-5)) == "range");
    CHECK(Judged("float[1,1,1,1] x", node, others) == "range?");
  }
  CHECK(Judged("", "Atanh(x)", "float[2] x = {-1, 0.99999}") == "ok");
  CHECK(Judged("", "Atanh(x)", "float[1] x = {1}") == "range");
  CHECK(Judged("", "Atanh(x)", "float[1] x = {-1.00001}") == "range");
}

TEST_CASE("Pow needs one of four exponents, or both ranges") {
  for (const char* exponent : {"0.5", "1", "2", "3"})
    CHECK(Judged("float[4] x", "Pow(x, e)", Format("float e = {{{}}}", exponent)) == "ok");
  CHECK(Judged("float[4] x", "Pow(x, e)", "float e = {4}") == "constant range? range");
  CHECK(Judged("float[4] x", "Pow(x, e)", "float e = {1.5}") == "constant? range?");
  const auto at = [](const char* base, const char* exponent) {
    return Judged("", "Pow(x, e)",
                  Format("float[2] x = {{{}}}, float[2] e = {{{}}}", base, exponent));
  };
  CHECK(at("0.6, 1.7", "-1.7, 1.7") == "ok");
  CHECK(at("0.59, 1.7", "-1.7, 1.7") == "constant range");
  CHECK(at("0.6, 1.71", "-1.7, 1.7") == "constant range");
  CHECK(at("0.6, 1.7", "-1.71, 1.7") == "constant range");
  CHECK(at("0.6, 1.7", "-1.7, 1.71") == "constant range");
}

TEST_CASE("a reduced size is below its bound") {
  struct Row {
    const char* node;
    int64_t bound;
  };
  const Row rows[] = {{"InstanceNormalization(x, one, one)", 128 * 128},
                      {"MeanVarianceNormalization(x)", 128 * 128},
                      {"LpNormalization(x)", 4096},
                      {"LayerNormalization(x, one)", 4096},
                      {"ReduceSum(x)", 128},
                      {"ReduceMean(x)", 128},
                      {"ReduceL1(x)", 128},
                      {"ReduceL2(x)", 128},
                      {"ReduceLogSum(x)", 128},
                      {"ReduceSumSquare(x)", 128},
                      {"ReduceProd(x)", 32},
                      {"CumSum(x, axis)", 128}};
  for (const Row& row : rows) {
    const std::string node = row.node;
    CAPTURE(node);
    const auto at = [&](const auto& size) {
      return Judged(Format("float[1,1,1,{}] x", size), node,
                    "float[1] one = {1}, int64 axis = {-1}");
    };
    CHECK(at(row.bound - 1) == "range?");
    CHECK(at(row.bound) == "reduced_size");
    CHECK(at("n") == "reduced_size?");
  }
  CHECK(Judged("float[500,11,11] x", "ReduceMean<axes=[1,2]>(x)") == "range?");
  CHECK(Judged("float[n,8,16] x", "ReduceMean<axes=[1,-1]>(x)") == "reduced_size");
  CHECK(Judged("float[9,9,127,129] x, float[9] s", "InstanceNormalization(x, s, s)") == "range?");
  CHECK(Judged("float[9,9,128,128] x, float[9] s", "InstanceNormalization(x, s, s)") ==
        "reduced_size");
}

TEST_CASE("counts of inputs and axes") {
  for (const std::string op : {"Max", "Min"}) {
    CHECK(Judged("float[2] x", op + "(x)") == "inputs");
    CHECK(Judged("float[2] x", op + "(x, x)") == "ok");
    CHECK(Judged("float[2] x", op + "(x, x, x)") == "inputs");
  }
  for (const char* op : {"Sum", "Mean"}) {
    CHECK(Judged("", Format("{}({})", op, Repeated("x", 127)), "float x = {0}") == "ok");
    CHECK(Judged("", Format("{}({})", op, Repeated("x", 128)), "float x = {0}") == "inputs");
  }
  // ONNX can give these two no more than one axis, so a reduction shows the limit's other side.
  for (const std::string op : {"ArgMax", "ArgMin"}) {
    CHECK(Judged("float[2,3] x", op + "<axis=1>(x)") == "ok");
    const std::unique_ptr<Model> both = Build("float[2,3] x", "", "ReduceMax(x)", 17);
    CHECK(Outcome(JudgeLimits(Turbo().operators.at(op), *both->graph().last())) == "reduced_axes");
  }
}

TEST_CASE("convolutions") {
  const auto operands = [](const char* kernel) {
    return Format("float[1,1,64,64] x, float[1,1,{}] w", kernel);
  };
  for (const std::string op : {"Conv", "ConvTranspose"}) {
    CHECK(Judged(operands("9,9"), op + "(x, w)") == "ok");
    CHECK(Judged(operands("10,9"), op + "(x, w)") == "kernel");
    CHECK(Judged(operands("1,10"), op + "<kernel_shape=[1,10]>(x, w)") == "kernel");
  }
  CHECK(Judged(operands("3,3"), "Conv<dilations=[2,2]>(x, w)") == "ok");
  CHECK(Judged(operands("3,3"), "Conv<dilations=[2,1]>(x, w)") == "uniform_dilation");
  CHECK(Judged(operands("3,3"), R"(ConvTranspose<dilations=[1,1], auto_pad="NOTSET">(x, w))") ==
        "ok");
  CHECK(Judged(operands("3,3"), "ConvTranspose<dilations=[2,2]>(x, w)") == "dilation");
  CHECK(Judged(operands("3,3"), R"(ConvTranspose<auto_pad="SAME_UPPER">(x, w))") == "attribute");
}

TEST_CASE("pools") {
  const auto at = [](const std::string& op, size_t axes, const char* more = "") {
    const std::string attributes =
        op.starts_with("Global")
            ? more
            : Format("kernel_shape=[{}]{}{}", Repeated("2", axes), *more ? ", " : "", more);
    return Judged(Format("float[1,1,{}] x", Repeated("4", axes)),
                  Format("{}{}(x)", op, attributes.empty() ? "" : "<" + attributes + ">"));
  };
  for (const std::string op :
       {"AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", "LpPool"}) {
    CAPTURE(op);
    CHECK(at(op, 1) == "spatial_rank");
    CHECK(at(op, 2) == "ok");
    CHECK(at(op, 3) == (op == "AveragePool" || op == "MaxPool" ? "ok" : "spatial_rank"));
    CHECK(at(op, 4) == "spatial_rank");
  }
  for (const char* op : {"GlobalLpPool", "LpPool"}) {
    CHECK(at(op, 2, "p=1") == "ok");
    CHECK(at(op, 2, "p=3") == "attribute");
  }
  CHECK(at("AveragePool", 2, "pads=[0,0,0,1], count_include_pad=1") == "ok");
  CHECK(at("AveragePool", 2, "pads=[0,0,0,1]") == "counts_padding");
  CHECK(at("AveragePool", 2, R"(auto_pad="SAME_UPPER")") == "counts_padding");
}

TEST_CASE("Resize and Upsample") {
  const auto at = [](const char* shape, const std::string& scales, const std::string& node,
                     int64_t opset = 17) {
    const std::string constant =
        Format("float[{}] s = {{{}}}", std::ranges::count(scales, ',') + 1, scales);
    return Judged(Format("float[{}] x", shape), node, constant, opset);
  };
  for (const auto& [node, opset] :
       {std::pair("Upsample(x, s)", 9), std::pair("Resize(x, , s)", 17)}) {
    CHECK(at("1,1,4", "1,1,2", node, opset) == "spatial_rank");
    CHECK(at("1,1,4,4", "1,1,2,2", node, opset) == "ok");
    CHECK(at("1,1,4,4,4", "1,1,2,2,2", node, opset) == "ok");
    CHECK(at("1,1,4,4,4,4", "1,1,2,2,2,2", node, opset) == "spatial_rank");
    CHECK(at("1,1,4,4", "1,2,2,2", node, opset) == "spatial_rank");
  }
  const auto with = [&](const char* name, const char* value) {
    return at("1,1,4,4", "1,1,2,2", Format(R"(Resize<{}="{}">(x, , s))", name, value));
  };
  CHECK(with("mode", "linear") == "ok");
  CHECK(with("mode", "cubic") == "attribute");
  CHECK(with("coordinate_transformation_mode", "align_corners") == "ok");
  CHECK(with("coordinate_transformation_mode", "asymmetric") == "ok");
  CHECK(with("coordinate_transformation_mode", "pytorch_half_pixel") == "attribute");
}

TEST_CASE("Pad") {
  const std::string spatial = "int64[8] p = {0,0,1,1,0,0,1,1}";
  CHECK(Judged("float[1,2,4,4] x", "Pad(x, p)", spatial) == "ok");
  CHECK(Judged("float[1,2,4,4] x", R"(Pad<mode="edge">(x, p))", spatial) == "ok");
  CHECK(Judged("float[1,2,4,4] x", R"(Pad<mode="reflect">(x, p))", spatial) == "attribute");
  CHECK(Judged("float[1,2,4,4] x", "Pad(x, p)", "int64[8] p = {0,0,0,0,0,1,0,0}") ==
        "pads_last_two_axes");
  CHECK(Judged("float[1,2,4,4] x, int64[8] p", "Pad(x, p)") == "pads_last_two_axes?");
  CHECK(Judged("float[4,4] x", "Pad(x, p)", "int64[4] p = {1,1,1,1}") == "ok");
  CHECK(Judged("float[4,4,4] x", "Pad(x, p)", "int64[6] p = {0,1,1,0,1,1}") == "rank");
  const auto on_axis = [](int axis) {
    return Judged("float[1,2,4,4] x", "Pad(x, p, , a)",
                  Format("int64[2] p = {{1,1}}, int64[1] a = {{{}}}", axis), 18);
  };
  CHECK(on_axis(-2) == "ok");
  CHECK(on_axis(1) == "pads_last_two_axes");
}

TEST_CASE("types, attributes and operands") {
  CHECK(Judged("float16[4] x", "HardSigmoid(x)") == "ok");
  CHECK(Judged("float[4] x", "HardSigmoid(x)") == "type");
  CHECK(Judged("float[4] x", "LpNormalization<p=1>(x)") == "range?");
  CHECK(Turbo().Find("LpNormalization", Aspect::kAttribute)->numbers == std::vector<double>{1, 2});
  CHECK(Judged("float[2,4] x, float[4] s", "LayerNormalization<axis=1>(x, s)") == "range?");
  CHECK(Judged("float[2,4] x, float[2,4] s", "LayerNormalization<axis=0>(x, s)") == "last_axis");
  CHECK(Judged("float[4] x, int64 axis", "CumSum(x, axis)") == "constant reduced_size?");
  for (const auto& [op, gates] : {std::pair("LSTM", 8), std::pair("RNN", 2)}) {
    const std::string inputs = Format("float[5,1,2] x, float[1,{},2] w, int32[1] n", gates);
    CHECK(Judged(inputs, Format("{}<hidden_size=2>(x, w, w)", op)) == "ok");
    CHECK(Judged(inputs, Format("{}<hidden_size=2>(x, w, w, , n)", op)) == "absent");
  }
  CHECK(Judged("int64[2] i, float[2] v", "OneHot(i, d, v)", "int64 d = {320000}") == "ok");
  CHECK(Judged("int64[2] i, float[2] v", "OneHot(i, d, v)", "int64 d = {320001}") == "depth");
  CHECK(Judged("float[2,3] x, int64[2,1] i", "GatherND(x, i)") == "ok");
  CHECK(Judged("float[2,3] x, int64[2,1] i", "GatherND<batch_dims=1>(x, i)") == "attribute");
  CHECK(Judged("float[2,3] x, int64[2,3] i", "GatherElements<axis=1>(x, i)") == "ok");
  CHECK(Judged("float[2,3] x, int64[2,4] i", "GatherElements<axis=1>(x, i)") ==
        "indices_within_data");
  CHECK(Judged("float[3,2] x", "ReverseSequence(x, n)", "int64[2] n = {3,3}") == "ok");
  CHECK(Judged("float[3,2] x", "ReverseSequence(x, n)", "int64[2] n = {3,2}") == "full_sequences");
  CHECK(Judged("float[3,2] x, int64[2] n", "ReverseSequence(x, n)") == "full_sequences");
}

TEST_CASE("Einsum has seven equations, whatever their letters") {
  const auto at = [](const std::string& equation) {
    const size_t first = equation.find_first_of(",-"), arrow = equation.find('-');
    const std::string a = Format("float[{}] a", Repeated("2", first));
    if (first == arrow) return Judged(a, Format(R"(Einsum<equation="{}">(a))", equation));
    return Judged(Format("{}, float[{}] b", a, Repeated("2", arrow - first - 1)),
                  Format(R"(Einsum<equation="{}">(a, b))", equation));
  };
  for (const char* equation :
       {"ibh,hnd->ibnd", "ibnd,jbnd->bnij", "ibnd,snd->ibns", "ijbs,ibns->bnij", "ijbn->bnij",
        "bnij,jbnd->ibnd", "ibnd,hnd->ibh", "abc,cde->abde"}) {
    CHECK(at(equation) == "ok");
  }
  for (const char* equation : {"ibh,hnd->bind", "ij,jk->ik", "ijbn->nbij"})
    CHECK(at(equation) == "equation");
}

TEST_CASE("properties of data") {
  for (const auto& [node, opset] :
       {std::pair("Scatter(x, i, u)", 9), std::pair("ScatterElements(x, i, u)", 17)}) {
    const std::string inputs = "float[3,2] x, float[2,2] u";
    CHECK(Judged(inputs, node, "int64[2,2] i = {0,0,1,2}", opset) == "ok");
    CHECK(Judged(inputs, node, "int64[2,2] i = {0,1,2,1}", opset) == "distinct_indices");
    CHECK(Judged(inputs, node, "int64[2,2] i = {2,0,-1,1}", opset) == "distinct_indices");
    CHECK(Judged(inputs + ", int64[2,2] i", node, "", opset) == "distinct_indices?");
    CHECK(Judged("float[3,3] x, float[2,2] u", node, "int64[2,2] i = {0,0,1,2}", opset) ==
          "indices_match_data");
  }
  CHECK(Judged("float[3,2] x, float[2] u", "ScatterND(x, i, u)", "int64[2,2] i = {0,1,1,1}") ==
        "ok");
  CHECK(Judged("float[3,2] x, float[2] u", "ScatterND(x, i, u)", "int64[2,2] i = {0,1,0,-1}") ==
        "distinct_indices");

  const std::string pool = "MaxRoiPool<pooled_shape=[1,1]>(x, r)", align = "RoiAlign(x, r, b)";
  CHECK(Judged("float[2,1,4,4] x", pool, "float[2,5] r = {0,1,1,2,2, 1,0,0,1,1}") == "ok");
  CHECK(Judged("float[2,1,4,4] x", pool, "float[2,5] r = {1,0,0,1,1, 0,1,1,2,2}") ==
        "sorted_by_batch");
  CHECK(Judged("float[2,1,4,4] x, float[3,4] r", align, "int64[3] b = {0,0,1}") == "ok");
  CHECK(Judged("float[2,1,4,4] x, float[3,4] r", align, "int64[3] b = {0,1,0}") ==
        "sorted_by_batch");
  CHECK(Judged("float[2,1,4,4] x, float[3,4] r, int64[3] b", align) == "sorted_by_batch?");
}

TEST_CASE("Mod and floor_divide take small integers, and no zero") {
  for (const int bound : {256, 1024}) {
    const auto at = [&](const char* type, int a, int b) {
      const std::string constants = Format("{0} a = {{{1}}}, {0} b = {{{2}}}", type, a, b);
      return bound == 256 ? Judged("", "Mod<fmod=1>(a, b)", constants)
                          : JudgedAsOwn("floor_divide", "", "Div(a, b)", constants);
    };
    CHECK(at("int32", -bound, bound) == "ok");
    CHECK(at("int32", -bound - 1, 1) == "range");
    CHECK(at("int64", 1, bound + 1) == "range");
    CHECK(at("int32", 1, 0) == "nonzero");
    CHECK(at("float", 1, 1) == "type");
  }
}

TEST_CASE("the vendor's own operators") {
  for (const char* own : {"sort", "argsort"}) {
    CHECK(JudgedAsOwn(own, "float[3,3] x", "y, i = TopK<axis=1>(x, k)", "int64[1] k = {3}") ==
          "ok");
    CHECK(JudgedAsOwn(own, "float[3,3] x", "y, i = TopK<axis=0>(x, k)", "int64[1] k = {3}") ==
          "last_axis");
  }
  const auto depthwise = [](int kernel, int dilation) {
    return JudgedAsOwn("depthwise_conv2d", Format("float[1,2,40,40] x, float[2,1,9,{}] w", kernel),
                       Format("Conv<group=2, dilations=[2,{}]>(x, w)", dilation));
  };
  CHECK(depthwise(9, 2) == "ok");
  CHECK(depthwise(10, 2) == "kernel");
  CHECK(depthwise(9, 1) == "uniform_dilation");
  const auto deformable = [](int batch, int height, int width) {
    return JudgedAsOwn("deformable_conv2d",
                       Format("float[{0},1,{1},{2}] x, float[1,1,1,1] w, float[{0},2,{1},{2}] o",
                              batch, height, width),
                       "DeformConv(x, w, o)");
  };
  CHECK(deformable(1, 2048, 2048) == "ok");
  CHECK(deformable(2, 8, 8) == "batch");
  CHECK(deformable(1, 2049, 8) == "spatial_size");
  CHECK(deformable(1, 8, 2049) == "spatial_size");

  // One that can be decomposed is supported. Nothing can hand the others to the compiler.
  const Judgement gelu = Judge(Turbo(), *Build("float[4] x", "", "Gelu(x)", 20)->graph().last());
  CHECK(gelu.support() == Support::kSupported);
  CHECK(gelu.own_operator == "gelu");
  CHECK(Judged("float[1,3,4] b, float[1,1,3] s", "NonMaxSuppression(b, s)") == "operator");
}

}  // namespace
}  // namespace tenon::testing
