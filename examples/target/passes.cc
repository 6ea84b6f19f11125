// Two passes turn convolutions into the chip's operator, if their weights fit into its memory.
#include <set>

#include "npu.h"

namespace npu {
namespace {

using tenon::Match, tenon::Node, tenon::NodeVar, tenon::PassDef, tenon::Rule, tenon::Value,
    tenon::Verdict;

// A fact: which weights lie on the chip. The first convolutions get the room.
class WeightMemory {
 public:
  // Lowering a convolution leaves its weights as they were.
  static constexpr bool kOutlastsRewrites = true;

  explicit WeightMemory(const tenon::Model& model) {
    size_t room = 4 << 20;
    for (const Node* node : tenon::AllNodes(model.graph())) {
      if (!node->Is("Conv") && !node->Is(kConvAct)) continue;
      const tenon::Tensor* weights = node->input(1)->constant();
      if (weights && weights->byte_size() <= room && held_.insert(node->input(1)).second)
        room -= weights->byte_size();
    }
  }

  bool Holds(const Value* weights) const { return held_.contains(weights); }

 private:
  std::set<const Value*> held_;
};

Verdict HasPlainWindow(const Node& conv) {
  const tenon::Ints dense = {1, 1};
  if (conv.String("auto_pad") == "NOTSET" && conv.IntsOr("dilations", dense) == dense) return true;
  return Verdict::No("the chip neither dilates nor works its padding out");
}

Rule LowerConv(bool with_relu) {
  Rule rule(with_relu ? "conv_relu" : "conv", tenon::Numerics::kExact);
  const tenon::Var x = rule.Value("x"), w = rule.Value("w");
  const NodeVar conv = rule.Node("Conv", {x, w, rule.OptionalValue("bias")});
  rule.Root(with_relu ? rule.Node("Relu", {conv}) : conv);

  // `tenon explain` names the first of these that fails.
  rule.Require("target_has_operator", tenon::TargetHas(kConvAct, x));
  rule.Require("image", tenon::HasRank(x, 4));
  rule.Require("plain_window", [=](const Match& m) { return HasPlainWindow(m.node(conv)); });
  rule.Require("weights_fit", [=](const Match& m) {
    return m.Get<WeightMemory>().Holds(m[w]) ? true
                                             : Verdict::No("its weights are not on the chip");
  });

  rule.Replace([=](const Match& m, tenon::Rewriter& rewriter) {
    const Node& node = m.node(conv);
    return rewriter.Emit(kConvAct, node.inputs(),
                         {{"group", node.Int("group")},
                          {"pads", node.IntsOr("pads", {0, 0, 0, 0})},
                          {"strides", node.IntsOr("strides", {1, 1})},
                          {"relu", with_relu ? 1 : 0}});
  });
  return rule;
}

}  // namespace

PassDef ConvReluPass() {
  return PassDef("npu_conv_relu_pass", "Gives the chip a convolution with its Relu.")
      .Applies({LowerConv(/*with_relu=*/true)});
}

PassDef ConvPass() {
  return PassDef("npu_conv_pass", "Gives the chip a convolution by itself.")
      .Applies({LowerConv(/*with_relu=*/false)});
}

}  // namespace npu
