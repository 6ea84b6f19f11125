#include "tests/passes/recognition/spellings.h"

namespace tenon::testing {
namespace {

PassRun Run(const char* order, const char* back, const char* outputs = "y",
            const char* target = "cpu") {
  const std::string body =
      List("into", "0, 2, 3, 4, 5") + List("back", back) +
      Format("r = Reshape(x, into) t = Transpose<perm = [{}]>(r) y = Reshape(t, back)", order);
  return RunPass("shuffle_channel_detect_pass", Spelt(body, "float[N,6,4,5] x", outputs), {},
                 {.target = target});
}

constexpr const char* kSwap = "0, 2, 1, 3, 4";

TEST_CASE("a shuffle of channels is found") {
  const PassRun run = Run(kSwap, "0, -1, 4, 5");
  CHECK(run.GoldenDiff("shuffle") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("other rearrangements stay") {
  CHECK(Run("0, 2, 1, 4, 3", "0, 6, 4, 5").Unchanged());
  CHECK(Run(kSwap, "0, 6, 5, 4").MissedAt("y") == "shape_restored");
  CHECK(Run(kSwap, "0, 6, 4, 5", "y, t").MissedAt("y") == "no_outside_use");
  CHECK(Run(kSwap, "0, 6, 4, 5", "y", "onnx").MissedAt("y") == "target_has_operator");
}

}  // namespace
}  // namespace tenon::testing
