#include "passes/precision/ledger.h"

#include <llvm/ADT/STLExtras.h>

#include <utility>
#include <vector>

#include "formats/npz/calibration_files.h"
#include "passes/precision/budget.h"
#include "support/make_error.h"

namespace tenon::precision {

PassDef WithCalibrationOption(PassDef pass) {
  return pass.Option("calibration", std::string(),
                     "Typical inputs, in place of the job's: an .npz file, or a folder of them.");
}

PassDef WithLayerOptions(PassDef pass) {
  return WithCalibrationOption(std::move(pass))
      .Option("max_error", -1.0,
              "The most error of any output on the calibration data, as a share of its L2 norm; "
              "negative for any.")
      .Option("keep_nodes", std::vector<std::string>(), "Nodes that stay in float32.")
      .Option("keep_ops", std::vector<std::string>(), "Operators that stay in float32.");
}

std::shared_ptr<Calibration> CalibrationOf(const PassContext& context) {
  const std::string& path = context.options().String("calibration");
  if (path.empty()) return context.environment().calibration;
  return std::make_shared<Calibration>(CalibrationFiles(path), context.logger());
}

bool IsLoweredAlready(const Model& model) {
  return llvm::any_of(model.Constants(), [](const Value* weights) {
    const DType dtype = weights->dtype();
    return weights->rank() > 1 && IsNumeric(dtype) && dtype != DType::kBool &&
           BitWidth(dtype) <= 16;
  });
}

Ledger::Ledger(PassContext& context)
    : context_(context),
      budget_(context.options().Double("max_error")),
      calibration_(CalibrationOf(context)) {
  if (budget_ >= 0 && !calibration_) {
    throw InvalidArgument("a maximum error needs data to be measured on")
        .WithHint("Give typical inputs with --calibration.");
  }
}

void Ledger::Add(const Node& layer, std::string precision) {
  std::vector<LayerRecord>& records = context_.record().layers;
  layers_[&layer] = records.size();
  records.push_back({layer.source_name(), layer.op().id, std::move(precision)});
}

bool Ledger::Require(const Node& node, const char* condition, const Verdict& verdict) {
  if (!verdict && layers_.contains(&node)) {
    LayerRecord& record = context_.record().layers[layers_.lookup(&node)];
    record.precision = "fp32";
    record.reason = verdict.reason();
  }
  return context_.Require(node, condition, verdict);
}

NodeIds Ledger::Lowered() const {
  NodeIds ids;
  for (const auto& [node, index] : layers_) {
    if (context_.record().layers[index].reason.empty()) ids.insert(node->id());
  }
  return ids;
}

std::string Ledger::FirstRefusal() const {
  for (const auto& [node, index] : layers_) {
    const std::string& reason = context_.record().layers[index].reason;
    if (!reason.empty()) return Format("{}: {}", Describe(*node), reason);
  }
  return {};
}

void Ledger::Lower(const Lowering& lowering) {
  if (budget_ >= 0 && !Lowered().empty()) HoldBudget(lowering);
  lowering(context_.rewriter(), Lowered());
}

void Ledger::HoldBudget(const Lowering& lowering) {
  const Model& model = context_.model();
  PassRecord& record = context_.record();
  std::vector<const Node*> layers;
  for (const auto& [node, index] : layers_) {
    if (record.layers[index].reason.empty()) layers.push_back(node);
  }
  size_t trials = 0;
  const Trial trial = [&](const std::vector<size_t>& lowered) {
    calibration_->ReportProgress(
        Format("trial {}: {} of {} layers lowered", ++trials, lowered.size(), layers.size()));
    NodeIds ids;
    for (const size_t layer : lowered) ids.insert(layers[layer]->id());
    std::unique_ptr<Model> copy = model.Clone();
    Rewriter rewriter(*copy);
    lowering(rewriter, ids);
    rewriter.Finish();
    return copy;
  };
  ErrorMeter meter(model, *calibration_, context_.environment().runner);
  const BudgetFit fit = FitBudget(layers.size(), trial, budget_, meter);

  if (fit.lowered.empty() && !IsLoweredAlready(model)) {
    const auto least = std::ranges::min_element(fit.layers, {}, &LayerError::error);
    const Node& layer = *layers[least - fit.layers.begin()];
    throw PreconditionNotMet(
        "a maximum error of {:g} cannot be met in {}: even the least costly layer, {}, adds {:.2g} "
        "alone",
        budget_, record.layers[layers_.lookup(&layer)].precision, Describe(layer), least->error)
        .WithHint("Allow more error, or ask for a finer precision.");
  }
  const llvm::DenseSet<size_t> lowered(fit.lowered.begin(), fit.lowered.end());
  for (const auto& [number, layer] : llvm::enumerate(layers)) {
    LayerRecord& row = record.layers[layers_.lookup(layer)];
    row.error = fit.layers[number].error;
    row.error_is_shared = fit.layers[number].among > 1;
    if (lowered.contains(number)) continue;
    Require(*layer, "within_budget",
            Verdict::No(Format("in {} it adds an error of {:.2g}, for which {:g} leaves no room",
                               row.precision, row.error, budget_)));
  }
  for (const auto& [port, error] : llvm::zip(model.graph().output_ports(), fit.errors.by_output))
    record.output_errors.emplace_back(port.name, error);
}

}  // namespace tenon::precision
