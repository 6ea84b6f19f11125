// Operators that make masks and positions.

#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "eval/indexing.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

Verdict MakesNumbers(const Node& node) {
  if (IsComputable(node.output()->dtype())) return true;
  return Verdict::No(Format("its result is {}", ToString(node.output()->dtype())));
}

Kernel MakeConstantOfShape(const KernelRequest& request) {
  const TensorSpec& y = request.outputs[0];
  const Attribute* given = request.node.FindAttr("value");
  const Tensor value = given ? given->AsTensor() : Tensor::Zeros(y.dtype, {});
  const size_t width = ByteWidth(y.dtype);
  const LoopNest fill = LoopNest::Copy({y.size()}, {{1}, width}, {{0}, width});
  return Kernel::Running([=, threads = request.threads](const Buffers& buffers) {
    fill.Run(threads, buffers.Out(), {value.bytes()});
  });
}

// Calls `make` with a value of the type to compute in: integers wrap around.
template <typename Make>
Kernel WithArithmeticType(DType dtype, Make make) {
  if (dtype == DType::kFloat32) return make(float{});
  return dtype == DType::kInt64 ? make(uint64_t{}) : make(uint32_t{});
}

Kernel MakeRange(const KernelRequest& request) {
  const int64_t count = request.outputs[0].size();
  return WithArithmeticType(request.outputs[0].dtype, [count]<typename T>(T) {
    using Wide = std::conditional_t<std::is_integral_v<T>, T, double>;
    return Kernel::Running([count](const Buffers& buffers) {
      const Wide start = *buffers.In<T>(0), step = *buffers.In<T>(2);
      T* y = buffers.Out<T>();
      for (int64_t i = 0; i < count; ++i)
        y[i] = static_cast<T>(start + static_cast<Wide>(i) * step);
    });
  });
}

Kernel MakeCumSum(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  const int64_t axis = NormalizeAxis(request.inputs[1].contents.IntAt(0), x.rank());
  const int64_t outer = SizeBetween(x.shape, 0, axis), size = x.shape[axis];
  const int64_t inner = SizeBetween(x.shape, axis + 1, x.rank());
  const bool exclusive = request.node.Int("exclusive") != 0;
  const bool reverse = request.node.Int("reverse") != 0;
  return WithArithmeticType(x.dtype, [=]<typename T>(T) {
    return Kernel::Running([=](const Buffers& buffers) {
      for (int64_t line = 0; line < outer * inner; ++line) {
        const int64_t first = line / inner * size * inner + line % inner;
        std::conditional_t<std::is_integral_v<T>, T, double> sum = 0;
        for (int64_t step = 0; step < size; ++step) {
          const int64_t at = first + (reverse ? size - 1 - step : step) * inner;
          const auto before = sum;
          sum += buffers.In<T>(0)[at];
          buffers.Out<T>()[at] = static_cast<T>(exclusive ? before : sum);
        }
      }
    });
  });
}

Kernel MakeTrilu(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  const int64_t rows = x.shape[x.rank() - 2], columns = x.shape.back(), lines = x.size() / columns;
  const size_t width = ByteWidth(x.dtype);
  const bool upper = request.node.Int("upper") != 0;
  return Kernel::Running([=](const Buffers& buffers) {
    const int64_t shift = buffers.In(1) ? std::clamp(*buffers.In<int64_t>(1), -rows, columns) : 0;
    std::memset(buffers.outputs[0], 0, lines * columns * width);
    for (int64_t line = 0; line < lines; ++line) {
      const int64_t edge = std::clamp<int64_t>(line % rows + shift + !upper, 0, columns);
      const size_t first = (line * columns + (upper ? edge : 0)) * width;
      std::memcpy(buffers.outputs[0] + first, buffers.inputs[0] + first,
                  (upper ? columns - edge : edge) * width);
    }
  });
}

}  // namespace

void AddGeneratorKernels(KernelTable& table) {
  table["ConstantOfShape"] = {MakeConstantOfShape, MakesNumbers, {}, /*takes_empty_operands=*/true};
  table["Range"] = {MakeRange, OnIndicesOrFloat32};
  table["CumSum"] = {MakeCumSum, OnIndicesOrFloat32,
                     [](const Node&, Layout) { return Convention{.known_inputs = {1}}; }};
  table["Trilu"] = {MakeTrilu, OnAnyType};
}

}  // namespace tenon::cpu
