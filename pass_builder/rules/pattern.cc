#include "pass_builder/rules/pattern.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "pass_builder/rules/names.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// A node of the pattern. `written` lives as long as the script does.
struct PatternNode {
  const WrittenNode* written;
  Var var;
  // Empty for a Constant or a Chain.
  std::optional<WrittenOperator> op = {};
};

// Some defaults depend on the operands, so that no schema gives them, and exporters write them out.
bool IsImplied(const Node& node, const std::string& name, const Attribute& value) {
  if (!node.op().domain.empty()) return false;
  if (name == "num_outputs" || (name == "kernel_shape" && node.op().name.find("Conv") != name.npos))
    return true;
  if (value.kind() != Attribute::Kind::kInts) return false;
  const Ints& list = value.AsInts();
  const auto all_are = [&](int64_t number) {
    return std::all_of(list.begin(), list.end(), [&](int64_t item) { return item == number; });
  };
  if (name == "strides" || name == "dilations") return all_are(1);
  if (name == "pads" || name == "output_padding") return all_are(0);
  return name == "perm" && std::is_sorted(list.rbegin(), list.rend());
}

std::string Shown(const std::optional<Attribute>& value) {
  return value ? ToString(*value) : "unset";
}

// Compares the nodes of one match with the nodes as written, and binds attributes.
class Binder {
 public:
  void AddNode(const PatternNode& pattern, const Node& node) {
    WrittenForm form;
    if (Verdict verdict = pattern.op->Spell(node, form); !verdict)
      return Refuse(bound_.attributes, verdict.reason());
    const WrittenNode& written = *pattern.written;
    const bool has_run = written.ReadsList() && !written.IsRepeated();
    for (size_t i = 0; i < form.operands.size() && !has_run; ++i) {
      if (form.operands[i] && (i >= written.inputs.size() || written.inputs[i].empty())) {
        Refuse(bound_.operands,
               Format("{} has operand {}, which the pattern leaves out", Describe(node), i));
      }
    }
    CompareAttributes(written, form, node);
  }

  // `c = Constant<value_float: float = @a>()` takes any constant that the attribute can hold.
  void AddConstant(const WrittenNode& written, const Value& value) {
    for (const auto& [kind, name] : written.references) {
      const Tensor* tensor = value.constant();
      std::optional<Attribute> held;
      if (tensor && kind == "value") held = *tensor;
      if (tensor && IsInteger(tensor->dtype())) {
        if (kind == "value_int" && tensor->size() == 1) held = tensor->IntAt(0);
        if (kind == "value_ints" && tensor->rank() == 1) held = tensor->ToInts();
      }
      if (tensor && IsFloat(tensor->dtype()) && kind == "value_float" && tensor->size() == 1)
        held = tensor->DoubleAt(0);
      if (!held) {
        Refuse(bound_.attributes, Format("{} is not a Constant's {}", Describe(value), kind));
      }
      Bind(name, held, Describe(value));
    }
  }

  BoundAttributes Take() { return std::move(bound_); }

 private:
  static void Refuse(Verdict& verdict, std::string reason) {
    if (verdict) verdict = Verdict::No(std::move(reason));
  }

  void CompareAttributes(const WrittenNode& written, const WrittenForm& form, const Node& node) {
    const Attributes all = form.defaults.With(form.attributes);
    const auto actual = [&](const std::string& name) {
      return all.Find(name) ? std::optional(*all.Find(name)) : std::nullopt;
    };
    for (const auto& [name, expected] : written.attributes) {
      if (actual(name) ? *actual(name) == expected
                       : IsImplied(node, name, expected) && name != "kernel_shape")
        continue;
      Refuse(bound_.attributes, Format("{} of {} is {}, not {}", name, Describe(node),
                                       Shown(actual(name)), ToString(expected)));
    }
    for (const auto& [name, bound_name] : written.references)
      Bind(bound_name, actual(name), Format("{} of {}", name, Describe(node)));
    for (const auto& [name, value] : form.attributes) {
      const Attribute* usual = form.defaults.Find(name);
      if (written.attributes.Find(name) || written.references.contains(name) ||
          name.starts_with("__") || (usual ? *usual == value : IsImplied(node, name, value))) {
        continue;
      }
      Refuse(bound_.attributes, Format("{} of {} is {}, which the pattern does not mention", name,
                                       Describe(node), ToString(value)));
    }
  }

