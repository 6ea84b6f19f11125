#pragma once

#include "pass_manager/pass.h"

namespace tenon::transformer {

PassDef EmbeddingEltwiseLayernormFusePass();
PassDef FcElementwiseLayernormFusePass();
PassDef MultiheadMatmulFusePass();
PassDef SkipLayernormFusePass();

// Adds the condition "target_runs": what these passes make are tenon's own operators. A target that
// has `counterpart` may take them too, since a later pass turns them into that.
inline void RequireRunningTarget(Rule& rule, std::string_view counterpart = {}) {
  rule.Require("target_runs", [=](const Match& m) -> Verdict {
    if (m.target().runs || m.target().operators.contains(counterpart)) return true;
    return Verdict::No("the target takes standard operators only");
  });
}

}  // namespace tenon::transformer
