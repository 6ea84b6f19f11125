// Whether a whole model can go to an accelerator. Declared in partition.h.
#include <utility>

#include "api/make_job.h"
#include "api/partition.h"
#include "backends/accelerator/parts.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// Whether it only converts between the model's floats and the integers of a quantised chip.
bool ConvertsInterface(const NodeVerdict& node) {
  return node.verdict == "conditional" && node.limits.size() == 1 &&
         node.limits[0] == ToString(Aspect::kQuantized);
}

}  // namespace

DoesNotFit::DoesNotFit(const std::string& reason, CheckReport obstacles)
    : Error(ErrorCategory::kPreconditionNotMet,
            Format("the whole model does not fit {}: {}", obstacles.target, reason),
            Format("{}`tenon partition` writes it in parts.",
                   obstacles.Count("conditional") > 0 ? "--calibration may settle a range. " : "")),
      obstacles_(std::move(obstacles)) {}

std::vector<AssumedRange> FitWhole(Job& job) {
  const Accelerator accelerator = AcceleratorOf(job.environment);
  if (!accelerator.profile) return {};
  const Profile& profile = *accelerator.profile;
  Model& model = job.RequireModel();
  const auto stated = accelerator::TakeStatedAssumptions(model);
  const Ranges ranges(model, job.environment.calibration, job.environment.runner);
  CheckReport obstacles = {profile.name};
  size_t conversions = 0;
  for (const Node& node : model.graph().nodes()) {
    const Verdict verdict = IsPinned(accelerator, node)
                                ? Verdict::No("it is pinned to the host")
                                : CanOffload(profile, node, FinalEvidence(ranges));
    if (verdict) continue;
    NodeVerdict obstacle = JudgeOnProfile(profile, node, ranges);
    if (obstacle.reason != verdict.reason()) obstacle.verdict = "unsupported";
    obstacle.reason = verdict.reason();
    if (ConvertsInterface(obstacle)) {
      ++conversions;
    } else {
      obstacles.nodes.push_back(std::move(obstacle));
    }
  }
  if (const size_t count = obstacles.nodes.size(); count > 0) {
    const NodeVerdict& first = obstacles.nodes.front();
    throw DoesNotFit(Format("{} '{}' {} in the way: {}", first.op, first.name,
                            count == 1 ? "is" : Format("and {} more are", count - 1), first.reason),
                     obstacles);
  }
  if (const Verdict verdict = PrepareWhole(profile, model, job.settings.opset); !verdict)
    throw DoesNotFit(verdict.reason(), obstacles);
  if (conversions > 0) {
    job.environment.logger.Warn(
        Format("{} takes and gives integers, but the file keeps the model's float interface; "
               "`tenon partition` writes the chip's part alone",
               profile.name));
  }
  return AssumptionsOf(profile, model.graph(), ranges, stated);
}

}  // namespace tenon
