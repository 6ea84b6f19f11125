// `tenon print` and `tenon viz`.
#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/output.h"
#include "ir/printer.h"
#include "support/files.h"
#include "support/make_error.h"
#include "viz/dot.h"
#include "viz/page.h"
#include "viz/render.h"

namespace tenon::cli {

ExitStatus PrintGraph(const Arguments& arguments) {
  const std::string text = tenon::Print(*ModelToShow(arguments));
  Show(arguments, text, {{"text", text}});
  return kDone;
}

ExitStatus Viz(const Arguments& arguments) {
  const size_t dot = arguments.output.rfind('.');
  const bool is_plain_stream = dot == std::string::npos && Locate(arguments.output).is_stream;
  const std::string format = is_plain_stream ? "dot" : arguments.output.substr(dot + 1);
  if (format != "dot" && format != "svg" && format != "png" && format != "html") {
    throw InvalidArgument("cannot draw as '{}'", format)
        .WithHint("The formats are dot, svg, png and html.");
  }
  const std::string text = ToDot(*ModelToShow(arguments), {.folds = !arguments.all});
  WriteFile(arguments.output,
            format == "html" ? GraphPage(text, arguments.model) : Render(text, format));
  Show(arguments, Format("wrote {}\n", arguments.output), {{"file", arguments.output}});
  return kDone;
}

}  // namespace tenon::cli
