// All that runs the two lists and gives something other than a predictor. Each function works on
// its own copy of the Config, which other threads may edit once the GIL is released.
#include <nanobind/stl/pair.h>

#include "api/check.h"
#include "api/make_job.h"
#include "api/model_summary.h"
#include "api/optimize.h"
#include "api/partition.h"
#include "api/remarks.h"
#include "python/handles.h"
#include "support/printable.h"
#include "verify/verified.h"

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

std::pair<std::string, std::string> Info(const Config& config) {
  const ModelSummary summary = Summarize(config, /*all_ports=*/true);
  return {PrintableLines(summary.text), summary.json};
}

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
  nb::class_<LayerRecord>(module, "LayerRecord", "What became of a layer under `precision`.")
      .def_ro("node", &LayerRecord::node)
      .def_ro("op", &LayerRecord::op)
      .def_ro("precision", &LayerRecord::precision)
      .def_prop_ro(
          "error",
          [](const LayerRecord& self) {
            return self.error < 0 ? std::nullopt : std::optional(self.error);
          },
          "What it alone adds to the worst output; None without `max_error`.")
      .def_ro("error_is_shared", &LayerRecord::error_is_shared)
      .def_ro("reason", &LayerRecord::reason, "Why it stayed in float32.")
      .def("__repr__", [](const LayerRecord& self) {
        return Format("{} '{}' in {}{}{}", self.op, self.node, self.precision,
                      self.reason.empty() ? "" : ": ", self.reason);
      });
  nb::class_<PassRecord>(module, "PassRecord", "One run of one pass.")
      .def_ro("name", &PassRecord::name)
      .def_ro("rewrites", &PassRecord::rewrites)
      .def_ro("ms", &PassRecord::ms)
      .def("__repr__", [](const PassRecord& self) {
        return Format("{}: {} rewrites", self.name, self.rewrites);
      });
  nb::class_<OutputAgreement>(module, "OutputAgreement", "How near an output is to the source's.")
      .def_ro("name", &OutputAgreement::name)
      .def_ro("max_error", &OutputAgreement::max_error)
      .def_ro("relative_error", &OutputAgreement::relative_error)
      .def_ro("cosine", &OutputAgreement::cosine)
      .def_ro("top_class", &OutputAgreement::top_class)
      .def("__repr__", [](const OutputAgreement& self) {
        return Format("'{}': largest error {:.3g}", self.name, self.max_error);
      });
  nb::class_<Verified>(module, "Verified", "What verifying a job found.")
      .def_ro("judge", &Verified::judge)
      .def_ro("result_run_by", &Verified::result_run_by)
      .def_ro("why", &Verified::why)
      .def_ro("tolerance", &Verified::tolerance)
      .def_ro("inputs", &Verified::inputs)
      .def_ro("outputs", &Verified::outputs)
      .def_ro("not_compared", &Verified::not_compared)
      .def_ro("max_error", &Verified::max_error)
      .def("__repr__", [](const Verified& self) {
        return Format("judged by {}: largest error {:.3g}", self.judge, self.max_error);
      });
  nb::class_<Report>(module, "Report", "What the passes did.")
      .def_ro("nodes_before", &Report::nodes_before)
      .def_ro("nodes_after", &Report::nodes_after)
      .def_prop_ro("layers",
                   [](const Report& self) {
                     std::vector<LayerRecord> layers;
                     for (const PassRecord& pass : self.passes)
                       layers.insert(layers.end(), pass.layers.begin(), pass.layers.end());
                     return layers;
                   })
      .def_prop_ro(
          "output_errors",
          [](const Report& self) {
            std::map<std::string, double> errors;
            for (const PassRecord& pass : self.passes) {
              for (const auto& [output, error] : pass.output_errors) errors[output] = error;
            }
            return errors;
          },
          "On the calibration data; empty without `max_error`.")
      .def_ro("passes", &Report::passes)
      .def("__repr__",
           [](const Report& self) {
             return Format("<Report of {} passes: {} nodes before, {} after>", self.passes.size(),
                           self.nodes_before, self.nodes_after);
           })
      .def_prop_ro("verified", [](const Report& self) {
        return self.verified ? std::optional(*self.verified) : std::nullopt;
      });
  nb::class_<NodeVerdict>(module, "Verdict", "Whether a target takes a node.")
      .def_ro("name", &NodeVerdict::name)
      .def_ro("op", &NodeVerdict::op)
      .def_ro("verdict", &NodeVerdict::verdict, "'supported', 'conditional' or 'unsupported'.")
      .def_ro("reason", &NodeVerdict::reason)
      .def_ro("mends", &NodeVerdict::mends, "The passes that may legalise it.")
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
      .def("info", OnCopy(Info))
      .def("check", OnCopy(Check))
      .def("partition", OnCopy(PartitionModel));
}

}  // namespace tenon::python
