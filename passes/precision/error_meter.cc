#include "passes/precision/error_meter.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <span>
#include <utility>

namespace tenon::precision {
namespace {

// So many samples become hard at a time.
constexpr size_t kHardest = 2;
constexpr size_t kTwins = 3;

struct Distance {
  double difference = 0;
  double norm = 0;
  double fourth_powers = 0;

  // Over how many elements the difference is spread, in effect.
  double Spread() const {
    return fourth_powers > 0 ? 3 * difference * difference / fourth_powers : 1;
  }

  // An infinity or a NaN must stay what it is, and is no part of the norm.
  void Add(const Tensor& actual, const Tensor& expected) {
    if (actual.shape() != expected.shape() || !IsComputable(expected.dtype())) {
      if (actual != expected) difference = kUnbounded;
      return;
    }
    const std::vector<double> got = actual.ToDoubles(), wanted = expected.ToDoubles();
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (std::isfinite(wanted[i]) && std::isfinite(got[i])) {
        const double square = (got[i] - wanted[i]) * (got[i] - wanted[i]);
        difference += square;
        fourth_powers += square * square;
        norm += wanted[i] * wanted[i];
      } else if (got[i] != wanted[i] && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
        difference = kUnbounded;
      }
    }
  }
};

std::vector<Tensor> TensorsIn(const Datum& datum) {
  if (datum.IsTensor()) return {datum.tensor()};
  if (datum.IsSequence()) return datum.sequence();
  std::vector<Tensor> values;
  if (datum.IsNone()) return values;
  for (const TensorMap& map : datum.maps()) values.push_back(map.values);
  return values;
}

// Another runtime rounds some ties the other way, and deep layers turn that into other noise of the
// same kind. The norms of two such noises of n elements differ by about 1 / sqrt(n).
double Margin(double elements) { return 1.05 + std::min(0.35, 2 / std::sqrt(elements)); }

// Moves each float that is not whole by up to a float16's last digit. Empty if there is none.
NamedTensors Jittered(NamedTensors feeds, std::mt19937& random) {
  bool moved = false;
  for (auto& [name, tensor] : feeds) {
    if (tensor.dtype() != DType::kFloat32) continue;
    tensor = tensor.Copy();
    for (float& x : std::span(tensor.mutable_data<float>(), tensor.size())) {
      if (x == std::floor(x)) continue;
      x *= 1 - static_cast<float>(random()) * 0x1p-42F;
      moved = true;
    }
  }
  return moved ? feeds : NamedTensors();
}

// Raises `worst` to this sample's errors, and returns this sample's bound.
double Include(const std::vector<Datum>& actual, const std::vector<Datum>& expected,
               Errors& worst) {
  worst.by_output.resize(expected.size());
  double bound = 0;
  for (size_t output = 0; output < expected.size(); ++output) {
    const std::vector<Tensor> got = TensorsIn(actual[output]), wanted = TensorsIn(expected[output]);
    Distance distance = {.difference = got.size() == wanted.size() ? 0 : kUnbounded};
    for (size_t i = 0; i < std::min(got.size(), wanted.size()); ++i)
      distance.Add(got[i], wanted[i]);
    const double error =
        distance.difference == 0 ? 0 : std::sqrt(distance.difference / distance.norm);
    worst.by_output[output] = std::max(worst.by_output[output], error);
    bound = std::max(bound, error * Margin(distance.Spread()));
  }
  worst.bound = std::max(worst.bound, bound);
  return bound;
}

}  // namespace

double Errors::Largest() const { return by_output.empty() ? 0 : std::ranges::max(by_output); }

ErrorMeter::ErrorMeter(const Model& model, const Calibration& calibration,
                       const ModelRunner& runner)
    : model_(model), calibration_(calibration), runner_(runner) {}

Errors ErrorMeter::OnAllSamples(const Model& trial) {
  const ModelRunner::Session original = runner_.Load(model_), changed = runner_.Load(trial);
  int64_t weights = 0;
  for (const Value* constant : model_.Constants()) weights += constant->constant()->size();

  Errors errors;
  std::multimap<double, std::pair<size_t, Sample>, std::greater<>> hardest;
  const auto measure = [&](size_t index, const NamedTensors& feeds) {
    Sample sample = {feeds, {}, weights};
    sample.expected =
        original(feeds, [&](const Value&, const Tensor& tensor) { sample.work += tensor.size(); });
    const double bound = Include(changed(feeds, {}), sample.expected, errors);
    hardest.emplace(bound, std::pair(index, std::move(sample)));
    if (hardest.size() > kHardest) hardest.erase(std::prev(hardest.end()));
    return true;
  };
  calibration_.ForEachSample(model_.graph(), "measuring the error", measure);
  std::mt19937 random(kTwins);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  while (hard_.empty() && twins_.size() < kTwins) {
    NamedTensors feeds = Jittered(hardest.begin()->second.second.feeds, random);
    if (feeds.empty()) break;
    twins_.push_back({feeds, original(feeds, {})});
  }
  for (auto& [bound, sample] : hardest) hard_.insert(std::move(sample));
  return errors;
}

Errors ErrorMeter::OnHardSamples(const Model& trial) const {
  const ModelRunner::Session changed = runner_.Load(trial);
  Errors errors;
  for (const auto& [index, sample] : hard_)
    Include(changed(sample.feeds, {}), sample.expected, errors);
  return errors;
}

double ErrorMeter::BoundOnHardSamples(const Model& trial) const {
  const ModelRunner::Session changed = runner_.Load(trial);
  Errors errors;
  const auto run = [&](const Sample& sample) {
    Include(changed(sample.feeds, {}), sample.expected, errors);
  };
  for (const auto& [index, sample] : hard_) run(sample);
  std::ranges::for_each(twins_, run);
  return errors.bound;
}

int64_t ErrorMeter::Work() const {
  int64_t work = 0;
  for (const auto& [index, sample] : hard_) work += sample.work;
  return work;
}

}  // namespace tenon::precision
