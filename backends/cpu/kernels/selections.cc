#include "backends/cpu/kernels/selections.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/kernels/ranking.h"
#include "backends/cpu/simd/regions.h"
#include "ops/nn/regions.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

// Turns ascending offsets, which lie in the last row of `coordinates`, into a column each.
void Unravel(const Ints& shape, int64_t* coordinates, int64_t row_step, int64_t count) {
  const int64_t last = std::ssize(shape) - 1, width = shape[last];
  int64_t* offsets = coordinates + last * row_step;
  for (int64_t first = 0, end = 0; last > 0 && first < count; first = end) {
    int64_t line = offsets[first] / width;
    for (; end < count && offsets[end] < (line + 1) * width; ++end) offsets[end] -= line * width;
    for (int64_t axis = last; axis-- > 0; line /= shape[axis])
      std::fill_n(coordinates + axis * row_step + first, end - first, line % shape[axis]);
  }
}

// Counts each chunk's elements first, so that every thread knows where its own go.
template <typename Bits>
Tensor NonZeroBits(const Tensor& x, int threads) {
  constexpr int64_t kChunk = 4096;
  // A float's sign does not count.
  const Bits mask = static_cast<Bits>(-1) >> (IsFloat(x.dtype()) ? 1 : 0);
  const auto* bits = reinterpret_cast<const Bits*>(x.bytes());
  const Ints shape = x.rank() == 0 ? Ints{1} : x.shape();
  const int64_t size = x.size(), chunks = (size + kChunk - 1) / kChunk, rank = std::ssize(shape);

  Ints starts(chunks + 1);
  ParallelFor(threads, chunks, kChunk, [&](int64_t first, int64_t end) {
    for (int64_t chunk = first; chunk < end; ++chunk) {
      starts[chunk + 1] =
          std::count_if(bits + chunk * kChunk, bits + std::min((chunk + 1) * kChunk, size),
                        [mask](Bits element) { return (element & mask) != 0; });
    }
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  const int64_t count = starts.back();
  Tensor result = Tensor::Allocate(DType::kInt64, {rank, count});
  auto* coordinates = result.mutable_data<int64_t>();
  ParallelFor(threads, chunks, 2 * kChunk, [&](int64_t first, int64_t end) {
    for (int64_t chunk = first; chunk < end; ++chunk) {
      const int64_t wanted = starts[chunk + 1] - starts[chunk];
      int64_t* offsets = coordinates + (rank - 1) * count + starts[chunk];
      for (int64_t at = chunk * kChunk, found = 0; found < wanted; ++at) {
        offsets[found] = at;
        found += (bits[at] & mask) != 0;
      }
      Unravel(shape, coordinates + starts[chunk], count, wanted);
    }
  });
  return result;
}

Tensor NonZero(const Tensor& x, int threads) {
  const size_t width = ByteWidth(x.dtype());
  if (width == 1) return NonZeroBits<uint8_t>(x, threads);
  if (width == 2) return NonZeroBits<uint16_t>(x, threads);
  return width == 4 ? NonZeroBits<uint32_t>(x, threads) : NonZeroBits<uint64_t>(x, threads);
}

// NonMaxSuppression of one class in one image.
struct Suppression {
  bool by_centre = false;
  int64_t count = 0;
  int64_t limit = 0;
  float max_overlap = 0;
  // Null if every score but NaN will do.
  const float* min_score = nullptr;

  // Candidates wait in a heap, since a limit often leaves most of them unread.
  Ints Choose(const float* boxes, const float* scores) const {
    std::vector<Ranked> heap;
    for (int64_t i = 0; i < count; ++i) {
      if (min_score ? scores[i] > *min_score : !std::isnan(scores[i]))
        heap.push_back({RankKey(scores[i]), i});
    }
    const auto comes_later = [](const Ranked& a, const Ranked& b) { return b < a; };
    std::make_heap(heap.begin(), heap.end(), comes_later);

    const int64_t room = std::clamp<int64_t>(limit, 0, std::ssize(heap));
    std::vector<float> numbers(5 * room);
    float* const all = numbers.data();
    const BoxNumbers<float*> kept = {all, all + room, all + 2 * room, all + 3 * room,
                                     all + 4 * room};
    Ints chosen;
    for (; !heap.empty() && std::ssize(chosen) < room; heap.pop_back()) {
      std::pop_heap(heap.begin(), heap.end(), comes_later);
      const auto [low, high, area] = DetectedBox(boxes + 4 * heap.back().index, by_centre);
      const int64_t at = std::ssize(chosen);
      if (Regions().overlaps_any({low[0], low[1], high[0], high[1], area}, kept, at, max_overlap))
        continue;
      kept.top[at] = low[0];
      kept.left[at] = low[1];
      kept.bottom[at] = high[0];
      kept.right[at] = high[1];
      kept.area[at] = area;
      chosen.push_back(heap.back().index);
    }
    return chosen;
  }
};

Tensor NonMaxSuppression(std::span<const Tensor> operands, bool by_centre, int threads) {
  const auto has = [&](size_t input) {
    return input < operands.size() && operands[input].defined();
  };
  const Tensor &boxes = operands[0], &scores = operands[1];
  const int64_t classes = scores.dim(1), count = scores.dim(2);
  const Suppression rule = {.by_centre = by_centre,
                            .count = count,
                            .limit = has(2) ? operands[2].IntAt(0) : 0,
                            .max_overlap = has(3) ? *operands[3].data<float>() : 0,
                            .min_score = has(4) ? operands[4].data<float>() : nullptr};

  constexpr int64_t kCostOfCandidate = 16;
  std::vector<Ints> lists(count == 0 ? 0 : scores.size() / count);
  const auto choose = [&](int64_t first, int64_t end) {
    for (int64_t list = first; list < end; ++list) {
      lists[list] = rule.Choose(boxes.data<float>() + list / classes * count * 4,
                                scores.data<float>() + list * count);
    }
  };
  ParallelInPieces(threads, std::ssize(lists), kCostOfCandidate * count, /*unit=*/1, choose);

  Ints rows;
  for (int64_t list = 0; list < std::ssize(lists); ++list) {
    for (const int64_t box : lists[list])
      rows.insert(rows.end(), {list / classes, list % classes, box});
  }
  return Tensor::FromInts(DType::kInt64, {std::ssize(rows) / 3, 3}, rows);
}

Kernel DeclinePlanning(const KernelRequest& /*request*/) {
  throw Unimplemented("its result's size is found as it runs");
}

}  // namespace

SelfSizingKernel MakeSelection(const Node& node, int threads) {
  if (node.Is("NonZero")) {
    return [=](std::span<const Tensor> operands) {
      return std::vector{NonZero(operands[0], threads)};
    };
  }
  if (!node.Is("NonMaxSuppression")) return {};
  return [=, by_centre = node.Int("center_point_box") == 1](std::span<const Tensor> operands) {
    return std::vector{NonMaxSuppression(operands, by_centre, threads)};
  };
}

void AddSelectionKernels(KernelTable& table) {
  table["NonMaxSuppression"] = {DeclinePlanning, FirstIsFloat32};
  table["NonZero"] = {DeclinePlanning, OnAnyType};
}

}  // namespace tenon::cpu
