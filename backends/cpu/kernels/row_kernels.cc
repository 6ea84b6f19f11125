// The fused operators that work on one row at a time, which stays in cache between their steps:
// tenon.SkipLayerNorm, tenon.EmbeddingLayerNorm and tenon.Rotary.

#include <vector>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/pointwise.h"
#include "backends/cpu/simd/rows.h"
#include "eval/indexing.h"
#include "ops/transformer/sum_norms.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

Ints Leading(const Ints& shape) { return {shape.begin(), shape.end() - (shape.empty() ? 0 : 1)}; }

// Finds the row of an operand that is broadcast to each row of the result.
class RowMap {
 public:
  // Both shapes are without their last axis.
  RowMap(const Ints& operand, const Ints& result)
      : sizes_(operand == result ? Ints() : result), strides_(BroadcastStrides(operand, result)) {}

  int64_t operator[](int64_t row) const {
    if (sizes_.empty()) return row;
    int64_t found = 0;
    for (size_t axis = sizes_.size(); axis-- > 0; row /= sizes_[axis]) {
      found += row % sizes_[axis] * strides_[axis];
    }
    return found;
  }

 private:
  Ints sizes_;
  Ints strides_;
};

// A tensor, or the rows that ids pick from a table.
struct Term {
  Plane::Operand Row(const Buffers& buffers, int64_t row) const {
    row = rows[row];
    if (id_type != DType::kUnknown) {
      const int64_t id = id_type == DType::kInt64 ? buffers.In<int64_t>(input + 1)[row]
                                                  : buffers.In<int32_t>(input + 1)[row];
      if (id < -table_rows || id >= table_rows) {
        throw OutOfRange("index {} is outside an axis of size {}", id, table_rows);
      }
      row = id < 0 ? id + table_rows : id;
    }
    return {const_cast<float*>(buffers.In(input)) + row * width, 0, width == 1 ? 0 : 1};
  }

  size_t input;
  int64_t width;
  RowMap rows;
  DType id_type = DType::kUnknown;
  int64_t table_rows = 0;
};

std::vector<Term> TermsOf(const KernelRequest& request) {
  const Ints rows = Leading(request.outputs[0].shape);
  std::vector<Term> terms;
  for (size_t input = kFirstSummand; input < request.inputs.size(); ++input) {
    const Ints& shape = request.inputs[input].shape;
    if (std::ssize(terms) < request.node.IntOr("lookups", 0)) {
      const TensorSpec& ids = request.inputs[input + 1];
      terms.push_back({input++, shape[1], RowMap(ids.shape, rows), ids.dtype, shape[0]});
    } else {
      terms.push_back({input, shape.empty() ? 1 : shape.back(), RowMap(Leading(shape), rows)});
    }
  }
  return terms;
}

Verdict SupportsSumNorm(const Node& node) {
  if (node.output()->dtype() != DType::kFloat32) return Verdict::No("it is not in float32");
  const int64_t terms =
      std::ssize(node.inputs()) - int64_t{kFirstSummand} - node.IntOr("lookups", 0);
  return terms > 1 ? Verdict(true) : Verdict::No("it has only one term");
}

Kernel MakeSumNorm(const KernelRequest& request) {
  const TensorSpec& y = request.outputs[0];
  const Normalization how = {.size = y.shape.back(),
                             .epsilon = request.node.Float("epsilon"),
                             .centres = request.node.Int("centres") != 0};
  const int64_t rows = y.size() / how.size;
  const std::vector<Term> terms = TermsOf(request);
  const PlaneRoutine add = FloatRoutine("Add");
  return Kernel::Running([=, threads = request.threads](const Buffers& buffers) {
    float* sums = buffers.Out(1) ? buffers.Out(1) : buffers.Out();
    ParallelFor(threads, rows, (std::ssize(terms) + 1) * how.size, [&](int64_t first, int64_t end) {
      for (int64_t row = first; row < end; ++row) {
        const Plane::Operand sum = {sums + row * how.size, 0, 1};
        for (size_t i = 1; i < terms.size(); ++i) {
          add({1,
               how.size,
               {sum, i == 1 ? terms[0].Row(buffers, row) : sum, terms[i].Row(buffers, row)}});
        }
        Rows().normalize(how, sum.Row<float>(0), buffers.In(kNormScale), buffers.In(kNormBias),
                         buffers.Out() + row * how.size);
      }
    });
  });
}

Kernel MakeRotary(const KernelRequest& request) {
  const Ints& shape = request.outputs[0].shape;
  const int64_t size = shape.back(), rows = request.outputs[0].size() / size;
  const int64_t width = request.inputs[1].shape.back();
  const Rotation how = {size / 2, request.node.Int("interleaved") != 0, width == size};
  const auto map = [&](size_t input) {
    return RowMap(Leading(request.inputs[input].shape), Leading(shape));
  };
  return Kernel::Running([=, x = map(0), cos = map(1), sin = map(2),
                          threads = request.threads](const Buffers& buffers) {
    ParallelFor(threads, rows, 2 * size, [&](int64_t first, int64_t end) {
      for (int64_t row = first; row < end; ++row) {
        Rows().rotate(how, buffers.In(0) + x[row] * size, buffers.In(1) + cos[row] * width,
                      buffers.In(2) + sin[row] * width, buffers.Out() + row * size);
      }
    });
  });
}

}  // namespace

void AddRowKernels(KernelTable& table) {
  table["tenon.SkipLayerNorm"] = table["tenon.EmbeddingLayerNorm"] = {MakeSumNorm, SupportsSumNorm};
  table["tenon.Rotary"] = {MakeRotary};
}

}  // namespace tenon::cpu
