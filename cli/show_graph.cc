// `tenon print` and `tenon viz`.
#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/output.h"
#include "ir/printer.h"
#include "support/errors.h"
#include "support/files.h"
#include "viz/dot.h"
#include "viz/render.h"

namespace tenon::cli {

ExitStatus PrintGraph(const Arguments& arguments) {
  const std::string text = Print(*ModelToShow(arguments));
  Show(arguments, text, {{"text", text}});
  return kDone;
}

ExitStatus Viz(const Arguments& arguments) {
  const std::string format = arguments.output.substr(arguments.output.rfind('.') + 1);
  WriteFile(arguments.output, Render(ToDot(*ModelToShow(arguments)), format));
  Show(arguments, Format("wrote {}\n", arguments.output), {{"file", arguments.output}});
  return kDone;
}

}  // namespace tenon::cli
