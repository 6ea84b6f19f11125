#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "conv_affine_fuse_pass";

// Channels, height and width are all 4, so that a constant along the wrong axis fits too.
PassRun Fuse(const std::string& body) {
  return RunPass(kPass,
                 Format(R"(
    g (float[N,4,4,4] x, float[4,2,1,1] free, float[4] live, float[4,2,3,3] w, float[4] b,
       float[4] v, float[4,1,1] s, float[1,4,1,1] t) => (float[N,4,?,?] y)
        <float two = {{2}}, float zero = {{0}}, float huge = {{100000}},
         float[4] negative = {{-1, -1, -1, -1}}> {{ {} }})",
                        body),
                 {"w", "b", Positive("v"), Positive("s"), "t"});
}

TEST_CASE("steps on both sides of a Conv go into it") {
  const PassRun run =
      Fuse("p = Sub(x, t) q = Div(p, s) c = Conv<group = 2>(q, w) r = Mul(s, c) y = Add(r, t)");
  CHECK(run.GoldenDiff("both_sides") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("every step goes into every layer that it can") {
  const auto check = [](const std::string& body) {
    CAPTURE(body);
    const PassRun run = Fuse(body);
    CHECK(run.model().graph().node_count() == 1);
    CHECK(run.Mismatch() == "");
  };
  for (const char* step :
       {"Mul(c, s)", "Div(c, two)", "Add(t, c)", "Sub(c, t)", "Sub(t, c)", "Neg(c)"}) {
    for (const char* layer :
         {"Conv<group = 2, pads = [1, 1, 1, 1]>(x, w, b)", "ConvTranspose<group = 2>(x, w)",
          "InstanceNormalization(x, v, b)", "GroupNormalization<num_groups = 2>(x, v, b)",
          "BatchNormalization(x, v, b, b, v)"}) {
      check(Format("c = {} y = {}", layer, step));
    }
  }
  for (const char* step : {"Mul(x, s)", "Sub(t, x)", "BatchNormalization(x, v, b, b, v)"}) {
    check(Format("p = {} y = Conv<group = 2>(p, w, b)", step));
    check(Format("p = {} y = BatchNormalization(p, v, b, b, v)", step));
  }
  check("p = Mul(x, s) y = ConvTranspose<group = 2>(p, w, b)");
  check("p = Div(x, s) y = Conv<group = 2, auto_pad = \"SAME_UPPER\">(p, w)");
}

TEST_CASE("normalisations take steps into their own parameters") {
  const PassRun run = Fuse(R"(
    p = Mul(x, s)
    n = BatchNormalization(p, v, b, b, v)
    l = LayerNormalization(n, v)
    q = Mul(l, v)
    y = Add(q, b))");
  CHECK(run.GoldenDiff("norms") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a constant along another axis, or one that enlarges the input, stays") {
  CHECK(Fuse("c = Conv<group = 2, pads = [1, 1, 1, 1]>(x, w) y = Mul(c, v)").MissedAt("y") ==
        "per_channel");
  CHECK(Fuse("l = LayerNormalization(x, v) y = Mul(l, s)").MissedAt("y") == "per_channel");
  CHECK(RunPass(kPass, R"(
    g (float[1,1,3] x, float[2,1] s, float[1,2,1] w) => (float[1,1,3] y) {
      p = Mul(x, s)
      y = Conv(p, w)
    })",
                {"s", "w"})
            .MissedAt("y") == "per_channel");
}

TEST_CASE("a shift stays before padding, and if it is large") {
  for (const char* body : {"p = Add(x, t) y = Conv<group = 2, pads = [0, 0, 0, 1]>(p, w)",
                           "p = Add(x, t) y = Conv<group = 2, auto_pad = \"SAME_LOWER\">(p, w)",
                           "p = Add(x, t) y = ConvTranspose<group = 2>(p, w)",
                           "p = Sub(x, huge) y = Conv<group = 2>(p, w)"}) {
    CHECK(Fuse(body).MissedAt("y") == "bias_takes_shift");
  }
}

TEST_CASE("a step stays unless everything is constant, finite and private") {
  CHECK(Fuse("c = Conv<group = 2>(x, free) y = Mul(c, s)").MissedAt("y") == "constant_weights");
  CHECK(Fuse("c = Conv<group = 2>(x, w) y = Div(c, zero)").MissedAt("y") == "fits_type");
  CHECK(Fuse("p = Mul(x, zero) y = BatchNormalization(p, v, b, b, v)").MissedAt("y") ==
        "fits_type");
  CHECK(Fuse("c = Conv<group = 2>(x, w) r = Mul(c, s) y = Max(r, c)").MissedAt("r") ==
        "no_outside_use");
  const auto after = [](const char* norm) {
    return Fuse(Format("{} y = Conv<group = 2>(p, w)", norm));
  };
  CHECK(after("p = BatchNormalization(x, v, b, live, v)").MissedAt("y") == "constant_statistics");
  CHECK(after("p = BatchNormalization(x, v, b, b, negative)").MissedAt("y") == "positive_variance");
  CHECK(after("p, m1, v1 = BatchNormalization<training_mode = 1>(x, v, b, b, v)").MissedAt("y") ==
        "inference_mode");
}

TEST_CASE("the last factor of a spelt-out GELU stays for the runtime to fuse") {
  CHECK(Fuse("e = Erf(x) g = Mul(x, e) p = Div(g, two) y = Conv<group = 2>(p, w)").MissedAt("y") ==
        "not_end_of_formula");
}

TEST_CASE("large shared weights are not copied") {
  const PassRun run = RunPass(kPass, R"(
    g (float[1,160,1] x, float[160,160,1] w) => (float[1,160,1] y) {
      a = Conv(x, w)
      c = Conv(a, w)
      y = Neg(c)
    })",
                              {"w"});
  CHECK(run.MissedAt("y") == "unshared_weights");
}

TEST_CASE("a shift stays if large terms would then have to cancel") {
  for (const char* layer : {"y = Conv(q, w)", "y = BatchNormalization(q, v, v, v, v)"}) {
    const PassRun run = RunPass(kPass, Format(R"(
      g (float[3,1,2] x) => (float[3,1,2] y)
          <float centre = {{37.77}}, float unit = {{0.001}}, float[1] v = {{1}}, float[1,1,1] w = {{2}}> {{
        p = Sub(x, centre) q = Div(p, unit) {}
      }})",
                                              layer));
    CHECK(run.MissedAt("y") == "no_cancellation");
  }
}

TEST_CASE("a shift that would swamp the mean stays before a BatchNormalization") {
  const PassRun run = RunPass("conv_affine_fuse_pass", R"(
    g (float[3,2] x) => (float[3,2] y) <float large = {12582912}, float[2] v = {1, 2}> {
      p = Add(x, large)
      q = Sub(p, large)
      y = BatchNormalization(q, v, v, v, v)
    })");
  CHECK(run.MissedAt("y") == "fits_type");
}

TEST_CASE("a shift that is there to round stays after a BatchNormalization") {
  const PassRun run = RunPass("conv_affine_fuse_pass", R"(
    g (float[3,2] x) => (float[3,2] y) <float large = {12582912}, float[2] v = {0.4, 1.6}> {
      n = BatchNormalization(x, v, v, v, v)
      p = Add(n, large)
      y = Sub(p, large)
    })");
  CHECK(run.Unchanged());
  CHECK(run.MissDetail("p").ends_with("would swamp the bias"));
}

}  // namespace
}  // namespace tenon::testing
