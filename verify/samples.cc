#include "verify/samples.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <set>
#include <utility>

#include "ir/walk.h"
#include "ops/named_sizes.h"
#include "support/make_error.h"
#include "support/printable.h"
#include "support/text.h"
#include "verify/input_values.h"
#include "verify/tensor_difference.h"

namespace tenon {
namespace {

constexpr int64_t kUnits[] = {1, 32, 64, 128, 256, 512};
constexpr int64_t kBatches[] = {2, 3, 1, 4};
constexpr int64_t kAssumedRanks[] = {2, 4, 3, 1};
// Sizes are not raised past this many elements in all.
constexpr int64_t kMaxElements = 1 << 23;
// Nor are inputs made up whose own sizes come to more than this.
constexpr int64_t kElementLimit = 1 << 28;
// With fewer elements, two sets would say little; with fewer weights and nodes, more cost little.
constexpr int64_t kFewElements = 64;
constexpr size_t kFewWeightBytes = 1 << 22;
constexpr size_t kFewNodes = 2000;
// Once a set runs, this many more runs may look for one with finite outputs.
constexpr int kMaxImprovements = 3;
constexpr size_t kMaxShownSymbols = 6;
// The sets of extreme sizes.
constexpr int64_t kLargeBatch = 17;
constexpr int64_t kLongAxis[] = {96};
constexpr double kMaxExtremeElements = 1 << 17;

Error CannotMakeUp(const std::string& reason) {
  return PreconditionNotMet("cannot make up inputs that the model runs on: {}", reason)
      .WithHint("Give real ones with --data IN.npz.");
}

// Outputs that are NaN or empty would agree with those of a wrong model.
bool IsTelling(const std::vector<Datum>& outputs) {
  return std::all_of(outputs.begin(), outputs.end(), [](const Datum& output) {
    return !output.IsTensor() || (output.tensor().size() > 0 && RangeOf(output.tensor()).nans == 0);
  });
}

std::string Label(const SymbolSizes& sizes) {
  std::vector<std::string> parts;
  for (const auto& [symbol, size] : sizes) {
    // `batch@mask` goes without saying if it equals `batch`.
    const auto named = sizes.find(symbol.substr(0, symbol.find('@')));
    if (named != sizes.end() && named->first != symbol && named->second == size) continue;
    parts.push_back(Format("{}={}", Printable(symbol), size));
  }
  if (parts.size() > kMaxShownSymbols) {
    parts.resize(kMaxShownSymbols);
    parts.emplace_back("...");
  }
  return parts.empty() ? "made-up inputs" : Format("made-up inputs ({})", Join(parts));
}

bool IsSwitch(const Value& input) {
  return input.dtype() == DType::kBool && input.type().ElementCount() == 1;
}

class SampleMaker {
 public:
  // The search for sizes starts from `start`, for the symbols that it has.
  SampleMaker(const Model& model, const ModelRunner& runner, SymbolSizes start = {},
              double max_elements = std::numeric_limits<double>::infinity())
      : model_(model),
        runner_(runner),
        roles_(InputRoles(model)),
        start_(std::move(start)),
        max_elements_(max_elements) {}

  // Even sets leave out the inputs that may be left out.
  std::optional<Sample> Make(size_t set, int64_t batch, std::span<const int64_t> units) {
    const Values& inputs = model_.graph().inputs();
    const bool ranked = std::all_of(inputs.begin(), inputs.end(),
                                    [](const Value* input) { return input->type().HasRank(); });
    Attempts attempts = {.set = set};
    for (const int64_t rank :
         std::span(kAssumedRanks).first(ranked ? 1 : std::size(kAssumedRanks))) {
      SizeSearch search(model_, rank);
      if (TryUnits(search, batch, units, attempts)) break;
    }
    return attempts.best;
  }

  // Whether the model has more choices than two sets can take.
  bool NeedsMoreSets(const Sample& first) const {
    const Values& inputs = model_.graph().inputs();
    int64_t elements = 0;
    for (const auto& [name, tensor] : first.inputs) elements += tensor.size();
    return (elements < kFewElements && IsSmall(model_)) ||
           std::count_if(inputs.begin(), inputs.end(), [](Value* v) { return IsSwitch(*v); }) > 1;
  }

  const std::string& first_failure() const { return first_failure_; }

 private:
  struct Attempts {
    size_t set;
    std::optional<Sample> best = {};
    int improvements = 0;
  };

  double CountElements(const SizeSearch& search, const SymbolSizes& sizes) const {
    double count = 0;
    for (size_t input = 0; input < roles_.size(); ++input) {
      double product = 1;
      for (const int64_t size : search.ShapeOf(input, sizes)) product *= static_cast<double>(size);
      count += product;
    }
    return count;
  }

