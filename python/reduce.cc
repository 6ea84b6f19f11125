#include "verify/jobs/reduce.h"

#include <nanobind/stl/function.h>

#include "python/arrays.h"
#include "python/bindings.h"
#include "support/make_error.h"

namespace tenon::python {
namespace {

// Gives the text of the failure on the model at a path, if there is one.
using Check = std::function<std::optional<std::string>(const std::string&)>;
using Inputs = std::map<std::string, nb::object>;

ReduceResult ReduceModel(const Config& config, const std::variant<std::string, Check>& check,
                         const std::string& output, const std::string& pattern, int64_t seconds,
                         bool replace_weights, const std::optional<Inputs>& inputs) {
  ReduceOptions options = {.command = {},
                           .output = output,
                           .pattern = pattern,
                           .seconds = seconds,
                           .replace_weights = replace_weights};
  if (const auto* function = std::get_if<Check>(&check)) {
    options.check = [function](const std::string& path) {
      const std::optional<std::string> failure = (*function)(path);
      return ShellResult{.status = failure ? 1 : 0, .printed = failure.value_or("")};
    };
  } else {
    options.command = std::get<std::string>(check);
  }
  if (inputs) {
    options.inputs.emplace();
    for (const auto& [name, array] : *inputs) (*options.inputs)[name] = ToTensor(array);
  }
  const Config copy = config;  // NOLINT(performance-unnecessary-copy-initialization): see jobs.cc.
  const nb::gil_scoped_release release;
  return Reduce(copy, options);
}

}  // namespace

void BindReduce(nb::module_& module) {
  nb::class_<ReduceResult>(module, "Reduced", "The smallest failing model that `reduce` found.")
      .def_ro("nodes_before", &ReduceResult::nodes_before)
      .def_ro("nodes", &ReduceResult::nodes)
      .def_ro("bytes", &ReduceResult::bytes)
      .def_ro("runs", &ReduceResult::runs)
      .def_ro("operators", &ReduceResult::operators)
      .def_ro("failure", &ReduceResult::failure)
      .def_ro("kept_weights", &ReduceResult::kept_weights,
              "Those that were to be replaced, but that the failure needs.")
      .def("__repr__", [](const ReduceResult& self) {
        return Format("<{} of {} nodes, after {} runs; the check {}>", self.nodes,
                      self.nodes_before, self.runs, self.failure);
      });
  module.def("reduce", ReduceModel, "config"_a, "check"_a, "output"_a, "pattern"_a, "seconds"_a,
             "replace_weights"_a, "inputs"_a.none());
}

}  // namespace tenon::python
