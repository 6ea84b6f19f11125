// A Concat of channels copies every element, and computes nothing. A 1 by 1 convolution can read
// the parts where they lie, each adding to the sums of those before it:
//
//   Conv(Concat(a, b), w) = Conv(b, w[:, A:]) + Conv(a, w[:, :A]), where a has A channels.
//
// A pool treats each channel alone, so it goes first, and leaves less to copy.

#include <algorithm>

#include "backends/cpu/cpu_passes.h"
#include "eval/indexing.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// Parts that fill a vector or more.
bool JoinsWideChannels(const Match& m, const Node& concat) {
  constexpr int64_t kLeastChannels = 16;
  const auto is_wide = [](const Value* part) {
    return part->rank() > 2 && part->dim(1).IsNumber() && part->dim(1).number() >= kLeastChannels;
  };
  return m.target().name == "cpu" && concat.output()->dtype() == DType::kFloat32 &&
         std::ranges::all_of(concat.inputs(), is_wide) &&
         (concat.Int("axis") == 1 || concat.Int("axis") == 1 - concat.output()->rank());
}

// w[:, first : first + count] of a 1 by 1 convolution's weights.
Tensor InputChannels(const Tensor& w, int64_t first, int64_t count) {
  Ints shape = w.shape();
  shape[1] = count;
  Tensor part = Tensor::Allocate(DType::kFloat32, shape);
  CopyStrided({w.dim(0), count}, sizeof(float), w.bytes() + first * sizeof(float), {w.dim(1), 1},
              part.mutable_bytes(), {count, 1});
  return part;
}

Rule ConvOfParts() {
  Rule rule("conv_of_parts", Numerics::kReassociates);
  const NodeVar concat = rule.Node("Concat", {rule.Rest()});
  const Var w = rule.Value("w"), bias = rule.OptionalValue("bias");
  const Var residual = rule.OptionalValue("residual");
  rule.Root({"Conv", "tenon.FusedConv", "tenon.Float16Conv"}, {concat, w, bias, residual});

  rule.Where([=](const Match& m) {
    const Node& conv = m.root();
    return JoinsWideChannels(m, m.node(concat)) && conv.Int("group") == 1 &&
           m[w]->type().ElementCount() == m[w]->dim(0) * m[w]->dim(1) &&
           AllAre(conv, "strides", 1) && AllAre(conv, "pads", 0);
  });
  rule.Require("constant_weights", IsConstant({w}));
  // Each part but the last stores its sums, which must be far fewer than the copy's elements.
  rule.Require("few_outputs", [=](const Match& m) {
    const Ints& shape = m.Constant(w).shape();
    const int64_t parts = std::ssize(m.node(concat).inputs());
    if (2 * (parts - 1) * shape[0] <= shape[1]) return Verdict(true);
    return Verdict::No(Format("it takes {} channels in {} parts to {}", shape[1], parts, shape[0]));
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    const Node& conv = m.root();
    const Tensor& weights = m.Constant(w);
    Value* sums = m[residual];
    int64_t end = 0;
    for (Value* part : m.node(concat).inputs()) {
      const int64_t first = end;
      end += part->dim(1).number();
      const Values inputs = {
          part, rewriter.Constant(InputChannels(weights, first, end - first), m[w]->name()),
          first == 0 ? m[bias] : nullptr, sums};
      sums = end < weights.dim(1) || conv.Is("Conv") ? rewriter.Emit("tenon.FusedConv", inputs)
                                                     : rewriter.Clone(conv, inputs).output();
    }
    return sums;
  });
  return rule;
}

Rule PoolOfParts() {
  Rule rule("pool_of_parts", Numerics::kExact);
  const NodeVar concat = rule.Node("Concat", {rule.Rest()});
  rule.Root({"AveragePool", "MaxPool"}, {concat});

  rule.Where([=](const Match& m) {
    return JoinsWideChannels(m, m.node(concat)) && m.root().outputs().size() == 1 &&
           !AllAre(m.root(), "strides", 1);
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    Values parts = m.node(concat).inputs();
    for (Value*& part : parts) part = rewriter.Clone(m.root(), {part}).output();
    return rewriter.Clone(m.node(concat), parts).output();
  });
  return rule;
}

}  // namespace

PassDef CpuConcatSplitPass() {
  return PassDef("cpu_concat_split_pass",
                 "Lets a strided pool or a 1 by 1 convolution read the parts of a Concat in place.")
      .Example("Conv(Concat(a, b), w)", "tenon.FusedConv(b, w2, , tenon.FusedConv(a, w1))")
      .Applies({PoolOfParts(), ConvOfParts()});
}

}  // namespace tenon
