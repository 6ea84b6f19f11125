// A Pad of the spatial axes joins the `pads` of the window that reads it, if it fills with what
// those stand for: zero for Conv, LpPool and an AveragePool that counts its padding, and for
// MaxPool anything that no element is below.
#include <algorithm>
#include <limits>
#include <optional>

#include "ops/nn/window.h"
#include "ops/tensor/slicing.h"
#include "passes/weights/passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr int64_t kMaxPad = std::numeric_limits<int32_t>::max() / 2;
constexpr int kMaxBoundDepth = 4;

// Amounts for the spatial axes as in `pads`: all the beginnings, then all the ends.
std::optional<Ints> SpatialPads(Dims before, const Dims& after) {
  before.insert(before.end(), after.begin(), after.end());
  std::optional<Ints> pads = ToNumbers(before);
  const auto valid = [](int64_t pad) { return pad >= 0 && pad <= kMaxPad; };
  return pads && std::all_of(pads->begin(), pads->end(), valid) ? pads : std::nullopt;
}

struct Padding {
  // The Pad's, and the window's own; each is empty unless it is known and spatial.
  std::optional<Ints> added;
  std::optional<Ints> own;
  Window window;

  Ints Total() const {
    Ints total = *added;
    for (size_t i = 0; i < total.size(); ++i) total[i] += (*own)[i];
    return total;
  }
};

Padding ReadPadding(const Node& pad, const Node& reader) {
  Padding padding;
  try {
    const std::optional<PadAmounts> amounts = ResolvePad(pad);
    const std::optional<Dims>& shape = pad.output()->type().shape;
    if (!amounts || !shape) return {};
    padding.window = reader.Is("Conv")
                         ? ConvWindow(reader, *shape,
                                      reader.input(1)->type().shape.value_or(Dims(shape->size())))
                         : PoolWindow(reader, *shape);
    padding.own = SpatialPads(padding.window.pads_begin, padding.window.pads_end);
    const auto& [before, after] = *amounts;
    if (Dims{before[0], before[1], after[0], after[1]} == Dims(4, 0)) {
      padding.added =
          SpatialPads({before.begin() + 2, before.end()}, {after.begin() + 2, after.end()});
    }
  } catch (const Error&) {
    // The nodes are in a branch that does not suit these inputs.
    return {};
  }
  return padding;
}

// A number that no element of `x` is below.
double Floor(const Value& x, int depth = kMaxBoundDepth) {
  const double lowest =
      IsInteger(x.dtype()) ? Lowest(x.dtype()) : -std::numeric_limits<double>::infinity();
  const Node* node = x.producer();
  if (!node || depth == 0) return lowest;
  if (node->IsOneOf({"Abs", "Exp", "HardSigmoid", "Relu", "Sigmoid", "Softmax", "Softplus"})) {
    return IsFloat(x.dtype()) || node->Is("Relu") ? 0 : lowest;
  }
  if (node->Is("Clip")) {
    const double low = SplatValue(node->input(1)).value_or(lowest);
    return node->input(2) ? std::min(low, SplatValue(node->input(2)).value_or(lowest)) : low;
  }
  const bool moves = Has(*node, Trait::kReshapes) || node->Is("Transpose");
  return moves ? Floor(*node->input(0), depth - 1) : lowest;
}

Verdict FillIsNeutral(const Node& pad, const Node& reader) {
  if (pad.String("mode") != "constant")
    return Verdict::No(Format("{} is in mode '{}'", Describe(pad), pad.String("mode")));
  const std::optional<double> fill = pad.input(2) ? SplatValue(pad.input(2)) : 0;
  if (!fill) return Verdict::No(Format("it fills with {}", Describe(*pad.input(2))));
  if (reader.Is("MaxPool") ? *fill <= Floor(*pad.input(0)) : *fill == 0) return true;
  return Verdict::No(Format("it fills with {:.6g}, which {} would not pass over as it does padding",
                            *fill, reader.op().id));
}

Verdict PoolsTheSame(const Node& pool, const Padding& padding) {
  if (pool.Is("Conv")) return true;
  const auto all_are = [](const Ints& list, int64_t n) { return list == Ints(list.size(), n); };
  const Window& window = padding.window;
  if (pool.output(1) && pool.output(1)->use_count() > 0)
    return Verdict::No("its indices count the padding");
  if (pool.Is("AveragePool") && pool.Int("count_include_pad") == 0 && !all_are(*padding.own, 0))
    return Verdict::No("it leaves its own padding out of the average");
  if (pool.Int("ceil_mode") != 0 && !all_are(window.strides, 1))
    return Verdict::No("with ceil_mode, no window may start in the padding");
  const Ints total = padding.Total();
  // A window that overhangs is averaged differently by opset once the padding counts.
  const bool recounts = pool.Is("AveragePool") && pool.Int("count_include_pad") == 0;
  for (size_t i = 0; recounts && i < window.kernel.size(); ++i) {
    const Dim padded = pool.input(0)->dim(2 + static_cast<int64_t>(i));
    if (window.strides[i] > 1 && padded.LowerBound() < window.kernel[i] &&
        total[i] + total[window.kernel.size() + i] + 1 < window.kernel[i])
      return Verdict::No("the padded input may be shorter than the window");
  }
  // Runtimes refuse a window that could lie on padding alone.
  for (size_t i = 0; i < total.size(); ++i) {
    if (total[i] >= window.kernel[i % window.kernel.size()] || !all_are(window.dilations, 1))
      return Verdict::No(Format("a window could lie wholly on pads of {}", ToString(total)));
  }
  return true;
}

Rule PadBeforeWindow() {
  Rule rule("pad_before_window", Numerics::kExact);
  const Var x = rule.Value("x");
  const NodeVar pad = rule.Shared(rule.Node("Pad", {x, rule.Rest()}));
  rule.Root({"Conv", "AveragePool", "LpPool", "MaxPool"}, {pad, rule.Rest()});
  const auto padding =
      rule.Derive([=](const Match& m) { return ReadPadding(m.node(pad), m.root()); });

  rule.Require("spatial_padding", [=](const Match& m) -> Verdict {
    if (m[padding].added) return true;
    return Verdict::No("the Pad's amounts are unknown, negative, or on the batch or the channels");
  });
  rule.Require("neutral_fill",
               [=](const Match& m) { return FillIsNeutral(m.node(pad), m.root()); });
  rule.Require("known_own_pads", [=](const Match& m) -> Verdict {
    if (m[padding].own) return true;
    return Verdict::No(Format("what auto_pad adds depends on {}", ToString(m[pad]->type())));
  });
  rule.Require("same_windows", [=](const Match& m) { return PoolsTheSame(m.root(), m[padding]); });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    const Node& reader = m.root();
    Attributes attributes = reader.attributes().With({{"pads", m[padding].Total()}});
    attributes.Erase("auto_pad");
    if (reader.Is("AveragePool")) attributes.Set("count_include_pad", 1);
    Values operands = reader.inputs();
    operands[0] = m[x];
    return rw.Emit(reader.op().id, operands, attributes);
  });
  return rule;
}

}  // namespace

PassDef PadFusePass() {
  return PassDef("pad_fuse_pass", "Moves a Pad into the `pads` of a Conv or a pool, where exact.")
      .Example("Conv(Pad(x, [0, 0, 1, 1, 0, 0, 1, 1]), w)", "Conv<pads = [1, 1, 1, 1]>(x, w)")
      .Applies({PadBeforeWindow()});
}

}  // namespace tenon
