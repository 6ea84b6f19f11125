#include "python/editor.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/SaveAndRestore.h>

#include <set>

#include "ir/walk.h"
#include "ops/infer.h"
#include "ops/named_sizes.h"
#include "python/foreign_operators.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::python {
namespace {

using Reads = std::vector<std::pair<Node*, size_t>>;

size_t PortIndex(const std::vector<Port>& ports, const std::string& name, std::string_view what) {
  std::vector<std::string> names;
  for (const Port& port : ports) {
    if (port.name == name) return names.size();
    names.push_back(port.name);
  }
  throw NotFound("the model has no {} '{}'", what, name).WithHint(DidYouMean(name, names));
}

bool HasPort(const std::vector<Port>& ports, const std::string& name) {
  return std::ranges::find(ports, name, &Port::name) != ports.end();
}

Reads ReadsOf(const Value& value) {
  Reads reads;
  for (const Use& use : value.uses()) {
    const Graph& graph = use.user().graph();
    if (value.IsInput() && use.user().IsReturn() && !graph.parent() &&
        graph.output_ports()[use.index()].name == value.name()) {
      throw InvalidArgument("'{}' is both an input and an output, so the two cannot differ",
                            value.name())
          .WithHint("Give the output another name, with set_outputs.");
    }
    reads.emplace_back(&use.user(), use.index());
  }
  return reads;
}

Node& FirstReader(const Graph& graph, const Reads& reads) {
  Node* first = &graph.returns();
  for (const auto& [reader, index] : reads) {
    if (Node* outer = AncestorIn(graph, *reader); outer->IsBefore(*first)) first = outer;
  }
  return *first;
}

// What the two hold may differ.
void ExpectSameType(const Value& old, Type wanted, const Value& value) {
  wanted.elements.reset();
  if (Compatible(wanted, value.type())) return;
  throw InvalidArgument("the model takes '{}' as {}, and is given {}", old.name(), ToString(wanted),
                        ToString(value.type()));
}

bool IsTyped(const Node& node) {
  return node.output() && node.output()->dtype() != DType::kUnknown;
}

using Retyper = llvm::function_ref<void(Node&, const Reads&)>;

void Propagate(const Graph& graph, const Reads& reads, Retyper retype);

void Retype(Node& node, const Reads& /*reads*/) { InferTypes(node); }

// Inference passes over a fault in a nested graph: it leaves the node untyped, and then forgets the
// shapes that a loop carries. So those graphs are first tried on the inputs that they had.
void RetypeStrictly(Node& node, const Reads& reads) {
  const bool has_same_operands = !llvm::is_contained(llvm::make_first_range(reads), &node);
  std::vector<Node*> typed = {&node};
  for (const std::unique_ptr<Graph>& body : node.bodies()) {
    if (has_same_operands) Propagate(*body, reads, RetypeStrictly);
    llvm::append_range(typed, AllNodes(*body));
  }
  std::erase_if(typed, [](const Node* each) { return !IsTyped(*each); });
  InferTypes(node);
  for (const Node* each : typed) {
    if (!IsTyped(*each)) InferResults(*each);
  }
}

// Types those readers that lie in `graph` again, and theirs in turn for as long as a type changes.
void Propagate(const Graph& graph, const Reads& reads, Retyper retype) {
  const auto is_before = [](const Node* a, const Node* b) { return a->IsBefore(*b); };
  std::map<Node*, Reads, decltype(is_before)> pending;
  const auto add = [&](Node& reader, size_t index) {
    Node* outer = AncestorIn(graph, reader);
    if (outer && !outer->IsReturn()) pending[outer].emplace_back(&reader, index);
  };
  for (const auto& [reader, index] : reads) add(*reader, index);
  while (!pending.empty()) {
    const auto next = pending.extract(pending.begin());
    Node& node = *next.key();
    std::vector<Type> before;
    for (const Value* result : node.outputs()) before.push_back(result->type());
    retype(node, next.mapped());
    for (const Value* result : node.outputs()) {
      if (Identical(before[result->index()], result->type())) continue;
      for (const Use& use : result->uses()) add(use.user(), use.index());
    }
  }
}

// The ranks that nested graphs' ports had before an edit, which their declarations may repeat.
class BodyRanks {
 public:
  void Add(const Node& node) {
    for (const std::unique_ptr<Graph>& body : node.bodies()) {
      for (const Value* input : body->inputs())
        ports_.push_back({body.get(), true, input->index(), input->rank()});
      for (size_t index = 0; index < body->outputs().size(); ++index)
        ports_.push_back({body.get(), false, index, body->outputs()[index]->rank()});
      for (const Node& inner : body->nodes()) Add(inner);
    }
  }