  void Bind(const std::string& name, const std::optional<Attribute>& value,
            const std::string& what) {
    const auto [earlier, is_new] = bound_.values.emplace(name, value);
    if (is_new || earlier->second == value) return;
    Refuse(bound_.attributes,
           Format("{} is {}, but @{} is {}", what, Shown(value), name, Shown(earlier->second)));
  }

  BoundAttributes bound_;
};

// Element types may differ, and so may the ranks of single numbers.
Verdict IsConstantOf(const Value* value, const std::string& name, const Tensor& expected) {
  if (!value) return expected.size() == 0 ? Verdict(true) : Verdict::No(name + " is left out");
  const Tensor* actual = value->constant();
  if (!actual) return Verdict::No(Format("{} is {}", name, Describe(*value)));
  if (actual->shape() == expected.shape() || (actual->size() == 1 && expected.size() == 1)) {
    const bool integers = IsInteger(actual->dtype()) && IsInteger(expected.dtype());
    const bool numbers = IsComputable(actual->dtype()) && IsComputable(expected.dtype());
    if (integers  ? actual->ToInts() == expected.ToInts()
        : numbers ? HoldsNumbers(*actual, expected.ToDoubles()) ||
                        HoldsNumbers(expected, actual->ToDoubles())
                  : *actual == expected) {
      return true;
    }
  }
  return Verdict::No(Format("{} is {}, not {}", name, ToString(*actual), ToString(expected)));
}

class PatternBuilder {
 public:
  PatternBuilder(std::shared_ptr<const RuleScript> script, const Model& model, Rule& rule)
      : script_(std::move(script)), model_(model), rule_(rule) {}

  WrittenPattern Build() {
    for (const WrittenNode& node : script_->match.nodes) {
      if (node.IsChain()) {
        AddChain(node);
      } else if (!node.IsConstant()) {
        AddNode(node);
      }
    }
    for (const PatternNode& node : nodes_) {
      pattern_.nodes.push_back(node.var);
      if (node.written == &script_->root())
        pattern_.values[node.written->outputs[0]] = rule_.Root(node.var);
    }
    for (const std::string& output : script_->match.outputs) {
      if (!llvm::is_contained(script_->root().outputs, output))
        rule_.Result(Operand(output, /*may_be_absent=*/false));
    }
    RequireNames();
    for (const WrittenNode& node : script_->match.nodes) {
      if (node.IsConstant()) nodes_.push_back({&node, pattern_.values.at(node.outputs[0])});
    }
    RequireForms();
    RequireConstants();
    RequireOtherResultsUnused();
    return std::move(pattern_);
  }

 private:
  Var Operand(const std::string& name, bool may_be_absent) {
    if (name.empty()) return rule_.OptionalValue("");
    if (const auto known = pattern_.values.find(name); known != pattern_.values.end())
      return known->second;
    if (const auto result = pattern_.results.find(name); result != pattern_.results.end()) {
      const auto [node, index] = result->second;
      if (IsListName(name)) return pattern_.values[name] = rule_.Outputs(name, node);
      return pattern_.values[name] = index == 0 ? Var(node) : rule_.Output(node, index);
    }
    if (IsListName(name)) return pattern_.values[name] = rule_.List(name);
    const bool optional = may_be_absent || script_->optional.contains(name);
    return pattern_.values[name] = optional ? rule_.OptionalValue(name) : rule_.Value(name);
  }

  void AddNode(const WrittenNode& written) {
    const WrittenOperator op(written, model_);
    std::vector<Var> operands;
    for (size_t i = 0; i < written.inputs.size(); ++i) {
      while (operands.size() < op.OperandPosition(i)) operands.push_back(Operand("", true));
      operands.push_back(Operand(written.inputs[i], op.DropsWhenEmpty(i)));
    }
    // An optional operand too many is a near miss, and old attributes are operands in the IR.
    if (!op.has_variadic_operands()) operands.push_back(rule_.Rest());
    const std::string& first = written.outputs[0];
    Var var;
    if (written.IsRepeated()) {
      const ListVar each = rule_.Each(first, op.ids(), std::move(operands));
      var = pattern_.values[first] = IsShared(written) ? rule_.Shared(each) : each;
    } else {
      const NodeVar node = rule_.Node(op.ids(), std::move(operands));
      var = IsShared(written) ? rule_.Shared(node) : node;
      for (size_t i = 0; i < written.outputs.size(); ++i)
        pattern_.results[written.outputs[i]] = {node, i};
    }
    const bool exact = op.has_variadic_results() && (written.IsRepeated() || !IsListName(first));
    rule_.Where([var, exact, count = written.outputs.size()](const Match& m) {
      return llvm::all_of(m.NodesOf(var), [&](const Node* node) {
        return node->bodies().empty() && (!exact || node->outputs().size() == count);
      });
    });
    nodes_.push_back({&written, var, op});
  }

