// Windows that slide over each channel of an 8-bit image: depthwise convolutions and MaxPool. Both
// first combine the lines of the image that a row of the result covers, as flat runs of bytes, and
// then move along the one line that this leaves.

#include "backends/cpu/kernels/integer_windows.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cpu/kernels/integer_layer.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/gemm.h"

namespace tenon::cpu {
namespace {

// A window over an image whose channels are last. A line runs along its last spatial axis.
struct Lines {
  static constexpr int64_t kPadding = -1;
  using Offsets = llvm::SmallVector<int64_t, 16>;

  // `image` is its logical shape.
  Lines(const Ints& image, const Window& window)
      : channels(image[1]),
        pixels(image.back()),
        results(window.output.back().number()),
        taps(window.kernel.back()),
        stride(window.strides.back()),
        dilation(window.dilations.back()),
        pad(window.pads_begin.back().number()),
        rows(image[0]) {
    for (size_t axis = 0; axis + 1 < window.kernel.size(); ++axis) {
      outer.push_back({image[axis + 2], window.output[axis].number(), window.kernel[axis],
                       window.strides[axis], window.dilations[axis],
                       window.pads_begin[axis].number()});
      rows *= outer.back().results;
      count *= outer.back().taps;
    }
  }

  // The pixels of a line that so many results cover.
  int64_t Span(int64_t neighbours) const {
    return (neighbours - 1) * stride + (taps - 1) * dilation + 1;
  }

  // Where each line under a row of the result starts, in the order of the taps.
  Offsets Under(int64_t row) const {
    Offsets offsets(count);
    int64_t step = pixels * channels, listed = 1;
    for (auto axis = outer.rbegin(); axis != outer.rend(); ++axis) {
      const int64_t start = row % axis->results * axis->stride - axis->pad;
      for (int64_t tap = axis->taps; tap-- > 0;) {
        const int64_t at = start + tap * axis->dilation;
        for (int64_t i = 0; i < listed; ++i) {
          const bool inside = at >= 0 && at < axis->size && offsets[i] != kPadding;
          offsets[tap * listed + i] = inside ? offsets[i] + at * step : kPadding;
        }
      }
      row /= axis->results;
      step *= axis->size;
      listed *= axis->taps;
    }
    for (int64_t& offset : offsets) offset += offset == kPadding ? 0 : row * step;
    return offsets;
  }

  struct Axis {
    int64_t size, results, taps, stride, dilation, pad;
  };

  int64_t channels;
  // Along a line.
  int64_t pixels, results, taps, stride, dilation, pad;
  // Of the result, across the batch.
  int64_t rows;
  // Under one row.
  int64_t count = 1;
  std::vector<Axis> outer;
};

// Neighbouring lines are interleaved, so that a word holds one channel's levels from several taps.
// One instruction then takes a whole column of a 3 by 3 window. A row is made in segments, whose
// words stay in the first-level cache.
class IntegerDepthwise {
 public:
  IntegerDepthwise(const Convolution& conv, WordFormat format)
      : threads_(conv.request.threads),
        format_(format),
        lines_(conv.x.shape, conv.window),
        bands_(llvm::divideCeilSigned(lines_.count, terms())),
        segment_(SegmentLength()),
        band_size_(lines_.Span(segment_) * lines_.channels),
        input_(conv.request, /*widened=*/false, /*copied=*/false, scratch_),
        weights_(conv.request, {format, 1, lines_.channels, conv.taps, Terms()}),
        output_(conv.request, lines_.channels) {
    for (int part = 0; part < threads_; ++part) {
      words_.push_back(scratch_.Bytes((bands_ * band_size_ + PanelWidth()) * kWordBytes));
      padding_.push_back(scratch_.Bytes(band_size_));
    }
    for (int64_t i = 0; i < segment_; ++i)
      row_offsets_.push_back(i * lines_.stride * lines_.channels * kWordBytes);
    for (int64_t band = 0; band < bands_; ++band) {
      for (int64_t tap = 0; tap < lines_.taps; ++tap)
        word_offsets_.push_back((band * band_size_ + tap * lines_.dilation * lines_.channels) *
                                kWordBytes);
    }
  }

  size_t scratch_bytes() const { return scratch_.byte_size(); }

  void operator()(const Buffers& buffers) const {
    const IntegerInput::Bound x = input_.Get(buffers);
    const IntegerEpilogue epilogue = output_.Get(buffers);
    const int64_t cost =
        lines_.results * lines_.channels * (std::ssize(word_offsets_) + 8) / 16 + 1;
    ParallelInPieces(threads_, lines_.rows, cost, /*unit=*/2, [&](int64_t first, int64_t end) {
      auto* words = words_[PartNumber()].In<int32_t>(buffers);
      auto* padding = padding_[PartNumber()].In<uint8_t>(buffers);
      std::memset(padding, x.zero_point, band_size_);
      IntegerProduct product = {.a = reinterpret_cast<const uint8_t*>(words),
                                .word_offsets = word_offsets_,
                                .is_depthwise = true,
                                .a_zero_point = x.zero_point};
      weights_.Select(0, 0, lines_.channels, product);
      for (int64_t row = first; row < end; ++row) {
        Lines::Offsets under = lines_.Under(row);
        under.resize(bands_ * terms(), Lines::kPadding);
        for (int64_t done = 0; done < lines_.results; done += segment_) {
          const int64_t count = std::min(segment_, lines_.results - done);
          for (int64_t band = 0; band < bands_; ++band)
            Interleave(x.data, padding, &under[band * terms()], done, count,
                       words + band * band_size_);
          product.row_offsets = std::span(row_offsets_).first(count);
          product.first_row = row * lines_.results + done;
          Multiply(product, epilogue);
        }
      }
    });
  }

