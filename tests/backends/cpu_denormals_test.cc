// A denormal number times a huge one is an ordinary number, which shows whether it was flushed.

#include <cfenv>
#include <thread>

#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

constexpr double kDenormal = 0x1p-130, kLeastNormal = 0x1p-126, kHuge = 0x1p120;

// Of `y = node`, with every element of x and of w the same.
Tensor Result(const char* node, const Ints& x, double value, const Ints& w, bool on_cpu = true) {
  const auto model = Parse(Format("g (float{} x, float{} w) => (y) {{ y = {} }}",
                                  ToString(ToDims(x)), ToString(ToDims(w)), node));
  const std::vector<Datum> inputs = {Tensor::Full(DType::kFloat32, x, value),
                                     Tensor::Full(DType::kFloat32, w, kHuge)};
  if (!on_cpu) return Reference()->Run(model->graph(), inputs)[0].tensor();
  Executor executor(CpuProgram(model->Clone(), {}, {.threads = 2}));
  // By then the helper is awake.
  for (int run = 0; run < 8; ++run) executor.Run(inputs);
  return executor.Run(inputs)[0].tensor();
}

bool IsAll(const Tensor& tensor, double value) {
  return tensor == Tensor::Full(DType::kFloat32, tensor.shape(), value);
}

TEST_CASE("products take denormal operands for zero, and no normal ones") {
  const auto check = [](const char* node, const Ints& x, const Ints& w, double terms) {
    CHECK(IsAll(Result(node, x, kDenormal, w), 0));
    CHECK(IsAll(Result(node, x, kLeastNormal, w), terms * kLeastNormal * kHuge));
    CHECK(IsAll(Result(node, x, kDenormal, w, /*on_cpu=*/false), terms * kDenormal * kHuge));
  };
  check("MatMul(x, w)", {256, 64}, {64, 64}, 64);
  check("Gemm(x, w)", {3, 8}, {8, 5}, 8);
  check("Conv(x, w)", {1, 4, 8, 8}, {4, 4, 2, 2}, 16);
  check("Conv<group=4>(x, w)", {1, 4, 8, 8}, {4, 1, 3, 3}, 9);
  check("ConvTranspose(x, w)", {1, 4, 8, 8}, {4, 4, 1, 1}, 4);
}

TEST_CASE("other kernels keep denormals, also on a helper that a product has started") {
  Tensor scaled;
  std::thread([&] {
    Result("MatMul(x, w)", {256, 64}, kDenormal, {64, 64});
    scaled = Result("Mul(x, w)", {1 << 18}, kDenormal, {1});
  }).join();
  CHECK(IsAll(scaled, kDenormal * kHuge));
}

// The word of the C library's floating-point mode that has the bit to flush results to zero.
#ifdef __x86_64__
constexpr unsigned kFlags = 0x3f, kFlushToZero = 0x8000;
unsigned& ControlWord(femode_t& mode) { return mode.__mxcsr; }
#else
constexpr unsigned kFlags = 0, kFlushToZero = 1U << 24;
unsigned& ControlWord(femode_t& mode) { return mode; }
#endif

unsigned Mode() {
  femode_t mode;
  fegetmode(&mode);
  return ControlWord(mode) | kFlags;
}

void SetMode(unsigned word) {
  femode_t mode;
  fegetmode(&mode);
  ControlWord(mode) = word;
  fesetmode(&mode);
}

TEST_CASE("a run leaves its caller's floating-point mode as it was, even if it fails") {
  const unsigned original = Mode();
  Executor executor(CpuProgram(Parse(R"(g (float[2,2] x, int64[1] n) => (y) {
    p = MatMul(x, x)  y = Gather(p, n) })")));
  const Tensor x = F32({2, 2}, {1, 2, 3, 4});
  for (const unsigned mode : {original, original | kFlushToZero}) {
    SetMode(mode);
    executor.Run(std::vector<Datum>{x, I64({1}, {0})});
    CHECK(Mode() == mode);
    CHECK_ERROR(executor.Run(std::vector<Datum>{x, I64({1}, {2})}), "(OutOfRange)");
    CHECK(Mode() == mode);
  }
  SetMode(original);
}

}  // namespace
}  // namespace tenon::testing
