#include "python/rewriter.h"

#include <llvm/ADT/ScopeExit.h>

#include "api/make_job.h"
#include "api/optimize.h"
#include "ops/verifier.h"
#include "python/attributes.h"
#include "python/foreign_operators.h"
#include "python/ports.h"

namespace tenon::python {
namespace {

using Self = const RewriterHandle&;
using Named = nb::typed<nb::dict, nb::str, ValueHandle>;

// An object that the stubs give a type, and that is checked where it is used.
// NOLINTBEGIN(bugprone-macro-parentheses): `Name` is that of a class.
#define TENON_LOOSE_TYPE(Name, stub)                               \
  class Name : public nb::object {                                 \
   public:                                                         \
    NB_OBJECT_DEFAULT(Name, nb::object, stub, IsAnything)          \
    static bool IsAnything(nb::handle /*object*/) { return true; } \
  }
// NOLINTEND(bugprone-macro-parentheses)

TENON_LOOSE_TYPE(Anything, "typing.Any");
TENON_LOOSE_TYPE(ElementType, "numpy.typing.DTypeLike");
TENON_LOOSE_TYPE(Source, "Value | collections.abc.Callable[[], Value]");
TENON_LOOSE_TYPE(Transform, "collections.abc.Callable[[Value], Value]");

#undef TENON_LOOSE_TYPE

template <typename T>
T& Own(Self self, const Handle<T>& part) {
  if (part.scope().get() != &self.scope())
    throw InvalidArgument("{} belongs to another graph", Show(*part));
  return *part;
}

Node& Live(Self self, const NodeHandle& handle) {
  Node& node = Own(self, handle);
  if (node.erased()) throw PreconditionNotMet("{} has been erased", Describe(node));
  return node;
}

Value& Live(Self self, const ValueHandle& handle) {
  Value& value = Own(self, handle);
  if (IsErased(value)) throw PreconditionNotMet("'{}' has been erased", value.name());
  return value;
}

Value* LiveValue(Self self, nb::handle object) {
  if (!nb::isinstance<ValueHandle>(object))
    throw InvalidArgument("a Value is needed, and not {}", nb::inst_name(object).c_str());
  return &Live(self, nb::cast<const ValueHandle&>(object));
}

nb::object Built(nb::handle source) {
  return PyCallable_Check(source.ptr()) ? source() : nb::borrow(source);
}

Editor::Build BuildOf(Self self, const Source& source) {
  return [&self, &source] { return LiveValue(self, Built(source)); };
}

Editor::Transform TransformOf(Self self, const Transform& build) {
  if (!PyCallable_Check(build.ptr())) throw InvalidArgument("`build` is a function of one Value");
  return [&self, &build](Value& value) { return LiveValue(self, build(self.graph().To(value))); };
}

Editor::NamedValues NamedValuesOf(Self self, nb::handle object) {
  if (!nb::isinstance<nb::dict>(object))
    throw InvalidArgument("a dict of Values is needed, and not {}", nb::inst_name(object).c_str());
  Editor::NamedValues named;
  for (const auto [name, value] : nb::borrow<nb::dict>(object))
    named.emplace_back(nb::str(name).c_str(), LiveValue(self, value));
  return named;
}

Dims DimsOf(const std::vector<Size>& shape) {
  Dims dims;
  for (const Size& size : shape) {
    const int64_t* number = size ? std::get_if<int64_t>(&*size) : nullptr;
    if (!size || (number && *number == -1)) {
      dims.emplace_back();
    } else if (number ? *number < 0 : std::get<std::string>(*size).empty()) {
      throw InvalidArgument("a size is a whole number, a name or None");
    } else {
      dims.push_back(number ? Dim(*number) : Dim::Symbol(std::get<std::string>(*size)));
    }
  }
  return dims;
}

// An array keeps its type. Python's own floats take that of the first float operand, or float32.
Values OperandsOf(Self self, const std::vector<Anything>& given) {
  Values operands(given.size());
  std::optional<DType> real;
  for (size_t i = 0; i < given.size(); ++i) {
    if (!nb::isinstance<ValueHandle>(given[i])) continue;
    operands[i] = LiveValue(self, given[i]);
    if (!real && IsFloat(operands[i]->dtype())) real = operands[i]->dtype();
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (operands[i] || given[i].is_none()) continue;
    Tensor tensor = ToTensor(given[i]).Copy();
    if (IsFloat(tensor.dtype()) && !nb::hasattr(given[i], "dtype"))
      tensor = tensor.Cast(real.value_or(DType::kFloat32));
    operands[i] = self->rewriter().Constant(std::move(tensor));
  }
  return operands;
}

NodeHandle EmitNode(Self self, const std::string& op, const std::vector<Anything>& inputs,
                    int64_t outputs, const nb::kwargs& attributes) {
  constexpr int64_t kMaxResults = 1 << 20;
  if (outputs < 1 || outputs > kMaxResults)
    throw InvalidArgument("a node cannot have {} results", outputs);
  const OpDef& definition = FindOperator(self->model(), op);
  return self.graph().To(self->Emit(definition, OperandsOf(self, inputs),
                                    ToAttributes(definition, attributes), outputs));
}

bool Replace(Self self, const NodeHandle& node, const Anything& build) {
  return self->Replace(Live(self, node), [&] {
    const nb::object built = Built(build);
    if (!nb::isinstance<nb::list>(built) && !nb::isinstance<nb::tuple>(built))
      return Values{LiveValue(self, built)};
    Values values;
    for (const nb::handle item : built)
      values.push_back(item.is_none() ? nullptr : LiveValue(self, item));
    return values;
  });
}

ValueHandle Declare(Self self, const ValueHandle& handle, const ElementType& dtype,
                    const std::optional<std::vector<Size>>& shape) {
  Value& value = Live(self, handle);
  if (!value.producer() || !Has(*value.producer(), Trait::kOpaque))
    throw InvalidArgument("{} is not the result of an unknown operator", Describe(value));
  if (shape) CheckRankLimit(shape->size());
  const Type type =
      Type::OfTensor(ToDType(dtype), shape ? std::optional(DimsOf(*shape)) : std::nullopt);
  if (!Compatible(type, value.type()))
    throw InvalidArgument("{} is known to be {}", Describe(value), ToString(value.type()));
  if (value.use_count() > 0)
    throw PreconditionNotMet("{} must be declared before it is read", Describe(value));
  GraphBuilder::DeclareType(value, type);
  return handle;
}

Named Inline(Self self, const GraphHandle& other, const Named& inputs) {
  if (other->parent()) throw InvalidArgument("only a model's main graph can be inlined");
  Named outputs;
  for (const auto& [name, value] : self->Inline(other->model(), NamedValuesOf(self, inputs)))
    outputs[nb::cast(name)] = self.graph().To(*value);
  return outputs;
}

void RemoveInput(Self self, const std::string& name, const Anything& constant) {
  const Tensor tensor = constant.is_none() ? Tensor() : ToTensor(constant).Copy();
  Value& input = self->Input(name);
  self->RemoveInput(input, tensor);
  self.scope().destroyed[&input] = ++self.scope().destructions;
}

void Preprocess(Self self, const std::string& name, const Transform& build,
                const ElementType& dtype, const std::optional<std::vector<Size>>& shape) {
  Editor::InputChange change;
  if (!dtype.is_none()) change.dtype = ToDType(dtype);
  if (shape) change.shape = DimsOf(*shape);
  self->Preprocess(self->Input(name), change, TransformOf(self, build));
}

void AddOutput(Self self, const Source& source, const std::optional<std::string>& name) {
  self->SetOutputs([&] {
    Value* value = BuildOf(self, source)();
    Editor::NamedValues outputs = self->Outputs();
    outputs.emplace_back(name.value_or(value->name()), value);
    return outputs;
  });
}

void RemoveOutput(Self self, const std::string& name) {
  self->SetOutputs([&] {
    Editor::NamedValues outputs = self->Outputs();
    outputs.erase(outputs.begin() + static_cast<ptrdiff_t>(self->OutputIndex(name)));
    return outputs;
  });
}

OptimizedModel Snapshot(Self self) {
  if (!self.job() || self->is_building())
    throw PreconditionNotMet("a model cannot be written from inside a pass or an edit");
  Job job = self.job()->Restarted();
  job.model = self->model().Clone();
  Verify(*job.model);
  const auto& opsets = job.model->info().opsets;
  if (job.settings.opset == 0 && opsets.contains("") && self->inlined_opset() > opsets.at(""))
    job.settings.opset = self->inlined_opset();
  return OptimizedModel(job);
}

void BindBuilding(nb::class_<RewriterHandle>& bound) {
  bound
      .def(
          "emit",
          [](Self self, const std::string& op, const std::vector<Anything>& inputs,
             const nb::kwargs& attributes) {
            return self.graph().To(*EmitNode(self, op, inputs, 1, attributes)->output());
          },
          "op"_a, "inputs"_a, "attributes"_a,
          "Inside `build`: adds a node of any domain, and returns its result. An operand is a "
          "Value, None, or the contents of a constant.")
      .def("emit_node", EmitNode, "op"_a, "inputs"_a, "outputs"_a, "attributes"_a,
           "The same, for a node with several results.")
      .def(
          "constant",
          [](Self self, const Array& array, const std::optional<std::string>& name) {
            Value& value = *self->rewriter().Constant(ToTensor(array).Copy());
            if (name) GraphBuilder::NameValue(value, *name);
            return self.graph().To(value);
          },
          "array"_a, "name"_a = nb::none(), "Inside `build`: adds a constant.")
      .def("declare", Declare, "value"_a, "dtype"_a, "shape"_a = nb::none(),
           "Says what an operator that tenon does not know gives, and returns the value.")
      .def("inline", Inline, "graph"_a, "inputs"_a,
           "Inside `build`: adds another model's nodes, and returns its outputs.")
      .def(
          "import_domain",
          [](Self self, const std::string& domain, int64_t version) {
            ImportDomain(self->model(), domain, version);
          },
          "domain"_a, "version"_a, "Sets the version of a new domain, which is otherwise 1.");
}

void BindEdits(nb::class_<RewriterHandle>& bound) {
  bound
      .def("replace", Replace, "node"_a, "build"_a,
           "One rewrite: what `build` returns takes the place of the node's results, and what is "
           "left unused is erased.")
      .def(
          "replace_uses",
          [](Self self, const ValueHandle& value, const Source& build) {
            self->ReplaceUses(Live(self, value), BuildOf(self, build));
          },
          "value"_a, "build"_a,
          "Its readers get another value, which may be made from it and may have another type.")
      .def(
          "set_operand",
          [](Self self, const NodeHandle& node, int64_t index, const Source& build) {
            if (index < 0) throw OutOfRange("an operand's index counts from 0");
            self->SetOperand(Live(self, node), index, BuildOf(self, build));
          },
          "node"_a, "index"_a, "build"_a, "The same for one operand of one node.")
      .def(
          "set_attributes",
          [](Self self, const NodeHandle& node, const nb::kwargs& attributes) {
            const Attributes changes = ToAttributes(Def(Live(self, node)), attributes);
            return node.To(self->SetAttributes(Live(self, node), changes));
          },
          "node"_a, "attributes"_a, "Returns the node that takes its place and its names.")
      .def(
          "set_constant",
          [](Self self, const ValueHandle& value, const Array& array) {
            const Tensor tensor = ToTensor(array).Copy();
            return value.To(self->SetConstant(Live(self, value), tensor));
          },
          "value"_a, "array"_a,
          "Changes a weight for all its readers. Returns the value that now has its name.");
}

void BindInterface(nb::class_<RewriterHandle>& bound) {
  bound
      .def(
          "add_input",
          [](Self self, const std::string& name, const ElementType& dtype,
             const std::vector<Size>& shape) {
            return self.graph().To(self->AddInput(name, ToDType(dtype), DimsOf(shape)));
          },
          "name"_a, "dtype"_a, "shape"_a, "A size is a number, a name or None.")
      .def("remove_input", RemoveInput, "name"_a, "constant"_a = nb::none(),
           "Its readers, if it has any, get `constant` or else its default.")
      .def("add_output", AddOutput, "build"_a, "name"_a = nb::none(),
           "By default it has the value's name.")
      .def("remove_output", RemoveOutput, "name"_a, "What only served it is erased.")
      .def(
          "set_outputs",
          [](Self self, const Anything& build) {
            self->SetOutputs([&] { return NamedValuesOf(self, Built(build)); });
          },
          "build"_a, "Takes a dict of Values by name, or a function that returns one.")
      .def("preprocess", Preprocess, "name"_a, "build"_a, "dtype"_a = nb::none(),
           "shape"_a = nb::none(),
           "The input gets this type, and its readers get what `build` makes of it.")
      .def(
          "postprocess",
          [](Self self, const std::string& name, const Transform& build) {
            self->Postprocess(name, TransformOf(self, build));
          },
          "name"_a, "build"_a, "The output becomes what `build` makes of it.")
      .def(
          "declare_output",
          [](Self self, const std::string& name, const std::vector<Size>& shape) {
            self->DeclareOutput(name, DimsOf(shape));
          },
          "name"_a, "shape"_a, "Names an output's sizes, or gives a shape that cannot be inferred.")
      .def(
          "retype",
          [](Self self, const std::string& name, const ElementType& dtype) {
            self->SetElementType(name, ToDType(dtype));
          },
          "name"_a, "dtype"_a, "Changes an input's or output's element type, with a Cast.")
      .def(
          "rename",
          [](Self self, const std::string& old, const std::string& name) {
            self->Rename(old, name);
          },
          "old"_a, "name"_a, "Renames an input or output.");
}

// Erased nodes stay until this goes, since Python may hold handles to them.
struct OpenModel {
  Job job;
  Rewriter rewriter{job.RequireModel()};
  Editor editor{rewriter};
};

}  // namespace

RewriterHandle::RewriterHandle(std::shared_ptr<Scope> scope, PassContext& context)
    : scope_(std::move(scope)),
      context_(&context),
      editor_(std::make_shared<Editor>(context.rewriter())) {}

RewriterHandle::RewriterHandle(const Config& config) {
  Job job = MakeJob(config, "onnx");
  {
    const nb::gil_scoped_release release;
    RunStages(job);
  }
  const auto open = std::make_shared<OpenModel>(std::move(job));
  scope_ = std::make_shared<Scope>(std::shared_ptr<const Model>(open, open->job.model.get()));
  job_ = {open, &open->job};
  editor_ = {open, &open->editor};
}

Editor* RewriterHandle::operator->() const {
  if (!scope_->open)
    throw PreconditionNotMet("a rewriter cannot be used after its pass has returned");
  return editor_.get();
}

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
  nb::class_<RewriterHandle> bound(module, "Rewriter",
                                   "The one way to change a graph. An edit that fails changes "
                                   "nothing. `build` is a function that makes the new values.");
  bound.def(nb::init<const Config&>(), "config"_a)
      .def("_graph", &RewriterHandle::graph)
      .def("_snapshot", Snapshot)
      .def(
          "require",
          [](Self self, const NodeHandle& handle, const std::string& condition, bool holds,
             const std::string& detail) {
            const Node& node = Live(self, handle);
            if (!self.context()) return holds;
            return self.context()->Require(node, condition,
                                           holds ? Verdict(true) : Verdict::No(detail));
          },
          "node"_a, "condition"_a, "holds"_a, "detail"_a = "",
          "Returns `holds`. If it is false, `explain` gives that as why the pass missed the node.")
      .def("__repr__", [](Self self) {
        return Format("<Rewriter of {} after {} edits>", Signature(self->model().graph()),
                      self->rewriter().count());
      });
  BindBuilding(bound);
  BindEdits(bound);
  BindInterface(bound);
}

}  // namespace tenon::python