  // These two return whether the search is over. Sizes that the first set has are tried last.
  bool TryUnits(SizeSearch& search, int64_t batch, std::span<const int64_t> units,
                Attempts& attempts) {
    const SymbolSizes pinned = attempts.set % 2 == 0 ? search.OfDefaults() : SymbolSizes();
    const auto variant = static_cast<int64_t>(attempts.set);
    const auto is_repeat = [&](const auto& entry) {
      const auto earlier = first_sizes_.find(entry.first);
      return attempts.set == 1 && earlier != first_sizes_.end() && earlier->second == entry.second;
    };
    std::set<SymbolSizes> seen;
    std::vector<SymbolSizes> repeats;
    for (const int64_t unit : units) {
      for (const int64_t leading : {batch, int64_t{1}}) {
        SymbolSizes guess = start_;
        guess.merge(search.Guess(leading, unit, variant));
        const SymbolSizes sizes = search.Repair(std::move(guess), pinned, variant);
        if (!seen.insert(sizes).second) continue;
        const double elements = CountElements(search, sizes);
        if (elements > max_elements_ || (seen.size() > 1 && elements > kMaxElements)) continue;
        if (std::any_of(sizes.begin(), sizes.end(), is_repeat)) {
          repeats.push_back(sizes);
        } else if (TrySizes(search, sizes, attempts)) {
          return true;
        }
      }
    }
    return std::any_of(repeats.begin(), repeats.end(),
                       [&](const SymbolSizes& sizes) { return TrySizes(search, sizes, attempts); });
  }

  bool TrySizes(const SizeSearch& search, const SymbolSizes& sizes, Attempts& attempts) {
    if (CountElements(search, sizes) > kElementLimit) {
      throw ResourceExhausted("made-up inputs would have more than {} elements", kElementLimit)
          .WithHint("Give real ones with --data IN.npz.");
    }
    std::optional<NamedTensors> previous;
    for (const Caution caution : {Caution::kNone, Caution::kPositive, Caution::kZeros}) {
      Sample sample = {Label(sizes), MakeInputs(search, sizes, attempts.set, caution)};
      if (std::exchange(previous, sample.inputs) == sample.inputs) continue;
      if (attempts.best && ++attempts.improvements > kMaxImprovements) return true;
      try {
        sample.outputs = runner_(model_, sample.inputs, {});
      } catch (const Error& error) {
        if (error.category() == ErrorCategory::kUnimplemented) throw;
        if (first_failure_.empty()) first_failure_ = error.At("on " + sample.label).summary();
        continue;
      }
      const bool telling = IsTelling(sample.outputs);
      if (attempts.best && !telling) continue;
      attempts.best = std::move(sample);
      if (attempts.set == 0) first_sizes_ = sizes;
      if (telling) return true;
    }
    return false;
  }

  NamedTensors MakeInputs(const SizeSearch& search, const SymbolSizes& sizes, size_t set,
                          Caution caution) const {
    NamedTensors tensors;
    size_t switches = 0;
    for (const Value* input : model_.graph().inputs()) {
      const size_t index = input->index();
      const Port& port = model_.graph().input_ports()[index];
      const Type& type = input->type();
      const bool can_make = type.kind == Type::Kind::kTensor && IsComputable(type.dtype);
      if ((port.default_value.defined() || type.optional) && (set % 2 == 0 || !can_make)) continue;
      if (!can_make) throw CannotMakeUp(Format("input '{}' is {}", port.name, ToString(type)));
      // All true, all false, then each the opposite of its neighbour.
      if (IsSwitch(*input)) ++switches;
      const bool truth = (set + (set < 2 ? 0 : switches)) % 2 == 0;
      tensors[port.name] = MakeInput({port, roles_[index], type.dtype, search.ShapeOf(index, sizes),
                                      sizes, index, set, truth, caution});
    }
    return tensors;
  }

