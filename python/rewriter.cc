#include "python/rewriter.h"

#include <llvm/ADT/ScopeExit.h>

#include "ir/walk.h"
#include "ops/op_registry.h"
#include "ops/verifier.h"

namespace tenon::python {
namespace {

using Operands = std::vector<std::optional<ValueHandle>>;
using Replacement = std::variant<ValueHandle, Operands>;

template <typename T>
T& Own(const RewriterHandle& self, const Handle<T>& part) {
  if (part.scope() != self.scope())
    throw InvalidArgument("{} belongs to another graph", Describe(*part));
  return *part;
}

Node& Live(const RewriterHandle& self, const NodeHandle& handle) {
  Node& node = Own(self, handle);
  // A node in a nested graph goes with the node that holds it.
  for (const Node* outer = &node; outer; outer = outer->graph().parent()) {
    if (outer->erased()) throw PreconditionNotMet("{} has been erased", Describe(node));
  }
  return node;
}

Values Live(const RewriterHandle& self, const Operands& operands) {
  Values values;
  for (const std::optional<ValueHandle>& operand : operands) {
    Value* value = values.emplace_back(operand ? &Own(self, *operand) : nullptr);
    if (!value || value->constant()) continue;
    if (!value->graph()) throw PreconditionNotMet("constant '{}' has been erased", value->name());
    if (Node* holder = value->producer() ? value->producer() : value->graph()->parent())
      Live(self, self.To(*holder));
  }
  return values;
}

// Python does not tell 1 from 1.0 as ONNX does, so the operator's definition has the last word.
Attribute ToAttribute(const OpDef& op, const std::string& name, nb::handle value) {
  using Kind = Attribute::Kind;
  for (const OpDef::AttrSpec& spec : op.attribute_specs()) {
    if (spec.name != name) continue;
    try {
      switch (spec.kind) {
        case Kind::kInt:
          return nb::cast<int64_t>(value);
        case Kind::kFloat:
          return nb::cast<double>(value);
        case Kind::kString:
          return nb::cast<std::string>(value);
        case Kind::kInts:
          return nb::cast<Ints>(value);
        case Kind::kFloats:
          return nb::cast<std::vector<float>>(value);
        case Kind::kStrings:
          return nb::cast<std::vector<std::string>>(value);
        case Kind::kTensor:
          return ToTensor(value).Copy();
        case Kind::kOpaque:
          return OpaqueAttribute{nb::cast<std::string>(value)};
      }
    } catch (const nb::cast_error&) {
      throw InvalidArgument("attribute '{}' of {} takes {}", name, op.id, ToString(spec.kind));
    }
  }
  throw InvalidArgument("{} has no attribute '{}'", op.id, name);
}

NodeHandle EmitNode(const RewriterHandle& self, const std::string& op, const Operands& inputs,
                    size_t outputs, const nb::kwargs& given) {
  const OpDef& definition = self->model().ops().Get(op);
  Attributes attributes;
  for (const auto [key, value] : given) {
    const auto name = nb::cast<std::string>(key);
    attributes.Set(name, ToAttribute(definition, name, value));
  }
  return self.To(self->rewriter().EmitNode(op, Live(self, inputs), std::move(attributes), outputs));
}

bool Replace(const RewriterHandle& self, const NodeHandle& handle,
             const std::function<Replacement()>& build) {
  Node& node = Live(self, handle);
  return self->rewriter().Replace(node, [&] {
    const Replacement built = build();
    const Values values =
        Live(self, built.index() == 0 ? Operands{std::get<0>(built)} : std::get<1>(built));
    for (const Value* value : values) {
      if (value && value->producer() != &node && !IsAvailableAt(*value, node)) {
        throw InvalidArgument("{} comes after {}, which it is to replace", Describe(*value),
                              Describe(node));
      }
    }
    return values;
  });
}

}  // namespace

PassDef MakePass(const std::string& name, const std::string& purpose, PassFunction function) {
  return PassDef(name, purpose)
      .Runs(Numerics::kReassociates, {}, [function = std::move(function)](PassContext& context) {
        const auto scope = std::make_shared<Scope>(
            std::shared_ptr<const Model>(std::shared_ptr<void>(), &context.model()));
        const llvm::scope_exit close([&] { scope->open = false; });
        function({scope, context.model().graph()}, {scope, context});
        // So that a fault is laid at this pass's door, and the next can trust its graph.
        context.rewriter().Finish();
        Verify(context.model());
      });
}

void BindRewriter(nb::module_& module) {
  nb::class_<RewriterHandle>(module, "Rewriter", "The one way to change a graph, given to a pass.")
      .def("replace", Replace, "node"_a, "build"_a,
           "One rewrite: what `build` returns takes the place of the node's results, and what is "
           "left unused is erased.")
      .def(
          "emit",
          [](const RewriterHandle& self, const std::string& op, const Operands& inputs,
             const nb::kwargs& attributes) {
            return self.To(*EmitNode(self, op, inputs, 1, attributes)->output());
          },
          "op"_a, "inputs"_a, "attributes"_a,
          "Inside `build`: adds a node, and returns its result.")
      .def("emit_node", EmitNode, "op"_a, "inputs"_a, "outputs"_a, "attributes"_a,
           "The same, for a node with several results.")
      .def(
          "constant",
          [](const RewriterHandle& self, const Array& array) {
            return self.To(*self->rewriter().Constant(ToTensor(array).Copy()));
          },
          "array"_a, "Inside `build`: adds a constant.")
      .def(
          "require",
          [](const RewriterHandle& self, const NodeHandle& node, const std::string& condition,
             bool holds, const std::string& detail) {
            return self->Require(Live(self, node), condition,
                                 holds ? Verdict(true) : Verdict::No(detail));
          },
          "node"_a, "condition"_a, "holds"_a, "detail"_a = "",
          "Returns `holds`. If it is false, `explain` gives that as why the pass missed the node.");
}

}  // namespace tenon::python
