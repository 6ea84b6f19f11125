#include "facts/sensitivity.h"

#include "ir/walk.h"
#include "support/make_error.h"
#include "support/text.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

// The sensitive nodes, by their first results. `w` is learned, and `filter` is not.
std::string Sensitive(const std::string& body, RoundingChange change = RoundingChange::kLastBits) {
  const auto model = ParseWithWeights(Format(R"(
    g (float[8,8] x, float[8,8] w, float[8,8] filter, bool c, int64 trips) => (y)
        <float k = {{0.7}}, float two = {{2}}, int64[1] last = {{-1}}> {{ {} }})",
                                             body),
                                      {"w", {"filter", 0.125, 0.125}});
  const Sensitivity sensitivity(model->graph(), change);
  std::vector<std::string> names;
  for (const Node* node : AllNodes(model->graph())) {
    if (!sensitivity.Tolerates(*node)) names.push_back(node->output()->name());
  }
  return Join(names, " ");
}

TEST_CASE("sensitivity: a magnifier is felt through moves, sums and hand-written filters") {
  for (const std::string_view magnifier :
       {"Cast<to = 6>(e)", "Cast<to = 9>(e)", "Floor(e)", "Sign(e)", "Mod<fmod = 1>(x, e)",
        "Less(k, e)", "Div(x, e)", "Reciprocal(e)", "Pow(e, k)", "Sin(e)",
        "QuantizeLinear(e, k)"}) {
    CAPTURE(magnifier);
    CHECK(Sensitive(Format("a = Mul(x, k) b = Transpose(a) d = MatMul(b, filter) "
                           "e = ReduceSum(d, last) y = {}",
                           magnifier)) == "a b d e");
  }
}

TEST_CASE("sensitivity: what magnifies nothing") {
  for (const std::string_view reader :
       {"y = Cast<to = 11>(a)", "y = Div(a, x)", "y = Pow(a, two)", "y = ArgMax(a)",
        "t = Constant<value_float = 20.0>() g = Greater(a, t) s = Softplus(a) y = Where(g, a, s)",
        "s = Shape(a) y = Div(s, s)", "e = Exp(a) y = Reciprocal(e)",
        "p = Mul(a, a) s = ReduceMean(p, last) y = Div(a, s)"}) {
    CAPTURE(reader);
    CHECK(Sensitive(Format("a = Mul(x, k) {}", reader)) == "");
  }
}

TEST_CASE("sensitivity: it ends where a network's values are noisy") {
  const std::string network = "a = MatMul(x, w) r = Relu(a) b = MatMul(r, w) d = Mul(b, k) ";
  CHECK(Sensitive(network + "y = Greater(d, k)") == "");
  CHECK(Sensitive(network + "y = Round(d)") == "b d");
  CHECK(Sensitive(network + "y = Round(d)", RoundingChange::kNarrowing) == "d");
  CHECK(Sensitive(network + "y = Sin(d)") == "");
  CHECK(Sensitive(network + "y = Sin(d)", RoundingChange::kNarrowing) == "d");
  CHECK(Sensitive("a = MatMul(x, w) d = Mul(a, k) y = Greater(d, k)") == "a d");
  CHECK(Sensitive("a = MatMul(x, w) d = Mul(a, k) y = Reciprocal(d)") == "");
  CHECK(Sensitive("a = MatMul(x, w) y = Greater(a, k)", RoundingChange::kNarrowing) == "");
  CHECK(Sensitive("a = MatMul(x, w) z = Constant<value_float = 0.0>() y = Equal(a, z)") == "");
  // Saturated values, sizes and other operands of a Concat are exact.
  CHECK(Sensitive(network + "s = Sigmoid(d) m = Mul(s, k) y = Less(m, k)") == "s m");
  CHECK(Sensitive(network + "s = Shape(d) f = Cast<to = 1>(s) m = Mul(f, k) y = Less(m, k)") ==
        "f m");
  CHECK(Sensitive(network + "m = Mul(x, k) j = Concat<axis = 0>(d, m) y = Less(j, k)") == "m j");
}

TEST_CASE("sensitivity: it passes into nested graphs, out of them, and round a loop") {
  CHECK(Sensitive(R"(
    i = If(c) <then_branch = t () => (a) { a = Mul(x, k) }, else_branch = e () => (b) { b = Neg(x) }>
    y = Floor(i))") == "a b i");
  CHECK(Sensitive(R"(
    a = Mul(x, k)
    l, y = Loop(trips, c, a) <body = step (int64 n, bool go, float[8,8] s) => (again, next, f) {
      again = Identity(go) f = Floor(s) next = Add(s, k) }>)") == "a f next l");
}

}  // namespace
}  // namespace tenon::testing
