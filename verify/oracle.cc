#include "verify/oracle.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include "support/make_error.h"
#include "verify/agreement.h"
#include "verify/rounding_probe.h"
#include "verify/source_runs.h"

namespace tenon {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// The passes measured their error in tenon, and the judge may round differently.
constexpr double kSlackOfMaxError = 1.1;

bool HaveSameShapes(const Datum& a, const Datum& b) {
  return std::ranges::equal(TensorsOf(a), TensorsOf(b), {}, &Tensor::shape, &Tensor::shape);
}

// An error above this share of an output's L2 norm fails, however sensitive the model is.
double RuinousError(Arithmetic requested) {
  if (requested == Arithmetic::kFloat32) return kInfinity;
  return requested < Arithmetic::kQuantized ? 0.25 : 0.75;
}

// Whose outputs of the original a candidate is compared with.
enum class Baseline : std::uint8_t { kJudge, kTenon };

}  // namespace

struct Oracle::State {
  State(const Model& source, const ToleranceRequest& tolerance, Arithmetic asked)
      : draws(source), original(draws.Pin(source)), request(tolerance), requested(asked) {
    const std::unordered_set<const Value*> values = RandomValues(model());
    for (const Value* output : model().graph().outputs()) random.push_back(values.contains(output));
    if (request.atol || request.rtol)
      given = ToleranceFor(std::max(ArithmeticOf(source), requested), request);
  }

  const Model& model() const { return *original.model; }
  bool HasOutsider() const { return std::ranges::count(ran_outside, true) > 0; }
  size_t CountBefore(SampleKind kind) const {
    return std::ranges::lower_bound(kinds, kind) - kinds.begin();
  }

  void RunOriginal(const std::vector<Sample>& data, ModelRunner runner, const Outsider& outsider) {
    Candidate outside;
    try {
      if (outsider.source) outside = outsider.source(original);
    } catch (const Error& error) {
      refusal = error.summary();
    }
    // A narrower type may overflow on a variation, and a given atol suits only ordinary values.
    const bool varies = requested == Arithmetic::kFloat32 && !given;
    SourceRuns runs = RunSource(model(), data, varies, LoadOnDemand(runner, model()), outside);
    if (outside) refusal = runs.refusal;
    samples = runs.samples;
    kinds = runs.kinds;
    for (const std::vector<Datum>& outputs : runs.outside) ran_outside.push_back(!outputs.empty());
    probe.emplace(model(), std::move(runs.samples), requested, std::move(runner),
                  HasOutsider() ? outsider.runner : ModelRunner());
    for (size_t index = 0; index < samples.size(); ++index)
      samples[index].outputs = ran_outside[index] ? runs.outside[index] : probe->Plain(index);
  }

  void ExpectValues() const {
    for (size_t sample = 0; sample < CountBefore(SampleKind::kExtreme); ++sample) {
      for (size_t i = 0; i < random.size(); ++i) {
        if (!random[i] && HasValues(samples[sample].outputs[i])) return;
      }
    }
    throw PreconditionNotMet("every output is empty, all NaN or random on these inputs")
        .WithHint("Give inputs on which the model has results, with --data IN.npz.");
  }

  // Empty if they differ in shape, and rounding alone can bring that about.
  std::optional<Difference> Compare(const Datum& actual, const Datum& expected, size_t sample,
                                    size_t output) {
    if (kinds[sample] == SampleKind::kZeros)
      return IsFinite(actual) ? Difference() : CompareData(actual, expected, Tolerance{kInfinity});
    if (given) return CompareData(actual, expected, *given);
    if (request.max_error) {
      return CompareEachWithin(actual, expected, [](const Tensor& tensor, size_t) {
        return Allowance{.atol = kInfinity, .flips = IsFloat(tensor.dtype()) ? 0 : tensor.size()};
      });
    }
    const auto allowance = [&](const Tensor& tensor, size_t index) {
      return probe->ScatterOf(sample, output, index).For(tensor);
    };
    while (true) {
      Difference difference = CompareEachWithin(actual, expected, allowance);
      if (difference.problem.empty()) return difference;
      if (!HaveSameShapes(actual, expected) && probe->ScatterOf(sample, output, 0).shape_varies())
        return std::nullopt;
      if (!probe->Refine(sample)) return difference;
    }
  }