  void ForgetStaleShapes(Rewriter& rewriter) const {
    for (const auto& [body, is_input, index, rank] : ports_) {
      const Type now = (is_input ? body->inputs() : body->outputs())[index]->type();
      if (now.rank() == rank) continue;
      Port port = (is_input ? body->input_ports() : body->output_ports())[index];
      port.declared.shape.reset();
      is_input ? rewriter.SetInputPort(*body, index, port, now)
               : rewriter.SetOutputPort(*body, index, port);
    }
  }

 private:
  struct Entry {
    Graph* body;
    bool is_input;
    size_t index;
    int64_t rank;
  };

  std::vector<Entry> ports_;
};

// An output keeps what it declared of the sizes that have not changed.
Type Redeclared(const Graph& graph, Type declared, const Type& before, const Type& now) {
  if (!declared.IsTensor() || !now.IsTensor()) return {};
  if (now.dtype != DType::kUnknown) declared.dtype = now.dtype;
  if (!now.HasRank() && !before.HasRank()) return declared;
  if (declared.rank() != now.rank()) declared.shape.reset();
  for (int64_t axis = 0; axis < declared.rank(); ++axis) {
    const Dim was = before.dim(axis), size = now.dim(axis);
    if ((was.IsKnown() || size.IsKnown()) && was != size)
      (*declared.shape)[axis] = PublicSize(graph, size);
  }
  return declared;
}

// The type that `result` has if `source` is as declared. The nodes between them start at `first`.
Type TypeAsDeclared(const Value& result, const Value& source, const Type& declared,
                    const Node* first) {
  std::map<const Value*, Type> types = {{&source, declared}};
  for (const Node* node = first; node; node = node->next()) {
    if (Has(*node, Trait::kOpaque)) continue;
    std::vector<Operand> operands = OperandsOf(*node);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (types.contains(node->input(i))) operands[i].type = &types.at(node->input(i));
    }
    const std::vector<Type> results = InferResults(*node, operands);
    for (size_t i = 0; i < results.size(); ++i) types[node->output(i)] = results[i];
  }
  return types[&result];
}

}  // namespace

Dim PublicSize(const Graph& graph, const Dim& size) {
  if (!size.symbol()) return size.IsNumber() ? size : Dim();
  for (const Value* input : graph.inputs()) {
    for (int64_t axis = 0; axis < input->rank(); ++axis) {
      const std::string* name = input->dim(axis) == size ? DeclaredSizeName(*input, axis) : nullptr;
      if (name) return Dim::Symbol(*name);
    }
  }
  return {};
}

void Editor::Edit(Node& point, const std::function<void()>& edits) {
  const bool allowed = rewriter_.Rewrite(point.graph().returns(), [&] {
    const llvm::SaveAndRestore<Node*> building(point_, &point);
    rewriter_.SetInsertionPoint(point);
    edits();
  });
  if (!allowed) throw PreconditionNotMet("an observer of the pass has refused the edit");
}

