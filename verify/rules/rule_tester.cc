#include "verify/rules/rule_tester.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <set>
#include <utility>

#include "ir/printer.h"
#include "support/interrupts.h"
#include "support/make_error.h"
#include "support/text.h"
#include "verify/rules/comparison.h"
#include "verify/rules/exclusion.h"
#include "verify/rules/spelling.h"

namespace tenon {
namespace rule_testing {
namespace {

// The search is bounded by counts and not by time, so that it ends alike everywhere.
constexpr size_t kGraphsPerInstance = 10;
constexpr size_t kGraphsForFirstInstance = 12000;
constexpr size_t kElementsPerInstance = 250;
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

// What is tested.
struct Subject {
  std::string name;
  Numerics numerics;
  // In the order in which they are tried.
  std::vector<std::string> conditions;
  Options options;
  std::function<void(PassContext&)> apply;
  Sketch sketch;
  // If it is set, it gives the sketch a new `match` for each graph.
  const Speller* speller = nullptr;
};

class Search {
 public:
  Search(Subject subject, const std::shared_ptr<const OpRegistry>& ops,
         const PassEnvironment& environment)
      : subject_(std::move(subject)),
        sketch_(subject_.sketch),
        ops_(ops),
        environment_(environment) {}

  RuleFinding Run(size_t wanted) {
    Exclusion exclusion(sketch_);
    std::vector<Decisions> instances;
    std::optional<Case> smallest;
    size_t elements = 0;
    for (size_t i = 0, end = kGraphsForFirstInstance;
         i < end && instances.size() < wanted && elements < wanted * kElementsPerInstance; ++i) {
      ThrowIfInterrupted();
      // Instances may be rare, but lie near one another, and near the graphs that came closest.
      const std::vector<Decisions>& near = instances.empty() ? nearest_misses_ : instances;
      const bool varies = !near.empty() && i % 3 != 0;
      Choices choices(varies ? Varied(near[random_() % near.size()]) : Decisions(), &random_);
      std::optional<Case> tried = Try(choices, /*effort=*/1);
      if (!tried) continue;
      if (instances.empty()) end = i + wanted * kGraphsPerInstance;
      instances.push_back(tried->decisions);
      elements += std::min<size_t>(ElementsOf(tried->instance), 8 * kElementsPerInstance);
      exclusion.Add(tried->instance, !tried->disagreement);
      if (tried->disagreement && (!smallest || CostOf(*tried) < CostOf(*smallest)))
        smallest = std::move(tried);
    }
    using Status = RuleFinding::Status;
    if (instances.empty()) return {subject_.name, Status::kUntested, 0, obstacle_};
    if (!smallest) return {subject_.name, Status::kPassed, instances.size()};
    Shrink(*smallest);
    exclusion.Add(smallest->instance, /*passed=*/false);
    return {subject_.name, Status::kWrong, instances.size(), Explain(*smallest), exclusion.Best()};
  }

 private:
  // How far a graph came, of which the furthest says why there is no instance.
  enum class Stage : std::uint8_t { kBuilt, kMatched, kRefused, kEvaluated };

  void Stopped(Stage stage, std::string reason, ptrdiff_t conditions_passed = 0) {
    const std::pair progress(stage, conditions_passed);
    if (!obstacle_.empty() && progress <= progress_) return;
    progress_ = progress;
    obstacle_ = std::move(reason);
    nearest_misses_.clear();
  }

  void Refused(const Choices& choices, const std::string& condition, const std::string& detail) {
    const ptrdiff_t passed =
        llvm::find(subject_.conditions, condition) - subject_.conditions.begin();
    Stopped(Stage::kRefused, Format("the condition {} fails: {}", condition, detail), passed);
    if (progress_ == std::pair(Stage::kRefused, passed)) nearest_misses_.push_back(choices.made());
  }

  Decisions Varied(Decisions decisions) {
    for (size_t count = 1 + random_() % 4; count > 0 && !decisions.empty(); --count)
      decisions.erase(std::next(decisions.begin(), random_() % decisions.size()));
    return decisions;
  }

