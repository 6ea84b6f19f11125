#include "pass_builder/rules/replacement.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "pass_builder/rules/compute.h"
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

// The nodes that only served to compute constants will not be written.
void CheckWritable(const Match& m, const Graph& graph, const Values& results) {
  llvm::DenseSet<const Value*> needed(results.begin(), results.end());
  Verdict first_refusal = true;
  for (const Node* node = graph.last(); node; node = node->previous()) {
    if (llvm::none_of(node->outputs(), [&](const Value* value) { return needed.contains(value); }))
      continue;
    needed.insert(node->inputs().begin(), node->inputs().end());
    if (Verdict verdict = CanWrite(m, *node); !verdict) first_refusal = std::move(verdict);
  }
  if (!first_refusal) throw Refusal{"target_can_write", first_refusal.reason()};
}

// What `work` returns. If that throws, the rule's `condition` fails.
template <typename Work>
auto OrRefuse(const char* condition, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.category() == ErrorCategory::kFatal) throw;
    throw Refusal{condition, Format("{}{}{}", error.summary(), error.hint().empty() ? "" : ". ",
                                    error.hint())};
  }
}

// A number takes the type of the first float operand. A whole one takes that of the first numeric
// operand in arithmetic, and is otherwise an index.
DType TypeOfNumber(const Tensor& number, const OpDef* op, const Values& operands) {
  const bool is_whole = IsInteger(number.dtype());
  if (is_whole && !(op && (op->Has(Trait::kElementwise) || op->id == "Clip"))) return DType::kInt64;
  for (const Value* operand : operands) {
    if (operand && (IsFloat(operand->dtype()) || (is_whole && IsInteger(operand->dtype()))))
      return operand->dtype();
  }
  return is_whole ? DType::kInt64 : DType::kFloat32;
}

// The value that is output `index` of the match. Null if the root lacks that optional result.
const Value* Replaced(const RuleScript& script, const WrittenPattern& pattern, const Match& m,
                      size_t index) {
  const std::string& name = script.match.outputs[index];
  const std::vector<std::string>& names = script.root().outputs;
  const auto result = llvm::find(names, name);
  return result == names.end() ? m[pattern.values.at(name)]
                               : m.root().output(result - names.begin());
}

// A replacement, with its operators as one model has them.
struct Body {
  Body(WrittenFunction written, const Model& model) : function(std::move(written)) {
    for (const WrittenNode& node : function.nodes) operators.emplace_back(node, model);
  }

  WrittenFunction function;
  std::vector<WrittenOperator> operators;
};

// The replacement of one match.
struct Plan {
  std::shared_ptr<const Body> body;
  Substitute given;
  // What the rehearsal computed, in order, so that it is computed once.
  mutable std::vector<Tensor> computed = {};
};

// Builds a plan once: in a rehearsal, or after that in the model.
class Emitter {
 public:
  Emitter(const RuleScript& script, const WrittenPattern& pattern, const Match& m, const Plan& plan,
          GraphBuilder& builder, Rehearsal* rehearsal)
      : script_(script),
        pattern_(pattern),
        match_(m),
        plan_(plan),
        builder_(builder),
        rehearsal_(rehearsal) {}

  // Returns a value, or null, for each output of the match.
  Values Build() {
    const WrittenFunction& function = plan_.body->function;
    for (const std::string& name : function.inputs) AddInput(name);
    for (size_t i = 0; i < function.nodes.size(); ++i) {
      const WrittenNode& written = function.nodes[i];
      if (written.IsChain()) {
        RepeatChain(written);
      } else if (written.IsConstant()) {
        scope_[written.outputs[0]] = {
            builder_.Constant(WrittenConstant(AttributesOf(written)), written.outputs[0])};
      } else {
        AddNodes(written, plan_.body->operators[i]);
      }
      for (const std::string& name : written.outputs) {
        if (script_.computed.contains(name)) MakeConstant(name);
      }
    }
    Values results;
    for (const std::string& name : function.outputs) results.push_back(scope_.at(name).at(0));
    return results;
  }

