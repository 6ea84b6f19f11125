#include "backends/gpu/cuda/contest.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "backends/gpu/cuda/trial.h"
#include "backends/gpu/device/library_use.h"
#include "support/make_error.h"

namespace tenon::cuda {
namespace {

class Contest {
 public:
  Contest(const std::shared_ptr<const Context>& context, const KernelRequest& request,
          const Offers& offers, const Kernel& generated)
      : logger_(context->logger()),
        request_(request),
        offers_(offers),
        node_(Describe(request.node)),
        trial_(context, request, generated, offers.masks, offers.terms.allows_tf32),
        generated_time_(trial_.Time(generated)),
        to_beat_(LibraryUseOf(request.node) == LibraryUse::kAlways
                     ? std::numeric_limits<float>::infinity()
                     : generated_time_) {}

  Outcome Hold() && {
    if (!Round(/*of_reserves=*/false)) Round(/*of_reserves=*/true);
    if (outcome_.winner.name != kGeneratedKernel) {
      logger_.Info(Format("{} runs on {} in {:.1f} us; {} takes {:.1f}", node_, winner_label_,
                          to_beat_, kGeneratedKernel, generated_time_));
    } else if (!failure_.empty() && !lost_on_time_) {
      logger_.Warn(Format("{} runs on {}: {}", node_, kGeneratedKernel, failure_));
    } else {
      logger_.Info(Format("{} runs on {} in {:.1f} us", node_, kGeneratedKernel, generated_time_));
    }
    return std::move(outcome_);
  }

 private:
  struct Entrant {
    std::string label;
    Choice choice;
    Kernel kernel;
    float microseconds;
  };

  // Returns whether the time alone decided it, in which case no reserve can do better.
  bool Round(bool of_reserves) {
    std::vector<Entrant> entrants;
    bool all_entered = true;
    for (const Candidate& candidate : offers_.candidates) {
      if (candidate.is_reserve == of_reserves) all_entered &= Enter(candidate, entrants);
    }
    std::ranges::stable_sort(entrants, {}, &Entrant::microseconds);
    if (!entrants.empty() && entrants[0].microseconds >= to_beat_) {
      lost_on_time_ |= !of_reserves;
      return all_entered;
    }
    for (const Entrant& entrant : entrants) {
      if (entrant.microseconds >= to_beat_) break;
      if (!Agrees(entrant)) continue;
      outcome_.winner = entrant.choice;
      winner_label_ = entrant.label;
      to_beat_ = entrant.microseconds;
      return all_entered && &entrant == entrants.data();
    }
    return false;
  }

  // Returns whether any of its algorithms ran.
  bool Enter(const Candidate& candidate, std::vector<Entrant>& entrants) {
    const size_t before = entrants.size();
    std::vector<Algorithm> algorithms;
    Attempt(candidate.name, [&] { algorithms = candidate.search(); });
    for (size_t rank = 0; rank < algorithms.size(); ++rank) {
      outcome_.was_contested = true;
      const std::string label = Format("{} (choice {})", candidate.name, rank);
      Attempt(label, [&] {
        const Kernel kernel = candidate.make(request_, algorithms[rank]);
        entrants.push_back(
            {label, {candidate.name, algorithms[rank]}, kernel, trial_.Time(kernel)});
      });
    }
    return entrants.size() > before;
  }

  bool Agrees(const Entrant& entrant) {
    bool agrees = false;
    Attempt(entrant.label, [&] {
      const std::optional<Trial::Mismatch> mismatch = trial_.Check(entrant.kernel);
      agrees = !mismatch;
      if (agrees) return;
      const std::string message = Format("{} is not used for {}, since it differs from {}: {}",
                                         entrant.label, node_, kGeneratedKernel, mismatch->detail);
      const bool is_news = !mismatch->only_at_extremes && !std::exchange(warned_, true);
      is_news ? logger_.Warn(message) : logger_.Info(message);
    });
    return agrees;
  }

  template <typename Step>
  void Attempt(const std::string& label, const Step& step) {
    try {
      step();
    } catch (const Error& error) {
      const std::string failure = Format("{}: {}", label, error.summary());
      logger_.Info(Format("{} cannot run on {}", node_, failure));
      if (!trial_.DeviceWorks()) {
        throw Unavailable("{} stopped the device when it was tried on {}: {}", label, node_,
                          error.summary())
            .WithHint("Start the program again. That node will then run on the generated kernel.");
      }
      if (error.category() == ErrorCategory::kResourceExhausted) {
        outcome_.shortage = error;
      } else {
        failure_ = failure;
      }
    }
  }

  const Logger& logger_;
  const KernelRequest& request_;
  const Offers& offers_;
  std::string node_;
  Trial trial_;
  float generated_time_;
  float to_beat_;
  Outcome outcome_;
  std::string winner_label_;
  // The last one.
  std::string failure_;
  bool lost_on_time_ = false;
  bool warned_ = false;
};

}  // namespace

Outcome HoldContest(const std::shared_ptr<const Context>& context, const KernelRequest& request,
                    const Offers& offers, const Kernel& generated) {
  return Contest(context, request, offers, generated).Hold();
}

}  // namespace tenon::cuda
