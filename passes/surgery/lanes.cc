#include "passes/surgery/lanes.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <string>

#include "ops/interfaces.h"
#include "ops/math/einsum_equation.h"
#include "ops/math/reduce_ops.h"
#include "ops/tensor/reshaping.h"
#include "ops/tensor/slicing.h"

namespace tenon::surgery {
namespace {

using Lanes = std::vector<Lane>;
using Rule = std::function<Lanes(const Node&)>;
// Operands or results, each with its axis. One that is not negative counts from the start.
using Axes = std::vector<std::pair<size_t, int64_t>>;

Lane MakeLane(const Node& node, const Axes& operands, const Axes& results,
              bool broadcasts = false) {
  const auto list = [](const Values& values, const Axes& axes) {
    Ints listed(values.size(), Lane::kShared);
    for (const auto& [index, axis] : axes) {
      if (index < values.size() && values[index])
        listed[index] = axis < 0 ? axis : axis - values[index]->rank();
    }
    return listed;
  };
  return {list(node.inputs(), operands), list(node.outputs(), results), broadcasts};
}

Axes Each(size_t count, int64_t axis) {
  Axes axes;
  for (size_t index = 0; index < count; ++index) axes.emplace_back(index, axis);
  return axes;
}

int64_t Rank(const Node& node) { return node.input(0)->rank(); }
int64_t AxisOf(const Node& node) { return NormalizeAxis(node.Int("axis"), Rank(node)); }
bool Lists(const Ints& axes, int64_t axis) { return std::ranges::count(axes, axis) > 0; }

// Each axis that passes `test`, which the first `operands` operands and all results have alike.
Lanes Where(const Node& node, const std::function<bool(int64_t)>& test, size_t operands = 1) {
  Lanes lanes;
  for (int64_t axis = 0; axis < Rank(node); ++axis) {
    if (test(axis))
      lanes.push_back(MakeLane(node, Each(operands, axis), Each(node.outputs().size(), axis)));
  }
  return lanes;
}

Lanes Before(const Node& node, int64_t end) {
  return Where(node, [&](int64_t axis) { return axis < end; });
}

// The axes that stay in place, but for `dropped` if the result is without them.
Lanes Except(const Node& node, const Ints& dropped) {
  const bool keeps_rank = node.output()->rank() == Rank(node);
  Lanes lanes;
  for (int64_t axis = 0, kept = 0; axis < Rank(node); ++axis) {
    if (Lists(dropped, axis)) continue;
    const int64_t to = keeps_rank ? axis : kept++;
    lanes.push_back(MakeLane(node, {{0, axis}}, Each(node.outputs().size(), to)));
  }
  return lanes;
}

Lanes Broadcasting(const Node& node, size_t operands) {
  Lanes lanes;
  for (int64_t axis = -node.output()->rank(); axis < 0; ++axis)
    lanes.push_back(MakeLane(node, Each(operands, axis), Each(node.outputs().size(), axis), true));
  return lanes;
}

Rule FirstAxisOf(const std::vector<size_t>& operands) {
  return [=](const Node& node) {
    Axes axes;
    for (const size_t operand : operands) axes.emplace_back(operand, 0);
    // A MaxPool's indices count through the batch, as do a BatchNormalization's statistics.
    const bool has_more = node.output(1) && node.output(1)->use_count() > 0;
    return has_more || node.IntOr("training_mode", 0) != 0 ? Lanes()
                                                           : Lanes{MakeLane(node, axes, {{0, 0}})};
  };
}

Rule ProductWith(size_t b) {
  return [=](const Node& node) {
    const bool a_is_vector = Rank(node) == 1;
    const bool b_is_vector = node.input(b)->rank() == 1;
    const int64_t lost = a_is_vector + b_is_vector;
    Lanes lanes;
    for (int64_t axis = -std::max(Rank(node), node.input(b)->rank()); axis < -2; ++axis) {
      Axes operands;
      if (!a_is_vector) operands.emplace_back(0, axis);
      if (!b_is_vector) operands.emplace_back(b, axis);
      lanes.push_back(MakeLane(node, operands, {{0, axis + lost}}, true));
    }
    if (!a_is_vector) lanes.push_back(MakeLane(node, {{0, -2}}, {{0, -2 + lost}}));
    if (!b_is_vector) lanes.push_back(MakeLane(node, {{b, -1}}, {{0, -1}}));
    return lanes;
  };
}

Lanes Gemm(const Node& node) {
  return {MakeLane(node, {{0, node.Int("transA") != 0}, {2, -2}}, {{0, 0}}, true),
          MakeLane(node, {{1, node.Int("transB") == 0}, {2, -1}}, {{0, 1}}, true)};
}

Lanes Einsum(const Node& node) {
  Ints ranks;
  for (const Value* input : node.inputs()) ranks.push_back(input->rank());
  const auto equation = math::EinsumEquation::Parse(node.String("equation"), ranks);
  Lanes lanes;
  for (int64_t axis = 0; equation && axis < node.output()->rank(); ++axis) {
    const int64_t label = equation->output()[axis];
    Axes operands;
    bool is_diagonal = false;
    for (size_t i = 0; i < ranks.size(); ++i) {
      const Ints& labels = equation->input(i);
      is_diagonal |= std::ranges::count(labels, label) > 1;
      if (Lists(labels, label))
        operands.emplace_back(i, std::ranges::find(labels, label) - labels.begin());
    }
    if (!is_diagonal) lanes.push_back(MakeLane(node, operands, {{0, axis}}, label < 0));
  }
  return lanes;
}

Lanes Recurrent(const Node& node) {
  const int64_t axis = node.Int("layout") == 0 ? 1 : 0;
  return {MakeLane(node, {{0, axis}, {4, 0}, {5, axis}, {6, axis}},
                   {{0, 2 * axis}, {1, axis}, {2, axis}})};
}

Lanes Reduce(const Node& node) {
  const std::optional<Ints> listed = node.input(1) ? OperandView(node).Axes(1, Rank(node)) : Ints();
  if (!listed) return {};
  const std::vector<bool> reduced = math::ReducedAxes(node, *listed, Rank(node));
  Ints axes = FirstAxes(Rank(node));
  std::erase_if(axes, [&](int64_t axis) { return !reduced[axis]; });
  return Except(node, axes);
}

Lanes Accumulate(const Node& node) {
  const std::optional<Dims>& axis = node.input(1)->type().elements;
  if (!axis || !axis->front().IsNumber()) return {};
  return Except(node, {NormalizeAxis(axis->front().number(), Rank(node))});
}

Lanes Transpose(const Node& node) {
  Lanes lanes;
  for (const int64_t from : TransposePermutation(node, Rank(node)))
    lanes.push_back(MakeLane(node, {{0, from}}, {{0, std::ssize(lanes)}}));
  return lanes;
}

// The result has the new axes, and the operand's in the other places.
Lanes Around(const Node& node, const Ints& added) {
  Lanes lanes;
  for (int64_t axis = 0; axis < node.output()->rank(); ++axis) {
    if (!Lists(added, axis)) lanes.push_back(MakeLane(node, {{0, std::ssize(lanes)}}, {{0, axis}}));
  }
  return lanes;
}

Lanes Rearranging(const Node& node, size_t operands, const std::function<bool(int64_t)>& along) {
  Lanes lanes = Where(node, [](int64_t) { return true; }, operands);
  for (int64_t axis = 0; axis < Rank(node); ++axis) lanes[axis].rearranges = along(axis);
  return lanes;
}

Lanes Join(const Node& node) {
  return Rearranging(node, node.Is("Concat") ? node.inputs().size() : 1,
                     [&](int64_t axis) { return axis == AxisOf(node); });
}

Lanes Tile(const Node& node) {
  const Dims repeats = OperandView(node).ListOfLength(1, Rank(node), "repeats");
  return Rearranging(node, 1, [&](int64_t axis) { return repeats[axis] != 1; });
}

// An end that happens to be the axis's size is a bound like any other.
Lanes Slice(const Node& node) {
  const OperandView view(node);
  const std::optional<std::vector<AxisSlice>> slices = ResolveSlice(view);
  const std::optional<Dims> ends = view.List(2, "ends");
  if (!slices || !ends) return {};
  const Ints axes = view.Has(3) ? *view.Axes(3, Rank(node)) : FirstAxes(std::ssize(*ends));
  return Rearranging(node, 1, [&](int64_t axis) {
    const auto listed = std::ranges::find(axes, axis);
    return listed != axes.end() &&
           !((*slices)[axis].whole &&
             (*ends)[listed - axes.begin()].LowerBound() >= std::numeric_limits<int32_t>::max());
  });
}

Lanes Pad(const Node& node) {
  const std::optional<PadAmounts> pads = ResolvePad(node);
  return Where(node, [&](int64_t axis) {
    return pads && pads->before[axis] == 0 && pads->after[axis] == 0;
  });
}

Lanes Resize(const Node& node) {
  return Before(node, node.input(0)->dim(0) == node.output()->dim(0) ? 1 : 0);
}

Lanes Gather(const Node& node) {
  const int64_t along = AxisOf(node);
  const int64_t index_rank = node.input(1)->rank();
  Lanes lanes;
  for (int64_t axis = 0; axis < node.output()->rank(); ++axis) {
    const Axes::value_type from = axis < along                ? std::pair(0, axis)
                                  : axis < along + index_rank ? std::pair(1, axis - along)
                                                              : std::pair(0, axis - index_rank + 1);
    lanes.push_back(MakeLane(node, {from}, {{0, axis}}));
  }
  return lanes;
}

Lanes GatherND(const Node& node) {
  const int64_t index_rank = node.input(1)->rank() - 1;
  const int64_t rank = node.output()->rank();
  Lanes lanes;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Axes operands = axis < node.Int("batch_dims") ? Each(2, axis)
                          : axis < index_rank           ? Axes{{1, axis}}
                                                        : Axes{{0, axis - rank}};
    lanes.push_back(MakeLane(node, operands, {{0, axis}}));
  }
  return lanes;
}

Lanes ScatterND(const Node& node) {
  const Dim indexed = node.input(1)->dim(-1);
  Lanes lanes;
  for (int64_t axis = -Rank(node); axis < 0; ++axis) {
    if (ProvablyLessEqual(indexed, axis + Rank(node)))
      lanes.push_back(MakeLane(node, {{0, axis}, {2, axis}}, {{0, axis}}));
  }
  return lanes;
}

Lanes ByElements(const Node& node) {
  const auto is_lane = [&](int64_t axis) {
    return axis != AxisOf(node) && node.input(0)->dim(axis) == node.input(1)->dim(axis);
  };
  return Where(node, is_lane, node.inputs().size());
}

Lanes Quantize(const Node& node) {
  if (node.IntOr("block_size", 0) != 0) return {};
  return Except(node, node.input(1)->type().ElementCount() == 1 ? Ints() : Ints{AxisOf(node)});
}

const std::map<std::string, Rule, std::less<>>& Rules() {
  static const auto kRules = [] {
    std::map<std::string, Rule, std::less<>> rules;
    rules["CumSum"] = rules["CumProd"] = Accumulate;
    rules["GridSample"] = FirstAxisOf({0, 1});
    rules["DeformConv"] = FirstAxisOf({0, 2, 4});
    rules["Attention"] = [](const Node& node) {
      return Lanes{MakeLane(node, {{0, 0}, {1, 0}, {2, 0}, {3, -4}, {4, 0}, {5, 0}, {6, 0}},
                            Each(node.outputs().size(), 0))};
    };
    rules["RotaryEmbedding"] = [](const Node& node) {
      return (node.input(3) ? FirstAxisOf({0, 3}) : FirstAxisOf({0, 1, 2}))(node);
    };
    rules["ReverseSequence"] = [](const Node& node) {
      const int64_t axis = node.Int("batch_axis");
      return Lanes{MakeLane(node, {{0, axis}, {1, 0}}, {{0, axis}})};
    };
    for (const char* op : {"CastLike", "Clip", "Dropout", "Expand", "Identity"})
      rules[op] = [](const Node& node) { return Broadcasting(node, 1); };
    rules["Trilu"] = rules["Det"] = [](const Node& node) { return Before(node, Rank(node) - 2); };
    rules["Squeeze"] = [](const Node& node) {
      const std::optional<Ints> axes = node.input(1) ? SqueezedAxes(node) : std::nullopt;
      return axes ? Except(node, *axes) : Lanes();
    };
    rules["Unsqueeze"] = [](const Node& node) {
      const std::optional<Ints> axes = UnsqueezedAxes(node);
      return axes ? Around(node, *axes) : Lanes();
    };
    rules["OneHot"] = [](const Node& node) {
      return Around(node, {NormalizeAxis(node.Int("axis"), Rank(node) + 1)});
    };
    rules["MatMul"] = rules["MatMulInteger"] = ProductWith(1);
    rules["QLinearMatMul"] = ProductWith(3);
    rules["LSTM"] = rules["GRU"] = rules["RNN"] = Recurrent;
    rules["Concat"] = rules["Split"] = Join;
    rules["GatherElements"] = rules["ScatterElements"] = ByElements;
    rules["QuantizeLinear"] = rules["DequantizeLinear"] = Quantize;
    rules.insert({{"Einsum", Einsum},
                  {"Gather", Gather},
                  {"GatherND", GatherND},
                  {"Gemm", Gemm},
                  {"Pad", Pad},
                  {"Resize", Resize},
                  {"ScatterND", ScatterND},
                  {"Slice", Slice},
                  {"Tile", Tile},
                  {"Transpose", Transpose}});
    return rules;
  }();
  return kRules;
}

}  // namespace

