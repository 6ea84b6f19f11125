#include "api/model_summary.h"
#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/output.h"

namespace tenon::cli {

ExitStatus Info(const Arguments& arguments) {
  const ModelSummary summary = Summarize(MakeConfig(arguments, "onnx"), arguments.verbose);
  Show(arguments, summary.text, Json::parse(summary.json));
  return kDone;
}

}  // namespace tenon::cli
