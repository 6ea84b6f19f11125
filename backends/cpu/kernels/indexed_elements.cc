// GatherElements and ScatterElements. Every index is checked.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "eval/indexing.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

// Walks the indices as [outer, along, inner]. Only those of one line along the axis can name the
// same element, so threads share the lines, and each line is walked in order.
class IndexWalk {
 public:
  explicit IndexWalk(const KernelRequest& request)
      : threads_(request.threads), wide_(request.inputs[1].dtype == DType::kInt64) {
    const Ints &data = request.inputs[0].shape, &indices = request.inputs[1].shape;
    const int64_t rank = std::ssize(data), axis = NormalizeAxis(request.node.Int("axis"), rank);
    const Ints strides = RowMajorStrides(data);
    size_ = data[axis];
    stride_ = strides[axis];
    along_ = indices[axis];
    outer_ = Offsets({indices.begin(), indices.begin() + axis},
                     {strides.begin(), strides.begin() + axis});
    inner_ = Offsets({indices.begin() + axis + 1, indices.end()},
                     {strides.begin() + axis + 1, strides.end()});
  }

  // Calls `visit(item, place)` with each index's number, and the offset that it names in the data.
  template <typename Visit>
  void ForEach(const Buffers& buffers, const Visit& visit) const {
    ParallelFor(threads_, std::ssize(outer_) * std::ssize(inner_), 2 * along_,
                [&](int64_t first, int64_t end) {
                  wide_ ? WalkLines(buffers.In<int64_t>(1), first, end, visit)
                        : WalkLines(buffers.In<int32_t>(1), first, end, visit);
                });
  }

 private:
  template <typename Index, typename Visit>
  void WalkLines(const Index* indices, int64_t first, int64_t end, Visit visit) const {
    const int64_t width = std::ssize(inner_), size = size_, stride = stride_;
    const int64_t* inner = inner_.data();
    for (int64_t slab = first / width; slab * width < end; ++slab) {
      const int64_t from = std::max<int64_t>(first - slab * width, 0);
      const int64_t to = std::min(end - slab * width, width), base = outer_[slab];
      for (int64_t row = slab * along_; row < (slab + 1) * along_; ++row) {
        for (int64_t column = from; column < to; ++column) {
          const int64_t item = row * width + column, index = indices[item];
          if (index < -size || index >= size) Refuse(index);
          visit(item, base + (index < 0 ? index + size : index) * stride + inner[column]);
        }
      }
    }
  }

  [[noreturn]] void Refuse(int64_t index) const {
    throw OutOfRange("index {} is outside an axis of size {}", index, size_);
  }

  int threads_;
  bool wide_;
  // Of the data's axis.
  int64_t size_;
  int64_t stride_;
  int64_t along_;
  // The data's offset for each position of the indices' axes before the axis, and after it.
  Ints outer_;
  Ints inner_;
};

// Calls `make` with an unsigned integer as wide as the data's elements.
template <typename Make>
Kernel ByWidth(const KernelRequest& request, const Make& make) {
  const size_t width = ByteWidth(request.inputs[0].dtype);
  if (width == 1) return make(uint8_t{});
  if (width == 2) return make(uint16_t{});
  return width == 4 ? make(uint32_t{}) : make(uint64_t{});
}

Kernel MakeGatherElements(const KernelRequest& request) {
  return ByWidth(request, [&]<typename T>(T /*type*/) {
    return Kernel::Running([walk = IndexWalk(request)](const Buffers& buffers) {
      walk.ForEach(buffers, [x = buffers.In<T>(0), y = buffers.Out<T>()](
                                int64_t item, int64_t place) { y[item] = x[place]; });
    });
  });
}

// Each element that is named becomes `combine(element, update)`.
template <typename T, typename Combine>
Kernel Scatter(const KernelRequest& request, Combine combine) {
  const View run = DenseView({1}, request.inputs[0].dtype);
  Kernel kernel = Kernel::Running(
      [=, walk = IndexWalk(request), threads = request.threads,
       copy = LoopNest::Copy({request.inputs[0].size()}, run, run)](const Buffers& buffers) {
        T* y = buffers.Out<T>();
        if (y != buffers.In<T>(0)) copy.Run(threads, y, {buffers.In(0)});
        walk.ForEach(buffers, [=, updates = buffers.In<T>(2)](int64_t item, int64_t place) {
          y[place] = combine(y[place], updates[item]);
        });
      });
  kernel.may_overwrite = {0};
  return kernel;
}

// Sums and products are of the type `Ring`, in which integers wrap around. NaN wins a comparison.
template <typename T, typename Ring>
Kernel ScatterReducing(const KernelRequest& request, const std::string& reduction) {
  if (reduction == "add") return Scatter<Ring>(request, [](Ring a, Ring b) { return a + b; });
  if (reduction == "mul") return Scatter<Ring>(request, [](Ring a, Ring b) { return a * b; });
  return Scatter<T>(request, [is_max = reduction == "max"](T a, T b) {
    return std::isnan(b) || (is_max ? a < b : b < a) ? b : a;
  });
}

Verdict SupportsScatterElements(const Node& node) {
  return node.String("reduction") == "none" ? OnAnyType(node) : OnIndicesOrFloat32(node);
}

Kernel MakeScatterElements(const KernelRequest& request) {
  if (request.inputs[1].size() == 0) return Kernel::View();
  const std::string& reduction = request.node.String("reduction");
  if (reduction == "none") {
    return ByWidth(request, [&]<typename T>(T /*type*/) {
      return Scatter<T>(request, [](T /*element*/, T update) { return update; });
    });
  }
  const DType dtype = request.inputs[0].dtype;
  if (dtype == DType::kFloat32) return ScatterReducing<float, float>(request, reduction);
  if (dtype == DType::kInt32) return ScatterReducing<int32_t, uint32_t>(request, reduction);
  return ScatterReducing<int64_t, uint64_t>(request, reduction);
}

}  // namespace

void AddIndexedElementKernels(KernelTable& table) {
  table["GatherElements"] = {MakeGatherElements, OnAnyType};
  table["ScatterElements"] = {.make = MakeScatterElements,
                              .supports = SupportsScatterElements,
                              .takes_empty_operands = true};
}

}  // namespace tenon::cpu
