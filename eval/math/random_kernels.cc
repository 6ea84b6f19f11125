// Kernels keep no state: a node with a seed draws the same numbers on every run, and one without
// draws fresh ones.
#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <vector>

#include "eval/math/families.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

std::mt19937_64 EngineFor(const Node& node) {
  if (const Attribute* seed = node.FindAttr("seed")) {
    return std::mt19937_64(std::bit_cast<uint32_t>(seed->AsFloat()));
  }
  std::random_device entropy;
  return std::mt19937_64(std::uniform_int_distribution<uint64_t>()(entropy));
}

// In [0, 1), on a grid that `dtype` holds exactly, so that no draw is rounded up to 1.
double DrawFraction(std::mt19937_64& engine, DType dtype = DType::kFloat64) {
  const double step = Epsilon(dtype) / 2;
  return std::floor(static_cast<double>(engine() >> 11) * 0x1p-53 / step) * step;
}

void RandomUniform(KernelContext& context) {
  std::mt19937_64 engine = EngineFor(context.node());
  const double low = context.node().Float("low");
  const double high = context.node().Float("high");
  std::vector<double> values(ElementCount(context.OutShape()));
  for (double& value : values) {
    value = low + (high - low) * DrawFraction(engine, context.OutDType());
  }
  context.SetDoubles(0, values);
}

void RandomNormal(KernelContext& context) {
  std::mt19937_64 engine = EngineFor(context.node());
  std::normal_distribution<double> standard;
  const double mean = context.node().Float("mean");
  const double scale = context.node().Float("scale");
  std::vector<double> values(ElementCount(context.OutShape()));
  for (double& value : values) value = mean + scale * standard(engine);
  context.SetDoubles(0, values);
}

void Bernoulli(KernelContext& context) {
  std::mt19937_64 engine = EngineFor(context.node());
  std::vector<double> values = context.In(0).ToDoubles();
  for (double& value : values) value = DrawFraction(engine) < value ? 1 : 0;
  context.SetDoubles(0, values);
}

void Multinomial(KernelContext& context) {
  std::mt19937_64 engine = EngineFor(context.node());
  const Tensor& logits = context.In(0);
  const int64_t classes = logits.dim(1);
  const int64_t samples = context.node().Int("sample_size");
  std::vector<double> totals(classes);
  Ints draws;
  for (int64_t row = 0; row < logits.dim(0); ++row) {
    logits.ReadDoubles(row * classes, classes, totals.data());
    const double peak = *std::max_element(totals.begin(), totals.end());
    double total = 0;
    for (double& value : totals) value = total += std::exp(value - peak);
    if (std::isnan(total)) throw InvalidArgument("row {} gives no probabilities", row);
    for (int64_t sample = 0; sample < samples; ++sample) {
      const double point = DrawFraction(engine) * total;
      draws.push_back(std::upper_bound(totals.begin(), totals.end() - 1, point) - totals.begin());
    }
  }
  context.SetInts(0, draws);
}

}  // namespace

void AddRandomKernels(KernelRegistry& kernels) {
  AddKernel(kernels, "RandomUniform", RandomUniform);
  AddKernel(kernels, "RandomUniformLike", RandomUniform);
  AddKernel(kernels, "RandomNormal", RandomNormal);
  AddKernel(kernels, "RandomNormalLike", RandomNormal);
  AddKernel(kernels, "Bernoulli", Bernoulli);
  AddKernel(kernels, "Multinomial", Multinomial);
}

}  // namespace tenon::math
