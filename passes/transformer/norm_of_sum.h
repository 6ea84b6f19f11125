// What the fusions that end in the normalisation of a sum share.
#pragma once

#include <string_view>

#include "rewrite/rule.h"

namespace tenon::transformer {

// A rule's root: the layer or RMS normalisation of `sum`, which may have other readers.
class NormOfSum {
 public:
  // Adds the root and its conditions.
  NormOfSum(Rule& rule, NodeVar sum);

  // Emits `op` of ops/transformer/sum_norms.h, which then serves the sum's other readers too.
  Value* Fuse(const Match& m, Rewriter& rw, std::string_view op, const Values& summands,
              const Attributes& attributes = {}) const;

 private:
  NodeVar sum_;
  Var scale_;
  Var bias_;
};

}  // namespace tenon::transformer
