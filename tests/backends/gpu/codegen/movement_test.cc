#include "tests/backends/gpu/codegen/graphs.h"

namespace tenon::testing {
namespace {

TEST_CASE("rearrangements") {
  CHECK(GpuMismatch(
            EachOf("float[2,8,4,6] x, int64[3,1] n",
                   {"Transpose<perm = [0, 3, 1, 2]>(x)", "Slice(x, starts, ends, axes, steps)",
                    "Expand(n, shape)", "Tile(x, shape)", "DepthToSpace<blocksize = 2>(x)",
                    "DepthToSpace<blocksize = 2, mode = \"CRD\">(x)",
                    "SpaceToDepth<blocksize = 2>(x)", "Trilu<upper = 0>(x, k)"},
                   List("starts", {-2, 1}) + List("ends", {-100, 6}) + List("axes", {1, 3}) +
                       List("steps", {-3, 2}) + List("shape", {2, 1, 3, 2}) +
                       "k = Constant<value_int = 1>()")) == "");
}

TEST_CASE("transposes whose warps take several runs, with and without vectors") {
  CHECK(GpuMismatch(EachOf("float[2,24,21] a, float[19,16] b, int32[3,17,11] c",
                           {"Transpose<perm = [0, 2, 1]>(a)", "Transpose(b)",
                            "Transpose<perm = [0, 2, 1]>(c)"})) == "");
}

TEST_CASE("pads of each mode, wider than the tensor and negative") {
  CHECK(GpuMismatch(EachOf("float[3,4,8] x, float v",
                           {"Pad(x, pads, v)", "Pad<mode = \"edge\">(x, pads)",
                            "Pad<mode = \"reflect\">(x, pads)", "Pad<mode = \"wrap\">(x, pads)"},
                           List("pads", {7, -1, 4, 1, 2, 4}))) == "");
}

TEST_CASE("a Concat or Split of very many parts, some empty, takes a launch for every sixteen") {
  std::vector<std::string> parts;
  Ints sizes;
  for (int part = 0; part < 18; ++part) {
    parts.insert(parts.begin(), Format("p{}", part));
    sizes.push_back(part % 3);
  }
  const GpuRun run = RunOnGpu(
      EachOf("float[2,18] x", {Format("Concat<axis = 1>({})", Join(parts))},
             List("sizes", sizes) + Format("{} = Split<axis = 1>(x, sizes)", Join(parts))));
  CHECK(run.mismatch == "");
  CHECK(run.kernels == "split split concat");
}

TEST_CASE("a run of the operand's bytes is a view if it is aligned") {
  const auto kernels = [](const std::string& view) {
    const GpuRun run =
        RunOnGpu(EachOf("float[6,1,6] x", {"Neg(v)"},
                        "a = Neg(x)  two = Constant<value_int = 2>()" + List("one", {1}) +
                            List("four", {4}) + List("six", {6}) + view));
    CHECK(run.mismatch == "");
    return run.kernels;
  };
  CHECK(kernels("v = Transpose<perm = [1, 0, 2]>(a)") == "neg neg");
  CHECK(kernels("v = Slice(a, four, six)") == "neg neg");
  CHECK(kernels("v = Gather(a, two)") == "neg neg");
  CHECK(kernels("v = Slice(a, one, six)") == "neg slice neg");
}

TEST_CASE("gathers and scatters, with negative indices") {
  const std::string text = EachOf(
      "float[3,5,4] x, int64[2,2] i, int32[3,1,4] e, float[3,1,4] u, float[2,4] rows, int64[3,1] b",
      {"Gather<axis = 1>(x, i)", "GatherElements<axis = 1>(x, e)", "GatherND(x, i)",
       "GatherND<batch_dims = 1>(x, b)", "ScatterND(x, i, rows)",
       "ScatterElements<axis = 1>(x, e, u)"});
  CHECK(GpuMismatch(text, {.feeds = {{"i", I64({2, 2}, {2, -1, -3, 4})},
                                     {"e", Random(DType::kInt32, {3, 1, 4}, 1, -5, 4)}}}) == "");
}

TEST_CASE("sequences are reversed along either axis, as far as their lengths") {
  const std::string text =
      EachOf("float[3,3,2] x, int64[3] n",
             {"ReverseSequence(x, n)", "ReverseSequence<batch_axis = 0, time_axis = 1>(x, n)"});
  CHECK(GpuMismatch(text, {.feeds = {{"n", I64({3}, {2, 0, 3})}}}) == "");
}

TEST_CASE("an index that is out of range is an error, and the next run is sound") {
  const auto program = GpuProgram(Parse(EachOf("float[3,4] x, int64[2] i", {"Gather(x, i)"})));
  Executor executor(program);
  const Tensor x = F32({3, 4}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  for (const int64_t index : {int64_t{3}, int64_t{-4}, int64_t{1} << 32}) {
    CHECK_ERROR(executor.Run(std::vector<Datum>{x, I64({2}, {0, index})}),
                "outside an axis of size 3");
  }
  CHECK(Mismatch(executor.Run(std::vector<Datum>{x, I64({2}, {2, 0})})[0],
                 F32({2, 4}, {8, 9, 10, 11, 0, 1, 2, 3})) == "");
}

TEST_CASE("tensors made from sizes") {
  CHECK(GpuMismatch(
            EachOf("float[N] x",
                   {"Range(zero, n, three)", "ConstantOfShape<value = float[1] {2.5}>(shape)"},
                   "shape = Shape(x)  n = Size(x)  zero = Constant<value_int = 0>()  three = "
                   "Constant<value_int = 3>()"),
            {.sizes = {{"N", 4000}}}) == "");
}

TEST_CASE("resizes and local response normalisation") {
  CHECK(GpuMismatch(EachOf(
            "float[1,8,5,6] x",
            {"Resize(x, \"\", \"\", sizes)", "Resize<mode = \"linear\">(x, \"\", \"\", sizes)",
             "Resize<mode = \"cubic\", coordinate_transformation_mode = \"align_corners\">(x, "
             "\"\", \"\", sizes)",
             "LRN<size = 4, alpha = 0.5>(x)"},
            List("sizes", {1, 8, 12, 4}))) == "");
}

}  // namespace
}  // namespace tenon::testing
