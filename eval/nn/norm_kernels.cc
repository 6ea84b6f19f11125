// Normalisations. Most differ only in which elements share their statistics.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "eval/indexing.h"
#include "eval/nn/kernels.h"
#include "ops/type_context.h"

namespace tenon::nn {
namespace {

// Divides the elements of a tensor into groups: those that one element of a smaller tensor is
// broadcast to.
class Groups {
 public:
  Groups(const Ints& shape, const Ints& small_shape)
      : count_(ElementCount(small_shape)), group_of_(ElementCount(shape)) {
    const Ints strides = BroadcastStrides(small_shape, shape);
    Ints index(shape.size());
    for (int64_t& group : group_of_) {
      group = OffsetOf(index, strides);
      NextIndex(index, shape);
    }
  }

  int64_t operator[](size_t element) const { return group_of_[element]; }

  // Each group's sum of `term(element)`.
  template <typename Term>
  Doubles Sums(Term term) const {
    Doubles sums(count_);
    for (size_t i = 0; i < group_of_.size(); ++i) sums[group_of_[i]] += term(i);
    return sums;
  }

  template <typename Term>
  Doubles Means(Term term) const {
    Doubles means = Sums(term);
    const double size = static_cast<double>(group_of_.size()) / static_cast<double>(count_);
    for (double& mean : means) mean /= size;
    return means;
  }

 private:
  int64_t count_;
  Ints group_of_;
};

struct Moments {
  Doubles mean;
  Doubles variance;
};

Moments MomentsOf(const Doubles& x, const Groups& groups) {
  const Doubles mean = groups.Means([&](size_t i) { return x[i]; });
  return {mean, groups.Means([&](size_t i) { return std::pow(x[i] - mean[groups[i]], 2); })};
}

void Standardize(Doubles& x, const Groups& groups, const Moments& moments, double epsilon) {
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = (x[i] - moments.mean[groups[i]]) / std::sqrt(moments.variance[groups[i]] + epsilon);
  }
}

Groups ByChannel(const Tensor& x) {
  if (x.rank() == 1) return {x.shape(), {1}};
  Ints channels(x.rank(), 1);
  channels[1] = x.dim(1);
  return {x.shape(), channels};
}

Groups ByLeadingAxes(const KernelContext& context) {
  const Tensor& x = context.In(0);
  Ints leading = x.shape();
  std::fill(leading.begin() + NormalizeAxis(context.node().Int("axis"), x.rank()), leading.end(),
            1);
  return {x.shape(), leading};
}

// Sets the first result to `y` times operand 1 plus operand 2, each of which has a number a
// channel.
void SetScaledByChannel(KernelContext& context, Doubles& y, const Groups& channels) {
  const Doubles scale = context.In(1).ToDoubles();
  const Doubles bias = context.In(2).ToDoubles();
  for (size_t i = 0; i < y.size(); ++i) y[i] = y[i] * scale[channels[i]] + bias[channels[i]];
  context.SetDoubles(0, y);
}

// The same, with operands that broadcast; the second may be left out.
void SetScaled(KernelContext& context, Doubles& y) {
  const Ints& shape = context.In(0).shape();
  const Doubles scale = BroadcastTo(context.In(1), shape).ToDoubles();
  for (size_t i = 0; i < y.size(); ++i) y[i] *= scale[i];
  if (context.Has(2)) {
    const Doubles bias = BroadcastTo(context.In(2), shape).ToDoubles();
    for (size_t i = 0; i < y.size(); ++i) y[i] += bias[i];
  }
  context.SetDoubles(0, y);
}

void BatchNorm(KernelContext& context) {
  const Node& node = context.node();
  const Groups channels = ByChannel(context.In(0));
  Doubles x = context.In(0).ToDoubles();
  Moments running = {context.In(3).ToDoubles(), context.In(4).ToDoubles()};
  const bool training = node.Int("training_mode") != 0;
  const Moments used = training ? MomentsOf(x, channels) : running;
  Standardize(x, channels, used, node.Float("epsilon"));
  SetScaledByChannel(context, x, channels);

  const double momentum = node.Float("momentum");
  for (size_t c = 0; training && c < used.mean.size(); ++c) {
    running.mean[c] = std::lerp(used.mean[c], running.mean[c], momentum);
    running.variance[c] = std::lerp(used.variance[c], running.variance[c], momentum);
  }
  context.SetDoubles(1, running.mean);
  context.SetDoubles(2, running.variance);
}

// InstanceNormalization has a group for each channel.
void GroupNorm(KernelContext& context) {
  const Tensor& input = context.In(0);
  const int64_t count = input.dim(0) * context.node().IntOr("num_groups", input.dim(1));
  const Groups groups({count, input.size() / count}, {count, 1});
  Doubles x = input.ToDoubles();
  Standardize(x, groups, MomentsOf(x, groups), context.node().Float("epsilon"));
  SetScaledByChannel(context, x, ByChannel(input));
}

void LayerNorm(KernelContext& context) {
  const double epsilon = context.node().Float("epsilon");
  const Groups groups = ByLeadingAxes(context);
  Doubles x = context.In(0).ToDoubles();
  const Moments moments = MomentsOf(x, groups);
  Standardize(x, groups, moments, epsilon);
  SetScaled(context, x);

  Doubles inverse_deviations = moments.variance;
  for (double& value : inverse_deviations) value = 1 / std::sqrt(value + epsilon);
  context.SetDoubles(1, moments.mean);
  context.SetDoubles(2, inverse_deviations);
}

void RmsNorm(KernelContext& context) {
  const Groups groups = ByLeadingAxes(context);
  Doubles x = context.In(0).ToDoubles();
  const Doubles squares = groups.Means([&](size_t i) { return x[i] * x[i]; });
  Standardize(x, groups, {Doubles(squares.size()), squares}, context.node().Float("epsilon"));
  SetScaled(context, x);
}

// Elements are in one group if their indices differ only along `axes`.
Groups Across(const Tensor& x, const Ints& axes) {
  Ints kept = x.shape();
  for (const int64_t axis : axes) kept[NormalizeAxis(axis, x.rank())] = 1;
  return {x.shape(), kept};
}

void LpNorm(KernelContext& context) {
  const bool euclidean = context.node().Int("p") == 2;
  const Groups groups = Across(context.In(0), {context.node().Int("axis")});
  Doubles x = context.In(0).ToDoubles();
  const Doubles sums =
      groups.Sums([&](size_t i) { return euclidean ? x[i] * x[i] : std::abs(x[i]); });
  for (size_t i = 0; i < x.size(); ++i) {
    const double sum = sums[groups[i]];
    x[i] = sum == 0 ? 0 : x[i] / (euclidean ? std::sqrt(sum) : sum);
  }
  context.SetDoubles(0, x);
}

void MeanVarianceNorm(KernelContext& context) {
  constexpr double kEpsilon = 1e-9;  // Added to the deviation, not to the variance.
  const Ints& axes = context.node().Attr("axes").AsInts();
  const Groups groups =
      axes.empty() ? Groups(context.In(0).shape(), {}) : Across(context.In(0), axes);
  Doubles x = context.In(0).ToDoubles();
  const Moments moments = MomentsOf(x, groups);
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = (x[i] - moments.mean[groups[i]]) / (std::sqrt(moments.variance[groups[i]]) + kEpsilon);
  }
  context.SetDoubles(0, x);
}