std::vector<Lane> LanesOf(const Node& node) {
  const auto lacks_rank = [](const Value* value) { return value && !value->type().HasRank(); };
  if (Has(node, Trait::kOpaque) || Has(node, Trait::kLocalFunction) || !node.output() ||
      std::ranges::any_of(node.inputs(), lacks_rank) || lacks_rank(node.output())) {
    return {};
  }
  const AxisRole role = AxisRoleOf(node);
  if (role == AxisRole::kReduces) return Reduce(node);
  if (role == AxisRole::kNormalizesFromAxis) return Before(node, AxisOf(node));
  if (role == AxisRole::kPerSample) return FirstAxisOf({0})(node);
  if (role == AxisRole::kNormalizesAxis || role == AxisRole::kAlongAxis)
    return Except(node, {AxisOf(node)});
  if (const auto rule = Rules().find(node.op().id); rule != Rules().end())
    return rule->second(node);
  return Has(node, Trait::kElementwise) ? Broadcasting(node, node.inputs().size()) : Lanes();
}

bool Aggregates(const Node& node) {
  const AxisRole role = AxisRoleOf(node);
  return role == AxisRole::kOther ? node.IsOneOf({"CumProd", "CumSum"})
                                  : role != AxisRole::kPerSample;
}

}  // namespace tenon::surgery
