#include "eval/math/matrix_product.h"

#include <algorithm>

#include "eval/indexing.h"
#include "eval/math/numbers.h"

namespace tenon::math {
namespace {

// c += a b. The innermost loop runs along rows of both `b` and `c`, and a band of `b`'s rows stays
// in the cache while every row of `a` meets it. Each sum is still taken in the order of k.
template <typename T>
void MultiplyAdd(const T* a, const T* b, T* c, int64_t rows, int64_t inner, int64_t columns) {
  constexpr int64_t kBand = 32;
  for (int64_t band = 0; band < inner; band += kBand) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t k = band; k < std::min(band + kBand, inner); ++k) {
        const T factor = a[i * inner + k];
        for (int64_t j = 0; j < columns; ++j) {
          c[i * columns + j] += Times(factor, b[k * columns + j]);
        }
      }
    }
  }
}

}  // namespace

template <typename T>
Array<T> MatrixProduct(Array<T> a, Array<T> b) {
  if (b.shape.size() == 1) b.shape.push_back(1);
  const size_t rank = std::max(a.shape.size(), b.shape.size());
  a.shape.insert(a.shape.begin(), rank - a.shape.size(), 1);
  b.shape.insert(b.shape.begin(), rank - b.shape.size(), 1);
  const int64_t rows = a.shape[rank - 2];
  const int64_t inner = a.shape[rank - 1];
  const int64_t columns = b.shape[rank - 1];

  a.shape.resize(rank - 2);
  b.shape.resize(rank - 2);
  Ints batch(rank - 2);
  for (size_t axis = 0; axis < batch.size(); ++axis) {
    batch[axis] = std::max(a.shape[axis], b.shape[axis]);
  }
  const Ints a_strides = BroadcastStrides(a.shape, batch);
  const Ints b_strides = BroadcastStrides(b.shape, batch);

  Array<T> c = {batch, {}};
  c.shape.insert(c.shape.end(), {rows, columns});
  c.values.resize(ElementCount(c.shape));
  Ints index(batch.size());
  T* matrix = c.values.data();
  do {
    MultiplyAdd(a.values.data() + OffsetOf(index, a_strides) * rows * inner,
                b.values.data() + OffsetOf(index, b_strides) * inner * columns, matrix, rows, inner,
                columns);
    matrix += rows * columns;
  } while (NextIndex(index, batch));
  return c;
}

template Array<double> MatrixProduct(Array<double>, Array<double>);
template Array<Wide> MatrixProduct(Array<Wide>, Array<Wide>);

}  // namespace tenon::math
