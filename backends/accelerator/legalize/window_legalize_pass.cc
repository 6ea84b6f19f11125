// Brings a convolution or pool into its plainest form: padding written out, no `ceil_mode`, and as
// many spatial axes as the chip wants. An average that leaves out its padding is one that counts
// it, times (taps / taps that counted), which is a constant for each position.
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <vector>

#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/tiles.h"

namespace tenon::legalize {
namespace {

// How many of a window's taps along `axis` lie less than `distance` pixels past its start.
int64_t TapsBefore(const Geometry& geometry, size_t axis, int64_t distance) {
  return std::clamp<int64_t>(llvm::divideCeilSigned(distance, geometry.dilations[axis]), 0,
                             geometry.kernel[axis]);
}

// For an AveragePool's result; left out if it is 1 everywhere.
Expr Correction(PieceEmitter& m, const Geometry& geometry) {
  const bool counts_padding = m.node().Int("count_include_pad") != 0;
  std::vector<double> factors = {1};
  Ints shape;
  for (size_t i = 0; i < geometry.rank(); ++i) {
    const int64_t low = counts_padding ? -geometry.before[i] : 0;
    const int64_t high =
        Fixed(ShapeOf(m.input())[2 + i]) + (counts_padding ? geometry.after[i] : 0);
    shape.push_back(Fixed(ShapeOf(m.node().output())[2 + i]));
    NeedSmallTable(shape);
    std::vector<double> finer;
    for (const double factor : factors) {
      for (int64_t position = 0; position < shape.back(); ++position) {
        const int64_t start = position * geometry.strides[i] - geometry.before[i];
        const auto counted = static_cast<double>(TapsBefore(geometry, i, high - start) -
                                                 TapsBefore(geometry, i, low - start));
        finer.push_back(factor * static_cast<double>(geometry.kernel[i]) / std::max(counted, 1.0));
      }
    }
    factors = std::move(finer);
  }
  if (std::ranges::count(factors, 1.0) == std::ssize(factors)) return {};
  return m.Named(Tensor::FromDoubles(m.input().dtype(), shape, factors), "correction");
}

// The last window that `ceil_mode` adds hangs over the end, into what becomes padding.
void PadForCeilMode(PieceEmitter& m, Geometry& geometry) {
  for (size_t i = 0; i < geometry.rank(); ++i) {
    const int64_t last = (Fixed(ShapeOf(m.node().output())[2 + i]) - 1) * geometry.strides[i];
    const int64_t end = last + (geometry.kernel[i] - 1) * geometry.dilations[i] + 1;
    geometry.after[i] =
        std::max<int64_t>(end - geometry.before[i] - Fixed(ShapeOf(m.input())[2 + i]), 0);
  }
}

// The new axes, of size 1, that bring the node to the least rank that the chip takes.
Ints AxesToAdd(PieceEmitter& m, const Geometry& geometry) {
  const std::string& op = m.node().op().id;
  const auto least = [&](Aspect aspect) {
    const Limit* limit = m.profile().Find(op, aspect);
    if (!limit) return 0.0;
    return limit->numbers.empty() ? limit->bounds.low : std::ranges::min(limit->numbers);
  };
  const double wanted =
      std::min(std::max(least(Aspect::kSpatialRank), least(Aspect::kRank) - 2), 3.0);
  Ints axes;
  while (static_cast<double>(geometry.rank() + axes.size()) < wanted)
    axes.push_back(2 + std::ssize(axes));
  return axes;
}

Exprs Legalize(PieceEmitter& m) {
  const Node& node = m.original();
  Need("indices_unused", !node.output(1) || node.output(1)->use_count() == 0,
       "the positions of its maxima are read");
  Geometry geometry = GeometryOf(node);
  const bool rounds_up = node.IntOr("ceil_mode", 0) != 0;
  const bool is_padded = rounds_up || geometry.Pads() != Ints(2 * geometry.rank(), 0);
  const bool corrects =
      node.Is("AveragePool") && is_padded && (rounds_up || node.Int("count_include_pad") == 0);
  const Expr correction = corrects ? Correction(m, geometry) : Expr();
  if (rounds_up) PadForCeilMode(m, geometry);

  const Ints added = AxesToAdd(m, geometry);
  Exprs inputs = m.inputs();
  for (size_t i = 0; i < std::min<size_t>(inputs.size(), 2); ++i)
    inputs[i] = inputs[i].Unsqueeze(added);
  for (Ints* list : {&geometry.kernel, &geometry.strides, &geometry.dilations})
    list->insert(list->begin(), added.size(), 1);
  for (Ints* list : {&geometry.before, &geometry.after})
    list->insert(list->begin(), added.size(), 0);

  // Only a transposed convolution has negative padding, which lengthens its result with zeros.
  Ints longer(geometry.rank());
  bool lengthens = false;
  for (size_t i = 0; i < geometry.rank(); ++i) {
    longer[i] = std::max<int64_t>(-geometry.after[i], 0);
    geometry.after[i] += longer[i];
    lengthens = lengthens || longer[i] > 0;
    Need("plain_padding", geometry.before[i] >= 0 && longer[i] < geometry.strides[i],
         "its result is longer than its strides allow");
  }
  Attributes attributes = node.attributes().With({{"kernel_shape", geometry.kernel},
                                                  {"strides", geometry.strides},
                                                  {"pads", geometry.Pads()}});
  for (const char* name : {"auto_pad", "ceil_mode", "dilations", "output_padding", "output_shape"})
    attributes.Erase(name);
  if (geometry.dilations != Ints(geometry.rank(), 1))
    attributes.Set("dilations", geometry.dilations);
  if (lengthens) attributes.Set("output_padding", longer);
  if (node.Is("AveragePool")) attributes.Set("count_include_pad", 1);

  const Expr y = Apply(node.op().id, inputs, attributes).Squeeze(added);
  return {correction ? y * correction : y};
}

}  // namespace

Legalizer WindowLegalizer() {
  using enum Aspect;
  return {"window_legalize_pass",
          "Writes out the padding of a convolution or pool that a chip refuses, lifts it from one "
          "spatial axis to two, and corrects an average that did not count its padding.",
          "AveragePool(x, count_include_pad=0)",
          "AveragePool(x, count_include_pad=1) * correction",
          {"indices_unused", "fixed_sizes", "plain_padding"},
          Legalize,
          {{{"AveragePool", "Conv", "ConvTranspose", "LpPool", "MaxPool"},
            {kAttribute, kRank, kSpatialRank}},
           {{"AveragePool", "MaxPool"}, {kCountsPadding, kOpset, kWindowsInData}}}};
}

}  // namespace tenon::legalize
