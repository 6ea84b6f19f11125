// Normalisations. The variance is that of the centred elements, in a pass of its own: the mean of
// the squares less the square of the mean would cancel to nothing under a large offset.

#include <array>

#include "backends/gpu/codegen/rows.h"
#include "ops/transformer/sum_norms.h"
#include "ops/type_context.h"

namespace tenon::gpu {
namespace {

struct Moments {
  std::string mean;
  std::string variance;
};

// Sums the distances from the first element, so that the mean of equal numbers is exact. Any error
// in it would be divided by a deviation of nearly zero.
std::string MeanOf(const Site& site, Rows& rows) {
  const std::string first = rows.First();
  const std::string offset =
      rows.Mean([&](const std::string& x, const Indices&) { return Format("{} - {}", x, first); });
  return site.Float(Format("{} + {}", first, offset));
}

Moments MomentsOf(const Site& site, Rows& rows, bool centres) {
  const std::string mean = centres ? MeanOf(site, rows) : "0.0f";
  return {mean, rows.Mean([&](const std::string& x, const Indices&) {
            return Format("({0} - {1}) * ({0} - {1})", x, mean);
          })};
}

// y = (x - mean) / sqrt(variance + epsilon) * scale + bias, where `parameter` reads the last two,
// from operand `scale` on. Gives the mean, and the inverse deviation.
std::array<std::string, 2> Normalize(
    const Site& site, const Sink& sink, Rows& rows, bool centres, size_t scale,
    const std::function<std::string(size_t, const Indices&)>& parameter) {
  const Moments moments = MomentsOf(site, rows, centres);
  const std::string inverse = site.Float(
      Format("1.0f / sqrt({} + {})", moments.variance, Literal(site.node().Float("epsilon"))));
  rows.ForEachElement([&](const std::string& x, const Indices& at) {
    std::string y = Format("({} - {}) * {} * {}", x, moments.mean, inverse, parameter(scale, at));
    if (site.request.Has(scale + 1)) y += " + " + parameter(scale + 1, at);
    sink(0, at, site.Float(y));
  });
  return {moments.mean, inverse};
}

KernelSource LayerNorm(const Site& site, const Sink& sink) {
  Rows rows(site, AxesBetween(site.Axis(), site.in(0).rank(), site.in(0).rank()));
  const auto statistics =
      Normalize(site, sink, rows, site.node().Is("LayerNormalization"), 1,
                [&](size_t operand, const Indices& at) { return site.ReadBroadcast(operand, at); });
  for (size_t result = 1; result < site.request.outputs.size(); ++result) {
    rows.ForEachRow([&](const Indices& at) { sink(result, at, statistics[result - 1]); });
  }
  return rows.Finish();
}

// InstanceNormalization has a group for each channel.
KernelSource GroupNorm(const Site& site, const Sink& sink) {
  const TensorSpec& x = site.in(0);
  Rows rows(site.writer,
            {x, AxesBetween(1, x.rank(), x.rank()), site.node().IntOr("num_groups", x.shape[1])},
            [&](const Indices& at) { return site.read(0, at); });
  Normalize(site, sink, rows, true, 1,
            [&](size_t operand, const Indices& at) { return site.read(operand, {at[1]}); });
  return rows.Finish();
}

std::string SumOfTerms(const Site& site, const Indices& at) {
  const size_t end_of_lookups = kFirstSummand + 2 * site.node().IntOr("lookups", 0);
  std::string sum;
  for (size_t operand = kFirstSummand; operand < site.request.inputs.size(); ++operand) {
    std::string term;
    if (operand < end_of_lookups) {
      const Sizes table = SizesOf(site.in(operand));
      const Indices id = BroadcastTo(SizesOf(site.in(operand + 1)), {at.begin(), at.end() - 1});
      term = site.read(
          operand, {site.ReadPosition(operand + 1, id, table[0]), BroadcastTo({table[1]}, at)[0]});
      ++operand;
    } else {
      term = site.ReadBroadcast(operand, at);
    }
    sum = sum.empty()
              ? term
              : RoundedTo(site.writer, site.out().dtype, site.Float(Format("{} + {}", sum, term)));
  }
  return sum;
}

KernelSource NormOfSum(const Site& site, const Sink& sink) {
  const int64_t rank = site.out().rank();
  Rows rows(site.writer, {site.out(), AxesBetween(rank - 1, rank, rank)},
            [&](const Indices& at) { return SumOfTerms(site, at); });
  if (site.request.outputs.size() > 1) {
    rows.ForEachElement([&](const std::string& x, const Indices& at) { sink(1, at, x); });
  }
  Normalize(site, sink, rows, site.node().Int("centres") != 0, kNormScale,
            [&](size_t operand, const Indices& at) { return site.ReadBroadcast(operand, at); });
  return rows.Finish();
}

KernelSource LpNorm(const Site& site, const Sink& sink) {
  Rows rows(site, AxesBetween(site.Axis(), site.Axis() + 1, site.in(0).rank()));
  const bool euclidean = site.node().Int("p") == 2;
  const std::string sum = rows.Reduce(Fold::kSum, [&](const std::string& x, const Indices&) {
    return euclidean ? Format("{0} * {0}", x) : Format("fabs({})", x);
  });
  const std::string norm = euclidean ? site.Float(Format("sqrt({})", sum)) : sum;
  rows.ForEachElement([&](const std::string& x, const Indices& at) {
    sink(0, at, site.Float(Format("{0} == 0.0f ? 0.0f : {1} / {0}", norm, x)));
  });
  return rows.Finish();
}

KernelSource MeanVarianceNorm(const Site& site, const Sink& sink) {
  const Ints& axes = site.node().Attr("axes").AsInts();
  std::vector<bool> along(site.in(0).rank(), axes.empty());
  for (const int64_t axis : axes) along[NormalizeAxis(axis, site.in(0).rank())] = true;
  Rows rows(site, along);
  const Moments moments = MomentsOf(site, rows, true);
  const std::string deviation = site.Float(Format("sqrt({}) + 1e-9f", moments.variance));
  rows.ForEachElement([&](const std::string& x, const Indices& at) {
    sink(0, at, site.Float(Format("({} - {}) / {}", x, moments.mean, deviation)));
  });
  return rows.Finish();
}

}  // namespace

void AddNorms(Recipes& recipes) {
  const auto add = [&](const char* op, const RowRule& rule) {
    recipes[op] = {.rows = rule, .reach = Reach::kOnce, .supports = OnFloats};
  };
  add("LayerNormalization", LayerNorm);
  add("RMSNormalization", LayerNorm);
  add("GroupNormalization", GroupNorm);
  add("InstanceNormalization", GroupNorm);
  add("tenon.SkipLayerNorm", NormOfSum);
  add("tenon.EmbeddingLayerNorm", NormOfSum);
  add("LpNormalization", LpNorm);
  add("MeanVarianceNormalization", MeanVarianceNorm);
}

}  // namespace tenon::gpu
