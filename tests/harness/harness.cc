#include "tests/harness/harness.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <utility>

#include "api/builtins.h"
#include "support/make_error.h"

namespace tenon::testing {

const std::shared_ptr<const OpRegistry>& Ops() {
  static const std::shared_ptr<const OpRegistry> kOps = Builtins()->ops();
  return kOps;
}

const std::shared_ptr<const Evaluator>& Reference() {
  static const auto kEvaluator = std::make_shared<const Evaluator>(Builtins()->kernels());
  return kEvaluator;
}

Tensor F32(Ints shape, const std::vector<double>& values) {
  return Tensor::FromDoubles(DType::kFloat32, std::move(shape), values);
}

Tensor I64(Ints shape, const Ints& values) {
  return Tensor::FromInts(DType::kInt64, std::move(shape), values);
}

Tensor Random(DType dtype, Ints shape, uint64_t seed, double low, double high) {
  std::mt19937_64 engine(seed);
  std::vector<double> values(ElementCount(shape));
  for (double& value : values) {
    value = low + (high - low) * std::ldexp(static_cast<double>(engine() >> 11), -53);
    if (!IsFloat(dtype)) value = std::floor(value);
  }
  return Tensor::FromDoubles(dtype, std::move(shape), values);
}

std::string Mismatch(const Datum& actual, const Datum& expected, double atol, double rtol) {
  if (actual.IsSequence() && expected.IsSequence()) {
    if (actual.sequence().size() != expected.sequence().size()) {
      return Format("{} tensors, expected {}", actual.sequence().size(),
                    expected.sequence().size());
    }
    for (size_t i = 0; i < actual.sequence().size(); ++i) {
      const std::string inner = Mismatch(actual.sequence()[i], expected.sequence()[i], atol, rtol);
      if (!inner.empty()) return Format("tensor {}: {}", i, inner);
    }
    return "";
  }
  if (actual.IsNone() && expected.IsNone()) return "";
  const std::string different =
      Format("{}, expected {}", ToString(TypeOf(actual)), ToString(TypeOf(expected)));
  if (!actual.IsTensor() || !expected.IsTensor()) return different;
  const Tensor& a = actual.tensor();
  const Tensor& e = expected.tensor();
  if (a.dtype() != e.dtype() || a.shape() != e.shape()) return different;
  if (a == e) return "";
  if (!IsNumeric(e.dtype())) return "other bytes";
  const std::vector<double> got = a.ToDoubles();
  const std::vector<double> wanted = e.ToDoubles();
  for (int64_t i = 0; i < e.size(); ++i) {
    const bool close = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i])) ||
                       (std::isfinite(wanted[i]) &&
                        std::abs(got[i] - wanted[i]) <= atol + rtol * std::abs(wanted[i]));
    if (IsFloat(e.dtype()) || IsNarrowFloat(e.dtype()) ? !close : a.IntAt(i) != e.IntAt(i)) {
      return Format("element {} of {} is {}, expected {}", i, ToString(e, 0), got[i], wanted[i]);
    }
  }
  return "";
}

std::string ErrorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TempDir::TempDir() : path_(std::filesystem::temp_directory_path() / "tenon-test-XXXXXX") {
  TENON_CHECK(mkdtemp(path_.data()));
}

TempDir::~TempDir() { std::filesystem::remove_all(path_); }

std::string TempDir::operator/(std::string_view name) const { return Format("{}/{}", path_, name); }

std::vector<std::string> TempDir::List() const {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(path_))
    names.push_back(entry.path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace tenon::testing
