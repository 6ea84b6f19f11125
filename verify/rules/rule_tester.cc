#include "verify/rules/rule_tester.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <set>
#include <utility>

#include "ir/printer.h"
#include "support/interrupts.h"
#include "support/make_error.h"
#include "verify/rules/comparison.h"
#include "verify/rules/exclusion.h"

namespace tenon {
namespace rule_testing {
namespace {

// The search is bounded by counts and not by time, so that it ends alike everywhere.
constexpr size_t kInstances = 400;
constexpr size_t kGraphs = 4000;
constexpr int64_t kElements = 100000;
constexpr size_t kShrinkSteps = 600;
// A small tensor needs several draws to hold the values that show a fault.
constexpr int64_t kElementsPerFeed = 12;

std::string Indented(const std::string& text, const char* margin) {
  std::string indented;
  for (const llvm::StringRef line : llvm::split(llvm::StringRef(text).rtrim(), '\n'))
    indented += margin + line.str() + "\n";
  return indented;
}

struct Case {
  Decisions decisions;
  Instance instance;
  std::unique_ptr<Model> rewritten = {};
  std::optional<Disagreement> disagreement = {};
};

int64_t ElementsOf(const Instance& instance) {
  int64_t elements = 0;
  for (const Ints& shape : instance.shapes) elements += ElementCount(shape);
  for (const Value* constant : instance.model->Constants())
    elements += constant->constant()->size();
  return elements;
}

// A counter-example without NaNs is the more telling, and then a small one.
std::pair<bool, int64_t> CostOf(const Case& failure) {
  int64_t size = ElementsOf(failure.instance) + 4 * failure.instance.model->graph().node_count();
  for (const Ints& shape : failure.instance.shapes) {
    for (const int64_t length : shape) size += length == 0 ? 64 : 1;
  }
  return {failure.disagreement->needs_non_finite, size};
}

std::string Explain(const Case& failure) {
  const Graph& graph = failure.instance.model->graph();
  const Disagreement& disagreement = *failure.disagreement;
  std::string text = disagreement.what + "\n";
  for (size_t i = 0; i < disagreement.inputs.size(); ++i) {
    text += Format("{} {} is {}\n", i == 0 ? "where" : "  and", graph.inputs()[i]->name(),
                   ToString(disagreement.inputs[i], 32));
  }
  text += "before:\n" + Indented(Print(*failure.instance.model), "  ");
  if (failure.rewritten) text += "after:\n" + Indented(Print(*failure.rewritten), "  ");
  if (disagreement.needs_non_finite)
    text += "It failed only on inputs with a NaN or an infinity.\n";
  return text;
}

class Search {
 public:
  Search(const JsonReader& entry, const PassDef& pass, const std::shared_ptr<const OpRegistry>& ops,
         const PassEnvironment& environment)
      : sketch_(entry, *ops),
        pass_(pass),
        ops_(ops),
        environment_(environment),
        options_(pass.ResolveOptions({})),
        numerics_(pass.numerics()) {}

  RuleFinding Run() {
    Exclusion exclusion(sketch_);
    std::vector<Decisions> instances;
    std::optional<Case> smallest;
    int64_t elements = 0;
    for (size_t i = 0; i < kGraphs && instances.size() < kInstances && elements < kElements; ++i) {
      ThrowIfInterrupted();
      // Instances may be rare, but lie near one another.
      const bool varies = !instances.empty() && i % 2 == 0;
      Choices choices(varies ? Varied(instances[random_() % instances.size()]) : Decisions(),
                      &random_);
      std::optional<Case> tried = Try(choices, /*effort=*/1);
      if (!tried) continue;
      instances.push_back(tried->decisions);
      elements += ElementsOf(tried->instance);
      exclusion.Add(tried->instance, !tried->disagreement);
      if (tried->disagreement && (!smallest || CostOf(*tried) < CostOf(*smallest)))
        smallest = std::move(tried);
    }
    using Status = RuleFinding::Status;
    if (instances.empty()) return {pass_.name(), Status::kUntested, 0, obstacle_};
    if (!smallest) return {pass_.name(), Status::kPassed, instances.size()};
    Shrink(*smallest);
    exclusion.Add(smallest->instance, /*passed=*/false);
    return {pass_.name(), Status::kWrong, instances.size(), Explain(*smallest), exclusion.Best()};
  }

 private:
  // How far a graph came, of which the furthest says why there is no instance.
  enum class Stage : std::uint8_t { kBuilt, kMatched, kRefused, kEvaluated };

  void Stopped(Stage stage, std::string reason) {
    if (!obstacle_.empty() && stage <= stage_) return;
    stage_ = stage;
    obstacle_ = std::move(reason);
  }

