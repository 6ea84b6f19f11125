#include "backends/accelerator/judge.h"

#include <cmath>

#include "api/builtins.h"
#include "backends/accelerator/rounding.h"
#include "formats/profile/load_profile.h"
#include "support/make_error.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

Profile Read(const std::string& text) { return ParseProfile(text, "chips/mine.json"); }

std::string ReasonFor(const std::string& profile, const std::string& graph) {
  return Judge(Read(profile), *Parse(graph)->graph().last()).Reason();
}

TEST_CASE("a bare list is a profile, named after its file") {
  const Profile profile = Read(R"(["Conv", "Relu", "com.example.Mine"])");
  CHECK(profile.name == "mine");
  CHECK(profile.Has("com.example.Mine"));
  CHECK(profile.Takes(DType::kString));
  CHECK(ReasonFor(R"(["Relu"])", "g (float[2] x) => (y) { y = Relu(x) }") == "");
  CHECK(ReasonFor(R"(["Relu"])", "g (float[2] x) => (y) { y = Abs(x) }") ==
        "mine has no operator Abs");
}

TEST_CASE("a fault is refused at its path") {
  const auto limit = [](const char* json) {
    return Read(Format(R"({{"operators": ["Abs", {{"names": ["Conv"], "limits": [{}]}}]}})", json));
  };
  CHECK_ERROR(Read(R"(["Conv", "Rellu"])"), "mine.json: $[1]: ONNX has no operator 'Rellu'");
  CHECK_ERROR(Read(R"(["Conv", "Rellu"])"), "'Relu'");
  CHECK_ERROR(Read(R"({"operaters": []})"), "$.operaters: unknown key");
  CHECK_ERROR(Read(R"({"version": 2, "operators": []})"), "$.version");
  CHECK_ERROR(Read(R"({"types": ["float"], "operators": []})"), "$.types[0]");
  CHECK_ERROR(Read(R"({"float_type": "int8", "operators": []})"), "$.float_type");
  CHECK_ERROR(Read(R"({"opset": {"min": 13, "max": 11}, "operators": []})"), "$.opset.min");
  CHECK_ERROR(Read(R"({"opset": 17, "max_ir_version": 7, "operators": []})"), "$.max_ir_version");
  CHECK_ERROR(Read(R"({"name": "host", "operators": []})"), "$.name");
  CHECK_ERROR(Read("3"), "mine.json: $");
  CHECK_ERROR(limit(R"({"limit": "kernal", "max": 9})"), "$.operators[1].limits[0].limit");
  CHECK_ERROR(limit(R"({"limit": "kernal", "max": 9})"), "'kernel'");
  CHECK_ERROR(limit(R"({"limit": "kernel"})"), "has no bound");
  CHECK_ERROR(limit(R"({"limit": "kernel", "max": "9"})"), "limits[0].max");
  CHECK_ERROR(limit(R"({"limit": "range", "min": 1, "below": 1})"), "no number lies within");
  CHECK_ERROR(limit(R"({"limit": "depth", "max": 9})"), "'depth' means nothing for Conv");
  CHECK_ERROR(limit(R"({"limit": "attribute", "name": "groups", "among": [1]})"), "'group'");
  CHECK_ERROR(limit(R"({"limit": "attribute", "name": "group", "among": ["1"]})"), "among[0]");
}

TEST_CASE("a node's opset is the lowest that has its form") {
  const Profile profile = Read(R"(["Slice", "Resize", "Upsample", "Softmax", "Round", "Clip"])");
  const auto opset = [&](const std::string& inputs, const std::string& node) {
    const std::string constants =
        "<int64[1] one = {1}, int64[1] two = {2}, float low = {0}, float[3] s = {1,1,2}>";
    return Judge(profile, *Parse(Format("g (float[2,3,4] x{}) => (y) {} {{ y = {} }}", inputs,
                                        constants, node))
                               ->graph()
                               .last())
        .opset;
  };
  CHECK(opset("", "Slice(x, one, two, one, one)") == 9);
  CHECK(opset("", "Slice(x, one, two, one, two)") == 10);
  CHECK(opset(", int64[1] end", "Slice(x, one, end)") == 10);
  CHECK(opset("", "Clip(x, low)") == 9);
  CHECK(opset(", float bound", "Clip(x, bound)") == 11);
  CHECK(opset("", "Round(x)") == 11);
  CHECK(opset("", "Softmax(x)") == 9);
  CHECK(opset("", "Softmax<axis=1>(x)") == 13);
  CHECK(
      opset(
          "",
          R"(Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , s))") ==
      9);
  CHECK(opset("", R"(Resize<mode="linear">(x, , s))") == 11);
}

