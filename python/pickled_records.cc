// Makes reports, and the other records that jobs return, picklable. A record's state is the tuple
// of its fields.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "api/check.h"
#include "pass_manager/report.h"
#include "python/ports.h"
#include "runtime/program.h"
#include "verify/verified.h"

namespace tenon::python {
namespace {

template <typename Field>
nb::object FromField(const Field& field) {
  return nb::cast(field, nb::rv_policy::copy);
}

template <typename Field>
void ToField(nb::handle state, Field& field) {
  field = nb::cast<Field>(state);
}

nb::object FromField(const std::shared_ptr<const Verified>& verified) {
  return verified ? FromField(*verified) : nb::none();
}

void ToField(nb::handle state, std::shared_ptr<const Verified>& verified) {
  if (!state.is_none()) verified = std::make_shared<const Verified>(nb::cast<Verified>(state));
}

nb::object FromField(const Type& type) {
  return nb::make_tuple(static_cast<int>(type.kind), type.optional, static_cast<int>(type.dtype),
                        ShapeOf(type));
}

// A size that was an expression becomes a symbol of that spelling, which shows the same.
void ToField(nb::handle state, Type& type) {
  const auto [kind, optional, dtype, shape] =
      nb::cast<std::tuple<int, bool, int, std::optional<std::vector<Size>>>>(state);
  type.kind = static_cast<Type::Kind>(kind);
  type.optional = optional;
  type.dtype = static_cast<DType>(dtype);
  if (!shape) return;
  Dims& sizes = type.shape.emplace();
  for (const Size& size : *shape) {
    sizes.push_back(!size                                    ? Dim()
                    : std::holds_alternative<int64_t>(*size) ? Dim(std::get<int64_t>(*size))
                                                             : Dim::Symbol(std::get<1>(*size)));
  }
}

template <typename Record, typename... Fields>
void Pickle(Fields Record::*... fields) {
  nb::borrow<nb::class_<Record>>(nb::type<Record>())
      .def("__reduce__",
           [=](const Record& self) {
             return AnyTuple(nb::make_tuple(nb::module_::import_("copyreg").attr("__newobj__"),
                                            nb::make_tuple(nb::type<Record>()),
                                            nb::make_tuple(FromField(self.*fields)...)));
           })
      .def("__setstate__", [=](Record& self, const AnyTuple& state) {
        Record record = {};
        size_t index = 0;
        (ToField(state[index++], record.*fields), ...);
        new (&self) Record(std::move(record));
      });
}

}  // namespace

void BindPickledRecords() {
  Pickle(&Remark::pass, &Remark::node, &Remark::op, &Remark::applied, &Remark::condition,
         &Remark::detail);
  Pickle(&LayerRecord::node, &LayerRecord::op, &LayerRecord::precision, &LayerRecord::error,
         &LayerRecord::error_is_shared, &LayerRecord::reason);
  Pickle(&PassRecord::name, &PassRecord::rewrites, &PassRecord::ms, &PassRecord::nodes_before,
         &PassRecord::nodes_after, &PassRecord::remarks, &PassRecord::layers,
         &PassRecord::output_errors);
  Pickle(&OutputAgreement::name, &OutputAgreement::max_error, &OutputAgreement::relative_error,
         &OutputAgreement::cosine, &OutputAgreement::top_class);
  Pickle(&Verified::judge, &Verified::result_run_by, &Verified::why, &Verified::tolerance,
         &Verified::inputs, &Verified::outputs, &Verified::not_compared, &Verified::max_error);
  Pickle(&Report::nodes_before, &Report::nodes_after, &Report::passes, &Report::verified);
  Pickle(&NodeVerdict::name, &NodeVerdict::op, &NodeVerdict::verdict, &NodeVerdict::reason,
         &NodeVerdict::limits, &NodeVerdict::mends);
  Pickle(&Fallback::node, &Fallback::op, &Fallback::backend, &Fallback::reason);
  Pickle(&PortView::name, &PortView::type, &PortView::has_default);
}

}  // namespace tenon::python
