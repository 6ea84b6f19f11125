#include "pass_builder/rules/replacement.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "support/make_error.h"

namespace tenon {
namespace {

bool IsForeign(const std::string& domain) { return !domain.empty() && domain != "tenon"; }

Verdict CanWrite(const Match& m, const Node& node) {
  if (!IsForeign(node.op().domain)) {
    const Value* first = node.input(0) ? node.input(0) : node.output();
    // The target is not told the rank, and an old Softmax works on the last axis alone.
    Attributes attributes = node.attributes();
    const Attribute* axis = attributes.Find("axis");
    if (axis && node.op().name.ends_with("max") && *axis == first->rank() - 1)
      attributes.Set("axis", -1);
    return m.CanWrite(node.op().id, first->dtype(), attributes);
  }
  if (!m.target().runs || !Has(node, Trait::kOpaque) || m.target().operators.contains(node.op().id))
    return true;
  return Verdict::No(
      Format("target {} cannot run the unknown operator {}", m.target().name, node.op().id));
}

class Replacer {
 public:
  Replacer(std::shared_ptr<const RuleScript> script, std::shared_ptr<const WrittenPattern> pattern,
           const Model& model)
      : script_(std::move(script)), pattern_(std::move(pattern)) {
    for (const WrittenNode& node : script_->replace.nodes) operators_.emplace_back(node, model);
  }

  void Try(const Match& m, Rehearsal& rehearsal) const {
    Scope scope = Inputs(m);
    for (auto& [name, value] : scope) {
      if (value) value = rehearsal.StandIn(*value, name);
    }
    try {
      CheckResults(m.root(), Build(m, std::move(scope), rehearsal.builder()));
    } catch (const Error& error) {
      if (error.category() == ErrorCategory::kFatal) throw;
      throw Refusal{"well_typed", Format("{}{}{}", error.summary(),
                                         error.hint().empty() ? "" : ". ", error.hint())};
    }
    for (const Node& node : rehearsal.model().graph().nodes()) {
      if (const Verdict verdict = CanWrite(m, node); !verdict)
        throw Refusal{"target_can_write", verdict.reason()};
    }
  }

  Values Apply(const Match& m, Rewriter& rewriter) const {
    for (const WrittenNode& node : script_->replace.nodes) {
      if (!IsForeign(node.domain)) continue;
      const auto version = script_->opsets.find(node.domain);
      rewriter.model().info().opsets.emplace(
          node.domain, version == script_->opsets.end() ? 1 : version->second);
    }
    return Build(m, Inputs(m), rewriter);
  }

 private:
  using Scope = std::map<std::string, Value*>;

  Scope Inputs(const Match& m) const {
    Scope scope;
    for (const std::string& name : script_->replace.inputs)
      scope[name] = m[pattern_->values.at(name)];
    return scope;
  }

  // The result of the root that the replacement's `name` takes the place of; null if none.
  const Value* Replaced(const Match& m, const std::string& name) const {
    const std::vector<std::string>& outputs = script_->replace.outputs;
    const auto output = std::find(outputs.begin(), outputs.end(), name);
    return output == outputs.end() ? nullptr : m.root().output(RootIndex(output - outputs.begin()));
  }

  size_t RootIndex(size_t output) const {
    const std::vector<std::string>& names = script_->root().outputs;
    return std::find(names.begin(), names.end(), script_->match.outputs[output]) - names.begin();
  }

  // Returns a value, or null, for each result of the root.
  Values Build(const Match& m, Scope scope, GraphBuilder& builder) const {
    for (size_t i = 0; i < operators_.size(); ++i) {
      const WrittenNode& written = script_->replace.nodes[i];
      Attributes attributes = written.attributes;
      for (const auto& [name, bound_name] : written.references) {
        if (const auto& value = m[pattern_->bound].values.at(bound_name))
          attributes.Set(name, *value);
      }
      if (written.IsConstant()) {
        scope[written.outputs[0]] =
            builder.Constant(WrittenConstant(attributes), written.outputs[0]);
        continue;
      }
      Values inputs;
      for (const std::string& name : written.inputs)
        inputs.push_back(name.empty() ? nullptr : scope.at(name));
      const Node& node = operators_[i].Emit(builder, std::move(inputs), std::move(attributes),
                                            written.outputs.size());
      for (size_t k = 0; k < written.outputs.size(); ++k) {
        scope[written.outputs[k]] = node.output(k);
        const Value* replaced = Replaced(m, written.outputs[k]);
        if (replaced && Has(node, Trait::kOpaque))
          GraphBuilder::DeclareType(*node.output(k), replaced->type());
      }
    }
    Values results(script_->root().outputs.size());
    for (size_t i = 0; i < script_->replace.outputs.size(); ++i)
      results[RootIndex(i)] = scope.at(script_->replace.outputs[i]);
    return results;
  }

  static void CheckResults(const Node& root, const Values& results) {
    for (const Value* old : root.outputs()) {
      const Value* fresh = old->index() < results.size() ? results[old->index()] : nullptr;
      if (!fresh && old->use_count() > 0)
        throw InvalidArgument("nothing would take the place of '{}'", old->name());
      if (fresh && !Compatible(old->type(), fresh->type())) {
        throw InvalidArgument("'{}' is {}, but the replacement gives {}", old->name(),
                              ToString(old->type()), ToString(fresh->type()));
      }
    }
  }

  std::shared_ptr<const RuleScript> script_;
  std::shared_ptr<const WrittenPattern> pattern_;
  // One per node of the replacement.
  std::vector<WrittenOperator> operators_;
};

}  // namespace

void AddReplacement(const std::shared_ptr<const RuleScript>& script,
                    const std::shared_ptr<const WrittenPattern>& pattern, const Model& model,
                    Rule& rule) {
  const auto replacer = std::make_shared<const Replacer>(script, pattern, model);
  rule.Rehearse({"well_typed", "target_can_write"},
                [replacer](const Match& m, Rehearsal& rehearsal) { replacer->Try(m, rehearsal); });
  rule.Replace([replacer](const Match& m, Rewriter& rw) { return replacer->Apply(m, rw); });
}

}  // namespace tenon
