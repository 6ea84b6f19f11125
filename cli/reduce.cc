#include "verify/jobs/reduce.h"

#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "formats/npz/npz.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cli {

ExitStatus Reduce(const Arguments& arguments) {
  Progress progress(arguments);
  ReduceOptions options = {.command = arguments.check,
                           .output = arguments.output,
                           .pattern = arguments.match,
                           .seconds = arguments.timeout,
                           .replace_weights = arguments.replace_weights,
                           .progress = [&](const std::string& text) { progress.Set(text); }};
  if (arguments.data.size() > 1) throw InvalidArgument("reduce takes one --data file");
  if (!arguments.data.empty()) options.inputs = ReadNpz(arguments.data[0]);
  const ReduceResult result = tenon::Reduce(MakeConfig(arguments, "onnx"), options);
  progress.Stop();

  std::vector<std::string> operators;
  for (const auto& [op, count] : result.operators)
    operators.push_back(count == 1 ? op : Format("{} {}", count, op));
  std::string text =
      Format("wrote {}: {} of {} nodes, {}, after {} runs\n  {}\n  The command {}\n",
             arguments.output, result.nodes, result.nodes_before, FormatBytes(result.bytes),
             result.runs, Join(operators), result.failure);
  if (options.inputs) text += Format("wrote {}.npz, its inputs\n", arguments.output);
  if (!result.kept_weights.empty()) {
    text += Format("The failure needs these weights, so the file still holds them: {}\n",
                   Join(result.kept_weights));
  }
  Show(arguments, text,
       {{"file", arguments.output},
        {"inputs", options.inputs ? Json(arguments.output + ".npz") : Json()},
        {"nodes_before", result.nodes_before},
        {"nodes", result.nodes},
        {"bytes", result.bytes},
        {"runs", result.runs},
        {"operators", result.operators},
        {"failure", result.failure},
        {"kept_weights", result.kept_weights}});
  return result.kept_weights.empty() ? kDone : kFaultFound;
}

}  // namespace tenon::cli
