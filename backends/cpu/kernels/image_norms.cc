// Group and instance normalisation of images whose channels are last.

#include "backends/cpu/kernels/image_norms.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/parallel.h"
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

}  // namespace

Kernel NormalizeChannelsLast(const KernelRequest& request, int64_t groups) {
  const GroupNorm norm(request, groups);
  Kernel kernel = Kernel::Running(norm, norm.scratch_bytes());
  kernel.may_overwrite = {0};
  return kernel;
}

}  // namespace tenon::cpu
