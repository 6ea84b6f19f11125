// If, Loop, Scan and sequences.
#include "support/make_error.h"
#include "tests/harness/harness.h"
#include "tests/harness/run_op.h"

namespace tenon::testing {
namespace {

// The types of the outputs, joined by "; ".
std::string TypesOf(std::string_view text) {
  const std::unique_ptr<Model> model = Parse(text);
  std::string types;
  for (const Value* output : model->graph().outputs()) {
    types += (types.empty() ? "" : "; ") + ToString(output->type());
  }
  return types;
}

std::vector<Datum> Run(std::string_view text, std::vector<Datum> inputs,
                       const EvalLimits& limits = {}) {
  return Reference()->Run(Parse(text)->graph(), std::move(inputs), limits);
}

Tensor Count(int64_t count) { return I64({}, {count}); }

TEST_CASE("an If has what its branches agree on, or the type of the one it takes") {
  const auto types = [](const char* condition) {
    return TypesOf(Format(R"(g (bool c, float[n, 2] a, float[n, 3] b) => (y) <bool no = {{0}}> {{
      y = If({}) <then_branch = t () => (p) {{ p = Identity(a) }},
                  else_branch = e () => (q) {{ q = Identity(b) }}>
    }})",
                          condition));
  };
  CHECK(types("c") == "float32[n, ?]");
  CHECK(types("no") == "float32[n, 3]");
}

TEST_CASE("a carried value has only the sizes that every iteration keeps") {
  // `b` takes the last `a`, so it changes only in the third iteration.
  constexpr std::string_view kGrowing = R"(g (int64 m, float[n, 1] x) => (a, b, sizes) {
    a, b, sizes = Loop(m, "", x, x) <body = body (i, c, a0, b0) => (c1, a1, b1, size) {
      c1 = Identity(c)
      a1 = Concat<axis = 1>(a0, x)
      b1 = Identity(a0)
      size = Shape(b0)
    }>
  })";
  CHECK(TypesOf(kGrowing) == "float32[n, ?]; float32[n, ?]; int64[?, 2]");
  const std::vector<Datum> results = Run(kGrowing, {Count(3), F32({1, 1}, {5})});
  CHECK(results[0].tensor() == F32({1, 4}, {5, 5, 5, 5}));
  CHECK(results[2].tensor() == I64({3, 2}, {1, 1, 1, 1, 1, 2}));
}

TEST_CASE("a carried counter is not taken for its first value") {
  constexpr std::string_view kCounting = R"(g (int64 m) => (y) <int64[1] one = {1}> {
    last, y = Loop(m, "", one) <body = body (i, c, k) => (c1, next, ones) {
      c1 = Identity(c)
      next = Add(k, one)
      ones = ConstantOfShape(k)
    }>
  })";
  CHECK(TypesOf(kCounting) == "float32[?, ?]");
  CHECK_ERROR(Run(kCounting, {Count(2)}), "cannot join float32[1] and float32[2]");
}

// A Loop of `n` iterations at most, which stacks `x`.
std::string Stacking(const char* carried, const char* next_condition) {
  return Format(R"(g (float[n] steps, float[b, 2] x) => (y) {{
    m = Size(steps)
    last, y = Loop(m, "", {}) <body = body (i, c, v) => (c1, v1, each) {{
      c1 = {}(c)
      v1 = Identity(v)
      each = Identity(x)
    }}>
  }})",
                carried, next_condition);
}

TEST_CASE("a Loop's trip count is a size only if the body never breaks") {
  CHECK(TypesOf(Stacking("x", "Identity")) == "float32[n, b, 2]");
  CHECK(TypesOf(Stacking("x", "Not")) == "float32[?, b, 2]");
  const std::vector<Datum> inputs = {F32({3}, {0, 0, 0}), F32({1, 2}, {1, 2})};
  CHECK(Run(Stacking("x", "Not"), inputs)[0].tensor() == F32({1, 1, 2}, {1, 2}));
}

TEST_CASE("after no iteration, a stacked result has the shape that its type states") {
  const std::vector<Datum> inputs = {F32({0}, {}), Random(DType::kFloat32, {3, 2}, 1)};
  CHECK(Run(Stacking("x", "Identity"), inputs)[0].tensor().shape() == Ints{0, 3, 2});
  CHECK(TypesOf(Stacking("m", "Identity")) == "float32[n, ?, 2]");
  CHECK(Run(Stacking("m", "Identity"), inputs)[0].tensor().shape() == Ints{0, 0, 2});
}

TEST_CASE("a Loop that never ends stops at the caller's limits") {
  constexpr std::string_view kEndless = R"(g (float[4] x) => (y) {
    y = Loop("", "") <body = body (i, c) => (c1, each) { c1 = Identity(c) each = Identity(x) }>
  })";
  const Tensor x = Random(DType::kFloat32, {4}, 1);
  CHECK_ERROR(Run(kEndless, {x}, {.max_steps = 100}), "(ExecutionTimeout)");
  CHECK_ERROR(Run(kEndless, {x}, {.max_bytes = 100}), "(ResourceExhausted)");
}

TEST_CASE("a body that does not match its node is refused") {
  CHECK_ERROR(Parse(R"(g (int64 m, float x) => (y) {
    y = Loop(m, "", x) <body = body (i, c) => (c1, j) { c1 = Identity(c) j = Identity(x) }>
  })"),
              "must have 3 inputs and 2 outputs");
  CHECK_ERROR(Parse(R"(g (bool c, float x) => (y) {
    y = If(c) <then_branch = t () => (p) { p = Identity(x) },
               else_branch = e () => (q) { q = Identity(c) }>
  })"),
              "cannot be both");
}

