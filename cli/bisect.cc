#include "verify/jobs/bisect.h"

#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/verifier.h"
#include "support/make_error.h"

namespace tenon::cli {
namespace {

constexpr const char* kDefaultFolder = "tenon-bisect";

// As one word for a shell.
std::string Word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) || c >= 0x80 ||
           std::string_view("_-+./").find(c) != std::string_view::npos;
  };
  if (std::all_of(text.begin(), text.end(), is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

std::string CommandToReproduce(const Arguments& arguments, const Reproducer& files) {
  std::string command =
      Format("tenon bisect {} --pipeline {}", Word(files.model), Word(files.pipeline));
  if (!files.inputs.empty()) command += " --data " + Word(files.inputs);
  if (!arguments.check.empty()) command += " --check " + Word(arguments.check);
  return command;
}

}  // namespace

ExitStatus Bisect(const Arguments& arguments) {
  Progress progress(arguments);
  const BisectOptions options = {MakeCheckOptions(arguments, progress), arguments.check,
                                 arguments.output.empty() ? kDefaultFolder : arguments.output};
  const BisectResult result = tenon::Bisect(MakeConfig(arguments, "onnx"), options);
  progress.Stop();

  const Bisection& bisection = result.bisection;
  const bool compares = arguments.check.empty();
  const double max_error =
      bisection.culprit ? bisection.culprit->difference.max_error : bisection.max_error;
  Json json = {{"pass", nullptr},
               {"node", nullptr},
               {"max_error", compares ? ErrorJson(max_error) : Json()},
               {"rewrites", bisection.rewrites},
               {"runs", bisection.runs},
               {"judge", compares ? Json(result.judge) : Json()},
               {"why", result.why.empty() ? Json() : Json(result.why)}};
  const std::string judged = compares ? JudgeText(result.judge, result.why) : "";
  if (!bisection.culprit) {
    Show(arguments,
         compares
             ? Format("The outputs are unchanged after all {} rewrites: largest error {:.3g}.\n",
                      bisection.rewrites, max_error) +
                   judged
             : Format("The command accepts the model after all {} rewrites.\n", bisection.rewrites),
         json);
    return kDone;
  }

  const Culprit& culprit = *bisection.culprit;
  json["pass"] = culprit.pass;
  json["node"] = culprit.node;
  json["op"] = culprit.op;
  json["rewrite"] = culprit.rewrite;
  json["problem"] = culprit.difference.problem;
  std::string text =
      Format("{} breaks the model at {} '{}' (rewrite {} of {}, found in {} runs)\n  {}\n",
             culprit.pass, culprit.op, culprit.node, culprit.rewrite, bisection.rewrites,
             bisection.runs, culprit.difference.problem) +
      judged;
  if (const std::optional<Reproducer>& files = result.reproducer) {
    const std::string command = CommandToReproduce(arguments, *files);
    text += Format("\nWrote a model of {} node{} to '{}'. It fails in the same pass:\n  {}\n",
                   files->nodes, files->nodes == 1 ? "" : "s", options.folder, command);
    json["reproducer"] = {{"model", files->model},
                          {"pipeline", files->pipeline},
                          {"inputs", files->inputs.empty() ? Json() : Json(files->inputs)},
                          {"nodes", files->nodes},
                          {"command", command}};
  } else {
    text += Format("\nNo reproducer was written: {}\n", result.no_reproducer);
    json["no_reproducer"] = result.no_reproducer;
  }
  Show(arguments, text, json);
  return kFaultFound;
}

}  // namespace tenon::cli