 private:
  // A value of the model, or what stands for it in the rehearsal.
  Value* Import(Value* value, const std::string& name) {
    if (!value || !rehearsal_) return value;
    Value*& stand_in = stand_ins_[value];
    if (!stand_in) stand_in = rehearsal_->StandIn(*value, name);
    return stand_in;
  }

  void AddInput(const std::string& name) {
    const Substitute& given = plan_.given;
    if (given.numbers.contains(name)) return;
    Values& values = scope_[name];
    if (const auto constant = given.constants.find(name); constant != given.constants.end())
      return values.push_back(builder_.Constant(constant->second));
    for (Value* value : given.values.at(name)) values.push_back(Import(value, name));
    if (values.empty() && !IsListName(name)) values.push_back(nullptr);
  }

  Attributes AttributesOf(const WrittenNode& written) const {
    Attributes attributes = written.attributes;
    for (const auto& [name, bound_name] : written.references) {
      if (const auto& value = plan_.given.attributes.at(bound_name)) attributes.Set(name, *value);
    }
    return attributes;
  }

  // How many nodes it stands for.
  size_t CountNodes(const WrittenNode& written) const {
    if (!written.IsRepeated()) return 1;
    const std::string& first = *llvm::find_if(written.inputs, IsListName);
    for (const std::string& name : written.inputs) {
      if (IsListName(name) && scope_.at(name).size() != scope_.at(first).size())
        throw InvalidArgument("the lists '{}' and '{}' differ in length", first, name);
    }
    return scope_.at(first).size();
  }

  Values OperandsOf(const WrittenNode& written, size_t index) {
    Values operands;
    std::vector<std::pair<size_t, Tensor>> numbers;
    for (const std::string& name : written.inputs) {
      const auto found = scope_.find(name);
      if (name.empty() || found == scope_.end()) {
        if (!name.empty()) numbers.emplace_back(operands.size(), plan_.given.numbers.at(name));
        operands.push_back(nullptr);
      } else if (written.IsRepeated() && IsListName(name)) {
        operands.push_back(found->second[index]);
      } else {
        llvm::append_range(operands, found->second);
      }
    }
    const Values typed = operands;
    for (const auto& [position, number] : numbers) {
      const DType dtype = TypeOfNumber(number, builder_.model().ops().Find(written.id()), typed);
      operands[position] = builder_.Constant(number.Cast(dtype));
    }
    return operands;
  }

  void AddNodes(const WrittenNode& written, const WrittenOperator& op) {
    for (const std::string& name : written.outputs) scope_[name].clear();
    const std::vector<std::string>& outputs = plan_.body->function.outputs;
    for (size_t i = 0, count = CountNodes(written); i < count; ++i) {
      const Node& node =
          op.Emit(builder_, OperandsOf(written, i), AttributesOf(written), written.outputs.size());
      for (size_t k = 0; k < written.outputs.size(); ++k) {
        scope_[written.outputs[k]].push_back(node.output(k));
        const auto output = llvm::find(outputs, written.outputs[k]);
        if (output == outputs.end() || !Has(node, Trait::kOpaque)) continue;
        if (const Value* old = Replaced(script_, pattern_, match_, output - outputs.begin()))
          GraphBuilder::DeclareType(*node.output(k), old->type());
      }
    }
  }

  // Does to another value what a chain of the match did to its source.
  void RepeatChain(const WrittenNode& written) {
    const ChainVar chain = pattern_.chains.at(written.attributes.Find("of")->AsString());
    Value* value = OperandsOf(written, 0)[0];
    if (!value) throw InvalidArgument("'{}' is left out", written.inputs[0]);
    llvm::DenseMap<const Value*, Value*> repeated;
    for (const auto& [node, operand] : match_.StepsOf(chain)) {
      repeated[node->input(operand)] = value;
      Values operands;
      for (Value* input : node->inputs()) {
        Value* known = repeated.lookup(input);
        operands.push_back(known || !input ? known : Import(input, input->name()));
      }
      value = builder_.Clone(*node, operands).output();
    }
    scope_[written.outputs[0]] = {value};
  }

