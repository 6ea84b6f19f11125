// The commands that show differences: `diff`, `compare` and `test`.
#include <algorithm>
#include <array>
#include <utility>

#include "analysis/checks/model_diff.h"
#include "analysis/checks/value_comparison.h"
#include "api/feeds.h"
#include "api/golden_tests.h"
#include "cli/checks.h"
#include "cli/commands.h"
#include "cli/configure.h"
#include "support/errors.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

constexpr size_t kMaxShownLines = 120;

std::vector<std::string> Lines(const std::string& text) {
  std::vector<std::string> lines;
  for (size_t start = 0; start < text.size(); start += lines.back().size() + 1)
    lines.push_back(text.substr(start, text.find('\n', start) - start));
  return lines;
}

// Nothing if there are no lines.
std::string Section(const Arguments& arguments, const std::string& title,
                    const std::vector<std::string>& lines) {
  if (lines.empty()) return "";
  const size_t shown = arguments.verbose ? lines.size() : std::min(lines.size(), kMaxShownLines);
  std::string text = title + "\n";
  for (size_t i = 0; i < shown; ++i) text += "  " + lines[i] + "\n";
  if (shown < lines.size())
    text += Format("  ... and {} more lines, which --verbose shows\n", lines.size() - shown);
  return text;
}

// Both models. With a sample they are to be run: they need their weights, and take its sizes.
std::array<std::unique_ptr<Model>, 2> ReadBoth(Arguments arguments, const Sample* sample) {
  Job first = MakeJob(arguments, "onnx");
  arguments.model = arguments.other_model;
  Job second = MakeJob(arguments, "onnx");
  // Beside a Paddle or Caffe model, --weights is not meant for an ONNX one.
  const auto is_onnx = [](const Job& job) {
    return job.model_path.ends_with(".onnx") || job.model_path.ends_with(".onnxtxt");
  };
  if (is_onnx(first) != is_onnx(second)) (is_onnx(first) ? first : second).settings.weights.clear();
  const auto read = [&](Job& job) {
    job.needs_weights = sample != nullptr;
    if (sample) job.fed_shapes = ShapesOf(sample->inputs);
    for (const char* stage : {"ir_graph_build_pass", "ir_graph_clean_pass"})
      job.registry->GetAnalysisPass(stage).run(job);
    return std::move(job.model);
  };
  return {read(first), read(second)};
}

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
  return text +
         (result.outputs.problem.empty()
              ? Format("The outputs agree: largest error {:.3g}.\n", result.outputs.max_error)
              : Format("The outputs differ: {}\n", result.outputs.problem));
}

// Prints part of a result at once, unless the result is JSON.
void Stream(const Arguments& arguments, Progress& progress, const std::string& text) {
  if (!arguments.json && !arguments.quiet) progress.Interrupt([&] { fmt::print("{}", text); });
}

}  // namespace

ExitStatus Diff(const Arguments& arguments) {
  Progress progress(arguments);
  const auto [a, b] = ReadBoth(arguments, nullptr);
  progress.Set("matching the graphs");
  const ModelDiff diff = DiffModels(*a, *b);
  progress.Stop();

  Json json = {{"same", diff.IsEmpty()},
               {"interface", Lines(diff.interface)},
               {"operators", Json::array()},
               {"structure", Lines(diff.structure)},
               {"weights", diff.weights}};
  Rows counts;
  for (const auto& [op, in_a, in_b] : diff.operators) {
    counts.push_back({op, Format("{}", in_a), "->", Format("{}", in_b)});
    json["operators"].push_back({{"op", op}, {"a", in_a}, {"b", in_b}});
  }
  const std::string text = Format("- {}\n+ {}\n", arguments.model, arguments.other_model) +
                           Section(arguments, "\nInterface", Lines(diff.interface)) +
                           Section(arguments, "\nOperators", Lines(Table(counts, "lrlr"))) +
                           Section(arguments, "\nStructure", Lines(diff.structure)) +
                           Section(arguments, "\nWeights", diff.weights);
  Show(arguments, diff.IsEmpty() ? "The interface, structure and weights are the same.\n" : text,
       json);
  return diff.IsEmpty() ? kDone : kFaultFound;
}

ExitStatus Compare(const Arguments& arguments) {
  Progress progress(arguments);
  const ModelRunner runner = MakeJob(arguments, "onnx").environment.runner;
  CheckOptions options = MakeCheckOptions(arguments, progress);
  const bool fed = !options.data.empty();
  Sample read_for = fed ? options.data[0] : Sample();
  auto models = ReadBoth(arguments, &read_for);
  const auto& [a, b] = models;
  progress.Set("making up inputs");
  if (!fed) options.data = MakeUpSamples(*a, runner);

  // It ends with the first inputs that show a fault. The JSON is that of the last inputs tried.
  Json json;
  std::string conclusion;
  bool fault = false;
  for (const Sample& sample : options.data) {
    progress.Set("comparing");
    if (fed && ShapesOf(sample.inputs) != ShapesOf(read_for.inputs)) {
      read_for = sample;
      models = ReadBoth(arguments, &read_for);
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
    if (fault) break;
  }
  progress.Stop();
  Show(arguments, conclusion, json);
  return fault ? kFaultFound : kDone;
}

ExitStatus Test(const Arguments& arguments) {
  using Status = GoldenResult::Status;
  // In the order of Status.
  constexpr const char* kStatusNames[] = {"passed", "updated", "differs", "missing"};
  Progress progress(arguments);
  Json json = {{"cases", Json::array()}};
  const std::vector<GoldenCase> cases = FindGoldenCases(arguments.model);
  size_t failures = 0, errors = 0;
  for (const GoldenCase& test : cases) {
    progress.Set(Format("case {} of {}", json["cases"].size() + 1, cases.size()));
    try {
      const GoldenResult result = RunGoldenCase(test, arguments.update);
      const char* status = kStatusNames[static_cast<size_t>(result.status)];
      failures += result.status == Status::kDiffers || result.status == Status::kMissing;
      const std::string title = Format("{:<8} {}", status, test.name);
      Stream(arguments, progress,
             result.diff.empty() ? title + "\n" : Section(arguments, title, Lines(result.diff)));
      json["cases"].push_back(
          {{"name", test.name}, {"status", status}, {"diff", Lines(result.diff)}});
    } catch (const Error& error) {
      ++errors;
      progress.Interrupt([&] { fmt::print(stderr, "{}\n", error.At(test.name).what()); });
      json["cases"].push_back({{"name", test.name}, {"status", "error"}, {"error", error.what()}});
    }
  }
  progress.Stop();
  Show(arguments,
       Format("\n{} of {} cases match their stored graphs.{}\n", cases.size() - failures - errors,
              cases.size(),
              failures > 0 ? " If the changes are right, run again with --update." : ""),
       json);
  return errors > 0 ? kBadInput : failures > 0 ? kFaultFound : kDone;
}

}  // namespace tenon::cli
