#include "verify/samples.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "api/builtins.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

std::vector<Sample> SamplesOf(std::string_view text) {
  return MakeUpSamples(*Parse(text), BuiltinRunner(Reference(), 1));
}

// Every element that the input has in any of the sets.
std::set<double> Seen(const std::vector<Sample>& samples, const std::string& input) {
  std::set<double> seen;
  for (const Sample& sample : samples) {
    for (const double element : sample.inputs.at(input).ToDoubles()) seen.insert(element);
  }
  return seen;
}

using Set = std::set<double>;

TEST_CASE("indices cover their table and stay in it, through casts, movement and offsets") {
  const auto samples = SamplesOf(R"(
    g (int32[8,16] ids, float[7,2] table, int64[64] label, float[64] real) => (y, z, w) {
      wide = Cast<to=7>(ids)
      moved = Transpose(wide)
      two = Constant<value=int64 {2}>()
      shifted = Add(moved, two)
      y = Gather(table, shifted)
      depth = Constant<value=int64 {3}>()
      values = Constant<value=float[2] {0, 1}>()
      z = OneHot(label, depth, values)
      whole = Cast<to=7>(real)
      w = Gather<axis=1>(table, whole)
    })");
  CHECK(Seen(samples, "ids") == Set{0, 1, 2, 3, 4});
  CHECK(Seen(samples, "label") == Set{0, 1, 2});
  CHECK(Seen(samples, "real") == Set{0, 1});
}

TEST_CASE("indices are traced into local functions") {
  const auto samples = SamplesOf(R"(
    <ir_version: 10, opset_import: ["" : 21, "my" : 1]>
    g (int64[128] ids, float[4,2] table) => (y) { y = my.Lookup(table, ids) }
    <domain: "my", opset_import: ["" : 21]>
    Lookup (t, i) => (y) { y = Gather(t, i) })");
  CHECK(Seen(samples, "ids") == Set{0, 1, 2, 3});
}

TEST_CASE("each row of a mask has ones and zeros, whatever its name") {
  const auto samples = SamplesOf(R"(
    g (int64[B,S] keep) => (y) {
      f = Cast<to=1>(keep)
      one = Constant<value=float {1}>()
      big = Constant<value=float {-10000}>()
      hidden = Sub(one, f)
      y = Mul(hidden, big)
    })");
  CHECK(Seen(samples, "keep") == Set{0, 1});
  for (const Sample& sample : samples) {
    const Tensor& mask = sample.inputs.at("keep");
    for (int64_t row = 0; row < mask.size(); row += mask.dim(1)) {
      CHECK(mask.IntAt(row) == 1);
      CHECK(mask.IntAt(row + mask.dim(1) - 1) == 0);
    }
  }
}

TEST_CASE("two switches take all four combinations") {
  std::set<std::pair<int64_t, int64_t>> seen;
  for (const Sample& sample : SamplesOf("g (bool a, bool b, float[99] x) => (y) { y = And(a, b) }"))
    seen.emplace(sample.inputs.at("a").IntAt(0), sample.inputs.at("b").IntAt(0));
  CHECK(seen.size() == 4);
}

TEST_CASE("a default is left in one set and overridden in another") {
  const auto samples = SamplesOf("g (float[99] x, float k = {1}) => (y) { y = Mul(x, k) }");
  REQUIRE(samples.size() == 2);
  CHECK(!samples[0].inputs.contains("k"));
  CHECK(std::abs(samples[1].inputs.at("k").DoubleAt(0) - 1) > 0.05);
}

TEST_CASE("symbols get distinct sizes, two each, and the same ones every time") {
  const std::string_view text = "g (float[N,S,T] x) => (y) { y = Relu(x) }";
  const auto samples = SamplesOf(text);
  const Ints first = samples[0].inputs.at("x").shape(), second = samples[1].inputs.at("x").shape();
  CHECK(std::set(first.begin(), first.end()).size() == 3);
  for (size_t axis = 0; axis < 3; ++axis) CHECK(first[axis] != second[axis]);
  CHECK(SamplesOf(text)[1].inputs == samples[1].inputs);
}

