// One pass over a line keeps the elements that beat the k-th best so far. Whenever there are twice
// as many as are wanted, the worse half goes. So it takes O(n + k log k), and O(k) memory.

#include <algorithm>
#include <vector>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/kernels/ranking.h"
#include "eval/indexing.h"
#include "ops/type_context.h"

namespace tenon::cpu {
namespace {

using Ranking = std::vector<Ranked>;

constexpr int64_t kMostInserted = 16;

template <typename T>
class TopK {
 public:
  explicit TopK(const KernelRequest& request)
      : threads_(request.threads), flip_(request.node.Int("largest") != 0 ? 0 : -1) {
    const TensorSpec& x = request.inputs[0];
    const int64_t axis = NormalizeAxis(request.node.Int("axis"), x.rank());
    size_ = x.shape[axis];
    k_ = request.outputs[0].shape[axis];
    lines_ = x.size() / size_;
    step_ = SizeBetween(x.shape, axis + 1, x.rank());
  }

  // Threads share the lines, or else the only line.
  void operator()(const Buffers& buffers) const {
    constexpr int64_t kCostOfElement = 4;
    ParallelFor(threads_, lines_, kCostOfElement * size_, [&](int64_t first, int64_t end) {
      std::vector<Ranking> parts(threads_);
      Ranking best;
      for (int64_t line = first; line < end; ++line) {
        const int64_t slab = line / step_, column = line % step_;
        const T* x = buffers.In<T>(0) + slab * size_ * step_ + column;
        ParallelFor(threads_, size_, kCostOfElement,
                    [&](int64_t from, int64_t to) { Sift(x, from, to, parts[PartNumber()]); });
        best.clear();
        for (Ranking& part : parts) {
          best.insert(best.end(), part.begin(), part.end());
          part.clear();
        }
        if (std::ssize(best) > k_) Trim(best);
        std::sort(best.begin(), best.end());
        for (int64_t rank = 0; rank < k_; ++rank) {
          const int64_t at = (slab * k_ + rank) * step_ + column;
          buffers.Out<T>(0)[at] = x[best[rank].index * step_];
          buffers.Out<int64_t>(1)[at] = best[rank].index;
        }
      }
    });
  }

 private:
  // Leaves the best k, with the worst of them last.
  void Trim(Ranking& ranking) const {
    std::nth_element(ranking.begin(), ranking.begin() + k_ - 1, ranking.end());
    ranking.resize(k_);
  }

  // A few are best kept in order.
  template <typename Key>
  void Insert(Key key_of, int64_t first, int64_t end, Ranking& kept) const {
    const int64_t k = std::min(k_, end - first);
    kept.resize(k);
    Ranked* const best = kept.data();
    for (int64_t index = first; index < end; ++index) {
      const int64_t key = key_of(index);
      if (index - first >= k && key <= best[k - 1].key) continue;
      int64_t rank = std::min(index - first, k - 1);
      for (; rank > 0 && best[rank - 1].key < key; --rank) best[rank] = best[rank - 1];
      best[rank] = {key, index};
    }
  }

  // Gives `kept` some elements of [first, end), with the best k among them.
  void Sift(const T* x, int64_t first, int64_t end, Ranking& kept) const {
    const int64_t room = 2 * k_ + 8, step = step_, flip = flip_;
    const auto key = [=](int64_t index) { return RankKey(x[index * step]) ^ flip; };
    if (k_ <= kMostInserted) return Insert(key, first, end, kept);
    for (; first < end && std::ssize(kept) < room; ++first) kept.push_back({key(first), first});
    while (first < end) {
      Trim(kept);
      for (const int64_t bar = kept.back().key; first < end && std::ssize(kept) < room; ++first) {
        if (key(first) > bar) kept.push_back({key(first), first});
      }
    }
  }

  int threads_;
  // All ones to turn the order round.
  int64_t flip_;
  int64_t size_;
  int64_t k_;
  int64_t lines_;
  // Between the elements of a line.
  int64_t step_;
};

Kernel MakeTopK(const KernelRequest& request) {
  const DType dtype = request.inputs[0].dtype;
  if (dtype == DType::kFloat32) return Kernel::Running(TopK<float>(request));
  if (dtype == DType::kInt32) return Kernel::Running(TopK<int32_t>(request));
  return Kernel::Running(TopK<int64_t>(request));
}

}  // namespace

void AddTopKKernel(KernelTable& table) { table["TopK"] = {MakeTopK, OnIndicesOrFloat32}; }

}  // namespace tenon::cpu
