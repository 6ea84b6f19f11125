#include <cmath>
#include <numbers>

#include "tests/ops/math/values.h"

namespace tenon::testing {
namespace {

// The sum that defines the transform, of a complex signal of shape [n, 2].
Tensor SpectrumOf(const Tensor& signal) {
  const std::vector<double> x = signal.ToDoubles();
  const int64_t n = signal.dim(0);
  std::vector<double> y(x.size());
  for (int64_t k = 0; k < n; ++k) {
    for (int64_t j = 0; j < n; ++j) {
      const double angle =
          -2 * std::numbers::pi * static_cast<double>(j * k) / static_cast<double>(n);
      y[2 * k] += x[2 * j] * std::cos(angle) - x[2 * j + 1] * std::sin(angle);
      y[2 * k + 1] += x[2 * j] * std::sin(angle) + x[2 * j + 1] * std::cos(angle);
    }
  }
  return Tensor::FromDoubles(signal.dtype(), signal.shape(), y);
}

TEST_CASE("DFT follows its definition at every kind of length, and inverts") {
  for (const int64_t n : {1, 2, 15, 64, 67, 134, 400}) {
    CAPTURE(n);
    const Tensor x = Random(DType::kFloat64, {n, 2}, n);
    const Tensor spectrum = RunOp("DFT", {x});
    CHECK_GIVES(spectrum, SpectrumOf(x), 1e-9, 0);
    CHECK_GIVES(RunOp("DFT", {spectrum}, {{"inverse", 1}}), x, 1e-9, 0);
  }
}

TEST_CASE("half a spectrum restores a real signal of odd or even length") {
  for (const int64_t n : {6, 7}) {
    const Tensor x = Random(DType::kFloat32, {n, 3, 1}, n);
    const Tensor half = RunOp("DFT", {x, {}, I64({}, {0})}, {{"onesided", 1}});
    CHECK(half.shape() == Ints{4, 3, 2});
    CHECK_GIVES(RunOp("DFT", {half, I64({}, {n}), I64({}, {0})}, {{"onesided", 1}, {"inverse", 1}}),
                x);
  }
}

TEST_CASE("dft_length cuts or pads the signal") {
  CHECK_GIVES(RunOp("DFT", {F32({3, 1}, {1, 2, 9}), I64({}, {2})}), F32({2, 2}, {3, 0, -1, 0}));
  CHECK_GIVES(RunOp("DFT", {F32({1, 1}, {5}), I64({}, {2})}), F32({2, 2}, {5, 0, 5, 0}));
}

TEST_CASE("STFT windows each whole frame of each signal") {
  const Tensor x = F32({2, 5, 1}, {1, 2, 3, 4, 99, 5, 6, 7, 8, 99});
  CHECK_GIVES(RunOp("STFT", {x, I64({}, {2}), Floats({1, 10})}),
              F32({2, 2, 2, 2}, {21, 0, -19, 0, 43, 0, -37, 0, 65, 0, -55, 0, 87, 0, -73, 0}));
}

TEST_CASE("signal operators are typed, or refused") {
  const Tensor four = I64({}, {4});
  CHECK(TypeOp("DFT", {"float32[b, n, 1]"}, {{"onesided", 1}}) == "float32[b, floor(n/2) + 1, 2]");
  CHECK(TypeOp("DFT", {"float32[b, n, 1]", "", "int64[]"}) == "float32[?, ?, 2]");
  CHECK(TypeOp("STFT", {"float32[b, n, 1]", four, "", four}) == "float32[b, floor(n/4), 3, 2]");
  CHECK_ERROR(TypeOp("DFT", {"float32[4, 3]"}), "real or complex");
  CHECK_ERROR(TypeOp("DFT", {"float32[4, 2]"}, {{"onesided", 1}}), "must be real");
  CHECK_ERROR(TypeOp("DFT", {"float32[4, 2]", "", I64({}, {-1})}), "last axis");
  CHECK_ERROR(TypeOp("DFT", {"float32[0, 2]"}), "too short");
  CHECK_ERROR(TypeOp("STFT", {"float32[1, 8, 1]", I64({}, {0})}), "frame_step");
  CHECK_ERROR(TypeOp("STFT", {"float32[1, 3, 1]", four, "", four}), "does not fit");
  CHECK_ERROR(TypeOp("STFT", {"float32[1, 8, 1]", four, "float32[3]", four}), "window's length");
  CHECK_ERROR(RunOp("MelWeightMatrix", {four, four, four, Floats({2}), Floats({1})}), "edges");
}

TEST_CASE("TfIdfVectorizer weighs its counts, and checks its pool") {
  const Attributes pool = {{"mode", "TFIDF"},
                           {"min_gram_length", 1},
                           {"max_gram_length", kMax},
                           {"max_skip_count", kMax},
                           {"ngram_counts", Ints{0, 1}},
                           {"ngram_indexes", Ints{0, 1}},
                           {"pool_int64s", Ints{7, 7, 8}},
                           {"weights", std::vector<float>{0.5, 10}}};
  const auto run = [&](const Attributes& changes) {
    return RunOp("TfIdfVectorizer", {Integers({7, 7, 7, 8})}, pool.With(changes));
  };
  CHECK_GIVES(run({}), Floats({1.5, 30}));
  CHECK_GIVES(run({{"ngram_indexes", Ints{2, 0}}}), Floats({30, 0, 1.5}));
  CHECK_GIVES(run({{"mode", "IDF"}}), Floats({0.5, 10}));
  CHECK_GIVES(run({{"mode", "TF"}, {"max_skip_count", 1}}), Floats({3, 2}));
  CHECK_ERROR(run({{"ngram_counts", Ints{0, 9}}}), "ngram_counts");
  CHECK_ERROR(run({{"ngram_indexes", Ints{0}}}), "shorter than the pool");
  CHECK_ERROR(run({{"ngram_indexes", Ints{0, -1}}}), "no position");
  CHECK_ERROR(run({{"weights", std::vector<float>{1}}}), "1 weights for 2 n-grams");
}

}  // namespace
}  // namespace tenon::testing