TEST_CASE("one set has a batch of one") {
  const auto samples = SamplesOf("g (float[N,99] x) => (y) { y = Relu(x) }");
  REQUIRE(samples.size() == 3);
  CHECK(samples[2].inputs.at("x").dim(0) == 1);
}

TEST_CASE("sizes are found that suit a weight, or are the sum of others") {
  const auto samples = SamplesOf(R"(
    g (float[N,C] x, float[37,2] w, float[P] past, float[S] now, float[T] total) => (y, z) {
      y = MatMul(x, w)
      all = Concat<axis=0>(past, now)
      z = MatMul(all, total)
    })");
  REQUIRE(samples.size() >= 2);
  for (const Sample& sample : samples) {
    const auto size = [&](const char* input) { return sample.inputs.at(input).dim(-1); };
    CHECK(size("x") == 37);
    CHECK(size("total") == size("past") + size("now"));
  }
}

TEST_CASE("a decoder's total length is the sum of its past and new lengths") {
  for (const Sample& sample : SamplesOf(R"(
    g (float[length] x, float[past_length] past, float[total_length] total) => (y) {
      y = Concat<axis=0>(x, past, total)
    })")) {
    const auto size = [&](const char* input) { return sample.inputs.at(input).size(); };
    CHECK(size("total") == size("past") + size("x"));
  }
}

TEST_CASE("a detector gets multiples of its stride") {
  const auto samples = SamplesOf(R"(
    g (float[1,1,H,W] x) => (y) {
      small = MaxPool<kernel_shape=[32,32], strides=[32,32]>(x)
      scales = Constant<value=float[4] {1, 1, 32, 32}>()
      large = Resize(small, , scales)
      y = Concat<axis=1>(x, large)
    })");
  const Tensor &first = samples[0].inputs.at("x"), &second = samples[1].inputs.at("x");
  CHECK(first.dim(2) != first.dim(3));
  CHECK(first.dim(2) != second.dim(2));
  CHECK(first.dim(3) != second.dim(3));
}

TEST_CASE("scalars and shapes get values that run") {
  const auto samples = SamplesOf(R"(
    g (float[4,6] x, int64[2] shape, int64[1] k, int64 n, int64 mode) => (y, top, r, e) {
      y = Reshape(x, shape)
      top, places = TopK(x, k)
      zero = Constant<value=int64 {0}>()
      one = Constant<value=int64 {1}>()
      r = Range(zero, n, one)
      rate = Constant<value=int64 {8000}>()
      e = Equal(mode, rate)
    })");
  CHECK(Seen(samples, "n") == Set{3, 4});
  CHECK(*Seen(samples, "k").begin() >= 1);
  CHECK(Seen(samples, "mode").contains(8000));
  CHECK(Seen(samples, "mode").size() > 1);
}

TEST_CASE("a scalar falls on both sides of a threshold") {
  for (const std::string test :
       {"Greater(n, k)", "Less(n, k)", "Greater(k, n)", "LessOrEqual(k, n)"}) {
    const auto samples = SamplesOf(
        "g (int64 n, float[99] x) => (y) { k = Constant<value=int64 {50}>() y = " + test + " }");
    CHECK(samples[0].outputs[0].tensor().IntAt(0) != samples[1].outputs[0].tensor().IntAt(0));
  }
}

TEST_CASE("inputs that give NaN are passed over") {
  CHECK(*Seen(SamplesOf("g (float[99] x) => (y) { y = Log(x) }"), "x").begin() > 0);
}

TEST_CASE("the sample for timing has a batch of one") {
  const auto model = Parse("g (float[N,S] x) => (y) { y = Relu(x) }");
  const Sample sample = MakeUpTypicalSample(*model, BuiltinRunner(Reference(), 1));
  CHECK(sample.inputs.at("x").shape() == Ints{1, 32});
}

TEST_CASE("if nothing runs, the error suggests real inputs") {
  CHECK_ERROR(SamplesOf("g (string[2] s) => (y) { y = Identity(s) }"), "--data");
  CHECK_ERROR(SamplesOf(R"(
    g (float[4] x, int64[1] n) => (y) {
      far = Constant<value=int64[1] {100}>()
      square = Mul(n, n)
      index = Add(square, far)
      y = Gather(x, index)
    })"),
              "cannot make up inputs that the model runs on");
}

}  // namespace
}  // namespace tenon::testing