 private:
  static constexpr int64_t kWordBytes = sizeof(int32_t);

  // A band has a line for each term of a word.
  int64_t terms() const { return static_cast<int64_t>(format_); }

  int64_t SegmentLength() const {
    constexpr int64_t kCachedWords = 4096, kLeast = 16;
    const int64_t fits = kCachedWords / (bands_ * lines_.stride * lines_.channels);
    const int64_t most = std::min(std::max({fits, kLeast, 2 * lines_.Span(1)}), kMostIntegerRows);
    return llvm::divideCeilSigned(lines_.results, llvm::divideCeilSigned(lines_.results, most));
  }

  Ints Terms() const {
    Ints list;
    for (int64_t first = 0; first < lines_.count; first += terms()) {
      for (int64_t tap = 0; tap < lines_.taps; ++tap) {
        for (int64_t line = first; line < first + terms(); ++line)
          list.push_back(line < lines_.count ? line * lines_.taps + tap : -1);
      }
    }
    return list;
  }

  // The words of one band that `count` results cover, from result `first` on.
  void Interleave(const uint8_t* image, const uint8_t* padding, const int64_t* offsets,
                  int64_t first, int64_t count, int32_t* words) const {
    const int64_t start = first * lines_.stride - lines_.pad, span = lines_.Span(count);
    const int64_t enters = std::clamp<int64_t>(-start, 0, span),
                  leaves = std::clamp<int64_t>(lines_.pixels - start, 0, span);
    const auto part = [&](int64_t from, int64_t to, bool inside) {
      if (from == to) return;
      const uint8_t* lines[kWordBytes];
      for (int64_t i = 0; i < terms(); ++i)
        lines[i] = inside && offsets[i] != Lines::kPadding
                       ? image + offsets[i] + (start + from) * lines_.channels
                       : padding;
      InterleaveLines(format_, lines, (to - from) * lines_.channels,
                      words + from * lines_.channels);
    };
    part(0, enters, false);
    part(enters, leaves, true);
    part(leaves, span, false);
  }

  int threads_;
  WordFormat format_;
  Lines lines_;
  int64_t bands_;
  // In results.
  int64_t segment_;
  // In words.
  int64_t band_size_;
  ScratchPlan scratch_;
  IntegerInput input_;
  IntegerWeights weights_;
  IntegerOutput output_;
  // For each thread: its bands, and a line of zero points.
  std::vector<ScratchPlan::Part> words_;
  std::vector<ScratchPlan::Part> padding_;
  Ints row_offsets_;
  Ints word_offsets_;
};

}  // namespace

Kernel IntegerDepthwiseConv(const Convolution& conv) {
  const IntegerDepthwise kernel(
      conv, HasCentredWeights(conv.request) ? FastestWordFormat() : WordFormat::kPairs);
  return Kernel::Running(kernel, kernel.scratch_bytes());
}

// Padding is 0, which no level is below.
Kernel IntegerMaxPool(const KernelRequest& request) {
  const Lines lines(request.inputs[0].shape,
                    PoolWindow(request.node, ToDims(request.inputs[0].shape)));
  const int64_t channels = lines.channels,
                line_bytes =
                    std::max(lines.Span(lines.results), lines.pad + lines.pixels) * channels;
  ScratchPlan scratch;
  std::vector<ScratchPlan::Part> by_thread(request.threads);
  for (ScratchPlan::Part& part : by_thread) part = scratch.Bytes(line_bytes);
  Ints taps;
  for (int64_t tap = 0; tap < lines.taps; ++tap) taps.push_back(tap * lines.dilation * channels);
  const auto run = [=, threads = request.threads](const Buffers& buffers) {
    ParallelFor(
        threads, lines.rows, line_bytes * lines.count / 8 + 1, [&](int64_t first, int64_t end) {
          auto* line = by_thread[PartNumber()].In<uint8_t>(buffers);
          std::memset(line, 0, line_bytes);
          for (int64_t row = first; row < end; ++row) {
            Lines::Offsets under = lines.Under(row);
            under.erase(std::remove(under.begin(), under.end(), Lines::kPadding), under.end());
            Levels().greatest(buffers.In<uint8_t>(0), under, 1, 0, lines.pixels * channels,
                              line + lines.pad * channels);
            Levels().greatest(line, taps, lines.results, lines.stride * channels, channels,
                              buffers.Out<uint8_t>() + row * lines.results * channels);
          }
        });
  };
  return Kernel::Running(run, scratch.byte_size());
}

}  // namespace tenon::cpu