  void AddChain(const WrittenNode& written) {
    const std::string& name = written.outputs[0];
    const Var source = Operand(written.inputs[0], /*may_be_absent=*/false);
    const ChainVar chain = rule_.Chain(name, source, ReadChain(written));
    pattern_.values[name] = pattern_.chains[name] = IsShared(written) ? rule_.Shared(chain) : chain;
    nodes_.push_back({&written, chain});
  }

  bool IsShared(const WrittenNode& written) const {
    return llvm::any_of(written.outputs,
                        [&](const std::string& name) { return script_->shared.contains(name); });
  }

  void RequireNames() {
    std::vector<Condition> named;
    for (const PatternNode& node : nodes_) {
      if (!node.written->label.empty()) named.push_back(IsNamed(node.var, node.written->label));
    }
    if (!named.empty()) rule_.Require("node_names", AllOf(std::move(named)));
    if (const std::optional<JsonReader> scope = script_->json.Find("scope"))
      rule_.Require("scope", IsInScope(pattern_.nodes, *scope));
  }

  void RequireForms() {
    const auto bound = rule_.Derive([script = script_, nodes = nodes_](const Match& m) {
      Binder binder;
      for (const PatternNode& node : nodes) {
        if (node.op) {
          for (const Node* matched : m.NodesOf(node.var)) binder.AddNode(node, *matched);
        } else if (m.Has(node.var)) {
          binder.AddConstant(*node.written, *m[node.var]);
        }
      }
      return binder.Take();
    });
    pattern_.bound = bound;
    rule_.Require("operands", [bound](const Match& m) { return m[bound].operands; });
    rule_.Require("attributes", [bound](const Match& m) { return m[bound].attributes; });
  }

  void RequireConstants() {
    std::vector<Condition> conditions;
    for (const PatternNode& node : nodes_) {
      if (!node.written->IsConstant() || !node.written->references.empty()) continue;
      conditions.emplace_back(
          [var = node.var, expected = WrittenConstant(node.written->attributes)](const Match& m) {
            return IsConstantOf(m[var], m.Name(var), expected);
          });
    }
    if (!conditions.empty()) rule_.Require("constants", AllOf(std::move(conditions)));
  }

  void RequireOtherResultsUnused() {
    rule_.Require("other_results_unused", [script = script_](const Match& m) -> Verdict {
      const std::vector<std::string>& names = script->root().outputs;
      const std::vector<std::string>& replaced = script->match.outputs;
      for (const Value* result : m.root().outputs()) {
        const bool is_replaced =
            result->index() < names.size() &&
            std::find(replaced.begin(), replaced.end(), names[result->index()]) != replaced.end();
        if (!is_replaced && result->use_count() > 0)
          return Verdict::No(Format("{}, is read", Describe(*result)));
      }
      return true;
    });
  }

  std::shared_ptr<const RuleScript> script_;
  const Model& model_;
  Rule& rule_;
  WrittenPattern pattern_;
  std::vector<PatternNode> nodes_;
};

}  // namespace

Bindings WrittenPattern::Bind(const Match& m) const {
  Bindings bindings = {.model = &m.model(), .attributes = m[bound].values};
  for (const auto& [name, var] : values) llvm::append_range(bindings.values[name], m.ValuesOf(var));
  for (const auto& [name, result] : results) {
    if (Value* value = m.node(result.first).output(result.second))
      bindings.values.try_emplace(name, Values{value});
  }
  return bindings;
}

std::shared_ptr<const WrittenPattern> AddPattern(const std::shared_ptr<const RuleScript>& script,
                                                 const Model& model, Rule& rule) {
  return std::make_shared<const WrittenPattern>(PatternBuilder(script, model, rule).Build());
}

bool HoldsNumbers(const Tensor& actual, const std::vector<double>& expected) {
  if (!IsComputable(actual.dtype()) || static_cast<size_t>(actual.size()) != expected.size())
    return false;
  return actual.ToDoubles() ==
         (IsFloat(actual.dtype())
              ? Tensor::FromDoubles(actual.dtype(), actual.shape(), expected).ToDoubles()
              : expected);
}

}  // namespace tenon
