#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "pad_fuse_pass";

PassRun Fuse(const std::string& body, const char* size = "7") {
  return RunPass(kPass,
                 Format(R"(
    g (float[N,2,{},6] x, float[2,2,3,3] w) => (float[?,2,?,?] y)
        <int64[8] pads = {{0, 0, 1, 0, 0, 0, 2, 1}}, int64[8] batch = {{1, 0, 0, 0, 0, 0, 0, 0}},
         int64[8] crop = {{0, 0, -1, 0, 0, 0, 0, 0}}, int64[2] ends = {{1, 2}}, int64[1] last = {{-1}},
         float one = {{1}}, float lowest = {{-inf}}> {{ {} }})",
                        size, body),
                 {"w"});
}

TEST_CASE("a Pad adds to a Conv's own pads") {
  const PassRun run = Fuse("p = Pad(x, pads) y = Conv<pads = [1, 1, 0, 0]>(p, w)", "H");
  CHECK(run.GoldenDiff("conv") == "");
  CHECK(run.Mismatch({{"H", 5}}) == "");
}

TEST_CASE("a Pad goes into each window that treats its padding alike") {
  for (const char* body :
       {"p = Pad(x, ends, \"\", last) y = Conv<auto_pad = \"VALID\">(p, w)",
        "p = Pad(x, pads) y = Conv<auto_pad = \"SAME_LOWER\", strides = [2, 2]>(p, w)",
        "p = Pad(x, pads) y = AveragePool<kernel_shape = [3, 3], strides = [2, 2]>(p)",
        R"(p = Pad(x, pads)
           y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 0, 0], count_include_pad = 1>(p))",
        "p = Pad(x, pads) y = LpPool<kernel_shape = [3, 2]>(p)",
        "p = Pad(x, pads, lowest) y = MaxPool<kernel_shape = [3, 3]>(p)",
        "r = Relu(x) p = Pad(r, pads) y = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(p)"}) {
    CAPTURE(std::string(body));
    const PassRun run = Fuse(body);
    CHECK(run.Operators().find("Pad") == std::string::npos);
    CHECK(run.Mismatch() == "");
  }
}

TEST_CASE("a Pad stays unless it adds the right value to the spatial axes") {
  CHECK(Fuse("p = Pad(x, batch) y = Conv(p, w)").MissedAt("y") == "spatial_padding");
  CHECK(Fuse("p = Pad(x, crop) y = Conv(p, w)").MissedAt("y") == "spatial_padding");
  for (const char* body :
       {"p = Pad(x, pads, one) y = Conv(p, w)", "p = Pad<mode = \"edge\">(x, pads) y = Conv(p, w)",
        "p = Pad(x, pads) y = MaxPool<kernel_shape = [3, 3]>(p)",
        "r = Relu(x) p = Pad(r, pads, one) y = MaxPool<kernel_shape = [3, 3]>(p)"}) {
    CHECK(Fuse(body).MissedAt("y") == "neutral_fill");
  }
}

TEST_CASE("a Pad stays before an auto_pad that depends on an unknown size") {
  CHECK(Fuse("p = Pad(x, pads) y = Conv<auto_pad = \"SAME_UPPER\", strides = [2, 2]>(p, w)", "H")
            .MissedAt("y") == "known_own_pads");
}

TEST_CASE("a Pad stays before a pool whose windows would change") {
  for (const char* body :
       {"p = Pad(x, pads) y = AveragePool<kernel_shape = [3, 3], pads = [1, 0, 0, 0]>(p)",
        R"(p = Pad(x, pads)
           y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(p))",
        "p = Pad(x, pads) y = AveragePool<kernel_shape = [2, 2]>(p)",
        "p = Pad(x, pads, lowest) y = MaxPool<kernel_shape = [3, 3], dilations = [2, 1]>(p)",
        "p = Pad(x, pads, lowest) m, i = MaxPool<kernel_shape = [3, 3]>(p) y = Cast<to = 1>(i)"}) {
    CAPTURE(std::string(body));
    const PassRun run = Fuse(body);
    CHECK(run.MissedAt(run.Operators().ends_with("Cast") ? "m" : "y") == "same_windows");
  }
}

}  // namespace
}  // namespace tenon::testing
