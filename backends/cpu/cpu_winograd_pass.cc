// Winograd's algorithm needs a quarter of the multiplications of a 3 by 3 convolution. The price is
// several times the rounding error and four times the memory for weights. So it is a pass, which
// can be deleted.

#include "backends/cpu/cpu_passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon {
namespace {

Rule AllowWinograd() {
  Rule rule("allow_winograd", Numerics::kReassociates);
  const Var x = rule.Value("x"), w = rule.Value("w");
  rule.Root({"Conv", "tenon.FusedConv"}, {x, w, rule.Rest()});

  rule.Where([=](const Match& m) {
    const Node& node = m.root();
    return m.target().runs && node.IntOr("winograd", 0) == 0 && m[w]->rank() == 4 &&
           m[w]->dim(2) == 3 && m[w]->dim(3) == 3 && node.Int("group") == 1 &&
           AllAre(node, "strides", 1) && AllAre(node, "dilations", 1);
  });
  rule.Require("constant_weights", IsConstant({w}));
  // Below this the transforms cost more than the products that they save.
  rule.Require("enough_channels", [=](const Match& m) {
    constexpr int64_t kLeastChannels = 16;
    const Ints& shape = m.Constant(w).shape();
    if (shape[0] >= kLeastChannels && shape[1] >= kLeastChannels) return Verdict(true);
    return Verdict::No(Format("it takes {} channels to {}", shape[1], shape[0]));
  });
  rule.Replace([](const Match& m, Rewriter& rewriter) {
    return rewriter.Emit("tenon.FusedConv", m.root().inputs(),
                         m.root().attributes().With({{"winograd", 1}}));
  });
  return rule;
}

}  // namespace

PassDef CpuWinogradPass() {
  return PassDef("cpu_winograd_pass",
                 "Lets 3 by 3 convolutions on large images use Winograd's algorithm.")
      .Example("Conv(x, w)", "tenon.FusedConv<winograd = 1>(x, w)")
      .Applies({AllowWinograd()});
}

}  // namespace tenon