// Appends to a sequence `m` times; `item` may read the iteration `i` and the sequence `s`.
std::string Appending(const char* item) {
  return Format(R"(g (int64 m) => (y) {{
    none = SequenceEmpty<dtype = 7>()
    all = Loop(m, "", none) <body = body (i, c, s) => (c1, s1) {{
      c1 = Identity(c)
      item = {}
      s1 = SequenceInsert(s, item)
    }}>
    y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
  }})",
                item);
}

TEST_CASE("a sequence that a Loop builds has its tensors' shape") {
  CHECK(TypesOf(Appending("Identity(i)")) == "int64[?]");
  CHECK(Run(Appending("SequenceLength(s)"), {Count(3)})[0].tensor() == I64({3}, {0, 1, 2}));
  Ints expected;
  for (int64_t i = 0; i < 50'000; ++i) expected.push_back(i);
  CHECK(Run(Appending("Identity(i)"), {Count(50'000)})[0].tensor() == Tensor::OfInts(expected));
  CHECK_ERROR(Run(Appending("Identity(i)"), {Count(0)}), "the sequence is empty");
}

TEST_CASE("Scan follows its axes and directions") {
  constexpr std::string_view kSums = R"(g (float[b] zero, float[b, n] x) => (total, down, across) {
    total, down, across = Scan(zero, x) <num_scan_inputs = 1, scan_input_axes = [-1],
        scan_input_directions = [1], scan_output_axes = [0, -1], scan_output_directions = [0, 1],
        body = body (sum, each) => (next, p, q) {
          next = Add(sum, each)
          p = Identity(next)
          q = Identity(next)
        }>
  })";
  CHECK(TypesOf(kSums) == "float32[b]; float32[n, b]; float32[b, n]");
  const Tensor zero = F32({2}, {0, 0});
  const std::vector<Datum> results = Run(kSums, {zero, F32({2, 3}, {1, 2, 3, 10, 20, 30})});
  CHECK(results[0].tensor() == F32({2}, {6, 60}));
  CHECK(results[1].tensor() == F32({3, 2}, {3, 30, 5, 50, 6, 60}));
  CHECK(results[2].tensor() == F32({2, 3}, {6, 5, 3, 60, 50, 30}));
  CHECK(Run(kSums, {zero, F32({2, 0}, {})})[2].tensor().shape() == Ints{2, 0});
}

TEST_CASE("a sequence's shape holds for all its tensors") {
  CHECK(TypeOp("SequenceConstruct", {"int8[n, 2]", "int8[n, 3]"}) == "sequence<int8[n, ?]>");
  CHECK(TypeOp("SplitToSequence", {"int8[n, 6]", Count(2)}, {{"axis", 1}}) ==
        "sequence<int8[n, 2]>");
  CHECK(TypeOp("SplitToSequence", {"int8[n, 6]", Count(4)}, {{"axis", 1}}) ==
        "sequence<int8[n, ?]>");
  CHECK(TypeOp("SplitToSequence", {"int8[n, 6]"}, {{"keepdims", 0}}) == "sequence<int8[6]>");
  CHECK_ERROR(TypeOp("SequenceConstruct", {"int8[1]", "bool[1]"}), "both int8 and bool");
  CHECK_ERROR(TypeOp("SequenceLength", {"int8[1]"}), "must be a sequence");
}

TEST_CASE("positions in a sequence are checked") {
  const Tensor a = I64({1}, {1});
  const Tensor b = I64({1, 1}, {2});
  const Datum both = Datum::Sequence(DType::kInt64, {a, b});
  CHECK(RunOp("SequenceAt", {both, Count(-1)}) == b);
  CHECK(RunOpResults("SequenceInsert", {both, a, Count(2)}, {}, 1)[0].sequence() ==
        std::vector{a, b, a});
  CHECK(RunOpResults("SequenceErase", {both}, {}, 1)[0].sequence() == std::vector{a});
  CHECK_ERROR(RunOp("SequenceAt", {both, Count(2)}), "(OutOfRange)");
  CHECK_ERROR(RunOp("SequenceInsert", {both, a, Count(3)}), "(OutOfRange)");
  CHECK_ERROR(RunOp("SequenceErase", {Datum::Sequence(DType::kInt64, {})}), "(OutOfRange)");
  CHECK_ERROR(RunOp("ConcatFromSequence", {both}, {{"axis", 0}}), "cannot join");
  CHECK_ERROR(RunOp("SplitToSequence", {a, I64({2}, {1, 1})}), "does not add up to 1");
}

TEST_CASE("an empty optional passes through Identity, and has no element to get") {
  const auto graph = [](const char* op) {
    return Format("g (optional(float[2]) x) => (y) {{ same = Identity(x) y = {}(same) }}", op);
  };
  CHECK(TypesOf(graph("OptionalHasElement")) == "bool[]");
  CHECK(TypesOf(graph("OptionalGetElement")) == "float32[2]");
  CHECK(Run(graph("OptionalHasElement"), {Datum()})[0].tensor().IntAt(0) == 0);
  CHECK_ERROR(Run(graph("OptionalGetElement"), {Datum()}), "the optional is empty");
}

}  // namespace
}  // namespace tenon::testing