// Gives each read the value that `build` returns for it. `undo` takes back what else that did.
void Editor::Redirect(const Reads& reads, const std::function<Values()>& build,
                      const std::function<void()>& undo) {
  Values old;
  for (const auto& [reader, index] : reads) old.push_back(reader->input(index));
  std::vector<Type> before;
  for (const Value* output : graph().outputs()) before.push_back(output->type());
  const auto connect = [&](const Values& values) {
    for (size_t i = 0; i < reads.size(); ++i)
      rewriter_.SetInput(*reads[i].first, reads[i].second, values[i]);
  };
  BodyRanks ranks;
  try {
    connect(build());
    Propagate(graph(), reads, [&](Node& node, const Reads& inner) {
      ranks.Add(node);
      RetypeStrictly(node, inner);
    });
  } catch (...) {
    connect(old);
    if (undo) undo();
    Propagate(graph(), reads, Retype);
    throw;
  }
  ranks.ForgetStaleShapes(rewriter_);
  for (size_t i = 0; i < before.size(); ++i) {
    const Type& now = graph().outputs()[i]->type();
    if (Identical(before[i], now)) continue;
    Port port = graph().output_ports()[i];
    port.declared = Redeclared(graph(), port.declared, before[i], now);
    rewriter_.SetOutputPort(graph(), i, std::move(port));
  }
}

void Editor::ExpectAvailable(const Value* value) const {
  if (!point_) {
    throw PreconditionNotMet("nodes can be added only inside a rewrite")
        .WithHint("Add them in the function that is given to `replace` or to another edit.");
  }
  if (!value || IsAvailableAt(*value, *point_)) return;
  throw InvalidArgument("{} comes after {}, or is inside another graph", Describe(*value),
                        Describe(*point_))
      .WithHint("To put nodes after a value, use `replace_uses`.");
}

void Editor::ExpectFreeName(const std::string& name) const {
  if (name.empty()) throw InvalidArgument("an input or output cannot have an empty name");
  if (HasPort(graph().input_ports(), name) || HasPort(graph().output_ports(), name))
    throw AlreadyExists("the model already has an input or output '{}'", name);
}

bool Editor::Replace(Node& node, const std::function<Values()>& build) {
  return rewriter_.Replace(node, [&] {
    const llvm::SaveAndRestore<Node*> building(point_, &node);
    const Values values = build();
    if (values.size() > node.outputs().size()) {
      throw InvalidArgument("{} has {} results, and is given {}", Describe(node),
                            node.outputs().size(), values.size());
    }
    for (const Value* result : node.outputs()) {
      const Value* value = result->index() < values.size() ? values[result->index()] : nullptr;
      if (!value && result->use_count() > 0)
        throw InvalidArgument("{} is read, but is given no replacement", Describe(*result));
      if (!value || value == result) continue;
      ExpectAvailable(value);
      if (Compatible(result->type(), value->type())) continue;
      throw InvalidArgument("{} is {}, so it cannot be replaced by a {}", Describe(*result),
                            ToString(result->type()), ToString(value->type()))
          .WithHint("`replace_uses` takes a value of another type.");
    }
    return values;
  });
}

Node& Editor::Emit(const OpDef& op, const Values& inputs, Attributes attributes,
                   size_t output_count) {
  ExpectAvailable(nullptr);
  for (const Value* input : inputs) ExpectAvailable(input);
  Node& node = rewriter_.EmitNode({.op = &op,
                                   .inputs = inputs,
                                   .attributes = std::move(attributes),
                                   .output_count = output_count});
  if (node.graph().parent() && !IsTyped(node) && !op.Has(Trait::kOpaque)) InferResults(node);
  return node;
}