  const Model& model_;
  const ModelRunner& runner_;
  std::vector<InputRole> roles_;
  SymbolSizes start_;
  double max_elements_;
  std::string first_failure_;
  SymbolSizes first_sizes_;
};

// Whether the batch is symbolic, and is not 1 in any of the samples.
bool LacksBatchOfOne(const Graph& graph, const std::vector<Sample>& samples) {
  bool has_batch = false;
  for (const Value* input : graph.inputs()) {
    if (input->rank() < 2 || input->dim(0).IsNumber()) continue;
    for (const Sample& sample : samples) {
      const auto fed = sample.inputs.find(graph.input_ports()[input->index()].name);
      if (fed == sample.inputs.end()) continue;
      if (fed->second.dim(0) == 1) return false;
      has_batch = true;
    }
  }
  return has_batch;
}

std::vector<Sample> MakeSets(const Model& model, const ModelRunner& runner) {
  SampleMaker maker(model, runner);
  std::vector<Sample> samples;
  for (size_t set = 0; set < std::size(kBatches); ++set) {
    if (set == 2 && (samples.empty() || (samples.size() == 2 && !maker.NeedsMoreSets(samples[0]))))
      break;
    std::optional<Sample> sample = maker.Make(set, kBatches[set], kUnits);
    if (sample) samples.push_back(std::move(*sample));
    if (model.graph().inputs().empty()) break;
  }
  if (samples.empty()) throw CannotMakeUp(maker.first_failure());
  if (LacksBatchOfOne(model.graph(), samples)) {
    std::optional<Sample> sample = maker.Make(0, 1, kUnits);
    if (sample && !LacksBatchOfOne(model.graph(), {*sample})) samples.push_back(std::move(*sample));
  }
  return samples;
}

std::vector<Sample> MakeExtremeSizes(const Model& model, const ModelRunner& runner) {
  SymbolSizes ones = SizeSearch(model, kAssumedRanks[0]).Guess(1, 1, 0);
  if (ones.empty()) return {};
  for (auto& [symbol, size] : ones) size = 1;
  const std::span<const int64_t> small_units = std::span(kUnits).first(2);
  SampleMaker maker(model, runner, {}, kMaxExtremeElements);
  std::vector<Sample> samples;
  for (const std::optional<Sample>& sample :
       {SampleMaker(model, runner, ones, kMaxExtremeElements).Make(0, 1, small_units),
        maker.Make(0, kLargeBatch, small_units), maker.Make(0, 1, kLongAxis)}) {
    if (sample) samples.push_back(*sample);
  }
  return samples;
}

Sample MakeTypicalSet(const Model& model, const ModelRunner& runner) {
  SampleMaker maker(model, runner);
  const std::span<const int64_t> units = kUnits;
  std::optional<Sample> sample = maker.Make(0, 1, units.subspan(1));
  if (!sample) sample = maker.Make(0, 1, units.first(1));
  if (!sample) sample = maker.Make(1, 1, units);
  if (!sample) throw CannotMakeUp(maker.first_failure());
  return std::move(*sample);
}

// What `make` gives if sizes of one name are equal; empty if there are none, or the model does not
// run then.
template <typename Result>
std::optional<Result> WithNamedSizesEqual(Result (*make)(const Model&, const ModelRunner&),
                                          const Model& model, const ModelRunner& runner) {
  const std::unique_ptr<Model> joined = model.Clone();
  if (!AssumeNamedSizesEqual(*joined)) return std::nullopt;
  try {
    return make(*joined, runner);
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::kPreconditionNotMet) throw;
    return std::nullopt;
  }
}

// Adds sets in which sizes of one name differ: as freely as the model allows, and by being 1, which
// is the only way for sizes that broadcast.
void AddSetsThatDiffer(const Model& model, const ModelRunner& runner,
                       std::vector<Sample>& samples) {
  SymbolSizes ones;
  for (const Value* input : model.graph().inputs()) {
    for (int64_t axis = 0; axis < input->rank(); ++axis) {
      const std::string* name = DeclaredSizeName(*input, axis);
      if (name && input->dim(axis) != Dim::Symbol(*name)) ones[*input->dim(axis).symbol()] = 1;
    }
  }
  const std::vector<size_t> all_equal = AgreeingSizes(model.graph(), {});
  for (const SymbolSizes& start : {SymbolSizes(), ones}) {
    std::optional<Sample> sample =
        SampleMaker(model, runner, start).Make(1, kBatches[0], std::span(kUnits).first(2));
    if (!sample || sample->inputs == samples.back().inputs) continue;
    Shapes shapes;
    for (const auto& [name, tensor] : sample->inputs) shapes[name] = tensor.shape();
    if (AgreeingSizes(model.graph(), {&shapes, 1}) != all_equal) samples.push_back(*sample);
  }
}

}  // namespace

void RunAll(const ModelRunner::Session& session, std::vector<Sample>& samples) {
  for (Sample& sample : samples) {
    try {
      sample.outputs = session(sample.inputs, {});
    } catch (const Error& error) {
      throw error.At("on " + sample.label);
    }
  }
}

std::function<std::vector<Datum>(const NamedTensors&)> LoadOnDemand(const ModelRunner& runner,
                                                                    const Model& model) {
  return [runner, &model,
          session = std::make_shared<ModelRunner::Session>()](const NamedTensors& inputs) {
    if (!*session) *session = runner.Load(model);
    return (*session)(inputs, {});
  };
}

bool IsSmall(const Model& model) {
  size_t weight_bytes = 0;
  for (const Value* weight : model.Constants()) weight_bytes += weight->constant()->byte_size();
  return weight_bytes < kFewWeightBytes && CountNodes(model.graph()) < kFewNodes;
}

std::vector<Sample> MakeUpSamples(const Model& model, const ModelRunner& runner) {
  std::optional<std::vector<Sample>> samples = WithNamedSizesEqual(MakeSets, model, runner);
  if (!samples) return MakeSets(model, runner);
  AddSetsThatDiffer(model, runner, *samples);
  return std::move(*samples);
}

std::vector<Sample> MakeUpExtremeSizes(const Model& model, const ModelRunner& runner) {
  std::optional<std::vector<Sample>> samples = WithNamedSizesEqual(MakeExtremeSizes, model, runner);
  return samples ? std::move(*samples) : MakeExtremeSizes(model, runner);
}

Sample MakeUpTypicalSample(const Model& model, const ModelRunner& runner) {
  std::optional<Sample> sample = WithNamedSizesEqual(MakeTypicalSet, model, runner);
  return sample ? std::move(*sample) : MakeTypicalSet(model, runner);
}

}  // namespace tenon