  void MakeConstant(const std::string& name) {
    for (Value*& value : scope_.at(name)) {
      if (!value) continue;
      if (rehearsal_) {
        plan_.computed.push_back(
            OrRefuse("computable", [&] { return Compute(*value, match_.evaluator()); }));
      }
      value = builder_.Constant(plan_.computed.at(constants_made_++),
                                llvm::StringRef(name).rtrim('.').str());
    }
  }

  const RuleScript& script_;
  const WrittenPattern& pattern_;
  const Match& match_;
  const Plan& plan_;
  GraphBuilder& builder_;
  Rehearsal* rehearsal_;
  // A name that is no list has one value, which is null if that operand is left out.
  std::map<std::string, Values> scope_;
  llvm::DenseMap<const Value*, Value*> stand_ins_;
  size_t constants_made_ = 0;
};

void CheckResult(const Value* old, const Value* fresh) {
  if (!old) return;
  if (!fresh) throw InvalidArgument("nothing would take the place of '{}'", old->name());
  if (!Compatible(old->type(), fresh->type())) {
    throw InvalidArgument("'{}' is {}, but the replacement gives {}", old->name(),
                          ToString(old->type()), ToString(fresh->type()));
  }
}

// `results` as the driver takes them: one for each result of the root, and then the others.
Values InDriverOrder(const RuleScript& script, const Values& results) {
  const std::vector<std::string>& names = script.root().outputs;
  Values ordered(names.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const auto name = llvm::find(names, script.match.outputs[i]);
    (name == names.end() ? ordered.emplace_back() : ordered[name - names.begin()]) = results[i];
  }
  return ordered;
}

void ImportDomains(const RuleScript& script, const WrittenFunction& function, Model& model) {
  for (const WrittenNode& node : function.nodes) {
    if (!IsForeign(node.domain)) continue;
    const auto version = script.opsets.find(node.domain);
    model.info().opsets.emplace(node.domain, version == script.opsets.end() ? 1 : version->second);
  }
}

}  // namespace

void AddReplacement(const std::shared_ptr<const RuleScript>& script,
                    const std::shared_ptr<const WrittenPattern>& pattern, const Model& model,
                    OpRegistry& ops, Rule& rule) {
  const auto written = std::make_shared<const Body>(script->replace, model);
  const Derived<Plan> plan = rule.Derive([=, &ops](const Match& m) -> Plan {
    Bindings bindings = pattern->Bind(m);
    if (!script->functions.replacement) {
      return {written,
              {.values = std::move(bindings.values), .attributes = std::move(bindings.attributes)}};
    }
    Substitute given = script->functions.replacement(bindings);
    WrittenFunction function = script->ParseReplacement(given.text, ops);
    DefineOperatorsOf(function, ops);
    return {std::make_shared<const Body>(std::move(function), m.model()), std::move(given)};
  });

  std::vector<std::string> conditions = {"well_typed", "target_can_write"};
  if (!script->computed.empty()) conditions.insert(conditions.begin() + 1, "computable");
  rule.Rehearse(conditions, [=](const Match& m, Rehearsal& rehearsal) {
    Emitter emitter(*script, *pattern, m, m[plan], rehearsal.builder(), &rehearsal);
    const Values results = OrRefuse("well_typed", [&] {
      Values built = emitter.Build();
      for (size_t i = 0; i < built.size(); ++i)
        CheckResult(Replaced(*script, *pattern, m, i), built[i]);
      return built;
    });
    CheckWritable(m, rehearsal.model().graph(), results);
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    ImportDomains(*script, m[plan].body->function, rw.model());
    return InDriverOrder(*script, Emitter(*script, *pattern, m, m[plan], rw, nullptr).Build());
  });
}

}  // namespace tenon
