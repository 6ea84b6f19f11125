#include "tests/passes/recurrent/projected_cell.h"

namespace tenon::testing {
namespace {

TEST_CASE("a layer joins both directions of a GRU, through a Transpose") {
  for (const int reset : {0, 1}) {
    const PassRun run = ProjectedCell{.cell = "GRU",
                                      .body = Format(R"(
        p = MatMul(x, f) q = Add(b, p) t = Transpose<perm = [1, 0, 2]>(q)
        y, h = GRU<hidden_size = 2, direction = "bidirectional", linear_before_reset = {}>(
            t, w, r, biases, lengths))",
                                                     reset),
                                      .directions = 2,
                                      .inputs = ", int32[T] lengths",
                                      .outputs = "y, h"}
                            .Run();
    if (reset == 1) CHECK(run.GoldenDiff("bidirectional") == "");
    CHECK(run.Operators() == "Transpose GRU");
    const Tensor lengths = Tensor::FromInts(DType::kInt32, {2}, {4, 1});
    CHECK(run.Mismatch({{"T", 2}, {"N", 4}}, {{"lengths", lengths}}) == "");
  }
}

TEST_CASE("a GRU without biases gets the layer's") {
  const PassRun run =
      ProjectedCell{"GRU",
                    "p = MatMul(x, f) q = Add(p, b) y = GRU<hidden_size = 2, layout = 1>(q, w, r)"}
          .Run();
  CHECK(run.Operators() == "GRU");
  CHECK(run.Mismatch({{"T", 2}}) == "");
}

TEST_CASE("what is not linear in each row stays before the GRU") {
  for (const char* between : {"q = Relu(p)", "q = Transpose<perm = [0, 2, 1]>(p)"}) {
    const std::string body =
        Format("p = MatMul(x, f) {} y = GRU<hidden_size = 2>(q, w, r)", between);
    CHECK(ProjectedCell{"GRU", body}.Run().Unchanged());
  }
}

TEST_CASE("each refusal at a GRU is named") {
  const Refusals refusals("GRU");
  CHECK(refusals.variable_weights == "constant_weights");
  CHECK(refusals.bottleneck == "saves_work");
  CHECK(refusals.layer_stays == "saves_work");
  CHECK(refusals.activation == "moves_steps");
  CHECK(refusals.torn_rows == "rows_stay_whole");
  CHECK(refusals.overflow == "weights_fit");
}

}  // namespace
}  // namespace tenon::testing
