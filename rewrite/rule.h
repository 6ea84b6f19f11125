// The rule language: a pattern, named conditions, and a replacement.
//
//   Rule rule("relu_of_relu", Numerics::kExact);
//   const NodeVar inner = rule.Shared(rule.Node("Relu", {rule.Value("x")}));
//   rule.Root("Relu", {inner});
//   rule.Replace([=](const Match& m, Rewriter&) { return m[inner]; });
//
// Conditions see a const graph and are tried in order; the first to fail is the "why not" remark.
// Once they all hold, the replacement cannot refuse.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "facts/facts.h"
#include "rewrite/rehearsal.h"
#include "rewrite/rewriter.h"
#include "rewrite/target.h"
#include "support/verdict.h"

namespace tenon {

class Evaluator;
class Match;
class Rule;

enum class Numerics : std::uint8_t {
  kExact,         // The same values.
  kReassociates,  // The same algebra; rounding may differ. Refused where that would be magnified.
  kApproximate,   // Another formula. In no default list.
};

std::string_view ToString(Numerics numerics);

// A place in a pattern, to which a match binds a value. A Var used twice binds one value.
struct Var {
  size_t index = 0;
};

// A Var that binds a node's result, and so the node too.
struct NodeVar : Var {};

// A Var that binds any number of values. Among a node's operands it stands for a run of them.
struct ListVar : Var {};

// A Var that binds the value at the end of a chain of nodes, and so its steps too.
struct ChainVar : Var {};

// Something worked out from a match on first use, and then shared by conditions and replacement.
template <typename T>
struct Derived {
  size_t index = 0;
};

// The operators that a pattern node accepts: "Relu", or {"Relu", "Sigmoid"}.
struct OpNames {
  // NOLINTBEGIN(google-explicit-constructor)
  OpNames(const char* op);
  OpNames(std::string_view op);
  OpNames(std::initializer_list<const char*> ops);
  OpNames(std::vector<std::string> ops);
  OpNames(Trait trait);  // Every operator that has it.
  // NOLINTEND(google-explicit-constructor)
  static OpNames Any();

  bool Accepts(const Operator& op) const;

  std::vector<std::string> ids;
  std::vector<Trait> traits;
  bool accepts_any = false;
};

// The nodes that a chain may be made of.
struct ChainSpec {
  OpNames ops;
  size_t least = 0;
  size_t most = 8;
  // The operands through which the chain may enter such a node. If it is empty, that is the first,
  // or either of two that commute.
  std::function<std::vector<size_t>(const Node&)> entrances = {};
};

struct ChainStep {
  Node* node;
  // The one that comes from the step before.
  size_t operand;
};

using Condition = std::function<Verdict(const Match&)>;

// One way in which a rule's pattern lies on the graph.
class Match {
 public:
  Match(const Rule& rule, Node& root, const Target& target, const Evaluator& evaluator,
        Facts& facts);
  Match(const Match&) = delete;
  Match& operator=(const Match&) = delete;
  ~Match();

  // Null for an optional operand that is left out, and in an alternative that was not taken.
  Value* operator[](Var var) const { return bindings_[var.index]; }
  std::span<Value* const> operator[](ListVar list) const { return ValuesOf(list); }
  bool Has(Var var) const { return bindings_[var.index] != nullptr; }
  // The producer of a bound Var's value.
  Node& node(Var var) const;
  Node& root() const { return root_; }
  // All that a Var binds: the values of a list, one value, or none.
  std::span<Value* const> ValuesOf(Var var) const;
  // The nodes that a Var binds, if it comes from Node, Each or Chain.
  std::vector<Node*> NodesOf(Var var) const;
  // From the chain's source to its end.
  const std::vector<ChainStep>& StepsOf(ChainVar chain) const;
  template <typename T>
  const T& operator[](Derived<T> derived) const {
    return *static_cast<const T*>(Derive(derived.index));
  }

  // These require that the Var is bound to a constant.
  const Tensor& Constant(Var var) const;
  std::vector<double> Doubles(Var var) const { return Constant(var).ToDoubles(); }
  Ints Numbers(Var var) const { return Constant(var).ToInts(); }

  // The name that the pattern gave a Var, for a refusal's reason.
  const std::string& Name(Var var) const;
  const Model& model() const { return root_.graph().model(); }
  const Target& target() const { return target_; }
  const Evaluator& evaluator() const { return evaluator_; }
  // See facts/facts.h.
  template <typename Fact>
  const Fact& Get() const {
    return facts_.Get<Fact>();
  }
  Verdict CanWrite(std::string_view op, DType dtype, const Attributes& attributes = {}) const {
    return target_.CanWrite(model(), op, dtype, attributes);
  }

 private:
  friend class Matcher;
  const void* Derive(size_t index) const;

