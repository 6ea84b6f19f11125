#pragma once

#include "pass_manager/pass.h"

namespace tenon::transformer {

PassDef EmbeddingEltwiseLayernormFusePass();
PassDef FcElementwiseLayernormFusePass();
PassDef MultiheadMatmulFusePass();
PassDef SkipLayernormFusePass();

// Adds the condition "target_runs": what these passes make are tenon's own operators.
inline void RequireRunningTarget(Rule& rule) {
  rule.Require("target_runs", [](const Match& m) {
    return m.target().runs ? Verdict(true)
                           : Verdict::No("the target takes standard operators only");
  });
}

}  // namespace tenon::transformer
