#include "api/feeds.h"
#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/listing.h"
#include "cli/verifier.h"
#include "support/make_error.h"
#include "support/text.h"
#include "verify/value_comparison.h"

namespace tenon::cli {
namespace {

std::string RangeText(const TensorSummary& tensor) {
  const ValueRange& range = tensor.range;
  return Format("{} {:.4g} to {:.4g}{}{}", ToString(tensor.dtype), range.lowest, range.highest,
                range.infinities > 0 ? Format(", {} Inf", range.infinities) : "",
                range.nans > 0 ? Format(", {} NaN", range.nans) : "");
}

std::string Row(const std::string& a, const std::string& b, const std::string& error,
                const std::string& name) {
  return Format("{:<34} {:<34} {:<11} {}\n", a, b, error, name);
}

std::string Row(const TensorComparison& row) {
  const std::string error = row.difference ? Format("{:.3g}{}", row.difference->max_error,
                                                    row.difference->problem.empty() ? "" : " !")
                            : row.a        ? "random"
                                           : "-";
  return Row(row.a ? RangeText(*row.a) : "-", RangeText(row.b), error, row.b.name);
}

Json SideJson(const TensorSummary& tensor) {
  return {{"type", ToString(tensor.dtype)}, {"shape", tensor.shape},
          {"min", tensor.range.lowest},     {"max", tensor.range.highest},
          {"inf", tensor.range.infinities}, {"nan", tensor.range.nans}};
}

Json RowJson(const TensorComparison& row) {
  return {{"name", row.b.name},
          {"node", row.b.node},
          {"op", row.b.op},
          {"a", row.a ? SideJson(*row.a) : Json()},
          {"b", SideJson(row.b)},
          {"max_error", row.difference ? ErrorJson(row.difference->max_error) : Json()},
          {"differs", row.difference && !row.difference->problem.empty()}};
}

std::string Naming(const TensorSummary& tensor) {
  return Format("'{}', the result of {} '{}'", tensor.name, tensor.op, tensor.node);
}

std::string Conclude(const ValueComparison& result, Json& json) {
  std::string text =
      Format("\nCompared {} tensors ({}).\n", result.compared, ToString(result.tolerance));
  json["first_overflow"] = json["first_difference"] = nullptr;
  if (const auto& overflow = result.first_overflow) {
    text += Format("First Inf or NaN, in {}: {}\n", overflow->model, Naming(overflow->tensor));
    json["first_overflow"] = {{"name", overflow->tensor.name},
                              {"node", overflow->tensor.node},
                              {"model", std::string(1, overflow->model)}};
  }
  if (const auto& row = result.first_difference) {
    text += Format("First difference: {}: {}\n", Naming(row->b), row->difference->problem);
    json["first_difference"] = {{"name", row->b.name}, {"node", row->b.node}};
  }
  if (!result.random_outputs.empty())
    text += Format("Not compared, since they are random: {}\n", Join(result.random_outputs));
  json["not_compared"] = result.random_outputs;
  json["outputs_agree"] = result.outputs.problem.empty();
  json["max_error"] = ErrorJson(result.outputs.max_error);
  if (result.outputs.problem.empty() && !result.outputs_have_values)
    return text + "No output has values to compare.\n";
  return text +
         (result.outputs.problem.empty()
              ? Format("The outputs agree: largest error {:.3g}.\n", result.outputs.max_error)
              : Format("The outputs differ: {}\n", result.outputs.problem));
}

}  // namespace

ExitStatus Compare(const Arguments& arguments) {
  Progress progress(arguments);
  const ModelRunner runner = MakeJob(arguments, "onnx").environment.runner;
  CheckOptions options = MakeCheckOptions(arguments, progress);
  const bool fed = !options.data.empty();
  Sample read_for = fed ? options.data[0] : Sample();
  auto models = ReadBoth(arguments, &read_for.inputs);
  const auto& [a, b] = models;
  progress.Set("making up inputs");
  if (!fed) options.data = MakeUpSamples(*a, runner);

  // It ends with the first inputs that show a fault. The JSON is that of the last inputs tried.
  Json json;
  std::string conclusion;
  bool fault = false, any_values = false, all_random = false;
  for (const Sample& sample : options.data) {
    progress.Set("comparing");
    if (fed && ShapesOf(sample.inputs) != ShapesOf(read_for.inputs)) {
      read_for = sample;
      models = ReadBoth(arguments, &read_for.inputs);
    }
    json = {{"inputs", sample.label}, {"tensors", Json::array()}};
    Stream(arguments, progress,
           conclusion + Format("{}On {}:\n", conclusion.empty() ? "" : "\n", sample.label) +
               Row("A", "B", "error", "tensor"));
    const ValueComparison result = CompareTensors(*a, *b, sample.inputs, runner, options.tolerance,
                                                  [&](const TensorComparison& row) {
                                                    if (arguments.json)
                                                      json["tensors"].push_back(RowJson(row));
                                                    Stream(arguments, progress, Row(row));
                                                  });
    conclusion = Conclude(result, json);
    fault = result.first_overflow || !result.outputs.problem.empty();
    any_values |= result.outputs_have_values;
    all_random = result.random_outputs.size() == a->graph().outputs().size();
    if (fault) break;
  }
  progress.Stop();
  if (!fault && !any_values) {
    throw(all_random ? PreconditionNotMet("every output depends on a random operator")
                     : NothingToCompare())
        .At("the models cannot be compared");
  }
  Show(arguments, conclusion, json);
  return fault ? kFaultFound : kDone;
}

}  // namespace tenon::cli