  // Says so if tenon's own run of the source is as far from the outsider's.
  void BlameReading(Difference& difference, size_t sample, size_t output) {
    const std::optional<Difference> own =
        Compare(probe->Plain(sample)[output], samples[sample].outputs[output], sample, output);
    if (own && !own->problem.empty())
      difference.problem += " (it differs before any pass, as tenon reads and runs the source)";
  }

  // Adds one run's errors to `whole` and to the outputs' agreements.
  void CompareRun(const std::vector<Datum>& actual, size_t sample, Baseline baseline,
                  Difference& whole, std::vector<std::optional<Agreement>>& agreements) {
    const bool is_outsiders = baseline == Baseline::kJudge && ran_outside[sample];
    const std::vector<Datum>& expected =
        is_outsiders ? samples[sample].outputs : probe->Plain(sample);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (random[i]) continue;
      // After the first problem, the others' errors are wanted but not their verdicts.
      const bool is_open = whole.problem.empty();
      std::optional<Difference> part =
          is_open ? Compare(actual[i], expected[i], sample, i)
                  : CompareData(actual[i], expected[i], Tolerance{kInfinity});
      if (!part) continue;
      const bool is_reported = kinds[sample] == SampleKind::kUsual && HasValues(expected[i]);
      if (part->problem.empty() && !is_reported) continue;
      if (!part->problem.empty() && is_open && is_outsiders) BlameReading(*part, sample, i);
      whole.Include(*part, Format("output '{}' on {}", model().graph().output_ports()[i].name,
                                  samples[sample].label));
      Agreement& agreement = agreements[i] ? *agreements[i] : agreements[i].emplace();
      const std::vector<Tensor> now = TensorsOf(actual[i]), before = TensorsOf(expected[i]);
      for (size_t index = 0; index < std::min(now.size(), before.size()); ++index)
        agreement.Add(now[index], before[index]);
    }
  }

  // On the first `count` samples. `run` takes the index of one.
  Difference Judge(const Graph& interface, size_t count, Baseline baseline,
                   const std::function<std::vector<Datum>(size_t)>& run) {
    const std::vector<Port>& ports = model().graph().output_ports();
    if (!std::ranges::equal(interface.output_ports(), ports, {}, &Port::name, &Port::name))
      return {kInfinity, "the outputs have other names, or another order"};
    std::vector<std::optional<Agreement>> agreements(ports.size());
    Difference whole;
    for (size_t sample = 0; sample < count && whole.problem.empty(); ++sample) {
      whole.sample = sample;
      std::vector<Datum> actual;
      try {
        actual = run(sample);
      } catch (const Error& error) {
        if (error.category() == ErrorCategory::kUnimplemented ||
            error.category() == ErrorCategory::kResourceExhausted) {
          throw error.At("the result cannot be verified");
        }
        return {kInfinity,
                Format("it fails to run on {}: {}", samples[sample].label, error.summary()),
                sample};
      }
      CompareRun(actual, sample, baseline, whole, agreements);
    }
    probe->Rest();
    for (size_t i = 0; i < ports.size(); ++i) {
      if (!agreements[i]) continue;
      whole.outputs.push_back(agreements[i]->Of(ports[i].name));
      if (whole.problem.empty()) whole.problem = ExcessOfError(whole.outputs.back(), i);
    }
    if (whole.problem.empty() && whole.outputs.empty()) {
      throw PreconditionNotMet(
          "the result cannot be verified: rounding alone changes the shape of every output that "
          "has values");
    }
    return whole;
  }

  // Empty if the output's error over all the samples is within bounds.
  std::string ExcessOfError(const OutputAgreement& agreement, size_t output) const {
    // One label that a near tie changes is far off in L2 norm. Compare has counted those.
    const bool is_label = !IsFloat(model().graph().outputs()[output]->dtype());
    if (given || (is_label && !request.max_error)) return {};
    const double limit = request.max_error.value_or(RuinousError(requested));
    const double allowed = request.max_error ? kSlackOfMaxError * limit : limit;
    if (std::isinf(allowed) || agreement.relative_error <= allowed) return {};
    return Format("output '{}': its error is {:.3g} of its L2 norm, and may be {:g}",
                  agreement.name, agreement.relative_error, limit);
  }

  Draws draws;
  PinnedModel original;
  ToleranceRequest request;
  std::optional<Tolerance> given;
  Arithmetic requested;
  // By output.
  std::vector<bool> random;
  // With the judge's outputs.
  std::vector<Sample> samples;
  // By sample.
  std::vector<SampleKind> kinds;
  std::vector<bool> ran_outside;
  std::string refusal;
  std::optional<RoundingProbe> probe;
};

