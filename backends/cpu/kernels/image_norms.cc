// Normalisations of images whose channels are last.

#include "backends/cpu/kernels/image_norms.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/pointwise.h"
#include "backends/cpu/simd/rows.h"

namespace tenon::cpu {
namespace {

// Moments are taken of blocks of pixels that fit the cache, and then merged: the squared distances
// from a group's mean are those from each block's own, plus those of the blocks' means.
class GroupNorm {
 public:
  GroupNorm(const KernelRequest& request, int64_t groups)
      : threads_(request.threads),
        images_(request.inputs[0].shape[0]),
        channels_(request.inputs[0].shape[1]),
        group_size_(channels_ / groups),
        pixels_(request.inputs[0].size() / images_ / channels_),
        blocks_((pixels_ + kBlockPixels - 1) / kBlockPixels),
        epsilon_(request.node.Float("epsilon")) {}

  size_t scratch_bytes() const { return (blocks_ + 1) * 2 * channels_ * sizeof(float); }

  void operator()(const Buffers& buffers) const {
    float *means = buffers.Scratch(), *factors = means + channels_, *moments = factors + channels_;
    for (int64_t image = 0; image < images_; ++image) {
      const float* x = buffers.In(0) + image * pixels_ * channels_;
      float* y = buffers.Out() + image * pixels_ * channels_;
      ForEachBlock([&](int64_t block, int64_t offset) {
        float* own = moments + block * 2 * channels_;
        Rows().column_moments(x + offset, PixelsIn(block), channels_, own, own + channels_);
      });
      for (int64_t first = 0; first < channels_; first += group_size_) {
        const auto [mean, variance] = Merged(moments + first);
        for (int64_t c = first; c < first + group_size_; ++c) {
          means[c] = static_cast<float>(mean);
          factors[c] = static_cast<float>(buffers.In(1)[c] / std::sqrt(variance + epsilon_));
        }
      }
      ForEachBlock([&](int64_t block, int64_t offset) {
        Rows().normalize_columns(x + offset, PixelsIn(block), channels_, means, factors,
                                 buffers.In(2), y + offset);
      });
    }
  }

 private:
  static constexpr int64_t kBlockPixels = 128;

  int64_t PixelsIn(int64_t block) const {
    return std::min(kBlockPixels, pixels_ - block * kBlockPixels);
  }

  void ForEachBlock(llvm::function_ref<void(int64_t block, int64_t offset)> visit) const {
    ParallelFor(threads_, blocks_, kBlockPixels * channels_, [&](int64_t first, int64_t end) {
      for (int64_t block = first; block < end; ++block)
        visit(block, block * kBlockPixels * channels_);
    });
  }

  // The mean and the variance of the group whose moments in the first block start at `moments`.
  std::pair<double, double> Merged(const float* moments) const {
    const auto average = [&](auto term) {
      double sum = 0;
      for (int64_t block = 0; block < blocks_; ++block) {
        const float* own = moments + block * 2 * channels_;
        for (int64_t c = 0; c < group_size_; ++c)
          sum += term(static_cast<double>(PixelsIn(block)), own[c], own[channels_ + c]);
      }
      return sum / static_cast<double>(pixels_ * group_size_);
    };
    const double mean =
        average([](double count, double own, double /*squares*/) { return count * own; });
    return {mean, average([=](double count, double own, double squares) {
              return squares + count * (own - mean) * (own - mean);
            })};
  }

  int threads_;
  int64_t images_;
  int64_t channels_;
  int64_t group_size_;
  int64_t pixels_;
  int64_t blocks_;
  float epsilon_;
};

// y = x * exp(-beta * log(bias + alpha / size * the sum of the neighbouring channels' squares))
Kernel MakeLocalResponseNorm(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  const int64_t channels = x.shape[1], size = request.node.Int("size");
  // Squares lie between zeros, as far as a window can reach past the channels.
  const int64_t before = std::min((size - 1) / 2, channels), after = std::min(size / 2, channels);
  const int64_t padded = before + channels + after, per_thread = padded + channels + 16;
  const float share = request.node.Float("alpha") / static_cast<float>(size);
  const float bias = request.node.Float("bias"), power = -request.node.Float("beta");
  const PlaneRoutine multiply = FloatRoutine("Mul");
  const PlaneOp log = {FloatRoutine("Log")}, exp = {FloatRoutine("Exp")};
  const auto run = [=, pixels = x.size() / channels,
                    threads = request.threads](const Buffers& buffers) {
    ParallelFor(threads, pixels, 8 * channels, [&](int64_t first, int64_t end) {
      float *squares = buffers.Scratch() + PartNumber() * per_thread, *sums = squares + padded;
      std::fill_n(squares, padded, 0.f);
      const Plane::Operand total = {sums, 0, 1};
      for (int64_t at = first * channels; at < end * channels; at += channels) {
        const Plane::Operand pixel = {const_cast<float*>(buffers.In(0)) + at, 0, 1};
        multiply({1, channels, {{squares + before, 0, 1}, pixel, pixel}});
        Rows().reduce_columns(Reduction::kSum, squares, before + after + 1, 1, channels,
                              /*divisor=*/1, sums);
        for (int64_t c = 0; c < channels; ++c) sums[c] = sums[c] * share + bias;
        log.InPlace(sums, 1, channels, 0);
        for (int64_t c = 0; c < channels; ++c) sums[c] *= power;
        exp.InPlace(sums, 1, channels, 0);
        multiply({1, channels, {{buffers.Out() + at, 0, 1}, pixel, total}});
      }
    });
  };
  return Kernel::Running(run, request.threads * per_thread * sizeof(float));
}

// With these the power's base is positive, and the logarithm gives its value even at infinity.
Verdict SupportsLocalResponseNorm(const Node& node) {
  if (node.input(0)->rank() < 3) return Verdict::No("its operand is not an image");
  if (node.Float("bias") > 0 && node.Float("alpha") >= 0 && node.Float("beta") > 0)
    return OnFloat32(node);
  return Verdict::No("bias, alpha or beta is not positive");
}

}  // namespace

Kernel NormalizeChannelsLast(const KernelRequest& request, int64_t groups) {
  const GroupNorm norm(request, groups);
  Kernel kernel = Kernel::Running(norm, norm.scratch_bytes());
  kernel.may_overwrite = {0};
  return kernel;
}

void AddLocalResponseNormKernel(KernelTable& table) {
  table["LRN"] = {MakeLocalResponseNorm, SupportsLocalResponseNorm, NeedsChannelsLast};
}

}  // namespace tenon::cpu
