#include "verify/jobs/bisect.h"

#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/verifier.h"
#include "support/make_error.h"
#include "verify/command_judge.h"

namespace tenon::cli {
namespace {

constexpr const char* kDefaultFolder = "tenon-bisect";

std::string CommandToReproduce(const Arguments& arguments, const Reproducer& files) {
  std::string command =
      Format("tenon bisect {} --pipeline {}", ShellWord(files.model), ShellWord(files.pipeline));
  if (!files.inputs.empty()) command += " --data " + ShellWord(files.inputs);
  if (!arguments.check.empty()) command += " --check " + ShellWord(arguments.check);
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
