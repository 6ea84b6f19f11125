#include "python/ports.h"

#include "python/editor.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::python {
namespace {

// What a port does not declare is filled in from what is known of its value.
std::vector<PortView> ViewsOf(const Graph& graph, const std::vector<Port>& ports,
                              const Values& values) {
  std::vector<PortView> views;
  for (const Value* value : values) {
    const Port& port = ports[views.size()];
    Type type = value->type();
    type.elements.reset();
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      Dim& size = (*type.shape)[axis];
      if (size.IsNumber()) continue;
      const bool is_declared =
          port.declared.rank() == type.rank() && port.declared.dim(axis).IsKnown();
      size = is_declared ? port.declared.dim(axis) : PublicSize(graph, size);
    }
    if (type.dtype == DType::kUnknown) type = port.declared;
    if (!type.shape) type.shape = port.declared.shape;
    views.push_back({port.name, std::move(type), port.default_value.defined()});
  }
  return views;
}

std::string Text(const PortView& port) { return Format("{}: {}", port.name, ToString(port.type)); }

std::string Listed(const std::vector<PortView>& ports) {
  constexpr size_t kShown = 4;
  std::vector<std::string> texts;
  for (size_t i = 0; i < std::min(ports.size(), kShown); ++i) texts.push_back(Text(ports[i]));
  if (ports.size() > kShown) texts.push_back(Format("and {} more", ports.size() - kShown));
  return Join(texts);
}

std::string_view KindOf(const PortView& port) {
  return port.type.kind == Type::Kind::kUnknown    ? "other"
         : port.type.optional                      ? "optional"
         : port.type.kind == Type::Kind::kSequence ? "sequence"
                                                   : "tensor";
}

}  // namespace

std::vector<PortView> InputsOf(const Graph& graph) {
  return ViewsOf(graph, graph.input_ports(), graph.inputs());
}

std::vector<PortView> OutputsOf(const Graph& graph) {
  return ViewsOf(graph, graph.output_ports(), graph.outputs());
}

std::string Signature(const Graph& graph) {
  return Format("({}) -> ({})", Listed(InputsOf(graph)), Listed(OutputsOf(graph)));
}

std::optional<std::vector<Size>> ShapeOf(const Type& type) {
  if (!type.shape) return std::nullopt;
  std::vector<Size> shape;
  for (const Dim& size : *type.shape) {
    shape.push_back(size.IsNumber()  ? Size(size.number())
                    : size.symbol()  ? Size(*size.symbol())
                    : size.IsKnown() ? Size(ToString(size))
                                     : Size());
  }
  return shape;
}

void BindPorts(nb::module_& module) {
  nb::class_<PortView>(module, "Port", "An input or output, as the model's callers see it.")
      .def_ro("name", &PortView::name)
      .def_prop_ro("kind", KindOf, "'tensor', 'sequence', 'optional' or 'other'.")
      .def_prop_ro("dtype", [](const PortView& self) { return ToString(self.type.dtype); })
      .def_prop_ro(
          "shape", [](const PortView& self) { return ShapeOf(self.type); },
          "Each size is a number, a name, or None if it is open and has no name.")
      .def_ro("has_default", &PortView::has_default, "Whether the caller may leave it out.")
      .def("__repr__", Text);
}

}  // namespace tenon::python