  Decisions Varied(Decisions decisions) {
    for (size_t count = 1 + random_() % 4; count > 0 && !decisions.empty(); --count)
      decisions.erase(std::next(decisions.begin(), random_() % decisions.size()));
    return decisions;
  }

  // Null if the pass leaves it alone.
  std::unique_ptr<Model> Rewrite(const Model& source) {
    std::unique_ptr<Model> model = source.Clone();
    bool is_first = true;
    Rewriter rewriter(*model, [&](const Node&) { return std::exchange(is_first, false); });
    Facts facts(*model);
    const PreviousPass previous;
    PassRecord record;
    PassContext context(
        rewriter, facts, environment_, options_, previous, 0,
        [&](const Node&, const std::string& condition, const std::string& detail) {
          Stopped(Stage::kRefused, Format("the condition {} fails: {}", condition, detail));
        },
        record);
    pass_.Run(context);
    rewriter.Finish();
    if (rewriter.count() > 0) return model;
    Stopped(Stage::kMatched, "the rule matches none of the graphs");
    return nullptr;
  }

  // Empty unless these choices give a new instance on which both sides can be compared.
  std::optional<Case> Try(Choices& choices, int effort) {
    Case tried;
    try {
      tried.instance = BuildInstance(sketch_, ops_, environment_.target, choices);
    } catch (const Error& error) {
      Stopped(Stage::kBuilt, "no graph could be built: " + error.summary());
      return std::nullopt;
    }
    tried.decisions = choices.made();
    if (effort == 1 && !seen_.insert(Identity(tried.instance)).second) return std::nullopt;
    try {
      if (!(tried.rewritten = Rewrite(*tried.instance.model))) return std::nullopt;
      const int64_t elements = std::max<int64_t>(ElementsOf(tried.instance), 3);
      const auto rounds = static_cast<int>(1 + effort * kElementsPerFeed / elements);
      Comparison comparison = Compare(tried.instance, *tried.rewritten, *environment_.evaluator,
                                      numerics_, sketch_.numbers, rounds, random_);
      tried.disagreement = std::move(comparison.disagreement);
      if (comparison.compared) return tried;
      Stopped(Stage::kEvaluated, "the graphs that it rewrites give no numbers to compare");
    } catch (const Error& error) {
      if (error.category() == ErrorCategory::kUnimplemented) {
        Stopped(Stage::kEvaluated, error.summary());
        return std::nullopt;
      }
      tried.disagreement = {"the rewrite fails: " + error.summary()};
      return tried;
    }
    return std::nullopt;
  }

  static std::string Identity(const Instance& instance) {
    std::string text = Print(*instance.model, {.constant_hashes = true});
    for (const Ints& shape : instance.shapes) text += ToString(ToDims(shape));
    return text;
  }

  void Shrink(Case& failure) {
    size_t steps = 0;
    for (bool shrank = true; std::exchange(shrank, false);) {
      for (const auto& [key, option] : Decisions(failure.decisions)) {
        for (int64_t simpler = 0; simpler < option && failure.decisions.contains(key); ++simpler) {
          if (++steps > kShrinkSteps) return;
          Decisions decisions = failure.decisions;
          decisions[key] = simpler;
          Choices choices(std::move(decisions), nullptr);
          std::optional<Case> tried = Try(choices, /*effort=*/4);
          if (!tried || !tried->disagreement || CostOf(failure) < CostOf(*tried)) continue;
          failure = *std::move(tried);
          shrank = true;
          break;
        }
      }
    }
  }

  const Sketch sketch_;
  const PassDef& pass_;
  const std::shared_ptr<const OpRegistry>& ops_;
  const PassEnvironment& environment_;
  const Options options_;
  const Numerics numerics_;
  Random random_;
  std::set<std::string> seen_;
  Stage stage_ = Stage::kBuilt;
  std::string obstacle_;
};

}  // namespace
}  // namespace rule_testing

std::string_view ToString(RuleFinding::Status status) {
  if (status == RuleFinding::Status::kPassed) return "passed";
  return status == RuleFinding::Status::kWrong ? "wrong" : "untested";
}

std::string ToString(const RuleFinding& finding) {
  const std::string title = Format("{:<8} {}", ToString(finding.status), finding.name);
  if (finding.status == RuleFinding::Status::kPassed)
    return Format("{} ({} instances)\n", title, finding.instances);
  std::string detail = finding.detail;
  if (!finding.condition.empty())
    detail += "This entry of \"where\" excludes each failure that was found: " + finding.condition;
  return title + "\n" + rule_testing::Indented(detail, "  ");
}

RuleFinding TestRule(const JsonReader& entry, const PassDef& pass,
                     const std::shared_ptr<const OpRegistry>& ops,
                     const PassEnvironment& environment) {
  return rule_testing::Search(entry, pass, ops, environment).Run();
}

}  // namespace tenon
