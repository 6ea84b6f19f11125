#include "verify/oracle.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ops/named_sizes.h"
#include "support/make_error.h"
#include "verify/agreement.h"
#include "verify/extreme_samples.h"
#include "verify/rounding_probe.h"

namespace tenon {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// The error that a precision was held to was measured in another runtime, which rounds otherwise.
constexpr double kSlackOfMaxError = 1.1;

bool AreFinite(const std::vector<Datum>& outputs) {
  for (const Datum& output : outputs) {
    for (const Tensor& tensor : TensorsOf(output)) {
      const ValueRange range = RangeOf(tensor);
      if (range.nans + range.infinities > 0) return false;
    }
  }
  return true;
}

bool HaveSameShapes(const Datum& a, const Datum& b) {
  return std::ranges::equal(TensorsOf(a), TensorsOf(b), {}, &Tensor::shape, &Tensor::shape);
}

// A model that an arithmetic moves further than this does not bear it, whatever its sensitivity.
double RuinousError(Arithmetic requested) {
  if (requested == Arithmetic::kFloat32) return kInfinity;
  return requested < Arithmetic::kQuantized ? 0.25 : 0.75;
}

ModelRunner RunnerOf(const Oracle::Candidate& run) {
  return [&run](const Model&, const NamedTensors& inputs, const ValueObserver&) {
    return run(inputs);
  };
}

}  // namespace

struct Oracle::State {
  State(const Model& source, const CheckOptions& options, Arithmetic asked)
      : draws(source),
        original(draws.Pin(source)),
        request(options.tolerance),
        requested(asked),
        samples(options.data),
        usual_count(samples.size()) {
    const std::unordered_set<const Value*> values = RandomValues(model());
    for (const Value* output : model().graph().outputs()) random.push_back(values.contains(output));
    if (request.atol || request.rtol)
      given = ToleranceFor(std::max(ArithmeticOf(source), requested), request);
  }

  const Model& model() const { return *original.model; }

  // Returns whether tenon ran them. Inputs are made up by tenon's runs where they can be, since it
  // refuses bad ones gracefully.
  bool MakeUp(const Candidate& by_tenon, const Candidate& outside) {
    try {
      MakeUpWith(by_tenon);
      return true;
    } catch (const Error& error) {
      if (!outside || error.category() == ErrorCategory::kResourceExhausted) throw;
    }
    MakeUpWith(outside);
    return false;
  }

  void MakeUpWith(const Candidate& run) {
    samples = MakeUpSamples(model(), RunnerOf(run));
    usual_count = samples.size();
    // A narrower type is not asked to have the same range, and a given tolerance has a scale.
    if (requested != Arithmetic::kFloat32 || given) return;
    for (Sample& sample : ExtremeSamples(model(), samples.front())) {
      try {
        sample.outputs = run(sample.inputs);
      } catch (const Error&) {
        continue;  // The model is not meant for such inputs.
      }
      if (AreFinite(sample.outputs)) samples.push_back(std::move(sample));
    }
  }

  // ONNX Runtime shares buffers among tensors whose sizes have one name, so it may fail by chance
  // on made-up inputs in which those differ.
  bool SuitsOutsider(const Sample& sample) const {
    const auto agreeing = [&](const Sample& of) {
      Shapes shapes;
      for (const auto& [name, tensor] : of.inputs) shapes[name] = tensor.shape();
      return AgreeingSizes(model().graph(), {&shapes, 1});
    };
    return sample.outputs.empty() || agreeing(sample) == agreeing(samples.front());
  }

  void RunOutside(const Candidate& outside) {
    std::string failure;
    for (size_t index = 0; index < samples.size(); ++index) {
      Sample& sample = samples[index];
      if (!SuitsOutsider(sample)) continue;
      try {
        std::vector<Datum> outputs = outside(sample.inputs);
        if (index >= usual_count && !AreFinite(outputs)) continue;
        sample.outputs = std::move(outputs);
        ran_outside[index] = true;
      } catch (const Error& error) {
        if (failure.empty()) failure = error.At("on " + sample.label).summary();
      }
    }
    if (std::ranges::count(ran_outside, true) == 0) refusal = failure;
  }

  void ExpectValues() const {
    for (const Sample& sample : samples) {
      for (size_t i = 0; i < random.size(); ++i) {
        if (!random[i] && HasValues(sample.outputs[i])) return;
      }
    }
    throw NothingToCompare();
  }

