#include "verify/judges/job_oracle.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "analysis/model_format.h"
#include "facts/calibration.h"
#include "formats/onnx/import.h"
#include "runtime/engine/onnx_runtime.h"
#include "support/make_error.h"
#include "verify/judges/onnx_file.h"
#include "verify/judges/source_file.h"
#include "verify/stages.h"

namespace tenon {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr size_t kCalibrationSamples = 8;
constexpr const char* kEngine = "onnxruntime";
constexpr const char* kTenon = "tenon";

Arithmetic RequestedBy(const PassEntry& entry, const PassRegistry& passes) {
  if (entry.name == "int4_quantize_pass") return Arithmetic::kInt4;
  if (entry.name == "static_quantize_pass" || entry.name == "dynamic_quantize_pass")
    return Arithmetic::kQuantized;
  if (entry.name != "auto_mixed_precision_pass") return Arithmetic::kFloat32;
  const Options options = passes.Get(entry.name).ResolveOptions(entry.options);
  const std::string& precision = options.String("precision");
  return precision == "fp16"   ? Arithmetic::kFloat16
         : precision == "bf16" ? Arithmetic::kBFloat16
                               : Arithmetic::kFloat32;
}

Arithmetic RequestedBy(const std::vector<PassEntry>& entries, const PassRegistry& passes) {
  Arithmetic coarsest = Arithmetic::kFloat32;
  for (const PassEntry& entry : entries)
    coarsest = std::max({coarsest, RequestedBy(entry, passes), RequestedBy(entry.group, passes)});
  return coarsest;
}

struct Link {
  const Graph& graph;
  Oracle::Candidate run;
};

Oracle::Candidate Chain(std::vector<Link> links, const Graph& whole) {
  if (links.size() == 1 && &links[0].graph == &whole) return links[0].run;
  return [links = std::move(links), &whole](const NamedTensors& inputs) {
    std::map<std::string, Datum> values(inputs.begin(), inputs.end());
    for (const Link& link : links) {
      NamedTensors feeds;
      for (const Port& port : link.graph.input_ports()) {
        const Datum& value = values[port.name];
        if (value.IsNone()) continue;
        if (!value.IsTensor())
          throw Unimplemented("'{}' passes between parts, and is no tensor", port.name);
        feeds[port.name] = value.tensor();
      }
      const std::vector<Datum> results = link.run(feeds);
      for (size_t index = 0; index < results.size(); ++index)
        values[link.graph.output_ports()[index].name] = results[index];
    }
    std::vector<Datum> outputs;
    for (const Port& port : whole.output_ports()) outputs.push_back(values[port.name]);
    return outputs;
  };
}

}  // namespace

Arithmetic RequestedArithmetic(const Job& job) {
  // TF32 has float16's digits.
  return std::max(RequestedBy(job.passes, job.registry->passes()),
                  job.settings.precision == "tf32" ? Arithmetic::kFloat16 : Arithmetic::kFloat32);
}

JobOracle::JobOracle(const Job& job, const Model& original, CheckOptions options,
                     Arithmetic requested)
    : job_(job), requested_(requested) {
  const JobSettings& settings = job.settings;
  ToleranceRequest& tolerance = options.tolerance;
  if (!tolerance.atol && !tolerance.rtol) tolerance = {settings.atol, settings.rtol};
  if (requested != Arithmetic::kFloat32) {
    tolerance.max_error = settings.max_error;
    const Calibration* calibration = job.environment.calibration.get();
    if (calibration && options.data.empty()) {
      // A bound on the error holds over all of them.
      const size_t limit = tolerance.max_error ? SIZE_MAX : kCalibrationSamples;
      for (NamedTensors& inputs : calibration->Samples(original.graph(), limit))
        options.data.push_back({calibration->name(), std::move(inputs)});
    }
  }

  judges_stages_ = requested == Arithmetic::kFloat32 && !tolerance.atol && !tolerance.rtol;

  if (settings.judge == kEngine) LoadOnnxRuntime();
  const Verdict loads =
      settings.judge == kTenon ? Verdict::No("the job asks for tenon") : OnnxRuntimeLoads();
  uses_engine_ = static_cast<bool>(loads);
  Oracle::Outsider outsider;
  if (!loads) {
    why_ = loads.reason();
  } else if (const ModelFormat format = FormatOf(job); format != ModelFormat::kOnnx) {
    why_ = Format("ONNX Runtime does not read {} models",
                  format == ModelFormat::kPaddle ? "Paddle" : "Caffe");
  } else if (SaturatesProducts(job, original)) {
    why_ = "ONNX Runtime's products of integers overflow on this processor";
    uses_engine_ = false;
  } else {
    outsider = {[&](const PinnedModel& pinned) { return LoadSource(job, pinned); },
                ExportingRunner(job)};
  }
  oracle_.emplace(original, job.environment.runner, options, requested, outsider);
  if (outsider.source && !oracle_->has_outsider()) {
    why_ = "ONNX Runtime does not run the source: " + oracle_->refusal();
    uses_engine_ = false;
  }
}