  // Null if the pass leaves it alone.
  std::unique_ptr<Model> Rewrite(const Model& source, const Choices& choices) {
    std::unique_ptr<Model> model = source.Clone();
    bool is_first = true;
    Rewriter rewriter(*model, [&](const Node&) { return std::exchange(is_first, false); });
    Facts facts(*model);
    const PreviousPass previous;
    PassRecord record;
    PassContext context(
        rewriter, facts, environment_, subject_.options, previous, 0,
        [&](const Node&, const std::string& condition, const std::string& detail) {
          if (is_first) Refused(choices, condition, detail);
        },
        record);
    subject_.apply(context);
    rewriter.Finish();
    if (rewriter.count() > 0) return model;
    Stopped(Stage::kMatched, "the rule matches none of the graphs");
    return nullptr;
  }

  // Empty unless these choices give a new instance on which both sides can be compared.
  std::optional<Case> Try(Choices& choices, int effort) {
    Case tried;
    try {
      if (subject_.speller) sketch_.match = subject_.speller->Spell(choices);
      tried.instance = BuildInstance(sketch_, ops_, environment_.target, choices);
    } catch (const Error& error) {
      Stopped(Stage::kBuilt, "no graph could be built: " + error.summary());
      return std::nullopt;
    }
    tried.decisions = choices.made();
    try {
      if (!(tried.rewritten = Rewrite(*tried.instance.model, choices))) return std::nullopt;
      if (effort == 1 && !seen_.insert(Identity(tried.instance)).second) return std::nullopt;
      const int64_t elements = std::max<int64_t>(ElementsOf(tried.instance), 3);
      const auto rounds = static_cast<int>(1 + effort * kElementsPerFeed / elements);
      Comparison comparison = Compare(tried.instance, *tried.rewritten, *environment_.evaluator,
                                      subject_.numerics, sketch_.numbers, rounds, random_);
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

  Subject subject_;
  Sketch& sketch_;
  const std::shared_ptr<const OpRegistry>& ops_;
  const PassEnvironment& environment_;
  Random random_;
  std::set<std::string> seen_;
  // With the conditions that were passed.
  std::pair<Stage, ptrdiff_t> progress_ = {Stage::kBuilt, 0};
  std::string obstacle_;
  std::vector<Decisions> nearest_misses_;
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

RuleFinding RuleTester::TestEntry(const JsonReader& entry) const {
  const PassDef& pass = passes_.Get(entry.At("name").String());
  rule_testing::Subject subject = {pass.name(),
                                   pass.numerics(),
                                   pass.ConditionNames(),
                                   pass.ResolveOptions({}),
                                   [&](PassContext& context) { pass.Run(context); },
                                   {entry, *ops_}};
  return rule_testing::Search(std::move(subject), ops_, environment_).Run(instances_);
}

std::vector<RuleFinding> RuleTester::TestPass(const std::string& name) const {
  const PassDef& pass = passes_.Get(name.substr(0, name.find('/')));
  const Rules rules = pass.DefaultRules();
  if (rules.empty()) {
    throw InvalidArgument("{} is a function, and has no pattern to build graphs from", pass.name())
        .WithHint("`tenon opt --verify-each` checks any pass on a model.");
  }
  std::vector<RuleFinding> findings;
  std::vector<std::string> names;
  for (size_t i = 0; i < rules.size(); ++i) {
    names.push_back(pass.name() + "/" + rules[i].name());
    if (name != pass.name() && name != names.back()) continue;
    const rule_testing::Speller speller(rules[i], pass, *ops_);
    // A rule may keep what it has worked out for one model, so each graph gets a new one.
    const auto apply = [&](PassContext& context) { context.ApplyRules({pass.DefaultRules()[i]}); };
    rule_testing::Subject subject = {names.back(),
                                     rules[i].numerics(),
                                     rules[i].ConditionNames(),
                                     pass.ResolveOptions({}),
                                     apply,
                                     speller.Outline(),
                                     &speller};
    findings.push_back(
        rule_testing::Search(std::move(subject), ops_, environment_).Run(instances_));
  }
  if (findings.empty())
    throw NotFound("there is no rule '{}'", name).WithHint(DidYouMean(name, names));
  return findings;
}

}  // namespace tenon