  // Empty if they differ in shape, and rounding alone can bring that about.
  std::optional<Difference> Compare(const Datum& actual, const Datum& expected, size_t sample,
                                    size_t output) {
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

  // `run` and `expect` take the index of a sample.
  Difference Judge(const Graph& interface, const std::function<std::vector<Datum>(size_t)>& run,
                   const std::function<const std::vector<Datum>&(size_t)>& expect) {
    const std::vector<Port>& ports = model().graph().output_ports();
    if (!std::ranges::equal(interface.output_ports(), ports, {}, &Port::name, &Port::name))
      return {kInfinity, "the outputs have other names, or another order"};
    std::vector<std::optional<Agreement>> agreements(ports.size());
    Difference whole;
    for (size_t sample = 0; sample < samples.size() && whole.problem.empty(); ++sample) {
      const std::string& label = samples[sample].label;
      const std::vector<Datum>& expected = expect(sample);
      whole.sample = sample;
      std::vector<Datum> actual;
      try {
        actual = run(sample);
      } catch (const Error& error) {
        if (error.category() == ErrorCategory::kUnimplemented ||
            error.category() == ErrorCategory::kResourceExhausted) {
          throw error.At("the result cannot be verified");
        }
        return {kInfinity, Format("it fails to run on {}: {}", label, error.summary()), sample};
      }
      for (size_t i = 0; i < ports.size(); ++i) {
        // After the first problem, the others' errors are wanted but not their verdicts.
        std::optional<Difference> part =
            random[i]               ? std::nullopt
            : whole.problem.empty() ? Compare(actual[i], expected[i], sample, i)
                                    : CompareData(actual[i], expected[i], Tolerance{kInfinity});
        if (!part || (sample >= usual_count && part->problem.empty())) continue;
        if (whole.problem.empty() && !part->problem.empty() && ran_outside[sample] &&
            &expected == &samples[sample].outputs) {
          BlameReading(*part, sample, i);
        }
        whole.Include(*part, Format("output '{}' on {}", ports[i].name, label));
        Agreement& agreement = agreements[i] ? *agreements[i] : agreements[i].emplace();
        const std::vector<Tensor> now = TensorsOf(actual[i]), before = TensorsOf(expected[i]);
        for (size_t index = 0; index < std::min(now.size(), before.size()); ++index)
          agreement.Add(now[index], before[index]);
      }
    }
    probe->Rest();
    for (size_t i = 0; i < ports.size(); ++i) {
      if (agreements[i]) whole.outputs.push_back(agreements[i]->Of(ports[i].name));
    }
    if (whole.problem.empty()) ExpectBoundedErrors(whole);
    return whole;
  }

  void ExpectBoundedErrors(Difference& whole) const {
    if (whole.outputs.empty()) {
      throw PreconditionNotMet(
          "the result cannot be verified: rounding alone changes the shape of every output");
    }
    if (given) return;
    const double limit = request.max_error.value_or(RuinousError(requested));
    for (const OutputAgreement& output : whole.outputs) {
      if (output.relative_error <= limit * (request.max_error ? kSlackOfMaxError : 1)) continue;
      whole.problem = Format("output '{}': its error is {:.3g} of its L2 norm, and may be {:g}",
                             output.name, output.relative_error, limit);
      return;
    }
  }

  Draws draws;
  PinnedModel original;
  ToleranceRequest request;
  std::optional<Tolerance> given;
  Arithmetic requested;
  // By output.
  std::vector<bool> random;
  // The usual ones, and then the extreme ones.
  std::vector<Sample> samples;
  size_t usual_count;
  std::vector<bool> ran_outside;
  std::string refusal;
  std::optional<RoundingProbe> probe;
};

Error NothingToCompare() {
  return PreconditionNotMet("every output is empty, all NaN or random on these inputs")
      .WithHint("Give inputs on which the model has results, with --data IN.npz.");
}

Oracle::Oracle(const Model& original, ModelRunner runner, const CheckOptions& options,
               Arithmetic requested, const Outsider& outsider)
    : state_(std::make_unique<State>(original, options, requested)) {
  State& s = *state_;
  options.Announce("running the original");
  try {
    if (s.random.empty()) throw PreconditionNotMet("it has no outputs");
    if (std::ranges::count(s.random, false) == 0)
      throw PreconditionNotMet("every output depends on a random operator");
    Candidate outside;
    try {
      if (outsider.source) outside = outsider.source(s.original);
    } catch (const Error& error) {
      s.refusal = error.summary();
    }
    for (Sample& sample : s.samples) sample.outputs.clear();
    const bool tenon_ran = s.samples.empty() && s.MakeUp(LoadOnDemand(runner, s.model()), outside);
    std::vector<Sample> own = s.samples;
    for (size_t index = 0; !tenon_ran && index < own.size(); ++index) own[index].outputs.clear();
    s.ran_outside.resize(s.samples.size());
    if (outside) s.RunOutside(outside);
    s.probe.emplace(s.model(), std::move(own), requested, std::move(runner),
                    has_outsider() ? outsider.runner : ModelRunner());
    for (size_t index = 0; index < s.samples.size(); ++index) {
      if (!s.ran_outside[index]) s.samples[index].outputs = s.probe->Plain(index);
    }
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
  return s.Judge(
      model.graph(), [&](size_t sample) { return run(s.samples[sample].inputs); },
      [&](size_t sample) -> const std::vector<Datum>& { return s.probe->Plain(sample); });
}

Difference Oracle::Judge(const Graph& interface, const Candidate& run,
                         const Candidate& by_tenon) const {
  State& s = *state_;
  return s.Judge(
      interface,
      [&](size_t sample) {
        const bool is_tenons = by_tenon && has_outsider() && !s.ran_outside[sample];
        return (is_tenons ? by_tenon : run)(s.samples[sample].inputs);
      },
      [&](size_t sample) -> const std::vector<Datum>& { return s.samples[sample].outputs; });
}

const std::vector<Sample>& Oracle::samples() const { return state_->samples; }
size_t Oracle::usual_count() const { return state_->usual_count; }
const PinnedModel& Oracle::original() const { return state_->original; }
const Draws& Oracle::draws() const { return state_->draws; }
bool Oracle::has_outsider() const { return std::ranges::count(state_->ran_outside, true) > 0; }
const std::string& Oracle::refusal() const { return state_->refusal; }

std::string Oracle::ToleranceText() const {
  if (state_->given) return ToString(*state_->given);
  const std::optional<double> max_error = state_->request.max_error;
  return max_error ? Format("{:g} of each output's L2 norm", *max_error) : "measured";
}

}  // namespace tenon