void Lrn(KernelContext& context) {
  const Node& node = context.node();
  const Tensor& input = context.In(0);
  const int64_t size = node.Int("size");
  const double alpha = node.Float("alpha") / static_cast<double>(size);
  const double beta = node.Float("beta");
  const double bias = node.Float("bias");
  const int64_t channels = input.dim(1);
  const int64_t pixels = SizeBetween(input.shape(), 2, input.rank());

  const Doubles x = input.ToDoubles();
  Doubles y(x.size());
  for (int64_t i = 0; i < input.size(); ++i) {
    const int64_t channel = i / pixels % channels;
    const int64_t last = std::min(size / 2, channels - 1 - channel);
    double squares = 0;
    for (int64_t step = -std::min((size - 1) / 2, channel); step <= last; ++step) {
      squares += x[i + step * pixels] * x[i + step * pixels];
    }
    y[i] = x[i] / std::pow(bias + alpha * squares, beta);
  }
  context.SetDoubles(0, y);
}

}  // namespace

void AddNormKernels(KernelRegistry& kernels) {
  kernels.Add("BatchNormalization", UnlessEmpty(BatchNorm));
  kernels.Add("GroupNormalization", UnlessEmpty(GroupNorm));
  kernels.Add("InstanceNormalization", UnlessEmpty(GroupNorm));
  kernels.Add("LayerNormalization", UnlessEmpty(LayerNorm));
  kernels.Add("LpNormalization", UnlessEmpty(LpNorm));
  kernels.Add("LRN", UnlessEmpty(Lrn));
  kernels.Add("MeanVarianceNormalization", UnlessEmpty(MeanVarianceNorm));
  kernels.Add("RMSNormalization", UnlessEmpty(RmsNorm));
}

}  // namespace tenon::nn