Editor::NamedValues Editor::Inline(const Model& other, const NamedValues& arguments) {
  ExpectAvailable(nullptr);
  const std::unique_ptr<Model> copy = WithoutFunctions(other);
  const Graph& body = copy->graph();
  Values given(body.inputs().size());
  for (const auto& [name, value] : arguments) {
    ExpectAvailable(value);
    const size_t index = PortIndex(body.input_ports(), name, "input");
    ExpectSameType(*body.inputs()[index], body.inputs()[index]->type(), *value);
    given[index] = value;
  }
  for (size_t index = 0; index < given.size(); ++index) {
    if (given[index]) continue;
    const Port& port = body.input_ports()[index];
    if (!port.default_value.defined())
      throw InvalidArgument("the inlined model's input '{}' is given no value", port.name);
    given[index] = rewriter_.Constant(port.default_value, port.name);
  }
  AdoptOperators(model(), *copy);
  const Values results = rewriter_.Inline(body, given);
  if (const auto opset = other.info().opsets.find(""); opset != other.info().opsets.end())
    inlined_opset_ = std::max(inlined_opset_, opset->second);
  NamedValues named;
  for (size_t index = 0; index < results.size(); ++index)
    named.emplace_back(body.output_ports()[index].name, results[index]);
  return named;
}

void Editor::ReplaceUses(Value& value, const Build& build) {
  const Reads reads = ReadsOf(value);
  Edit(FirstReader(value.graph() ? *value.graph() : graph(), reads), [&] {
    Redirect(reads, [&] {
      Value* built = build();
      ExpectAvailable(built);
      return Values(reads.size(), built);
    });
  });
}

void Editor::SetOperand(Node& node, size_t index, const Build& build) {
  if (index >= node.inputs().size())
    throw OutOfRange("{} has no operand {}", Describe(node), index);
  Edit(node, [&] {
    Redirect({{&node, index}}, [&] {
      Value* built = build();
      ExpectAvailable(built);
      return Values{built};
    });
  });
}

Node& Editor::SetAttributes(Node& node, const Attributes& changes) {
  if (!node.IsUsed()) throw PreconditionNotMet("nothing reads {}", Describe(node));
  Reads reads;
  for (const Value* result : node.outputs()) llvm::append_range(reads, ReadsOf(*result));
  Node* copy = nullptr;
  const bool allowed = rewriter_.Rewrite(node, [&] {
    copy = &rewriter_.Clone(node, node.inputs(), changes);
    if (IsTyped(node) && !IsTyped(*copy)) InferResults(*copy);
    Redirect(reads, [&] {
      Values values;
      for (const auto& [reader, index] : reads)
        values.push_back(copy->output(reader->input(index)->index()));
      return values;
    });
    if (!node.name().empty()) GraphBuilder::NameAfterSource(*copy);
    for (const Value* result : node.outputs()) {
      if (result->has_source_name())
        GraphBuilder::NameValue(*copy->output(result->index()), result->name(), result->carried());
    }
  });
  return allowed ? *copy : node;
}

Value& Editor::SetConstant(Value& value, const Tensor& tensor) {
  if (value.IsInput() && value.graph() == &graph()) {
    Port port = graph().input_ports()[value.index()];
    if (port.default_value.defined()) {
      if (!Compatible(value.type(), Type::Of(tensor))) {
        throw InvalidArgument("input '{}' is {}, and cannot have the default {}", port.name,
                              ToString(value.type()), ToString(Type::Of(tensor)));
      }
      port.default_value = tensor;
      Edit(graph().returns(),
           [&] { rewriter_.SetInputPort(graph(), value.index(), port, value.type()); });
      return value;
    }
  }
  if (!value.constant()) throw InvalidArgument("{} is not a constant", Describe(value));
  Value* constant = nullptr;
  ReplaceUses(value, [&] {
    constant = rewriter_.Constant(tensor, value.name());
    if (value.has_source_name()) GraphBuilder::NameValue(*constant, value.name(), value.carried());
    return constant;
  });
  return *constant;
}

