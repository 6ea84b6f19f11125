#include "ir/printer.h"
#include "ir/walk.h"
#include "python/attributes.h"
#include "python/handles.h"
#include "python/ports.h"
#include "viz/dot.h"
#include "viz/render.h"

namespace tenon::python {
namespace {

// Laying out more takes Graphviz longer than anyone waits for a cell.
constexpr size_t kMaxNotebookNodes = 2000;

// A list or dict that raises when it is edited, since that could not change the graph.
nb::object ReadOnly(nb::object plain) {
  const char* view = nb::isinstance<nb::list>(plain)   ? "ReadOnlyList"
                     : nb::isinstance<nb::dict>(plain) ? "ReadOnlyDict"
                                                       : nullptr;
  return view ? nb::module_::import_("tenon._views").attr(view)(plain) : plain;
}

// Defines a property that shows what `get` returns. Its type in the stubs is `type`.
template <typename T, typename Get>
void DefineView(nb::class_<Handle<T>>& bound, const char* name, const char* type, Get get,
                const char* doc = "") {
  bound.def_prop_ro(
      name,
      [=](const Handle<T>& self) {
        return self.Remembered(name, [&] { return ReadOnly(nb::cast(get(self))); });
      },
      nb::sig(Format("def {}(self) -> {}", name, type).c_str()), doc);
}

std::vector<NodeHandle> UsersOf(const ValueHandle& value) {
  std::vector<NodeHandle> users;
  for (const Use& use : value->uses()) {
    if (!use.user().IsReturn()) users.push_back(value.To(use.user()));
  }
  return users;
}

std::vector<std::optional<ValueHandle>> OperandsOf(const NodeHandle& node) {
  std::vector<std::optional<ValueHandle>> operands;
  for (Value* input : node->inputs()) operands.push_back(node.ToOptional(input));
  return operands;
}

std::map<std::string, nb::object> AttributesOf(const NodeHandle& node) {
  std::map<std::string, nb::object> all;
  for (const auto& [name, attribute] : node->op().defaults.With(node->attributes()))
    all[name] = ReadOnly(ToPython(attribute));
  return all;
}

// In the model's order.
nb::dict ByPort(const GraphHandle& graph, const std::vector<Port>& ports, const Values& values) {
  nb::dict named;
  for (size_t index = 0; index < values.size(); ++index)
    named[nb::cast(ports[index].name)] = graph.To(*values[index]);
  return named;
}

// As in a written file, a port's name goes before the source's, and that before one that is made
// up.
std::map<std::string, ValueHandle> ValuesOf(const GraphHandle& graph) {
  std::map<std::string, ValueHandle> named;
  for (size_t index = 0; index < graph->outputs().size(); ++index)
    named.emplace(graph->output_ports()[index].name, graph.To(*graph->outputs()[index]));
  Values values = graph->inputs();
  for (const Node& node : graph->nodes())
    values.insert(values.end(), node.outputs().begin(), node.outputs().end());
  for (const Node* node : AllNodes(*graph)) {
    for (Value* input : node->inputs()) {
      if (input && input->constant()) values.push_back(input);
    }
  }
  std::ranges::stable_partition(values, &Value::has_source_name);
  for (Value* value : values) {
    if (!value->name().empty()) named.emplace(value->name(), graph.To(*value));
  }
  return named;
}

std::map<std::string, GraphHandle> BodiesOf(const NodeHandle& node) {
  std::map<std::string, GraphHandle> bodies;
  for (const std::unique_ptr<Graph>& body : node->bodies())
    bodies.emplace(body->role(), node.To(*body));
  return bodies;
}

std::string Dot(const GraphHandle& graph, bool fold) {
  return ToDot(graph->model(), {.folds = fold});
}

std::string Svg(const GraphHandle& graph, bool fold) {
  const std::string dot = Dot(graph, fold);
  const nb::gil_scoped_release release;
  return Render(dot, "svg");
}

template <typename T>
nb::class_<Handle<T>> HandleClass(nb::module_& module, const char* name, const char* doc) {
  nb::class_<Handle<T>> bound(module, name, doc);
  bound
      .def(
          "__eq__",
          [](const Handle<T>& self, nb::handle other) {
            return nb::isinstance<Handle<T>>(other) && self == nb::cast<const Handle<T>&>(other);
          },
          "other"_a.none())
      .def("__hash__", &Handle<T>::Hash);
  return bound;
}

}  // namespace

void BindGraph(nb::module_& module) {
  auto value =
      HandleClass<Value>(module, "Value", "A node's result, a graph's input, or a constant.");
  auto node = HandleClass<Node>(module, "Node", "One operator, in its newest ONNX form.");
  auto graph = HandleClass<Graph>(
      module, "Graph",
      "A model's graph, or a nested one. A notebook shows the model as a picture.");

  value.def_prop_ro("name", [](const ValueHandle& self) { return self->name(); })
      .def_prop_ro("dtype", [](const ValueHandle& self) { return ToString(self->dtype()); })
      .def_prop_ro(
          "shape",
          [](const ValueHandle& self) { return ReadOnly(nb::cast(ShapeOf(self->type()))); },
          nb::sig("def shape(self) -> list[int | str | None] | None"),
          "Each size is a number, an expression, or None if unknown.")
      .def_prop_ro("constant",
                   [](const ValueHandle& self) {
                     return self->constant()
                                ? std::optional(ToArray(*self->constant(), /*writable=*/false))
                                : std::nullopt;
                   })
      .def_prop_ro("producer",
                   [](const ValueHandle& self) { return self.ToOptional(self->producer()); })
      .def_prop_ro("is_output", [](const ValueHandle& self) { return self->IsOutput(); })
      .def("__repr__", [](const ValueHandle& self) { return Show(*self); });
  DefineView(value, "users", "list[Node]", UsersOf);

  node.def_prop_ro("op", [](const NodeHandle& self) { return self->op().id; })
      .def_prop_ro("name", [](const NodeHandle& self) { return self->source_name(); })
      .def_prop_ro("graph", [](const NodeHandle& self) { return self.To(self->graph()); })
      .def_prop_ro("erased", [](const NodeHandle& self) { return self->erased(); })
      .def("__repr__", [](const NodeHandle& self) { return Describe(*self); });
  DefineView(node, "inputs", "list[Value | None]", OperandsOf,
             "None stands for an operand that is left out.");
  DefineView(node, "outputs", "list[Value]",
             [](const NodeHandle& self) { return self.ToAll(self->outputs()); });
  DefineView(node, "attributes", "dict[str, object]", AttributesOf,
             "With the operator's defaults.");
  DefineView(node, "bodies", "dict[str, Graph]", BodiesOf,
             "Its nested graphs, such as 'then_branch' or 'body'.");

  DefineView(
      graph, "nodes", "list[Node]",
      [](const GraphHandle& self) { return self.ToAll(AllNodes(*self)); },
      "Those that there are now, in order, nested ones too.");
  DefineView(graph, "inputs", "dict[str, Value]", [](const GraphHandle& self) {
    return ByPort(self, self->input_ports(), self->inputs());
  });
  DefineView(graph, "outputs", "dict[str, Value]", [](const GraphHandle& self) {
    return ByPort(self, self->output_ports(), self->outputs());
  });
  DefineView(graph, "values", "dict[str, Value]", ValuesOf,
             "Its inputs, its own nodes' results, and the constants that are read in it, by name.");
  graph.def_prop_ro("input_ports", [](const GraphHandle& self) { return InputsOf(*self); })
      .def_prop_ro("output_ports", [](const GraphHandle& self) { return OutputsOf(*self); })
      .def_prop_ro(
          "parent", [](const GraphHandle& self) { return self.ToOptional(self->parent()); },
          "The node that holds a nested graph.")
      .def("to_dot", Dot, "fold"_a = false,
           "With `fold`, a large graph shows only the first of a run of like layers.")
      .def("to_svg", Svg, "fold"_a = false)
      .def("_repr_svg_",
           [](const GraphHandle& self) {
             return CountNodes(*self) > kMaxNotebookNodes ? std::nullopt
                                                          : std::optional(Svg(self, /*fold=*/true));
           })
      .def("__str__", [](const GraphHandle& self) { return Print(self->model()); })
      .def("__repr__", [](const GraphHandle& self) {
        return Format("<Graph of {} nodes: {}>", CountNodes(*self), Signature(*self));
      });
}

}  // namespace tenon::python