bool JobOracle::MayRefuse(const Error& refusal) const {
  const Target& target = job_.environment.target;
  // ONNX Runtime may not know the source's or the target's operators, or the requested opset.
  if (!oracle_->has_outsider() || !target.operators.empty() || job_.settings.opset != 0)
    return true;
  // It may have no kernel for a type, or for what a pass has put in place of an operator.
  return refusal.category() == ErrorCategory::kUnimplemented &&
         (requested_ != Arithmetic::kFloat32 || !job_.settings.surgery.types.empty() ||
          target.keeps_fusions || target.runs);
}

Difference JobOracle::WithStages(Difference outputs, const Model& candidate) const {
  if (!judges_stages_ || !outputs.problem.empty()) return outputs;
  const Model& original = *oracle_->original().model;
  const size_t count = IsSmall(original) ? oracle_->comparable_count() : 1;
  try {
    const Difference stages =
        JudgeInStages(original, *oracle_->draws().Pin(candidate).model,
                      std::span(oracle_->samples()).first(count), job_.environment.runner);
    outputs.problem = stages.problem;
    if (!stages.problem.empty()) outputs.sample = stages.sample;
  } catch (const Error& error) {
    if (error.category() == ErrorCategory::kFatal) throw;
    job_.environment.logger.Warn("only the outputs are verified: " + error.summary());
  }
  return outputs;
}

Difference JobOracle::Judge(const Model& model) const {
  return WithStages(oracle_->Judge(model), model);
}

Difference JobOracle::JudgeFiles(const std::vector<std::string>& paths, const Graph* interface) {
  engine_ran_result_ = false;
  why_not_result_.clear();
  std::vector<PinnedModel> models;
  try {
    for (const std::string& path : paths)
      models.push_back(oracle_->draws().Pin(*ImportOnnx(path, job_.registry->ops())));
  } catch (const Error& error) {
    return {kInfinity, "the written model cannot be read: " + error.summary()};
  }
  const Graph& whole = interface ? *interface : models.front().model->graph();
  std::vector<Link> own, outside;
  for (const PinnedModel& pinned : models)
    own.push_back({pinned.model->graph(), LoadOnDemand(job_.environment.runner, *pinned.model)});
  try {
    for (size_t i = 0; uses_engine_ && i < paths.size(); ++i)
      outside.push_back({models[i].model->graph(), LoadPinnedFile(job_, paths[i], models[i])});
    engine_ran_result_ = uses_engine_;
  } catch (const Error& error) {
    const std::string refusal = "ONNX Runtime refuses the written model: " + error.summary();
    if (!MayRefuse(error)) return {kInfinity, refusal};
    why_not_result_ = refusal;
  }
  const Oracle::Candidate by_tenon = Chain(own, whole);
  Difference difference =
      oracle_->Judge(whole, engine_ran_result_ ? Chain(outside, whole) : by_tenon, by_tenon);
  return WithStages(std::move(difference), whole.model());
}

Difference JobOracle::JudgeSource(
    const Job& other, const Model& model,
    const std::function<Oracle::Candidate(Oracle::Candidate)>& adapt) {
  const PinnedModel pinned = oracle_->draws().Pin(model);
  const Oracle::Candidate own = adapt(LoadOnDemand(job_.environment.runner, *pinned.model));
  Oracle::Candidate run = own;
  engine_ran_result_ = false;
  try {
    if (uses_engine_ && FormatOf(other) == ModelFormat::kOnnx) {
      run = adapt(LoadSource(other, pinned));
      engine_ran_result_ = true;
    }
  } catch (const Error& error) {
    why_not_result_ = "ONNX Runtime refuses the other model: " + error.summary();
  }
  Difference difference = oracle_->Judge(oracle_->original().model->graph(), run, own);
  if (InterfaceOf(oracle_->original().model->graph()) != InterfaceOf(model.graph()))
    return difference;
  return WithStages(std::move(difference), model);
}

Verified JobOracle::Findings(const Difference& difference) const {
  Verified findings = {
      .judge = oracle_->has_outsider() ? kEngine : kTenon,
      .result_run_by = engine_ran_result_ ? kEngine : kTenon,
      .why = why_ + (why_.empty() || why_not_result_.empty() ? "" : "; ") + why_not_result_,
      .tolerance = oracle_->ToleranceText(),
      .inputs = {},
      .outputs = difference.outputs,
      .not_compared = {},
      .max_error = difference.max_error};
  for (size_t sample = 0; sample <= difference.sample; ++sample) {
    findings.inputs.push_back(oracle_->samples()[sample].label +
                              (oracle_->IsLeftToTenon(sample) ? ", judged by tenon" : ""));
  }
  for (const Port& port : oracle_->original().model->graph().output_ports()) {
    if (std::ranges::count(difference.outputs, port.name, &OutputAgreement::name) == 0)
      findings.not_compared.push_back(port.name);
  }
  return findings;
}

}  // namespace tenon
