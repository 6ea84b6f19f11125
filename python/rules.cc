// Rules whose conditions and replacement are Python functions. tenon/rules.py writes their text.
#include <llvm/ADT/ScopeExit.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/tuple.h>

#include <tuple>

#include "analysis/registry.h"
#include "api/make_job.h"
#include "pass_builder/compile_rules.h"
#include "python/attributes.h"
#include "python/handles.h"
#include "support/json_reader.h"
#include "support/make_error.h"
#include "verify/rules/rule_tester.h"

namespace tenon::python {
namespace {

using ByName = nb::typed<nb::dict, nb::str, nb::any>;
// Each is given what the match binds, by name. A check returns why it fails, if it does. A builder
// returns the replacement's text, its operands, and the attributes that are tensors.
using Check = std::function<std::optional<std::string>(ByName)>;
using Built = std::tuple<std::string, ByName, ByName>;
using Builder = std::function<Built(ByName)>;
// Its JSON, its checks by name, and its builder.
using PythonRule = std::tuple<std::string, std::vector<std::tuple<std::string, Check>>, Builder>;

// While rules are tested, what one of their functions raises is a finding, and ends nothing.
thread_local bool is_testing = false;

// Calls `use` with the bindings as Python has them. The values are good until it returns.
template <typename Use>
auto WithBindings(const Bindings& bindings, Use use) {
  const nb::gil_scoped_acquire gil;
  const auto scope = std::make_shared<Scope>(
      std::shared_ptr<const Model>(std::shared_ptr<void>(), bindings.model));
  const llvm::scope_exit close([&] { scope->open = false; });
  const GraphHandle graph(scope, bindings.model->graph());
  ByName named;
  for (const auto& [name, values] : bindings.values)
    named[name.c_str()] = nb::cast(graph.ToAll(values));
  for (const auto& [name, attribute] : bindings.attributes)
    named[("@" + name).c_str()] = attribute ? ToPython(*attribute) : nb::none();
  try {
    return use(named);
  } catch (const nb::python_error& error) {
    if (!is_testing || !error.matches(PyExc_Exception)) throw;
    throw External("a function raises {}", nb::repr(error.value()).c_str());
  }
}

Substitute ToSubstitute(const Built& built) {
  const auto& [text, operands, attributes] = built;
  Substitute substitute = {text};
  for (const auto [key, operand] : operands) {
    const auto name = nb::cast<std::string>(key);
    if (nb::isinstance<ValueHandle>(operand)) {
      substitute.values[name] = {&*nb::cast<const ValueHandle&>(operand)};
    } else if (PyLong_CheckExact(operand.ptr()) || PyFloat_CheckExact(operand.ptr())) {
      substitute.numbers[name] = ToTensor(operand).Copy();
    } else {
      substitute.constants[name] = ToTensor(operand).Copy();
    }
  }
  for (const auto [key, array] : attributes)
    substitute.attributes[nb::cast<std::string>(key)] = Attribute(ToTensor(array).Copy());
  return substitute;
}

RuleFunctions FunctionsOf(const PythonRule& rule) {
  RuleFunctions functions;
  for (const auto& [name, check] : std::get<1>(rule)) {
    functions.conditions.push_back({name, [check = check](const Bindings& bindings) {
                                      const auto reason = WithBindings(bindings, check);
                                      return reason ? Verdict::No(*reason) : Verdict(true);
                                    }});
  }
  functions.replacement = [build = std::get<2>(rule)](const Bindings& bindings) {
    return WithBindings(bindings, [&](const ByName& named) { return ToSubstitute(build(named)); });
  };
  return functions;
}

void AddRules(Config& config, const std::vector<PythonRule>& rules) {
  std::vector<WrittenRule> written;
  std::vector<RuleFunctions> functions;
  for (const PythonRule& rule : rules) {
    const std::string& json = std::get<0>(rule);
    const std::string name = JsonReader::Parse(json, "rule").At("name").String();
    written.push_back({name, std::make_shared<const JsonReader>(
                                 JsonReader::Parse(json, Format("rule '{}'", name)))});
    functions.push_back(FunctionsOf(rule));
  }
  config.Extend([written, functions](Registry& registry) {
    for (PassDef& pass :
         CompileRules(written, functions, registry.passes(), registry.mutable_ops()))
      registry.AddPass(std::move(pass));
  });
}

// Its name, status, instances, condition and text.
using Finding = std::tuple<std::string, std::string, size_t, std::string, std::string>;

// Each of the `rules` in `json` is the name of one of the config's passes, or an entry for one.
std::vector<Finding> TestRules(const Config& config, const std::string& json, size_t instances) {
  const Job job = MakeJob(config, "onnx");
  const RuleTester tester(job.registry->passes(), job.registry->ops(), job.environment, instances);
  is_testing = true;
  const llvm::scope_exit done([] { is_testing = false; });
  std::vector<Finding> findings;
  for (const JsonReader& rule : JsonReader::Parse(json, "test_rules").At("rules").Items()) {
    for (const RuleFinding& found :
         rule.IsString() ? tester.TestPass(rule.String()) : std::vector{tester.TestEntry(rule)}) {
      findings.emplace_back(found.name, ToString(found.status), found.instances, found.condition,
                            ToString(found));
    }
  }
  return findings;
}

}  // namespace

void BindRules(nb::module_& module) {
  module.def("add_rules", AddRules, "config"_a, "rules"_a);
  module.def("test_rules", TestRules, "config"_a, "json"_a, "instances"_a);
}

}  // namespace tenon::python
