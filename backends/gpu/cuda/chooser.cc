#include "backends/gpu/cuda/chooser.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "backends/gpu/cuda/trial.h"
#include "backends/gpu/device/library_use.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cuda {
namespace {

constexpr const char* kGenerated = "the generated kernel";
// Past this many in memory, choices are read from the disk again.
constexpr size_t kMostChoices = 4096;

bool MustUseLibrary(const KernelRequest& request) {
  return LibraryUseOf(request.node) == LibraryUse::kAlways;
}

std::string KeyOf(const KernelRequest& request, const Offers& offers) {
  std::string key = Format("{} {}", request.node.op().id, MustUseLibrary(request));
  for (const auto& [name, value] : request.node.attributes()) {
    key += Format(" {}={}", name, ToString(value));
  }
  for (const auto specs : {request.inputs, request.outputs}) {
    for (const TensorSpec& spec : specs) {
      key += Format("\n{}{} {} {}", ToString(spec.dtype), ToString(spec.shape),
                    ToString(spec.layout), spec.contents.defined());
    }
  }
  // A verdict on a constant mask holds for that mask alone.
  if (offers.mask) {
    const Tensor& mask = request.inputs[*offers.mask].contents;
    const std::string_view bytes =
        mask.defined()
            ? std::string_view(reinterpret_cast<const char*>(mask.bytes()), mask.byte_size())
            : "";
    key += Format("\nmask {}", std::hash<std::string_view>()(bytes));
  }
  for (const Candidate& candidate : offers.candidates) key += "\n" + candidate.name;
  return key;
}

struct Entrant {
  std::string name;
  Kernel kernel;
  float microseconds;
};

}  // namespace

Chooser::Chooser(std::shared_ptr<const Context> context, GpuDevice& device)
    : context_(std::move(context)),
      device_(device),
      libraries_(context_, device),
      disk_(Format("choices on {} (sm_{})", context_->device_name(), context_->architecture())) {}

std::optional<Kernel> Chooser::Choose(const KernelRequest& request,
                                      const GpuDevice::Generator& generated) {
  const std::lock_guard lock(mutex_);
  if (choices_.size() > kMostChoices) choices_.clear();
  const Logger& logger = context_->logger();
  const Offers offers = libraries_.OffersFor(request);
  if (offers.candidates.empty() && offers.refusals.empty()) return std::nullopt;
  const std::string key = KeyOf(request, offers);
  if (offers.candidates.empty()) {
    if (choices_.emplace(key, kGenerated).second) {
      logger.Warn(
          Format("{} runs on {}: {}", Describe(request.node), kGenerated, offers.refusals.back()));
    }
    return std::nullopt;
  }
  try {
    if (!choices_.contains(key)) {
      if (std::optional<std::string> stored = disk_.Find(key)) {
        logger.Info(Format("{} runs on {}, as before", Describe(request.node), *stored));
        choices_[key] = std::move(*stored);
      } else {
        Remember(key, Compete(request, generated, offers, key));
      }
    }
    const auto winner = std::ranges::find(offers.candidates, choices_[key], &Candidate::name);
    if (winner != offers.candidates.end()) return winner->make(request);
  } catch (const Error& error) {
    // The generator has declined these sizes, or the device has stopped.
    if (error.category() == ErrorCategory::kUnimplemented ||
        error.category() == ErrorCategory::kUnavailable) {
      throw;
    }
    choices_[key] = kGenerated;
    logger.Warn(Format("{} runs on {}: {}", Describe(request.node), kGenerated, error.summary()));
  }
  return std::nullopt;
}

void Chooser::Remember(const std::string& key, const std::string& choice) {
  choices_[key] = choice;
  disk_.Store(key, choice);
}

std::string Chooser::Compete(const KernelRequest& request, const GpuDevice::Generator& generated,
                             const Offers& offers, const std::string& key) {
  // What the losers pack goes with this cache.
  WeightCache weights(&device_);
  const KernelRequest scratch = {request.node, request.inputs, request.outputs, request.threads,
                                 weights};
  const Kernel reference = generated(scratch);
  Trial trial(context_, scratch, reference, offers.mask);
  const float generated_time = trial.Time(reference);
  const float to_beat =
      MustUseLibrary(request) ? std::numeric_limits<float>::infinity() : generated_time;

  const Logger& logger = context_->logger();
  const std::string node = Describe(request.node);
  std::vector<std::string> failures;
  const auto attempt = [&](const std::string& name, const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      failures.push_back(Format("{}: {}", name, error.summary()));
      logger.Info(Format("{} cannot run on {}", node, failures.back()));
      if (trial.DeviceWorks()) return;
      Remember(key, kGenerated);
      throw Unavailable("{} stopped the device when it was tried on {}: {}", name, node,
                        error.summary())
          .WithHint("Start the program again. That node will then run on the generated kernel.");
    }
  };

  std::vector<Entrant> entrants;
  for (const Candidate& candidate : offers.candidates) {
    attempt(candidate.name, [&] {
      const Kernel kernel = candidate.make(scratch);
      entrants.push_back({candidate.name, kernel, trial.Time(kernel)});
    });
  }
  std::ranges::stable_sort(entrants, {}, &Entrant::microseconds);

  const Entrant* winner = nullptr;
  bool warned = false;
  for (const Entrant& entrant : entrants) {
    if (winner || entrant.microseconds >= to_beat) break;
    attempt(entrant.name, [&] {
      const std::optional<Trial::Mismatch> mismatch = trial.Check(entrant.kernel);
      if (!mismatch) {
        winner = &entrant;
        return;
      }
      const std::string message = Format("{} is not used for {}, since it differs from {}: {}",
                                         entrant.name, node, kGenerated, mismatch->detail);
      const bool is_news = !mismatch->only_at_extremes && !std::exchange(warned, true);
      is_news ? logger.Warn(message) : logger.Info(message);
    });
  }
  if (!winner && !failures.empty() && (entrants.empty() || entrants[0].microseconds < to_beat)) {
    logger.Warn(Format("{} runs on {}: {}", node, kGenerated, failures.back()));
  }
  logger.Info(winner ? Format("{} runs on {} in {:.1f} us; {} takes {:.1f}", node, winner->name,
                              winner->microseconds, kGenerated, generated_time)
                     : Format("{} runs on {} in {:.1f} us", node, kGenerated, generated_time));
  return winner ? winner->name : kGenerated;
}

}  // namespace tenon::cuda
