#include "verify/bisection.h"

#include <bit>
#include <limits>
#include <set>
#include <span>
#include <utility>

#include "ir/walk.h"
#include "ops/verifier.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Allows the first `limit` rewrites. If given a culprit, describes the last of them in it.
class Gate : public PassObserver {
 public:
  explicit Gate(uint64_t limit, Culprit* culprit = nullptr) : limit_(limit), culprit_(culprit) {}

  bool AllowRewrite(const std::string& pass, const Node& anchor) override {
    if (allowed_ == limit_) return false;
    if (++allowed_ == limit_ && culprit_) {
      culprit_->pass = pass;
      culprit_->node = anchor.source_name();
      culprit_->op = anchor.op().id;
      culprit_->before = anchor.graph().model().Clone();
      if (!anchor.IsReturn()) culprit_->node_ids.push_back(anchor.id());
    }
    return true;
  }

  uint64_t allowed() const { return allowed_; }

 private:
  uint64_t limit_;
  Culprit* culprit_;
  uint64_t allowed_ = 0;
};

struct Trial {
  uint64_t rewrites = 0;
  Difference difference = {};
  // The one that found the problem.
  size_t judge = 0;

  bool IsGood() const { return difference.problem.empty(); }
};

Trial Try(const Model& original, const PassRunner& run_passes, uint64_t limit,
          std::span<const ModelJudge> judges) {
  const std::unique_ptr<Model> model = original.Clone();
  Gate gate(limit);
  Trial trial;
  try {
    run_passes(*model, gate);
    Verify(*model);
    for (; trial.judge < judges.size(); ++trial.judge) {
      trial.difference = judges[trial.judge](*model);
      if (!trial.IsGood()) break;
    }
  } catch (const Error& error) {
    if (error.category() == ErrorCategory::kResourceExhausted) throw;
    trial.difference = {kInfinity, error.summary()};
  }
  trial.rewrites = gate.allowed();
  return trial;
}

Culprit Examine(const Model& original, const PassRunner& run_passes, const Trial& first_bad) {
  Culprit culprit;
  culprit.rewrite = first_bad.rewrites;
  culprit.difference = first_bad.difference;
  const std::unique_ptr<Model> after = original.Clone();
  Gate gate(culprit.rewrite, &culprit);
  try {
    run_passes(*after, gate);
  } catch (const Error&) {
    // That the rewrite throws may be just what is wrong with it.
  }
  if (!culprit.before) throw PreconditionNotMet("the passes make other rewrites on each run");
  std::set<uint64_t> kept;
  for (const Node* node : AllNodes(after->graph())) kept.insert(node->id());
  for (const Node* node : AllNodes(culprit.before->graph())) {
    if (!kept.contains(node->id())) culprit.node_ids.push_back(node->id());
  }
  return culprit;
}

}  // namespace

Bisection BisectRewrites(const Model& original, const PassRunner& run_passes,
                         const std::vector<ModelJudge>& judges, const CheckOptions& options) {
  options.Announce("bisect: trying the whole pipeline");
  Trial bad = Try(original, run_passes, std::numeric_limits<uint64_t>::max(), judges);
  Bisection bisection = {bad.rewrites, bad.difference.max_error, 1, std::nullopt};
  if (bad.IsGood()) return bisection;

  const std::span<const ModelJudge> judge(&judges[bad.judge], 1);
  options.Announce("bisect: trying no rewrites");
  ++bisection.runs;
  if (const Trial none = Try(original, run_passes, 0, judge); !none.IsGood()) {
    throw PreconditionNotMet("the model is rejected with no rewrite at all: {}",
                             none.difference.problem)
        .WithHint("No rewrite is to blame, so there is nothing to bisect.");
  }
  const int steps = static_cast<int>(std::bit_width(bad.rewrites - 1));
  for (uint64_t good = 0; good + 1 < bad.rewrites; ++bisection.runs) {
    const uint64_t middle = good + (bad.rewrites - good) / 2;
    options.Announce(Format("bisect: step {} of {}, among rewrites {} to {}", bisection.runs - 1,
                            steps, good + 1, bad.rewrites));
    Trial trial = Try(original, run_passes, middle, judge);
    if (trial.IsGood()) {
      good = middle;
    } else {
      bad = std::move(trial);
    }
  }
  bisection.culprit = Examine(original, run_passes, bad);
  return bisection;
}

}  // namespace tenon
