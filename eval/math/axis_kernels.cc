// Operators that work on each line along one axis.
#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "eval/math/families.h"
#include "eval/math/lines.h"
#include "eval/math/numbers.h"
#include "eval/math/softmax.h"

namespace tenon::math {
namespace {

// `update` turns a line of the operand into that line of the result.
template <typename T>
void MapLines(KernelContext& context, int64_t axis,
              const std::function<void(std::vector<T>&)>& update) {
  const Lines lines(context.In(0).shape(), axis);
  const std::vector<T> x = ReadAll<T>(context.In(0));
  Tensor& result = context.Allocate();
  std::vector<T> y(result.size());
  for (int64_t line = 0; line < lines.count(); ++line) {
    std::vector<T> values = lines.Get(x, line);
    update(values);
    lines.Put(y, line, values);
  }
  WriteAll(result, y);
}

// NaN is both the largest and the smallest value, as in NumPy.
template <typename T>
size_t IndexOfExtreme(const std::vector<T>& values, bool largest, bool last) {
  const auto beats = [=](T a, T b) { return !IsNan(b) && (IsNan(a) || (largest ? a > b : a < b)); };
  size_t best = 0;
  for (size_t i = 1; i < values.size(); ++i) {
    if (last ? !beats(values[best], values[i]) : beats(values[i], values[best])) best = i;
  }
  return best;
}

template <typename T>
void ArgExtreme(KernelContext& context) {
  const bool largest = context.node().Is("ArgMax");
  const bool last = context.node().Int("select_last_index") != 0;
  MapLines<T>(context, context.node().Int("axis"), [=](std::vector<T>& values) {
    values = {static_cast<T>(IndexOfExtreme(values, largest, last))};
  });
}

void Hardmax(std::vector<double>& values) {
  const size_t best = IndexOfExtreme(values, true, false);
  for (size_t i = 0; i < values.size(); ++i) values[i] = i == best ? 1 : 0;
}

template <typename T>
void Cumulative(KernelContext& context) {
  const bool multiplies = context.node().Is("CumProd");
  const bool exclusive = context.node().Int("exclusive") != 0;
  const bool reverse = context.node().Int("reverse") != 0;
  MapLines<T>(context, context.In(1).IntAt(0), [=](std::vector<T>& values) {
    T total = multiplies ? 1 : 0;
    for (size_t step = 0; step < values.size(); ++step) {
      T& value = values[reverse ? values.size() - 1 - step : step];
      const T before = total;
      total = multiplies ? Times(total, value) : total + value;
      value = exclusive ? before : total;
    }
  });
}

// In O(n + k log k). NaN is above every number, and of equal values the earlier comes first.
template <typename T>
Ints TopIndices(const std::vector<T>& values, int64_t k, bool largest) {
  const auto below = [](T a, T b) { return a < b || (IsNan(b) && !IsNan(a)); };
  const auto before = [&](int64_t i, int64_t j) {
    if (below(values[i], values[j])) return !largest;
    return below(values[j], values[i]) ? largest : i < j;
  };
  Ints indices(values.size());
  std::iota(indices.begin(), indices.end(), 0);
  std::nth_element(indices.begin(), indices.begin() + k, indices.end(), before);
  indices.resize(k);
  std::sort(indices.begin(), indices.end(), before);
  return indices;
}

template <typename T>
void TopK(KernelContext& context) {
  const int64_t k = context.In(1).IntAt(0);
  const bool largest = context.node().Int("largest") != 0;
  const Lines lines(context.In(0).shape(), context.node().Int("axis"));
  const std::vector<T> x = ReadAll<T>(context.In(0));
  std::vector<T> all_values(lines.count() * k);
  Ints all_indices(all_values.size());
  for (int64_t line = 0; line < lines.count(); ++line) {
    const std::vector<T> values = lines.Get(x, line);
    const Ints indices = TopIndices(values, k, largest);
    std::vector<T> top;
    for (const int64_t index : indices) top.push_back(values[index]);
    lines.Put(all_values, line, top);
    lines.Put(all_indices, line, indices);
  }
  WriteAll(context.Allocate(0), all_values);
  context.SetInts(1, all_indices);
}

}  // namespace

void AddAxisKernels(KernelRegistry& kernels) {
  const auto add_normalizer = [&](const char* op, void (*update)(std::vector<double>&)) {
    AddKernel(kernels, op, [=](KernelContext& context) {
      MapLines<double>(context, context.node().Int("axis"), update);
    });
  };
  add_normalizer("Softmax", Softmax);
  add_normalizer("LogSoftmax", LogSoftmax);
  add_normalizer("Hardmax", Hardmax);
  for (const char* op : {"ArgMax", "ArgMin"}) {
    AddKernel(kernels, op, FloatsOr(ArgExtreme<double>, ArgExtreme<Wide>));
  }
  for (const char* op : {"CumSum", "CumProd"}) {
    AddKernel(kernels, op, FloatsOr(Cumulative<double>, Cumulative<Wide>));
  }
  AddKernel(kernels, "TopK", FloatsOr(TopK<double>, TopK<Wide>));
}

}  // namespace tenon::math
