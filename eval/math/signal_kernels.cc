#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>
#include <utility>
#include <vector>

#include "eval/math/families.h"
#include "eval/math/lines.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

// e^(-2 pi i k / n).
Complex Twiddle(size_t k, size_t n) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n));
}

void Transform(Signal& x);

void InverseTransform(Signal& x) {
  Transform(x);
  std::reverse(x.begin() + 1, x.end());
  for (Complex& value : x) value /= static_cast<double>(x.size());
}

// Cooley and Tukey: a transform of even length is made of those of its even and odd samples.
void TransformByHalves(Signal& x) {
  const size_t half = x.size() / 2;
  Signal even(half);
  Signal odd(half);
  for (size_t k = 0; k < half; ++k) {
    even[k] = x[2 * k];
    odd[k] = x[2 * k + 1];
  }
  Transform(even);
  Transform(odd);
  for (size_t k = 0; k < half; ++k) {
    const Complex turned = Twiddle(k, x.size()) * odd[k];
    x[k] = even[k] + turned;
    x[k + half] = even[k] - turned;
  }
}

// Bluestein: since 2jk = j^2 + k^2 - (k - j)^2, a transform of any length is a convolution with a
// chirp, which can be padded to a power of two.
void TransformByChirp(Signal& x) {
  const size_t n = x.size();
  const size_t padded = std::bit_ceil(2 * n - 1);
  Signal chirp(n);
  Signal a(padded);
  Signal b(padded);
  for (size_t k = 0; k < n; ++k) {
    chirp[k] = Twiddle(k * k % (2 * n), 2 * n);
    a[k] = x[k] * chirp[k];
    b[k] = b[(padded - k) % padded] = std::conj(chirp[k]);
  }
  Transform(a);
  Transform(b);
  for (size_t k = 0; k < padded; ++k) a[k] *= b[k];
  InverseTransform(a);
  for (size_t k = 0; k < n; ++k) x[k] = a[k] * chirp[k];
}

void TransformByDefinition(Signal& x) {
  Signal y(x.size());
  for (size_t turn = 0; turn < x.size(); ++turn) {
    const Complex step = Twiddle(turn, x.size());
    for (size_t j = x.size(); j-- > 0;) y[turn] = y[turn] * step + x[j];
  }
  x = std::move(y);
}

// The discrete Fourier transform, in O(n log n).
void Transform(Signal& x) {
  constexpr size_t kLongestDirect = 63;
  if (x.size() == 1) return;
  if (x.size() % 2 == 0) return TransformByHalves(x);
  x.size() <= kLongestDirect ? TransformByDefinition(x) : TransformByChirp(x);
}

Signal ReadSignal(const Tensor& tensor) {
  const std::vector<double> parts = tensor.ToDoubles();
  if (tensor.dim(-1) == 1) return {parts.begin(), parts.end()};
  Signal signal(parts.size() / 2);
  for (size_t i = 0; i < signal.size(); ++i) signal[i] = {parts[2 * i], parts[2 * i + 1]};
  return signal;
}

void SetSignal(KernelContext& context, const Signal& signal) {
  const bool is_complex = context.OutShape().back() == 2;
  std::vector<double> parts;
  for (const Complex& value : signal) {
    parts.push_back(value.real());
    if (is_complex) parts.push_back(value.imag());
  }
  context.SetDoubles(0, parts);
}

void Dft(KernelContext& context) {
  const Tensor& x = context.In(0);
  const bool inverse = context.node().Int("inverse") != 0;
  const bool onesided = context.node().Int("onesided") != 0;
  const int64_t axis = NormalizeAxis(context.Has(2) ? context.In(2).IntAt(0) : -2, x.rank());
  const int64_t kept = context.OutShape()[axis];
  const int64_t length = context.Has(1) ? context.In(1).IntAt(0) : inverse ? kept : x.dim(axis);

  const Lines lines(Ints(x.shape().begin(), x.shape().end() - 1), axis);
  const Signal signals = ReadSignal(x);
  Signal results(lines.count() * kept);
  for (int64_t line = 0; line < lines.count(); ++line) {
    Signal values = lines.Get(signals, line);
    values.resize(length);
    if (inverse && onesided) {
      for (int64_t k = length / 2 + 1; k < length; ++k) values[k] = std::conj(values[length - k]);
    }
    inverse ? InverseTransform(values) : Transform(values);
    values.resize(kept);
    lines.Put(results, line, values);
  }
  SetSignal(context, results);
}

void Stft(KernelContext& context) {
  const int64_t samples = context.In(0).dim(1);
  const int64_t step = context.In(1).IntAt(0);
  const std::vector<double> window =
      context.Has(2) ? context.In(2).ToDoubles()
                     : std::vector<double>(context.Has(3) ? context.In(3).IntAt(0) : samples, 1.0);
  const Tensor& x = context.In(0);
  const Signal signals = ReadSignal(x.rank() == 2 ? x.Reshaped({x.dim(0), samples, 1}) : x);
  const Ints shape = context.OutShape();
  Signal results;
  Signal frame(window.size());
  for (int64_t batch = 0; batch < shape[0]; ++batch) {
    for (int64_t index = 0; index < shape[1]; ++index) {
      const int64_t start = batch * samples + index * step;
      for (size_t i = 0; i < frame.size(); ++i) frame[i] = signals[start + i] * window[i];
      Transform(frame);
      results.insert(results.end(), frame.begin(), frame.begin() + shape[2]);
    }
  }
  SetSignal(context, results);
}

// Each band is a triangle over three consecutive corners, which are evenly spaced in mels and then
// rounded down to a bin.
void MelWeightMatrix(KernelContext& context) {
  const Ints shape = context.OutShape();
  const double bins_per_hertz = (context.In(1).DoubleAt(0) + 1) / context.In(2).DoubleAt(0);
  const auto to_mel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double low = to_mel(context.In(3).DoubleAt(0));
  const double high = to_mel(context.In(4).DoubleAt(0));
  if (!(low >= 0 && low <= high && std::isfinite(high))) {
    throw InvalidArgument("the edges must be finite, with 0 <= lower <= upper");
  }
  const double spacing = (high - low) / static_cast<double>(shape[1] + 2);
  const auto corner = [&](int64_t index) {
    const double mel = low + static_cast<double>(index) * spacing;
    return std::floor(700 * (std::pow(10, mel / 2595) - 1) * bins_per_hertz);
  };
  std::vector<double> weights(ElementCount(shape));
  for (int64_t band = 0; band < shape[1]; ++band) {
    const double left = corner(band);
    const double peak = corner(band + 1);
    const double right = corner(band + 2);
    for (int64_t row = 0; row < shape[0]; ++row) {
      const auto bin = static_cast<double>(row);
      const double foot = bin < peak ? left : right;
      weights[row * shape[1] + band] = bin == peak                 ? 1
                                       : bin > left && bin < right ? (bin - foot) / (peak - foot)
                                                                   : 0;
    }
  }
  context.SetDoubles(0, weights);
}

}  // namespace

void AddSignalKernels(KernelRegistry& kernels) {
  AddKernel(kernels, "DFT", Dft);
  AddKernel(kernels, "STFT", Stft);
  AddKernel(kernels, "MelWeightMatrix", MelWeightMatrix);
}

}  // namespace tenon::math
