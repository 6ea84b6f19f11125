// Rounding errors are independent, so their squares add up, and the layers to keep are those that
// cost the most alone. That only orders the search: whatever is accepted has been measured.
#include "passes/precision/budget.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/Sequence.h>

#include <algorithm>
#include <cmath>
#include <queue>

namespace tenon::precision {
namespace {

using Layers = std::vector<size_t>;

// Measuring the layers may take this much work, about a minute, but always gets kFewestTrials.
constexpr int64_t kMostWork = 10'000'000'000;
constexpr size_t kFewestTrials = 32;
// So many of the layers that were kept get another try.
constexpr size_t kSecondTries = 12;

Layers Span(size_t first, size_t end) {
  const auto numbers = llvm::seq(first, end);
  return {numbers.begin(), numbers.end()};
}

// Neighbours are measured together, and the costliest group is halved for as long as trials last.
std::vector<LayerError> MeasureLayers(size_t count, const Trial& trial, const ErrorMeter& meter) {
  struct Group {
    double error;
    size_t first;
    size_t end;

    bool operator<(const Group& other) const { return error < other.error; }
  };
  std::vector<LayerError> layers(count);
  std::priority_queue<Group> groups;
  const auto measure = [&](size_t first, size_t end) {
    const double error = meter.OnHardSamples(*trial(Span(first, end))).Largest();
    const size_t size = end - first;
    for (size_t layer = first; layer < end; ++layer)
      layers[layer] = {error / std::sqrt(static_cast<double>(size)), size};
    if (size > 1) groups.push({error, first, end});
  };

  const size_t trials = std::max<size_t>(kFewestTrials, kMostWork / (meter.Work() + 1));
  const size_t parts = count <= trials ? count : trials / 2;
  for (size_t part = 0; part < parts; ++part)
    measure(part * count / parts, (part + 1) * count / parts);
  for (size_t made = parts; made + 2 <= trials && !groups.empty(); made += 2) {
    const Group worst = groups.top();
    groups.pop();
    const size_t middle = (worst.first + worst.end) / 2;
    measure(worst.first, middle);
    measure(middle, worst.end);
  }
  return layers;
}

// The longest start of `order` that `fits`, if that has fewer than `too_many` layers.
size_t LongestStart(const Layers& order, size_t too_many,
                    const std::function<bool(const Layers&)>& fits) {
  size_t fitting = 0;
  while (too_many - fitting > 1) {
    const size_t middle = (fitting + too_many) / 2;
    (fits(llvm::ArrayRef<size_t>(order).take_front(middle)) ? fitting : too_many) = middle;
  }
  return fitting;
}

}  // namespace

BudgetFit FitBudget(size_t count, const Trial& trial, double budget, ErrorMeter& meter) {
  BudgetFit fit = {.layers = {}, .lowered = Span(0, count), .errors = {}};
  fit.errors = meter.OnAllSamples(*trial(fit.lowered));
  fit.layers = MeasureLayers(count, trial, meter);
  Layers order = fit.lowered;
  std::ranges::stable_sort(order, {}, [&](size_t layer) { return fit.layers[layer].error; });

  const auto fits = [&](const Layers& lowered) {
    return meter.BoundOnHardSamples(*trial(lowered)) <= budget;
  };
  if (fit.errors.bound <= budget && fits(fit.lowered)) return fit;
  // A round that fails on all the data has found new hard samples, on which its choice fails too.
  do {
    const size_t start = LongestStart(order, count, fits);
    fit.lowered = llvm::ArrayRef<size_t>(order).take_front(start);
    for (const size_t layer :
         llvm::ArrayRef<size_t>(order).drop_front(start + 1).take_front(kSecondTries)) {
      if (fit.layers[layer].error > budget) break;
      fit.lowered.push_back(layer);
      if (!fits(fit.lowered)) fit.lowered.pop_back();
    }
    fit.errors = meter.OnAllSamples(*trial(fit.lowered));
    // Only a model that gives other results on each run could fail for ever.
    if (fit.errors.bound > budget && (fit.lowered.empty() || fits(fit.lowered)))
      return {fit.layers, {}, fit.errors};
  } while (fit.errors.bound > budget);
  return fit;
}

}  // namespace tenon::precision
