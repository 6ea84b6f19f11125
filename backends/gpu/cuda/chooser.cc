#include "backends/gpu/cuda/chooser.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "backends/gpu/codegen/size.h"
#include "backends/gpu/cuda/contest.h"
#include "backends/gpu/device/library_use.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cuda {
namespace {

// Past this many in memory, winners are read from the disk again.
constexpr size_t kMostBuckets = 4096;

// Sizes that the model fixes count as they are. Of those that vary, only their product in each of
// the first two operands counts, rounded up to a power of two.
std::string BucketOf(const KernelRequest& request, const Offers& offers) {
  std::string key = Format("{} {} {}", request.node.op().id,
                           LibraryUseOf(request.node) == LibraryUse::kAlways, offers.premises);
  for (const auto& [name, value] : request.node.attributes()) {
    key += Format(" {}={}", name, ToString(value));
  }
  size_t position = 0;
  for (const auto specs : {request.inputs, request.outputs}) {
    for (const TensorSpec& spec : specs) {
      key += Format("\n{} {} {}", ToString(spec.dtype), ToString(spec.layout),
                    spec.contents.defined());
      uint64_t varying = 1;
      for (const gpu::Size& size : gpu::SizesOf(spec)) {
        key += size.fixed() ? Format(" {}", size.value()) : " ?";
        if (!size.fixed()) varying *= size.value();
      }
      if (position++ < 2) key += Format(" up to {}", llvm::PowerOf2Ceil(varying));
    }
  }
  for (const Candidate& candidate : offers.candidates) key += "\n" + candidate.name;
  return key;
}

std::string LineFor(const Choice& choice) {
  std::string line = choice.name + "\t";
  for (const int64_t number : choice.algorithm) line += Format("{} ", number);
  return line + "\n";
}

Choice ChoiceOn(llvm::StringRef line) {
  const auto [name, numbers] = line.split('\t');
  Choice choice = {name.str()};
  for (const llvm::StringRef text : llvm::split(numbers, ' ')) {
    if (int64_t number = 0; llvm::to_integer(text, number, 10)) choice.algorithm.push_back(number);
  }
  return choice;
}

Kernel Make(const Choice& choice, const KernelRequest& request, const Offers& offers,
            const GpuDevice::Generator& generated) {
  const auto candidate = std::ranges::find(offers.candidates, choice.name, &Candidate::name);
  return candidate == offers.candidates.end() ? generated(request)
                                              : candidate->make(request, choice.algorithm);
}

}  // namespace

Chooser::Chooser(std::shared_ptr<const Context> context, GpuDevice& device, bool allows_tf32)
    : context_(std::move(context)),
      device_(device),
      libraries_(context_, device, allows_tf32),
      disk_(Format("winners on {} (sm_{}){}", context_->device_name(), context_->architecture(),
                   allows_tf32 ? " with TF32" : "")) {}

std::optional<Kernel> Chooser::Choose(const KernelRequest& request,
                                      const GpuDevice::Generator& generated) {
  const std::lock_guard lock(mutex_);
  if (winners_.size() > kMostBuckets) winners_.clear();
  const Offers offers = libraries_.OffersFor(request);
  if (offers.candidates.empty()) return std::nullopt;
  if (std::optional<Kernel> known = Recall(request, offers, generated)) return known;

  // While these are held, they are compiled with the rest of the plan.
  std::vector<Kernel> helpers;
  for (const Candidate& candidate : offers.candidates) {
    for (const KernelMaker& helper : candidate.helpers) helpers.push_back(helper(request));
  }
  Kernel kernel = generated(request);
  kernel.tune = [this, generated, helpers = std::move(helpers), &node = request.node,
                 inputs = std::vector(request.inputs.begin(), request.inputs.end()),
                 outputs = std::vector(request.outputs.begin(), request.outputs.end()),
                 threads = request.threads, &weights = request.weights] {
    return Tune({node, inputs, outputs, threads, weights}, generated);
  };
  return kernel;
}

std::optional<Kernel> Chooser::Recall(const KernelRequest& request, const Offers& offers,
                                      const GpuDevice::Generator& generated) {
  const std::string bucket = BucketOf(request, offers);
  const auto [entry, is_new] = winners_.try_emplace(bucket);
  if (is_new) entry->second = disk_.Find(bucket).value_or("");
  const Logger& logger = context_->logger();
  for (const llvm::StringRef line : llvm::split(entry->second, '\n')) {
    if (line.empty()) continue;
    const Choice choice = ChoiceOn(line);
    try {
      Kernel kernel = Make(choice, request, offers, generated);
      if (is_new)
        logger.Info(Format("{} runs on {}, as before", Describe(request.node), choice.name));
      return kernel;
    } catch (const Error& error) {
      if (error.category() == ErrorCategory::kResourceExhausted) {
        return ForWantOfMemory(request, generated, error);
      }
      if (error.category() != ErrorCategory::kExternal) throw;
      logger.Info(Format("{} cannot run on {} at these sizes: {}", Describe(request.node),
                         choice.name, error.summary()));
    }
  }
  return std::nullopt;
}

Kernel Chooser::Tune(const KernelRequest& request, const GpuDevice::Generator& generated) {
  const std::lock_guard lock(mutex_);
  const Offers offers = libraries_.OffersFor(request);
  // An equal layer may have had its contest meanwhile.
  if (std::optional<Kernel> known = Recall(request, offers, generated)) return std::move(*known);
  const std::string bucket = BucketOf(request, offers);
  const auto remember = [&](const Choice& choice, bool on_disk) {
    const std::string& lines = winners_[bucket] += LineFor(choice);
    if (on_disk) disk_.Store(bucket, lines);
  };

  // The winner serves other masks too, so the contest does not know these.
  std::vector<TensorSpec> inputs(request.inputs.begin(), request.inputs.end());
  for (const size_t mask : offers.masks) inputs[mask].contents = {};
  // What the losers pack goes with this cache.
  WeightCache weights(&device_);
  const KernelRequest scratch = {request.node, inputs, request.outputs, request.threads, weights};
  try {
    const Outcome outcome =
        HoldContest(context_, scratch, libraries_.OffersFor(scratch), generated(scratch));
    if (outcome.shortage) {
      context_->logger().Warn(
          Format("{} runs on {} for now, since memory is too short to try every candidate: {}",
                 Describe(request.node), outcome.winner.name, outcome.shortage->summary()));
    } else {
      // A refusal is said again by each process.
      remember(outcome.winner, /*on_disk=*/outcome.was_contested);
    }
    return Make(outcome.winner, request, offers, generated);
  } catch (const Error& error) {
    if (error.category() == ErrorCategory::kResourceExhausted) {
      return ForWantOfMemory(request, generated, error);
    }
    if (error.category() == ErrorCategory::kUnavailable) remember({}, /*on_disk=*/true);
    throw;
  }
}

// The shortage may pass, so nothing is remembered.
Kernel Chooser::ForWantOfMemory(const KernelRequest& request, const GpuDevice::Generator& generated,
                                const Error& error) const {
  context_->logger().Warn(Format("{} runs on {} for now: {}", Describe(request.node),
                                 kGeneratedKernel, error.summary()));
  return generated(request);
}

}  // namespace tenon::cuda
