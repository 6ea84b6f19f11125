#include "passes/debug/graph_viz_pass.h"

#include "passes/debug/dump_files.h"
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
      ToDot(context.model(), {"after " + previous.name, previous.first_node_id, /*folds=*/true});
  const std::string name =
      Format("{}_ir_{}.{}", context.occurrence(), SafeFileName(previous.name), format);
  context.logger().Info("--- wrote " +
                        WriteDump(DumpFolder(context.environment()), name, Render(dot, format)));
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
