#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/graph.h"
#include "support/type_map.h"

namespace tenon {

class GraphBuilder;
class TypeContext;

// Facts about an operator that passes and backends may rely on.
enum class Trait : std::uint8_t {
  // Two operands that may be swapped.
  kCommutative,
  // One result, each element of which depends only on the broadcast operands' at its position.
  kElementwise,
  // The result has operand 0's elements in their row-major order: Reshape, Squeeze, Identity.
  kReshapes,
  // Results depend only on operand 0's shape, not on its elements.
  kReadsShapeOnly,
  // Results may differ from run to run, so it is never folded or merged.
  kRandom,
  // It tells a runtime what to quantise, so it is never folded or merged.
  kQuantization,
  // A function that the model itself defines. Its decomposition is its body.
  kLocalFunction,
  // Its meaning is unknown. It is never folded, merged or run, and its types are as declared.
  kOpaque,
};

inline constexpr size_t kVariadic = std::numeric_limits<size_t>::max();

// All that tenon knows of an operator, apart from its kernels:
//
//   ops.Add("LeakyRelu").Since(6).Inputs(1).Attr("alpha", 0.01).With(Trait::kElementwise)
//       .Types(SameAsInput);
class OpDef : public Operator {
 public:
  struct AttrSpec {
    std::string name;
    Attribute::Kind kind;
    bool required;
  };
  struct Count {
    size_t min = 1;
    size_t max = 1;
  };

  // Throws InvalidArgument for a node that is malformed whatever its operands' types. Unlike a type
  // rule's, its refusal also holds in a nested graph that never runs, so passes may rely on it.
  using FormRule = std::function<void(const Node&)>;
  // Sets the results' types from the operands'. It serves three callers: the builder, on symbolic
  // sizes; the runtime, on bound ones; and the evaluator, on constants. It throws InvalidArgument
  // for operands that are provably wrong, and leaves unknown what it cannot work out.
  using TypeRule = std::function<void(TypeContext&)>;
  // Gives the types of a nested graph's inputs. It is first called with `typed` false. The graph
  // is then typed and the rule called again, until its answer settles.
  using BodyRule = std::function<std::vector<Type>(TypeContext&, const Graph& body, bool typed)>;
  // Builds a node's results, from its inputs, out of simpler operators. Throws Unimplemented if it
  // cannot do so for this node.
  using Decomposition = std::function<Values(GraphBuilder&, const Node&)>;
  // Whether the standard and ONNX Runtime contradict each other on this node. If so, it erases from
  // `result`, the type of the first result, whatever the two do not agree on.
  using DisputeRule = std::function<bool(const Node&, Type& result)>;

  // `qualified_name` is "Name" or "domain.Name", and may end in "@version".
  explicit OpDef(std::string_view qualified_name);

  // The first version of its domain's operator set that has it.
  OpDef& Since(int64_t version);
  // The first `min` operands are required, and up to `max` may be given.
  OpDef& Inputs(size_t min, size_t max);
  OpDef& Inputs(size_t count) { return Inputs(count, count); }
  OpDef& Outputs(size_t min, size_t max);
  OpDef& Outputs(size_t count) { return Outputs(count, count); }
  OpDef& Attr(std::string name, Attribute default_value);
  OpDef& OptionalAttr(std::string name, Attribute::Kind kind);
  OpDef& RequiredAttr(std::string name, Attribute::Kind kind);
  OpDef& With(Trait trait);
  OpDef& Form(FormRule rule);
  OpDef& Types(TypeRule rule);
  OpDef& BodyTypes(BodyRule rule);
  OpDef& Decomposes(Decomposition decomposition);
  OpDef& Disputes(DisputeRule rule);
  // One sentence, for operators that the ONNX standard does not describe.
  OpDef& Doc(std::string text);
  // An interface is a struct that answers one question about the operator, such as the range of its
  // results. Passes and backends ask for it by type, and never test the operator's name.
  template <typename Interface>
  OpDef& Implements(Interface interface) {
    interfaces_.Set(std::move(interface));
    return *this;
  }

  int64_t since() const { return since_; }
  Count input_count() const { return inputs_; }
  Count output_count() const { return outputs_; }
  const std::vector<AttrSpec>& attribute_specs() const { return attribute_specs_; }
  bool Has(Trait trait) const { return (traits_ >> static_cast<unsigned>(trait) & 1U) != 0; }
  const FormRule& form_rule() const { return form_rule_; }
  const TypeRule& type_rule() const { return type_rule_; }
  const BodyRule& body_rule() const { return body_rule_; }
  const Decomposition& decomposition() const { return decomposition_; }
  const DisputeRule& dispute_rule() const { return dispute_rule_; }
  const std::string& doc() const { return doc_; }
  // Null unless it implements that interface.
  template <typename Interface>
  const Interface* Find() const {
    return interfaces_.Find<Interface>();
  }

 private:
  int64_t since_ = 1;
  Count inputs_;
  Count outputs_;
  uint32_t traits_ = 0;
  std::vector<AttrSpec> attribute_specs_;
  FormRule form_rule_;
  TypeRule type_rule_;
  BodyRule body_rule_;
  Decomposition decomposition_;
  DisputeRule dispute_rule_;
  std::string doc_;
  TypeMap interfaces_;
};

// A graph's `returns()` node has an opaque definition.
const OpDef& Def(const Node& node);

inline bool Has(const Node& node, Trait trait) { return Def(node).Has(trait); }

// Whether equal operands always give equal results: nothing in it is random or opaque.
bool IsDeterministic(const Node& node);

// Whether the standard and ONNX Runtime give different results for the node. It runs as in ONNX
// Runtime, but is neither folded nor matched by a rule, so that a written model behaves as its
// source did in every runtime.
bool IsDisputed(const Node& node);

}  // namespace tenon