void Editor::SetInputType(Value& input, Port port, const InputChange& change) {
  Type type = input.type();
  type.elements.reset();
  if (change.dtype) type.dtype = port.declared.dtype = *change.dtype;
  if (change.shape) {
    CheckRankLimit(change.shape->size());
    type.shape = port.declared.shape = change.shape;
    // The revision keeps the symbol apart from those of an earlier input of this name.
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      if (!type.dim(axis).IsKnown())
        (*type.shape)[axis] =
            Dim::Symbol(Format("{}_dim{}#{}", port.name, axis, model().revision()));
    }
  }
  rewriter_.SetInputPort(graph(), input.index(), std::move(port), std::move(type));
}

Value& Editor::AddInput(const std::string& name, DType dtype, const Dims& shape) {
  ExpectFreeName(name);
  CheckRankLimit(shape.size());
  Edit(graph().returns(), [&] {
    Value& input = *rewriter_.AddInput(name, Type::OfTensor(dtype, std::nullopt));
    SetInputType(input, graph().input_ports().back(), {.shape = shape});
  });
  return *graph().inputs().back();
}

void Editor::RemoveInput(Value& input, const Tensor& constant) {
  const Tensor tensor =
      constant.defined() ? constant : graph().input_ports()[input.index()].default_value;
  const Reads reads = ReadsOf(input);
  if (!reads.empty() && !tensor.defined()) {
    throw PreconditionNotMet("input '{}' is read by {}", input.name(), Describe(*reads[0].first))
        .WithHint("Give it a constant, or give its readers another value with `replace_uses`.");
  }
  Edit(graph().returns(), [&] {
    if (!reads.empty()) {
      Value* value = rewriter_.Constant(tensor);
      GraphBuilder::NameValue(*value, input.name());
      ExpectSameType(input, input.type(), *value);
      Redirect(reads, [&] { return Values(reads.size(), value); });
    }
    rewriter_.RemoveInput(graph(), input.index());
  });
}

void Editor::Preprocess(Value& input, const InputChange& change, const Transform& build) {
  const Reads reads = ReadsOf(input);
  const Port old_port = graph().input_ports()[input.index()];
  const Type old_type = input.type();
  if (old_port.default_value.defined()) {
    throw InvalidArgument("input '{}' has a default, which would be processed too", input.name())
        .WithHint("Make it a constant, with `remove_input`.");
  }
  const auto feed = [&] {
    SetInputType(input, old_port, change);
    Value* built = build(input);
    ExpectAvailable(built);
    ExpectSameType(input, old_type, *built);
    if (built->producer() && Has(*built->producer(), Trait::kOpaque))
      GraphBuilder::DeclareType(*built, old_type);
    return Values(reads.size(), built);
  };
  Edit(FirstReader(graph(), reads), [&] {
    Redirect(reads, feed,
             [&] { rewriter_.SetInputPort(graph(), input.index(), old_port, old_type); });
  });
}

void Editor::SetOutputs(const std::function<NamedValues()>& build) {
  Edit(graph().returns(), [&] {
    std::map<std::pair<std::string, Value*>, const Port*> kept;
    for (size_t i = 0; i < graph().outputs().size(); ++i)
      kept[{graph().output_ports()[i].name, graph().outputs()[i]}] = &graph().output_ports()[i];
    Values values;
    std::vector<Port> ports;
    std::set<std::string> names;
    for (const auto& output : build()) {
      const auto& [name, value] = output;
      ExpectAvailable(value);
      const bool is_new_name = names.insert(name).second;
      values.push_back(value);
      if (const auto port = kept.find(output); port != kept.end() && is_new_name) {
        ports.push_back(*port->second);
        continue;
      }
      if (name.empty()) throw InvalidArgument("an output cannot have an empty name");
      if (!is_new_name || (HasPort(graph().input_ports(), name) && &Input(name) != value))
        throw AlreadyExists("the model already has an input or output '{}'", name);
      if (value->dtype() == DType::kUnknown) {
        throw InvalidArgument("output '{}' has no known type", name)
            .WithHint("Say what an unknown operator gives, with `declare`.");
      }
      ports.push_back({.name = name});
    }
    if (values.empty()) throw InvalidArgument("a model needs at least one output");
    rewriter_.SetOutputs(values, std::move(ports));
  });
}

