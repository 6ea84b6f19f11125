#include "verify/agreement.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "eval/indexing.h"
#include "verify/tensor_difference.h"

namespace tenon {
namespace {

// An image lists its classes along its channels, and anything else along its last axis.
int64_t ClassAxis(const Ints& shape) {
  constexpr size_t kImageRank = 4;
  if (shape.size() == kImageRank && shape[1] > 1) return 1;
  return shape.rend() - std::find_if(shape.rbegin(), shape.rend(), [](auto n) { return n > 1; }) -
         1;
}

Ints TopClasses(const Tensor& tensor, int64_t axis) {
  const int64_t classes = tensor.dim(axis);
  const int64_t inner = SizeBetween(tensor.shape(), axis + 1, tensor.rank());
  std::vector<double> block(classes * inner);
  Ints tops;
  for (int64_t first = 0; first < tensor.size(); first += classes * inner) {
    tensor.ReadDoubles(first, classes * inner, block.data());
    for (int64_t row = 0; row < inner; ++row) {
      int64_t& top = tops.emplace_back(0);
      for (int64_t i = 1; i < classes; ++i) {
        if (block[i * inner + row] > block[top * inner + row]) top = i;
      }
    }
  }
  return tops;
}

}  // namespace

void Agreement::Add(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape() || !IsComputable(actual.dtype()) ||
      !IsComputable(expected.dtype())) {
    return;
  }
  ForEachPair(actual, expected, [&](int64_t /*index*/, double a, double e) {
    if (!std::isfinite(a) || !std::isfinite(e)) return;
    max_error_ = std::max(max_error_, std::abs(a - e));
    actual_ += a * a;
    expected_ += e * e;
    error_ += (a - e) * (a - e);
    product_ += a * e;
  });
  if (IsFloat(expected.dtype()) && expected.size() > 1) AddRows(actual, expected);
}

void Agreement::AddRows(const Tensor& actual, const Tensor& expected) {
  const int64_t axis = ClassAxis(expected.shape());
  const Ints now = TopClasses(actual, axis), before = TopClasses(expected, axis);
  rows_ += std::ssize(now);
  for (size_t row = 0; row < now.size(); ++row) equal_rows_ += now[row] == before[row] ? 1 : 0;
}

OutputAgreement Agreement::Of(std::string name) const {
  OutputAgreement result = {std::move(name), max_error_};
  if (error_ > 0) {
    const double norms = std::sqrt(actual_) * std::sqrt(expected_);
    result.relative_error = std::sqrt(error_ / expected_);
    result.cosine = norms > 0 ? std::clamp(product_ / norms, -1.0, 1.0) : 0;
  }
  if (rows_ > 0) result.top_class = static_cast<double>(equal_rows_) / static_cast<double>(rows_);
  return result;
}

}  // namespace tenon