  const Rule& rule_;
  Node& root_;
  const Target& target_;
  const Evaluator& evaluator_;
  Facts& facts_;
  Values bindings_;
  mutable std::vector<std::shared_ptr<const void>> derived_;
};

class Rule {
 public:
  // What takes the place of the root's results: one value, a list, or all of a node's.
  struct Results {
    // NOLINTBEGIN(google-explicit-constructor)
    Results(tenon::Value* value) : values{value} {}
    Results(Values list) : values(std::move(list)) {}
    Results(const tenon::Node& node) : values(node.outputs()) {}
    // NOLINTEND(google-explicit-constructor)
    Values values;
  };
  using Replacement = std::function<Results(const Match&, Rewriter&)>;
  struct NamedCondition {
    std::string name;
    Condition holds;
  };

  // The driver's own condition, tried after the rule's: no node inside the match, other than the
  // root and those marked Shared, has a reader outside it.
  static constexpr std::string_view kNoOutsideUse = "no_outside_use";
  // Its next, for a rule with a Result: nothing that the match reads depends on what it replaces.
  static constexpr std::string_view kNoCycle = "no_cycle";
  // Reported where a pattern could lie on a node in too many ways to try them all.
  static constexpr std::string_view kSearchLimit = "search_limit";
  // The driver's last condition, for a rule that reassociates: the root's result reaches nothing
  // that would magnify a change in its last bits, such as a Floor or a comparison.
  static constexpr std::string_view kNotMagnified = "not_magnified";

  Rule(std::string name, Numerics numerics);
  Rule(const Rule& other);
  Rule(Rule&& other) noexcept;
  Rule& operator=(const Rule& other);
  Rule& operator=(Rule&& other) noexcept;
  ~Rule();

  // Any value.
  Var Value(std::string name);
  // Any value, or an operand that is left out.
  Var OptionalValue(std::string name);
  // Last in a list of operands: any further ones, which the rule reads from the node itself.
  Var Rest();
  // The first result of such a node. The operands of a commutative one match in either order.
  NodeVar Node(OpNames ops, std::vector<Var> operands);
  // The node that is replaced. A rule may have several, as alternatives.
  NodeVar Root(OpNames ops, std::vector<Var> operands);
  // Makes a root of each node that `var` can stand for.
  Var Root(Var var);
  // Another result of `node`.
  Var Output(NodeVar node, size_t index);
  // Whichever alternative matches and passes the conditions, tried in order.
  Var AnyOf(std::vector<Var> alternatives);
  // Lets `node` have readers outside the match, for which it then stays.
  NodeVar Shared(NodeVar node);
  ListVar Shared(ListVar each);
  ChainVar Shared(ChainVar chain);

  // Any run of operands, even an empty one. A node may have several.
  ListVar List(std::string name);
  // The first results of one or more such nodes. An operand that is a list gives each of them one
  // of its values; any other is common to them all.
  ListVar Each(std::string name, OpNames ops, std::vector<Var> operands);
  // All the results of `node`, in order.
  ListVar Outputs(std::string name, NodeVar node);
  // What a chain of nodes makes of `source`. Longer chains are tried first. Where a single step of
  // another kind is all that lies in the way, the condition "<name>_steps" names it.
  ChainVar Chain(std::string name, Var source, ChainSpec spec);
  // Replaces this value too. Its node may feed the root, or lie beside it and share a Var with the
  // rest of the pattern. The replacement gives such values last, in the order of these calls, and
  // reads no inner value that is not Shared.
  Var Result(Var var);

  template <typename F, typename T = std::invoke_result_t<F, const Match&>>
  Derived<T> Derive(F compute) {
    return {AddDerivation([compute](const Match& match) -> std::shared_ptr<const void> {
      return std::shared_ptr<const T>(new T(compute(match)));
    })};
  }

  // Part of the pattern: where this fails the graph is simply something else, and there is no
  // remark. Tried before the conditions.
  void Where(Condition guard);
  void Require(std::string name, Condition condition);
  // Conditions that show only while the replacement is built. `trial` builds it on a scratch
  // graph, and throws a Refusal if one fails. A name that is not listed counts as the last.
  void Rehearse(const std::vector<std::string>& conditions,
                std::function<void(const Match&, Rehearsal&)> trial);
  void Replace(Replacement replacement);
  // Drops the condition kNotMagnified, for a rule that has to apply wherever it matches.
  void IgnoreMagnifiers();
  // Lets the pattern match a node on whose meaning ONNX Runtime and the specification differ.
  void MatchDisputed();

  const std::string& name() const;
  Numerics numerics() const;
  // Names of all that can refuse a match, in the order tried.
  std::vector<std::string> ConditionNames() const;

  struct Definition;
  const Definition& definition() const { return *definition_; }

 private:
  size_t AddDerivation(std::function<std::shared_ptr<const void>(const Match&)> compute);

  std::unique_ptr<Definition> definition_;
};

using Rules = std::vector<Rule>;

}  // namespace tenon
