#include <cmath>

#include "tests/ops/math/values.h"

namespace tenon::testing {
namespace {

TEST_CASE("an ignored label has no loss and no weight, even beside an infinite score") {
  const std::vector<Datum> inputs = {F32({3, 2}, {-1, -2, -kInf, -kInf, -5, -6}),
                                     Integers({0, 9, 1}), Floats({1, 3})};
  CHECK_GIVES(RunOp("NegativeLogLikelihoodLoss", inputs, {{"ignore_index", 9}}),
              F32({}, {19.0 / 4}));
  CHECK_ERROR(RunOp("NegativeLogLikelihoodLoss", inputs), "label 9 is not among 2 classes");
}

TEST_CASE("cross entropy is stable on large scores") {
  CHECK_GIVES(RunOp("SoftmaxCrossEntropyLoss", {F32({2, 2}, {1e4, 1e4, 1e4, 0}), Integers({0, 1})},
                    {{"reduction", "none"}}),
              Floats({std::log(2), 1e4}));
}

TEST_CASE("losses are typed, or refused") {
  const char* op = "SoftmaxCrossEntropyLoss";
  CHECK(TypeOp(op, {"float32[n, 5, s]", "int64[*]"}, {{"reduction", "none"}}, 2) ==
        "float32[n, s]; float32[n, 5, s]");
  CHECK_ERROR(TypeOp(op, {"float32[5]", "int64[]"}), "no classes");
  CHECK_ERROR(TypeOp(op, {"float32[2, 5]", "int64[3]"}), "the scores and the labels");
  CHECK_ERROR(TypeOp(op, {"float32[2, 5]", "int64[2]", "float32[4]"}), "of weights");
  CHECK_ERROR(TypeOp(op, {"float32[2, 5]", "int64[2]"}, {{"reduction", "max"}}), "none, sum, mean");
}

}  // namespace
}  // namespace tenon::testing
