#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "api/config.h"
#include "ir/model.h"

namespace tenon::python {

namespace nb = nanobind;
using nb::literals::operator""_a;
// The stubs call it a tuple of anything.
using AnyTuple = nb::typed<nb::tuple, nb::any, nb::ellipsis>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void BindPorts(nb::module_& module);
void BindGraph(nb::module_& module);
void BindRewriter(nb::module_& module);
void BindConfig(nb::module_& module);
void BindConfigState();
void BindRules(nb::module_& module);
void BindJobs(nb::module_& module);
void BindReduce(nb::module_& module);
void BindGrowingArrays(nb::module_& module);
void BindPredictor(nb::module_& module);
void BindPickledRecords();

}  // namespace tenon::python