Oracle::Oracle(const Model& original, ModelRunner runner, const CheckOptions& options,
               Arithmetic requested, const Outsider& outsider)
    : state_(std::make_unique<State>(original, options.tolerance, requested)) {
  State& s = *state_;
  options.Announce("running the original");
  try {
    if (s.random.empty()) throw PreconditionNotMet("it has no outputs");
    if (std::ranges::count(s.random, false) == 0)
      throw PreconditionNotMet("every output depends on a random operator");
    s.RunOriginal(options.data, std::move(runner), outsider);
    s.ExpectValues();
  } catch (const Error& error) {
    throw error.At("the model cannot be verified");
  }
}

Oracle::Oracle(Oracle&&) noexcept = default;
Oracle::~Oracle() = default;

Difference Oracle::Judge(const Model& model) const {
  State& s = *state_;
  const PinnedModel pinned = s.draws.Pin(model);
  const Candidate run = LoadOnDemand(s.probe->runner(), *pinned.model);
  return s.Judge(model.graph(), s.samples.size(), Baseline::kTenon,
                 [&](size_t sample) { return run(s.samples[sample].inputs); });
}

Difference Oracle::Judge(const Graph& interface, const Candidate& run,
                         const Candidate& by_tenon) const {
  State& s = *state_;
  const size_t count = by_tenon ? s.samples.size() : s.CountBefore(SampleKind::kOutOfDomain);
  return s.Judge(interface, count, Baseline::kJudge, [&](size_t sample) {
    const bool is_tenons = IsLeftToTenon(sample) || s.kinds[sample] == SampleKind::kOutOfDomain;
    return (by_tenon && is_tenons ? by_tenon : run)(s.samples[sample].inputs);
  });
}

const std::vector<Sample>& Oracle::samples() const { return state_->samples; }
size_t Oracle::usual_count() const { return state_->CountBefore(SampleKind::kExtreme); }
size_t Oracle::comparable_count() const { return state_->CountBefore(SampleKind::kZeros); }
const PinnedModel& Oracle::original() const { return state_->original; }
const Draws& Oracle::draws() const { return state_->draws; }
bool Oracle::has_outsider() const { return state_->HasOutsider(); }
bool Oracle::IsLeftToTenon(size_t sample) const {
  return has_outsider() && !state_->ran_outside[sample];
}
const std::string& Oracle::refusal() const { return state_->refusal; }

std::string Oracle::ToleranceText() const {
  if (state_->given) return ToString(*state_->given);
  const std::optional<double> max_error = state_->request.max_error;
  return max_error ? Format("{:g} of each output's L2 norm", *max_error) : "measured";
}

}  // namespace tenon
