// What the tests of the fusion passes share.
#pragma once

#include <string>

#include "support/make_error.h"
#include "tests/backends/gpu/gpu_run.h"

namespace tenon::testing {

inline PassRun Fused(const std::string& pass, const std::string& text,
                     const Weights& weights = {}) {
  return RunPass(pass, text, weights, {.target = "opencl"});
}

// `length` nodes after the value `v0`, the last of which gives `y`.
inline std::string LongChain(int length) {
  std::string text;
  for (int node = 1; node < length; ++node) text += Format("v{} = Neg(v{})\n", node, node - 1);
  return text + Format("y = Neg(v{})", length - 1);
}

// `first` gives `a` from `x`, and `second` reads it in a branch, which is planned on its own.
inline std::string AcrossABranch(const std::string& first, const std::string& second) {
  return Format(R"(g (float[4,4] x, bool c) => (y) {{
    a = {}
    y = If(c) <then_branch = t () => (u) {{ u = {} }}, else_branch = e () => (v) {{ v = Identity(x) }}>
  }})",
                first, second);
}

}  // namespace tenon::testing
