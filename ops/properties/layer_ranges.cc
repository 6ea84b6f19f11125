#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/properties/properties.h"

namespace tenon::properties {
namespace {

constexpr Interval kZero = {0, 0};

Interval Count(const Dim& count) {
  const int64_t most = count.UpperBound();
  return {std::max(0.0, static_cast<double>(count.LowerBound())),
          most == INT64_MAX ? kUnbounded : static_cast<double>(most)};
}

// The product of `value`'s sizes from `first` on.
Dim SizeFrom(const Value& value, int64_t first) {
  if (first < 0) first += value.rank();
  if (first < 0 || first > value.rank()) return {};
  return Product(Dims(value.type().shape->begin() + first, value.type().shape->end()));
}

// Of the sums of `x` times constant weights, which are taken as [groups, terms, columns] with a sum
// over each run of terms. Positive and negative weights meet opposite ends of x.
Interval WeightedSums(const Interval& x, const Tensor& weights, int64_t terms, int64_t columns) {
  if (weights.size() == 0) return kZero;
  std::vector<double> block(terms * columns > 65536 ? columns : terms * columns);
  const auto rows_at_once = static_cast<int64_t>(block.size()) / columns;
  Interval hull = {kUnbounded, -kUnbounded};
  std::vector<Interval> sums;
  for (int64_t first = 0; first < weights.size(); first += terms * columns) {
    sums.assign(columns, kZero);
    for (int64_t term = 0; term < terms; ++term) {
      const int64_t row = term % rows_at_once;
      if (row == 0) weights.ReadDoubles(first + term * columns, std::ssize(block), block.data());
      for (int64_t column = 0; column < columns; ++column) {
        sums[column].low += std::min(block[row * columns + column], 0.0);
        sums[column].high += std::max(block[row * columns + column], 0.0);
      }
    }
    for (const Interval& sum : sums)
      hull = Hull(hull, x * Interval::Point(sum.low) + x * Interval::Point(sum.high));
  }
  return hull;
}

// Of the sums, along `axis` of operand `w` and all axes after it up to `end`, of its products with
// numbers in `x`.
Interval Contraction(const OperandRanges& in, const Interval& x, size_t w, int64_t axis,
                     int64_t end) {
  const Value& weights = *in.node.input(w);
  if (weights.rank() < 1 || x == Interval{}) return {};
  const Dim columns = SizeFrom(weights, end);
  const Dim terms = FloorDiv(SizeFrom(weights, axis), columns);
  if (!weights.constant() || !terms.IsNumber()) return x * in[w] * Count(terms);
  return WeightedSums(x, *weights.constant(), terms.number(), columns.number());
}

Interval MatMul(const OperandRanges& in) {
  const Value& left = *in.node.input(0);
  const Node* softmax = left.ProducedBy("Softmax");
  // A row of a softmax sums to 1, so the product is a mean of the other operand.
  if (softmax && (softmax->Int("axis") == -1 || softmax->Int("axis") == left.rank() - 1))
    return Hull(in[1], kZero);
  if (left.constant()) return Contraction(in, in[1], 0, left.rank() - 1, left.rank());
  const int64_t axis = std::max<int64_t>(in.node.input(1)->rank() - 2, 0);
  return Contraction(in, in[0], 1, axis, axis + 1);
}

Interval Gemm(const OperandRanges& in) {
  const int64_t axis = in.node.Int("transB") != 0 ? 1 : 0;
  return in.Attr("alpha") * Contraction(in, in[0], 1, axis, axis + 1) +
         in.Attr("beta") * in.Or(2, 0);
}

// Padding may put a zero in any place.
Interval Conv(const OperandRanges& in) {
  return Contraction(in, Hull(in[0], kZero), 1, 1, in.node.input(1)->rank()) + in.Or(2, 0);
}

Interval ConvTranspose(const OperandRanges& in) {
  const Value& weights = *in.node.input(1);
  const Dim terms = FloorDiv(weights.dim(0), in.node.Int("group")) * SizeFrom(weights, 2);
  return Hull(in[0], kZero) * in[1] * Count(terms) + in.Or(2, 0);
}

// How many elements go into each result of a reduction.
Interval Reduced(const OperandRanges& in) {
  return Count(
      FloorDiv(in.node.input(0)->type().ElementCount(), in.node.output()->type().ElementCount()));
}

// Of a maximum, minimum or mean, which of no elements at all is none of them.
Interval OneOf(const OperandRanges& in) {
  return in.node.input(0)->type().ElementCount() == 0 ? Interval{} : in[0];
}

Interval Log(const Interval& x) { return Rising(x, std::log, {0, kUnbounded}); }
Interval Sqrt(const Interval& x) { return Rising(x, std::sqrt, {0, kUnbounded}); }

// `count` numbers whose squares have a mean of at most 1.
Interval Normalized(const OperandRanges& in, const Dim& count) {
  const bool has_sound_epsilon = !in.node.FindAttr("epsilon") || in.node.Float("epsilon") >= 0;
  if (in.result > 0 || !has_sound_epsilon) return {};
  return Interval::Around0(Sqrt(Count(count)).high) * in.Or(1, 1) + in.Or(2, 0);
}

Interval BatchNormalization(const OperandRanges& in) {
  if (in.result > 0 || in.node.Int("training_mode") != 0) return {};
  return (in[0] - in[3]) / Sqrt(in[4] + in.Attr("epsilon")) * in[1] + in[2];
}

Interval Resize(const OperandRanges& in) {
  if (in.node.String("mode") == "cubic") return {};
  const bool crops = in.node.String("coordinate_transformation_mode") == "tf_crop_and_resize";
  return crops ? Hull(in[0], in.Attr("extrapolation_value")) : in[0];
}

// With the default activations, an output is a mean of tanh values and of the first state.
Interval Recurrent(const OperandRanges& in) {
  if (in.result > 1 || in.node.attributes().Find("activations")) return {};
  return Hull({-1, 1}, in.Or(5, 0));
}

}  // namespace

void AddLayerRanges(OpRegistry& ops) {
  Give(ops, "MatMul", RangeRule{MatMul});
  Give(ops, "Gemm", RangeRule{Gemm});
  Give(ops, "Conv", RangeRule{Conv});
  Give(ops, "ConvTranspose", RangeRule{ConvTranspose});
  Give(ops, "GRU LSTM RNN", RangeRule{Recurrent});

  Give(ops, "ReduceMax ReduceMin ReduceMean", RangeRule{OneOf});
  Give(ops, "ReduceSum", RangeRule{[](const OperandRanges& in) { return in[0] * Reduced(in); }});
  Give(ops, "ReduceL1",
       RangeRule{[](const OperandRanges& in) { return Abs(in[0]) * Reduced(in); }});
  Give(ops, "ReduceSumSquare",
       RangeRule{[](const OperandRanges& in) { return Square(in[0]) * Reduced(in); }});
  Give(ops, "ReduceL2",
       RangeRule{[](const OperandRanges& in) { return Abs(in[0]) * Sqrt(Reduced(in)); }});
  Give(ops, "ReduceLogSum",
       RangeRule{[](const OperandRanges& in) { return Log(in[0] * Reduced(in)); }});
  Give(ops, "ReduceLogSumExp",
       RangeRule{[](const OperandRanges& in) { return in[0] + Log(Reduced(in)); }});
  Give(ops, "CumSum", RangeRule{[](const OperandRanges& in) {
         const Value& x = *in.node.input(0);
         const Tensor* axis = in.node.input(1)->constant();
         return in[0] * Hull(kZero, Count(axis ? x.dim(axis->IntAt(0)) : x.type().ElementCount()));
       }});

  Give(ops, "GlobalAveragePool", RangeRule{OneOf});
  Give(ops, "AveragePool", RangeRule{[](const OperandRanges& in) { return Hull(in[0], kZero); }});
  Give(ops, "MaxPool",
       RangeRule{[](const OperandRanges& in) { return in.result == 0 ? in[0] : Interval{}; }});
  Give(ops, "Resize", RangeRule{Resize});

  Give(ops, "Softmax Hardmax", RangeRule{[](const OperandRanges&) { return Interval{0, 1}; }});
  Give(ops, "LogSoftmax", RangeRule{[](const OperandRanges& in) {
         const Interval count = Count(in.node.input(0)->dim(in.node.Int("axis")));
         return Interval{std::min(0.0, (in[0] - in[0] - Log(count)).low), 0};
       }});
  Give(ops, "LpNormalization", RangeRule{[](const OperandRanges& in) {
         return Interval{in[0].low < 0 ? -1.0 : 0.0, in[0].high > 0 ? 1.0 : 0.0};
       }});
  Give(ops, "BatchNormalization", RangeRule{BatchNormalization});
  Give(ops, "LayerNormalization RMSNormalization", RangeRule{[](const OperandRanges& in) {
         return Normalized(in, SizeFrom(*in.node.input(0), in.node.Int("axis")));
       }});
  Give(ops, "InstanceNormalization", RangeRule{[](const OperandRanges& in) {
         return Normalized(in, SizeFrom(*in.node.input(0), 2));
       }});
  Give(ops, "GroupNormalization", RangeRule{[](const OperandRanges& in) {
         return Normalized(in, FloorDiv(SizeFrom(*in.node.input(0), 1), in.node.Int("num_groups")));
       }});
  Give(ops, "MeanVarianceNormalization", RangeRule{[](const OperandRanges& in) {
         return Normalized(in, in.node.input(0)->type().ElementCount());
       }});
}

}  // namespace tenon::properties
