#include "verify/opened.h"

#include "rewrite/rewriter.h"
#include "support/error.h"

namespace tenon {

std::unique_ptr<Model> Opened(const Model& model, const std::function<bool(const Node&)>& chosen) {
  constexpr int kMaxNesting = 64;
  std::unique_ptr<Model> copy = model.Clone();
  Rewriter rewriter(*copy);
  for (int round = 0; round < kMaxNesting; ++round) {
    const uint64_t before = rewriter.count();
    rewriter.ForEachNode([&](Node& node) {
      if (!Def(node).decomposition() || !chosen(node)) return;
      try {
        rewriter.Replace(node, [&] { return rewriter.Decompose(node); });
      } catch (const Error&) {
        // This node has no decomposition after all, and stays whole.
      }
    });
    if (rewriter.count() == before) break;
  }
  rewriter.Finish();
  return copy;
}

}  // namespace tenon
