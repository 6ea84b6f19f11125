#include "pass_manager/pass.h"

#include <algorithm>
#include <utility>

#include "rewrite/driver.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {

PassContext::PassContext(Rewriter& rewriter, Facts& facts, const PassEnvironment& environment,
                         const Options& options, const PreviousPass& previous, size_t occurrence,
                         MissHandler on_miss, PassRecord& record)
    : rewriter_(rewriter),
      facts_(facts),
      environment_(environment),
      options_(options),
      previous_(previous),
      occurrence_(occurrence),
      on_miss_(std::move(on_miss)),
      record_(record) {}

void PassContext::ApplyRules(const Rules& rules) const {
  tenon::ApplyRules(rules, rewriter_, target(), evaluator(), facts_, on_miss_);
}

bool PassContext::Require(const Node& node, const std::string& condition,
                          const Verdict& verdict) const {
  if (!verdict && on_miss_) on_miss_(node, condition, verdict.reason());
  return static_cast<bool>(verdict);
}

PassDef::PassDef(std::string name, std::string purpose)
    : name_(std::move(name)), purpose_(std::move(purpose)) {}
PassDef::PassDef(const PassDef& other) = default;
PassDef::PassDef(PassDef&& other) noexcept = default;
PassDef& PassDef::operator=(const PassDef& other) = default;
PassDef& PassDef::operator=(PassDef&& other) noexcept = default;
PassDef::~PassDef() = default;

PassDef& PassDef::Example(std::string before, std::string after) {
  before_ = std::move(before);
  after_ = std::move(after);
  return *this;
}

PassDef& PassDef::Option(std::string name, OptionValue default_value, std::string doc) {
  option_specs_.push_back({std::move(name), std::move(default_value), std::move(doc)});
  return *this;
}

PassDef& PassDef::Applies(Rules rules) {
  return Applies([rules = std::move(rules)](const Options&) { return rules; });
}

PassDef& PassDef::Applies(std::function<Rules(const Options&)> make_rules) {
  make_rules_ = std::move(make_rules);
  return *this;
}

PassDef& PassDef::Runs(Numerics numerics, std::vector<std::string> conditions,
                       std::function<void(PassContext&)> run) {
  run_numerics_ = numerics;
  run_conditions_ = std::move(conditions);
  run_ = std::move(run);
  return *this;
}

Rules PassDef::DefaultRules() const {
  return make_rules_ ? make_rules_(ResolveOptions({})) : Rules();
}

Numerics PassDef::numerics() const {
  Numerics loosest = run_numerics_;
  for (const Rule& rule : DefaultRules()) loosest = std::max(loosest, rule.numerics());
  return loosest;
}

std::vector<std::string> PassDef::ConditionNames() const {
  std::vector<std::string> names;
  const auto add = [&](const std::vector<std::string>& more) {
    for (const std::string& name : more) {
      if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
    }
  };
  for (const Rule& rule : DefaultRules()) add(rule.ConditionNames());
  add(run_conditions_);
  return names;
}

Options PassDef::ResolveOptions(const Options& given) const {
  Options resolved;
  std::vector<std::string> names;
  for (const OptionSpec& spec : option_specs_) {
    resolved.Set(spec.name, spec.default_value);
    names.push_back(spec.name);
  }
  for (const auto& [name, value] : given.values()) {
    const auto known = resolved.values().find(name);
    if (known == resolved.values().end()) {
      throw NotFound("{} has no option '{}'", name_, name)
          .WithHint(names.empty() ? "It has no options." : DidYouMean(name, names));
    }
    if (std::holds_alternative<double>(known->second) && std::holds_alternative<int64_t>(value)) {
      resolved.Set(name, static_cast<double>(std::get<int64_t>(value)));
    } else if (known->second.index() == value.index()) {
      resolved.Set(name, value);
    } else {
      throw InvalidArgument("option '{}' of {} must be {}, not {}", name, name_,
                            KindName(known->second), KindName(value));
    }
  }
  return resolved;
}

void PassDef::Run(PassContext& context) const {
  if (make_rules_) context.ApplyRules(make_rules_(context.options()));
  if (run_) run_(context);
}

}  // namespace tenon