TEST_CASE("a form that the profile's opsets lack is a breach") {
  const std::string graph = "g (float[2,3,4] x) => (y) { y = Softmax<axis=1>(x) }";
  const std::string reason =
      "it cannot be written at opset 11: it would have to work on the last axis";
  CHECK(ReasonFor(R"({"opset": 11, "operators": ["Softmax"]})", graph) == reason);
  CHECK(ReasonFor(R"({"max_ir_version": 6, "operators": ["Softmax"]})", graph) == reason);
}

TEST_CASE("types, ranks and constants are judged on every operator") {
  const std::string profile =
      R"({"types": ["float32", "int32"], "max_rank": 2, "float_type": "float16",
                                  "operators": ["Add", "Clip", "Reshape"]})";
  const auto reason = [&](const char* input, const char* constant, const char* op) {
    return ReasonFor(profile,
                     Format("g ({} x) => (y) <{}> {{ y = {}(x, c) }}", input, constant, op));
  };
  CHECK(reason("int32[4]", "int64[2] c = {2,2}", "Reshape") == "");
  CHECK(reason("int64[4]", "int64[2] c = {2,2}", "Reshape") == "mine takes no int64");
  CHECK(reason("int32[4]", "int64[3] c = {2,2,1}", "Reshape") ==
        "the rank of 'y' is 3, and must be at most 2");
  CHECK(reason("float[4]", "float c = {-65519}", "Add") == "");
  CHECK(reason("float[4]", "float c = {-65520}", "Add") ==
        "'c' holds -65520, which overflows float16");
  CHECK(reason("float[4]", "float c = {-1e30}", "Clip") == "");
}

TEST_CASE("a range is proved, assumed, in doubt or broken") {
  const std::shared_ptr<const Profile> profile = LoadProfile("tensorturbo");
  const auto judge = [&](const char* producer, double sample, bool needs_margin = true) {
    const auto model = Parse(Format("g (float[1] x) => (y) {{ t = {}(x) y = Asin(t) }}", producer));
    const auto data = std::make_shared<Calibration>(
        "data", [=] { return NamedTensors{{"x", F32({1}, {sample})}}; });
    const Ranges ranges(*model, std::isnan(sample) ? nullptr : data, BuiltinRunner(Reference(), 1));
    Evidence evidence(&ranges);
    evidence.needs_margin = needs_margin;
    const Judgement judgement = Judge(*profile, *model->graph().last(), evidence);
    return Format("{}{}", ToString(judgement.support()),
                  judgement.assumptions.empty() ? "" : ", assumed");
  };
  CHECK(judge("Tanh", 9) == "supported");
  CHECK(judge("Neg", NAN) == "conditional");
  CHECK(judge("Neg", 0.5) == "conditional, assumed");
  CHECK(judge("Neg", 0.95) == "conditional");
  CHECK(judge("Neg", 0.95, /*needs_margin=*/false) == "conditional, assumed");
  CHECK(judge("Neg", 1.5) == "unsupported");
}

TEST_CASE("rounding to float16 is a cast there and back") {
  std::vector<double> values = {0, 65504, 65519.9, 65520, 1e30, INFINITY};
  // Every binade, at numbers, ties and points between.
  for (int exponent = -27; exponent < 17; ++exponent) {
    for (int step = 0; step < 4096; step += 3)
      values.push_back(std::ldexp(1 + step / 4096., exponent));
  }
  for (size_t index = values.size(); index-- > 0;) values.push_back(-values[index]);
  const Tensor floats = F32({std::ssize(values)}, values);
  CHECK(accelerator::RoundedTo(DType::kFloat16, floats) ==
        floats.Cast(DType::kFloat16).Cast(DType::kFloat32));
}

}  // namespace
}  // namespace tenon::testing
