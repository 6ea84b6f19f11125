#include "api/check.h"

#include "cli/accelerators.h"
#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/output.h"

namespace tenon::cli {

Json CheckJson(const CheckReport& report) {
  Json nodes = Json::array();
  for (const NodeVerdict& node : report.nodes) {
    nodes.push_back({{"name", node.name},
                     {"op", node.op},
                     {"verdict", node.verdict},
                     {"reason", node.reason},
                     {"limits", node.limits},
                     {"mends", node.mends}});
  }
  return {{"target", report.target}, {"nodes", nodes}};
}

ExitStatus Check(const Arguments& arguments) {
  const CheckReport report = CheckModel(MakeConfig(arguments, "onnx"));
  Show(arguments, report.ToText(), CheckJson(report));
  return report.Count("unsupported") == 0 ? kDone : kFaultFound;
}

}  // namespace tenon::cli
