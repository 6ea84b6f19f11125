#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

#include "api/crash_reproducer.h"
#include "api/version.h"
#include "python/bindings.h"
#include "runtime/engine/onnx_runtime.h"
#include "support/error.h"
#include "support/interrupts.h"
#include "verify/verified.h"

namespace tenon::python {
namespace {

void RaiseByCategory(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const OutputsChanged& error) {
    const nb::object type = nb::module_::import_("tenon.errors").attr("OutputsChanged");
    const nb::object findings = nb::cast(error.findings(), nb::rv_policy::copy);
    PyErr_SetObject(type.ptr(), type(error.summary(), error.hint(), error.pass(), findings).ptr());
  } catch (const Error& error) {
    const nb::object type =
        nb::module_::import_("tenon.errors").attr(nb::cast(ToString(error.category())));
    PyErr_SetObject(type.ptr(), type(error.summary(), error.hint()).ptr());
  }
}

// Python's handlers only note a signal, and raise when the interpreter next has control. They
// run on the main thread alone. Taking the GIL may mean a wait, so it is taken ten times a second.
void RunSignalHandlers() {
  constexpr int64_t kPeriodMs = 100;
  thread_local int64_t due_ms = 0;
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  if (now_ms < due_ms) return;
  due_ms = now_ms + kPeriodMs;
  if (syscall(SYS_gettid) != getpid()) return;
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

bool IsKeyboardInterruptOrExit(const std::exception& exception) {
  const auto* error = dynamic_cast<const nb::python_error*>(&exception);
  const nb::gil_scoped_acquire gil;
  return error && !error->matches(PyExc_Exception);
}

void Bind(nb::module_& module) {
  // A pass that is written in Python may refer to its Config, and so outlive the interpreter.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(RaiseByCategory);
  SetInterruptCheck(RunSignalHandlers);
  SetInterruptTest(IsKeyboardInterruptOrExit);
  module.attr("version") = TENON_VERSION;
  std::vector<std::string> path;
  for (const nb::handle entry : nb::module_::import_("sys").attr("path"))
    path.emplace_back(nb::str(entry).c_str());
  SetPythonPath(std::move(path));
  BindPorts(module);
  BindGraph(module);
  BindConfig(module);
  BindConfigState();
  BindRules(module);
  BindJobs(module);
  BindReduce(module);
  BindRewriter(module);
  BindGrowingArrays(module);
  BindPredictor(module);
  BindPickledRecords();
}

}  // namespace
}  // namespace tenon::python

NB_MODULE(_core, module) { tenon::python::Bind(module); }
