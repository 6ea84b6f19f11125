#include <nanobind/stl/unordered_set.h>

#include "analysis/job.h"
#include "facts/calibration.h"
#include "python/arrays.h"
#include "python/rewriter.h"

namespace tenon::python {
namespace {

using Names = std::vector<std::string>;

void SetPasses(PassBuilder& builder, const Names& passes) {
  builder.SetEntries(PassBuilder(passes).entries());
}

std::optional<size_t> PassIndex(const PassBuilder& builder, const std::string& pass) {
  const size_t index = builder.GetPassIndex(pass);
  return index == static_cast<size_t>(-1) ? std::nullopt : std::optional(index);
}

size_t Position(int64_t index) {
  if (index < 0) throw OutOfRange("a pass's index cannot be {}: it counts from 0", index);
  return index;
}

void InsertPass(PassBuilder& builder, int64_t index, const std::string& pass) {
  builder.InsertPass(Position(index), pass);
}

void DeletePassAt(PassBuilder& builder, int64_t index) { builder.DeletePass(Position(index)); }

void BindPassBuilder(nb::module_& module) {
  nb::class_<PassBuilder>(module, "PassBuilder", "The two lists of a job, with Paddle's methods.")
      .def("set_passes", SetPasses, "passes"_a)
      .def("append_pass", &PassBuilder::AppendPass, "name"_a)
      .def("insert_pass", InsertPass, "index"_a, "name"_a)
      .def("delete_pass", nb::overload_cast<const std::string&>(&PassBuilder::DeletePass), "name"_a)
      .def("delete_pass", DeletePassAt, "index"_a)
      .def("get_pass_index", PassIndex, "name"_a, "None if it is not listed.")
      .def("clear_passes", &PassBuilder::ClearPasses)
      .def("turn_on_debug", &PassBuilder::TurnOnDebug)
      .def("debug_string", &PassBuilder::DebugString)
      .def("__repr__",
           [](const PassBuilder& self) {
             return Format("<PassBuilder of {} passes>", self.AllPasses().size());
           })
      .def("all_passes", &PassBuilder::AllPasses)
      .def("get_all_deleted_passes", &PassBuilder::GetAllDeletedPasses)
      .def("append_analysis_pass", &PassBuilder::AppendAnalysisPass, "name"_a)
      .def("analysis_passes", &PassBuilder::AnalysisPasses)
      .def("set_option", &PassBuilder::SetOption, "name"_a, "option"_a, "value"_a);
}

void SetLog(Config& config, const std::function<void(bool, nb::bytes)>& log, bool verbose) {
  config.logger().SetLevel(verbose ? LogLevel::kInfo : LogLevel::kWarning);
  config.logger().SetSink([log](LogLevel level, std::string_view text) {
    const nb::gil_scoped_acquire gil;
    log(level == LogLevel::kWarning, nb::bytes(text.data(), text.size()));
  });
}

void AddPass(Config& config, const std::string& name, PassFunction function,
             const std::string& purpose) {
  config.Extend([pass = MakePass(name, purpose, std::move(function))](Registry& registry) {
    registry.AddPass(pass);
  });
}

// Without `read`, it forgets the data. nanobind's functions take the GIL to run, and to go.
void SetCalibration(Config& config, size_t count,
                    const std::function<std::map<std::string, Array>(size_t)>& read) {
  config.settings().calibration_data.reset();
  if (!read) return;
  const auto read_copies = [read](size_t index) {
    const nb::gil_scoped_acquire gil;
    NamedTensors feeds;
    for (const auto& [name, array] : read(index)) feeds[name] = ToTensor(array).Copy();
    return feeds;
  };
  config.settings().calibration_data = std::make_shared<CalibrationData>(
      "from Python", [count] { return count; }, read_copies,
      [](size_t index) { return Format("batch {}", index); });
}

}  // namespace

void BindConfig(nb::module_& module) {
  BindPassBuilder(module);
  nb::class_<Config>(module, "Config")
      .def(nb::init<>())
      .def("_set_path", &Config::SetModel)
      .def("_set_bytes",
           [](Config& self, const nb::bytes& bytes) {
             self.SetModelBuffer({bytes.c_str(), bytes.size()});
           })
      .def("_add_verification_inputs",
           [](Config& self, const std::map<std::string, nb::object>& arrays) {
             std::map<std::string, Tensor> inputs;
             // Copies, since the Config may be dropped without the GIL.
             for (const auto& [name, array] : arrays) inputs[name] = ToTensor(array).Copy();
             self.AddVerificationInputs(std::move(inputs));
           })
      .def("_set_log", SetLog)
      .def("_set_calibration", SetCalibration, "count"_a, "read"_a.none())
      .def("_load_pipeline", [](Config& self, const std::string& path) { self.LoadPipeline(path); })
      .def("_apply",
           [](Config& self, const std::string& json) { self.LoadPipelineText(json, "settings"); })
      .def("pass_builder", nb::overload_cast<>(&Config::pass_builder),
           nb::rv_policy::reference_internal)
      .def("pipeline_json", &Config::PipelineJson, "The job as a pipeline file.")
      .def_prop_rw("target", &Config::target, &Config::SetTarget,
                   "Empty until it is set. The builder's edits carry over to its list.")
      .def("add_pass", AddPass, "name"_a, "function"_a, "purpose"_a = "",
           "Defines a pass that calls `function(graph, rewriter)`. It runs where the list names "
           "it.");
}

}  // namespace tenon::python
