// All that runs the two lists and gives something other than a predictor. Each function works on
// its own copy of the Config, which other threads may edit once the GIL is released.
#include "api/check.h"
#include "api/make_job.h"
#include "api/optimize.h"
#include "api/partition.h"
#include "api/remarks.h"
#include "python/handles.h"

namespace tenon::python {
namespace {

template <typename Work>
auto OnCopy(Work work) {
  return [work](const Config& config) {
    const Config copy = config;  // NOLINT(performance-unnecessary-copy-initialization)
    const nb::gil_scoped_release release;
    return work(copy);
  };
}

std::vector<Remark> Explain(const Config& config) {
  Job job = MakeJob(config, "onnx");
  PreviewProgram(job);
  job.collect_remarks = true;
  RunStages(job);
  return FinalRemarks(job.report, KeysOf(job.RequireModel()));
}

GraphHandle Load(const Config& config) { return GraphOf(ReadModel(config)); }

std::vector<NodeVerdict> Check(const Config& config) { return CheckModel(config).nodes; }

nb::bytes ToBytes(const OptimizedModel& model) {
  std::string bytes;
  {
    const nb::gil_scoped_release release;
    bytes = model.ToBytes();
  }
  return nb::bytes(bytes.data(), bytes.size());
}

std::string Text(const Remark& remark) {
  return Format("{} {} at '{}'{}", remark.pass, remark.applied ? "fired" : "missed", remark.node,
                remark.applied ? "" : Format(": {}: {}", remark.condition, remark.detail));
}

void BindRecords(nb::module_& module) {
  nb::class_<Remark>(module, "Remark", "A rewrite that was made, or a near miss.")
      .def_ro("pass_name", &Remark::pass)
      .def_ro("node", &Remark::node)
      .def_ro("op", &Remark::op)
      .def_ro("applied", &Remark::applied)
      .def_ro("condition", &Remark::condition)
      .def_ro("detail", &Remark::detail)
      .def("__repr__", Text);
  nb::class_<PassRecord>(module, "PassRecord", "One run of one pass.")
      .def_ro("name", &PassRecord::name)
      .def_ro("rewrites", &PassRecord::rewrites)
      .def_ro("ms", &PassRecord::ms)
      .def("__repr__", [](const PassRecord& self) {
        return Format("{}: {} rewrites", self.name, self.rewrites);
      });
  nb::class_<Report>(module, "Report", "What the passes did.")
      .def_ro("nodes_before", &Report::nodes_before)
      .def_ro("nodes_after", &Report::nodes_after)
      .def_ro("passes", &Report::passes);
  nb::class_<NodeVerdict>(module, "Verdict", "Whether a target takes a node.")
      .def_ro("name", &NodeVerdict::name)
      .def_ro("op", &NodeVerdict::op)
      .def_ro("verdict", &NodeVerdict::verdict, "'supported', 'conditional' or 'unsupported'.")
      .def_ro("reason", &NodeVerdict::reason)
      .def_ro("mends", &NodeVerdict::mends, "The passes that would mend it.")
      .def("__repr__", [](const NodeVerdict& self) {
        return Format("{} '{}' is {}{}{}", self.op, self.name, self.verdict,
                      self.reason.empty() ? "" : ": ", self.reason);
      });
}

}  // namespace

void BindJobs(nb::module_& module) {
  BindRecords(module);
  nb::class_<OptimizedModel>(module, "OptimizedModel")
      .def("save", &OptimizedModel::Save, WithoutGil())
      .def("to_bytes", ToBytes)
      .def_prop_ro("report", &OptimizedModel::report)
      .def_prop_ro("graph", [](const OptimizedModel& self) {
        const auto kept = std::make_shared<const OptimizedModel>(self);
        return GraphOf({kept, &kept->model()});
      });
  nb::class_<PartitionedModel>(module, "PartitionedModel")
      .def(
          "save",
          [](const PartitionedModel& self, const std::string& folder) { self.Save(folder); },
          WithoutGil())
      .def("manifest", &PartitionedModel::Manifest);
  module.def("load", OnCopy(Load))
      .def("optimize", OnCopy(Optimize))
      .def("explain", OnCopy(Explain))
      .def("check", OnCopy(Check))
      .def("partition", OnCopy(PartitionModel));
}

}  // namespace tenon::python
