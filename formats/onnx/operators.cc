#include "formats/onnx/operators.h"

#include <algorithm>
#include <map>
#include <utility>

#include "formats/onnx/graph_reader.h"
#include "formats/onnx/held_over.h"
#include "formats/onnx/retired.h"
#include "formats/onnx/same_padding.h"
#include "formats/onnx/standard.h"
#include "formats/onnx/upgrade.h"
#include "support/make_error.h"

namespace tenon::onnx_format {
namespace {

constexpr int kMaxCallDepth = 100;
// Typing a call expands it, so a function that expands to more nodes than this stays opaque.
// The other calls in a model may add as many in all.
constexpr size_t kMaxExpandedNodes = 250'000;
// Calls of a function this small grow a model only in proportion to its size, and are not counted.
constexpr size_t kSmallFunctionNodes = 32;

// "domain.Name:overload", with the separators escaped inside the name.
std::string OperatorId(std::string_view domain, std::string_view name, std::string_view overload) {
  std::string id = domain.empty() ? "" : Format("{}.", domain);
  for (const char c : name) {
    const bool plain = c != '.' && c != ':' && c != '@' && c != '%';
    id += plain ? std::string(1, c) : Format("%{:X}", static_cast<int>(c));
  }
  return overload.empty() ? id : Format("{}:{}", id, overload);
}

std::string OperatorId(const NodeProto& node) {
  return OperatorId(node.domain, node.op_type, node.overload);
}

// The decomposition of a model's function. It is a class so that FunctionOf can recognise it.
struct Inliner {
  Values operator()(GraphBuilder& builder, const Node& call) const {
    if (too_large) {
      throw Unimplemented("function '{}' expands to more than {} nodes", call.op().id,
                          kMaxExpandedNodes);
    }
    return InlineFunction(builder, *function, call, call.inputs());
  }

  std::shared_ptr<const Function> function;
  bool too_large;
};

class Definer {
 public:
  Definer(ModelProto& model, const std::string& path, std::shared_ptr<const OpRegistry> base)
      : ops_(std::make_shared<OpRegistry>(std::move(base))) {
    const auto tensors = std::make_shared<const TensorReader>(path, MappedFile{});
    for (const std::string_view encoded : model.functions) {
      auto function = std::make_shared<Function>(std::string(encoded), tensors);
      FunctionProto& proto = function->proto;
      model.opsets.insert(proto.opsets.begin(), proto.opsets.end());
      proto.opsets.insert(model.opsets.begin(), model.opsets.end());
      const std::string id = OperatorId(proto.domain, proto.name, proto.overload);
      if (!functions_.emplace(id, Local{std::move(function)}).second) {
        throw InvalidArgument("function '{}' is defined more than once", id);
      }
    }
    Visit(model.graph, model.opsets, 0);
  }

  std::shared_ptr<const OpRegistry> ops() const { return ops_; }

 private:
  // What a graph holds once its calls are expanded.
  struct Contents {
    size_t nodes = 0;
    int depth = 0;
    bool random = false;
    bool opaque = false;
  };
  struct Local {
    std::shared_ptr<const Function> function;
    bool entered = false;
    const OpDef* def = nullptr;
    Contents contents = {};
  };

  Contents Visit(const GraphProto& graph, const Opsets& opsets, int depth) {
    Contents contents;
    for (const NodeProto* node : AllNodes(graph)) {
      size_t nodes = 1;
      const OpDef* def = nullptr;
      if (Local* local = FindLocal(*node, opsets)) {
        def = &DefineFunction(*local, OperatorId(*node), depth);
        nodes += local->contents.nodes;
        if (depth == 0 && local->contents.nodes > kSmallFunctionNodes &&
            local->contents.nodes <= kMaxExpandedNodes &&
            (expanded_ += local->contents.nodes) > kMaxExpandedNodes) {
          throw ResourceExhausted("its function calls expand to more than {} nodes",
                                  kMaxExpandedNodes);
        }
        contents.depth = std::max(contents.depth, local->contents.depth + 1);
      } else {
        def = Define(*node, opsets);
      }
      contents.nodes = std::min(contents.nodes + nodes, kMaxExpandedNodes + 1);
      // Dropout draws numbers only if it has a third operand to say so.
      contents.random |=
          node->op_type == "Dropout" ? node->inputs.size() > 2 : def && def->Has(Trait::kRandom);
      contents.opaque |= def && def->Has(Trait::kOpaque);
      for (const AttributeProto& attribute : node->attributes) {
        contents.opaque |=
            !attribute.reference.empty() && attribute.kind == AttributeProto::Kind::kGraph;
      }
    }
    return contents;
  }

  Local* FindLocal(const NodeProto& node, const Opsets& opsets) {
    if (functions_.empty()) return nullptr;
    const auto opset = opsets.find("");
    if (node.domain.empty() && opset != opsets.end() &&
        OperatorVersion(node.op_type, opset->second) != 0) {
      return nullptr;
    }
    const auto found = functions_.find(OperatorId(node));
    return found == functions_.end() ? nullptr : &found->second;
  }

  OpDef& Add(const std::string& id, std::string_view domain, std::string_view name) {
    OpDef& def = ops_->Add(id);
    def.domain = domain;
    def.name = name;
    return AnyForm(def);
  }

