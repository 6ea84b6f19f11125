#include "passes/debug/graph_viz_pass.h"

#include "support/files.h"
#include "support/make_error.h"
#include "support/text.h"
#include "viz/dot.h"
#include "viz/render.h"

namespace tenon {
namespace {

void Draw(PassContext& context) {
  const PreviousPass& previous = context.previous();
  const std::string& format = context.options().String("format");
  const std::string dot =
      ToDot(context.model(), {"after " + previous.name, previous.first_node_id});
  const std::string picture = Render(dot, format);

  const std::string& chosen = context.environment().debug_dir;
  const std::string folder = chosen.empty() ? "." : chosen;
  const std::string path =
      Format("{}/{}_ir_{}.{}", folder, context.occurrence(), SafeFileName(previous.name), format);
  CreateDirectories(folder);
  WriteFile(path, picture, FileRole::kDrawing);
  context.logger().Info("--- wrote " + path);
}

}  // namespace

PassDef GraphVizPass() {
  return PassDef("graph_viz_pass",
                 "Draws the graph as `<n>_ir_<previous pass>.dot` in the debug folder, with the "
                 "nodes that the previous pass made in colour.")
      .Option("format", std::string("dot"), "`dot`, `svg` or `png`.")
      .Runs(Numerics::kExact, {}, Draw);
}

}  // namespace tenon
