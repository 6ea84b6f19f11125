#include <cmath>
#include <span>

#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/listing.h"
#include "cli/verifier.h"
#include "support/make_error.h"
#include "support/text.h"
#include "verify/interface_adapter.h"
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
  std::string text = Format("\nCompared {} tensors.\n", result.compared);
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
  return text;
}

std::string Conclude(const Error& interruption, Json& json) {
  json["first_overflow"] = json["first_difference"] = nullptr;
  json["not_shown"] = interruption.summary();
  return Format("\nNo more tensors are shown: {}\n", interruption.summary());
}

// The verdict on the outputs, and the inputs on which to show the tensors.
struct Outputs {
  std::string problem;
  std::optional<Verified> findings;
  // Why there is no verdict.
  std::optional<Error> obstacle;
  std::vector<Sample> shown;
};

Outputs JudgeOutputs(const Job& a, const Job& b, CheckOptions options) {
  const Graph &graph_a = a.model->graph(), &graph_b = b.model->graph();
  for (Sample& sample : options.data) sample.inputs = ConvertedFor(graph_a, sample.inputs);
  Outputs outputs;
  try {
    JobOracle judge(a, *a.model, options, CoarserArithmetic(*a.model, *b.model));
    const Difference difference = judge.JudgeSource(b, *b.model, [&](Oracle::Candidate run) {
      return WithInterfaceOf(graph_a, graph_b, std::move(run));
    });
    const std::span<const Sample> samples = judge.oracle().samples();
    const auto shown = difference.problem.empty() ? samples.first(judge.oracle().usual_count())
                                                  : samples.subspan(difference.sample, 1);
    return {difference.problem, judge.Findings(difference), {}, {shown.begin(), shown.end()}};
  } catch (const Error& error) {
    if (error.category() == ErrorCategory::kNotFound) {
      outputs.problem = error.summary();
    } else if (error.category() == ErrorCategory::kPreconditionNotMet) {
      outputs.obstacle = error;
    } else {
      throw;
    }
  }
  outputs.shown =
      options.data.empty() ? MakeUpSamples(*a.model, a.environment.runner) : options.data;
  return outputs;
}

std::string Conclude(const Outputs& outputs, Json& json) {
  json["outputs_agree"] = outputs.problem.empty() && !outputs.obstacle;
  json["max_error"] = ErrorJson(INFINITY);
  if (outputs.obstacle) return "No output has values to compare.\n";
  if (!outputs.findings) return Format("The outputs differ: {}\n", outputs.problem);
  Json findings = FindingsJson(*outputs.findings);
  findings.erase("inputs");
  json.update(findings);
  return (outputs.problem.empty()
              ? Format("The outputs agree: largest error {:.3g} (tolerance: {})\n",
                       outputs.findings->max_error, outputs.findings->tolerance)
              : Format("The outputs differ: {}\n", outputs.problem)) +
         FindingsText(*outputs.findings);
}

}  // namespace

// It ends with the first inputs that show a fault. The JSON is that of the last inputs shown.
ExitStatus Compare(const Arguments& arguments) {
  Progress progress(arguments);
  CheckOptions options = MakeCheckOptions(arguments, progress);
  const std::vector<Sample> data = std::move(options.data);
  Json json;
  std::string conclusion;
  bool fault = false, any_verdict = false;
  std::optional<Error> obstacle;
  // Paddle and Caffe models are read at the sizes that they are fed, so each file has its round.
  for (size_t round = 0; round < std::max<size_t>(data.size(), 1) && !fault; ++round) {
    options.data = data.empty() ? data : std::vector{data[round]};
    const NamedTensors fed = data.empty() ? NamedTensors() : data[round].inputs;
    const auto [a, b] = ReadBoth(arguments, &fed);
    const Outputs outputs = JudgeOutputs(a, b, options);
    for (const Sample& sample : outputs.shown) {
      progress.Set("comparing");
      json = {{"inputs", sample.label}, {"tensors", Json::array()}};
      Stream(arguments, progress,
             conclusion + Format("{}On {}:\n", conclusion.empty() ? "" : "\n", sample.label) +
                 Row("A", "B", "error", "tensor"));
      const auto show = [&](const TensorComparison& row) {
        if (arguments.json) json["tensors"].push_back(RowJson(row));
        Stream(arguments, progress, Row(row));
      };
      fault = !outputs.problem.empty();
      try {
        const ValueComparison result = CompareTensors(
            *a.model, *b.model, sample.inputs, a.environment.runner, options.tolerance, show);
        conclusion = Conclude(result, json);
        fault |= result.first_overflow.has_value();
      } catch (const Error& error) {
        // The verdict stands if it is that B fails, or if the judge ran what tenon cannot.
        if (!outputs.findings || (!fault && error.category() != ErrorCategory::kUnimplemented))
          throw;
        conclusion = Conclude(error, json);
        break;
      }
      if (fault) break;
    }
    conclusion += Conclude(outputs, json);
    any_verdict |= !outputs.obstacle;
    obstacle = outputs.obstacle;
  }
  progress.Stop();
  if (!fault && !any_verdict && obstacle) throw obstacle->At("the models cannot be compared");
  Show(arguments, conclusion, json);
  return fault ? kFaultFound : kDone;
}

}  // namespace tenon::cli