  const OpDef& DefineFunction(Local& local, const std::string& id, int depth) {
    if (depth + local.contents.depth > kMaxCallDepth) {
      throw ResourceExhausted("function calls nest more than {} deep", kMaxCallDepth);
    }
    if (local.def) return *local.def;
    if (local.entered) throw InvalidArgument("function '{}' calls itself", id);
    local.entered = true;
    const FunctionProto& proto = local.function->proto;
    local.contents = Visit(proto.body, proto.opsets, depth + 1);

    const bool clashes = proto.domain.empty() || ops_->Find(id);
    OpDef& def = Add(clashes ? id + std::string(kLocalMark) : id, proto.domain, proto.name);
    def.With(Trait::kLocalFunction);
    if (local.contents.random) def.With(Trait::kRandom);
    const bool too_large = local.contents.nodes > kMaxExpandedNodes;
    if (local.contents.opaque || too_large) {
      def.With(Trait::kOpaque);
    } else {
      DefineByExpansion(def, [function = local.function](GraphBuilder& builder, const Node& call,
                                                         const Values& inputs) {
        return InlineFunction(builder, *function, call, inputs);
      });
    }
    local.def = &def.Decomposes(Inliner{local.function, too_large});
    return def;
  }

  // Null for Constant, which becomes no node.
  const OpDef* Define(const NodeProto& node, const Opsets& opsets) {
    const Callee callee = Resolve(*ops_, node, opsets);
    if (callee.def) return callee.def;
    if (callee.version == 0) {
      if (node.domain.empty() && IsRetired(node.op_type, opsets.at(""))) {
        return &DefineRetired(ops_->Add(HeldOverId(node.op_type, kRetiredVersion)));
      }
      return &Add(OperatorId(node), node.domain, node.op_type).With(Trait::kOpaque);
    }
    if (node.op_type == "Constant") return nullptr;
    const auto [entry, is_new] = standard_.try_emplace({node.op_type, callee.version});
    if (is_new) entry->second = &DefineStandard(node.op_type, callee.version);
    return entry->second;
  }

  const OpDef& DefineStandard(std::string_view op, int64_t version) {
    if (NeedsUpgrade(op, version) || MayDisputePadding(op)) {
      DefineHeldOver(ops_->Add(HeldOverId(op, version)));
    }
    return DefineNewest(op, *ops_);
  }

  std::shared_ptr<OpRegistry> ops_;
  std::map<std::string, Local> functions_;
  std::map<std::pair<std::string_view, int64_t>, const OpDef*> standard_;
  // What the main graph's calls add to it.
  size_t expanded_ = 0;
};

}  // namespace

Function::Function(std::string bytes, std::shared_ptr<const TensorReader> reader)
    : encoded(std::move(bytes)), proto(ParseFunction(encoded)), tensors(std::move(reader)) {}

std::shared_ptr<const OpRegistry> DefineOperators(ModelProto& model, const std::string& path,
                                                  std::shared_ptr<const OpRegistry> base) {
  return Definer(model, path, std::move(base)).ops();
}

const OpDef& DefineNewest(std::string_view op, OpRegistry& ops) {
  const std::string_view name = NewestName(op);
  if (const OpDef* known = ops.Find(name)) return *known;
  const Schema& schema = *FindSchema(name, kNewestOpset);
  OpDef& def = CopyForm(ops.Add(name).Since(FirstVersion(name)), schema);
  if (schema.has_graphs) return def.With(Trait::kOpaque);
  if (schema.random) def.With(Trait::kRandom);
  if (schema.has_function) def.Decomposes(ExpandStandardFunction);
  return def.Types(InferAsStandard);
}

Callee Resolve(const OpRegistry& ops, const NodeProto& node, const Opsets& opsets) {
  const auto opset = opsets.find(std::string(node.domain));
  if (opset == opsets.end()) {
    throw InvalidArgument("{} is of domain '{}', whose operator set the model does not import",
                          Describe(node), node.domain.empty() ? "ai.onnx" : node.domain);
  }
  if (node.domain.empty()) {
    if (const int64_t version = OperatorVersion(node.op_type, opset->second)) {
      return {.version = version};
    }
  }
  const std::string id = OperatorId(node);
  if (const OpDef* function = ops.Find(id + std::string(kLocalMark))) return {function};
  if (node.domain.empty() && IsRetired(node.op_type, opset->second)) {
    return {ops.Find(HeldOverId(node.op_type, kRetiredVersion))};
  }
  // Runtimes accept some operators, such as LayerNormalization, in opsets older than they are.
  const int64_t first = node.domain.empty() ? FirstVersion(node.op_type) : 0;
  return first != 0 ? Callee{.version = first} : Callee{ops.Find(id)};
}

const Function* FunctionOf(const OpDef& def) {
  const auto* inliner = def.decomposition().target<Inliner>();
  return inliner ? inliner->function.get() : nullptr;
}

std::string_view OverloadOf(const Operator& op) {
  if (op.id.find(':') == std::string::npos) return {};
  const std::string prefix = OperatorId(op.domain, op.name, "") + ":";
  std::string_view id = op.id;
  if (id.ends_with(kLocalMark)) id.remove_suffix(kLocalMark.size());
  return id.starts_with(prefix) ? id.substr(prefix.size()) : std::string_view();
}

Values ExpandStandardFunction(GraphBuilder& builder, const Node& node) {
  // An erratum has changed how it masks the keys that this operand does not count.
  if (node.Is("Attention") && node.input(6)) {
    throw Unimplemented("the standard's function body for {} is wrong", Describe(node));
  }
  std::optional<std::string> encoded = StandardFunction(node);
  if (!encoded) throw Unimplemented("the standard has no function body for {}", Describe(node));
  Function function(std::move(*encoded), std::make_shared<const TensorReader>());
  function.proto.opsets.try_emplace("", kNewestOpset);
  return InlineFunction(builder, function, node, node.inputs());
}

}  // namespace tenon::onnx_format