void Editor::Postprocess(const std::string& output, const Transform& build) {
  const size_t index = OutputIndex(output);
  // A file must give each output a rank, which sometimes only the old declaration implies.
  std::optional<Dims> shape;
  SetOutputs([&] {
    NamedValues outputs = Outputs();
    Value& old = *outputs[index].second;
    const Node* last = graph().last();
    const Value& built = *(outputs[index].second = build(old));
    const Type& declared = graph().output_ports()[index].declared;
    if (!built.type().HasRank() && declared.IsTensor())
      shape = TypeAsDeclared(built, old, declared, last ? last->next() : graph().first()).shape;
    return outputs;
  });
  if (!shape) return;
  for (Dim& size : *shape) {
    if (!size.IsNumber() && !size.symbol()) size = Dim();
  }
  DeclareOutput(output, *shape);
}

void Editor::DeclareOutput(const std::string& output, const Dims& shape) {
  const size_t index = OutputIndex(output);
  const Value& value = *graph().outputs()[index];
  CheckRankLimit(shape.size());
  Port port = graph().output_ports()[index];
  const DType dtype = value.dtype() == DType::kUnknown ? port.declared.dtype : value.dtype();
  port.declared = Type::OfTensor(dtype, shape);
  if (!Compatible(port.declared, value.type()))
    throw InvalidArgument("output '{}' is known to be {}", output, ToString(value.type()));
  Edit(graph().returns(), [&] { rewriter_.SetOutputPort(graph(), index, port); });
}

void Editor::SetElementType(const std::string& name, DType dtype) {
  const auto cast = [&](Value& value, DType to) {
    return value.dtype() == to ? &value : rewriter_.Emit("Cast", {&value}, {{"to", to}});
  };
  if (HasPort(graph().input_ports(), name)) {
    const DType inner = Input(name).dtype();
    return Preprocess(Input(name), {.dtype = dtype}, [&](Value& x) { return cast(x, inner); });
  }
  const size_t index = PortIndex(graph().output_ports(), name, "input or output");
  Edit(graph().returns(), [&] {
    Redirect({{&graph().returns(), index}},
             [&] { return Values{cast(*graph().outputs()[index], dtype)}; });
  });
}

void Editor::Rename(const std::string& old, const std::string& name) {
  if (!HasPort(graph().input_ports(), old))
    PortIndex(graph().output_ports(), old, "input or output");
  if (name == old) return;
  ExpectFreeName(name);
  Edit(graph().returns(), [&] {
    for (const Value* input : graph().inputs()) {
      Port port = graph().input_ports()[input->index()];
      if (std::exchange(port.name, name) == old)
        rewriter_.SetInputPort(graph(), input->index(), std::move(port), input->type());
    }
    std::vector<Port> ports = graph().output_ports();
    for (size_t index = 0; index < ports.size(); ++index) {
      if (ports[index].name != old) continue;
      ports[index].name = name;
      if (Value& value = *graph().outputs()[index]; value.name() == old)
        GraphBuilder::NameValue(value, name, value.carried());
    }
    rewriter_.SetOutputs(graph().outputs(), std::move(ports));
  });
}

Value& Editor::Input(const std::string& name) const {
  return *graph().inputs()[PortIndex(graph().input_ports(), name, "input")];
}

size_t Editor::OutputIndex(const std::string& name) const {
  return PortIndex(graph().output_ports(), name, "output");
}

Editor::NamedValues Editor::Outputs() const {
  NamedValues outputs;
  for (Value* output : graph().outputs())
    outputs.emplace_back(graph().output_ports()[outputs.size()].name, output);
  return outputs;
}

}  // namespace tenon::python
