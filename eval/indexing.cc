#include "eval/indexing.h"

#include <algorithm>
#include <cstring>

#include "support/make_error.h"

namespace tenon {
namespace {

// Strides are in bytes.
struct Axis {
  int64_t size = 1;
  int64_t from = 0;
  int64_t to = 0;
};

// Drops axes of size 1, and joins neighbours that both views step through evenly.
std::vector<Axis> Coalesce(const Ints& shape, int64_t width, const Ints& from, const Ints& to) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    const Axis axis = {shape[i], from[i] * width, to[i] * width};
    if (!axes.empty() && axes.back().from == axis.from * axis.size &&
        axes.back().to == axis.to * axis.size) {
      axes.back() = {axes.back().size * axis.size, axis.from, axis.to};
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

// In tiles, so that a transpose uses all of each cache line that it touches. A `kWidth` of 0 takes
// the width at run time.
template <size_t kWidth>
void CopyPlane(Axis rows, Axis columns, size_t width, const std::byte* from, std::byte* to) {
  constexpr int64_t kTile = 16;
  const int64_t tile_columns = rows.size == 1 ? columns.size : kTile;
  for (int64_t row0 = 0; row0 < rows.size; row0 += kTile) {
    for (int64_t column0 = 0; column0 < columns.size; column0 += tile_columns) {
      const int64_t row_end = std::min(row0 + kTile, rows.size);
      const int64_t column_end = std::min(column0 + tile_columns, columns.size);
      for (int64_t row = row0; row < row_end; ++row) {
        for (int64_t column = column0; column < column_end; ++column) {
          std::memcpy(to + row * rows.to + column * columns.to,
                      from + row * rows.from + column * columns.from, kWidth == 0 ? width : kWidth);
        }
      }
    }
  }
}

// A transpose of 4-byte elements, which most weights are. A tile goes through a buffer, so that
// each cache line is read whole and written whole: with strides that are multiples of a page, the
// lines of one tile would evict one another.
void TransposePlane(Axis rows, Axis columns, size_t width, const std::byte* from, std::byte* to) {
  constexpr int64_t kTile = 32;
  const int64_t whole_rows = rows.size / kTile * kTile;
  const int64_t whole_columns = columns.size / kTile * kTile;
  uint32_t read[kTile][kTile];
  uint32_t line[kTile];
  for (int64_t row0 = 0; row0 < whole_rows; row0 += kTile) {
    for (int64_t column0 = 0; column0 < whole_columns; column0 += kTile) {
      for (int64_t column = 0; column < kTile; ++column) {
        std::memcpy(read[column], from + row0 * rows.from + (column0 + column) * columns.from,
                    sizeof line);
      }
      for (int64_t row = 0; row < kTile; ++row) {
        for (int64_t column = 0; column < kTile; ++column) line[column] = read[column][row];
        std::memcpy(to + (row0 + row) * rows.to + column0 * columns.to, line, sizeof line);
      }
    }
  }
  CopyPlane<4>({whole_rows, rows.from, rows.to},
               {columns.size - whole_columns, columns.from, columns.to}, width,
               from + whole_columns * columns.from, to + whole_columns * columns.to);
  CopyPlane<4>({rows.size - whole_rows, rows.from, rows.to}, columns, width,
               from + whole_rows * rows.from, to + whole_rows * rows.to);
}

Axis Take(std::vector<Axis>& axes, std::vector<Axis>::iterator position) {
  const Axis axis = *position;
  axes.erase(position);
  return axis;
}

}  // namespace

Ints RowMajorStrides(const Ints& shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Ints BroadcastStrides(const Ints& shape, const Ints& result) {
  TENON_CHECK(shape.size() <= result.size());
  const Ints own = RowMajorStrides(shape);
  const size_t skipped = result.size() - shape.size();
  Ints strides(result.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (shape[axis] != result[skipped + axis]) {
      throw InvalidArgument("a size of {} does not broadcast to {}", shape[axis],
                            result[skipped + axis]);
    }
    strides[skipped + axis] = own[axis];
  }
  return strides;
}

int64_t SizeBetween(const Ints& shape, int64_t first, int64_t last) {
  int64_t size = 1;
  for (int64_t axis = first; axis < last; ++axis) size *= shape[axis];
  return size;
}

void CopyStrided(const Ints& shape, size_t width, const std::byte* from, const Ints& from_strides,
                 std::byte* to, const Ints& to_strides) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return;
  const auto step = static_cast<int64_t>(width);
  std::vector<Axis> axes = Coalesce(shape, step, from_strides, to_strides);
  // A run that is contiguous in both views moves as one wide element.
  if (!axes.empty() && axes.back().from == step && axes.back().to == step)
    width *= Take(axes, axes.end() - 1).size;
  const Axis columns = axes.empty() ? Axis() : Take(axes, axes.end() - 1);
  const auto contiguous = std::find_if(axes.begin(), axes.end(), [&](const Axis& axis) {
    return axis.from == static_cast<int64_t>(width);
  });
  const Axis rows = contiguous == axes.end() ? Axis() : Take(axes, contiguous);
  const bool transposes_words = width == 4 && rows.from == 4 && columns.to == 4;
  const auto copy_plane = transposes_words ? TransposePlane
                          : width == 1     ? CopyPlane<1>
                          : width == 2     ? CopyPlane<2>
                          : width == 4     ? CopyPlane<4>
                          : width == 8     ? CopyPlane<8>
                                           : CopyPlane<0>;

  Ints index(axes.size(), 0);
  for (;;) {
    copy_plane(rows, columns, width, from, to);
    size_t axis = axes.size();
    for (; axis > 0 && ++index[axis - 1] == axes[axis - 1].size; --axis) {
      index[axis - 1] = 0;
      from -= (axes[axis - 1].size - 1) * axes[axis - 1].from;
      to -= (axes[axis - 1].size - 1) * axes[axis - 1].to;
    }
    if (axis == 0) return;
    from += axes[axis - 1].from;
    to += axes[axis - 1].to;
  }
}

Tensor BroadcastTo(const Tensor& tensor, const Ints& shape) {
  const Ints strides = BroadcastStrides(tensor.shape(), shape);
  if (ElementCount(shape) == tensor.size()) return tensor.Reshaped(shape);
  Tensor result = Tensor::Allocate(tensor.dtype(), shape);
  CopyStrided(shape, ByteWidth(tensor.dtype()), tensor.bytes(), strides, result.mutable_bytes(),
              RowMajorStrides(shape));
  return result;
}

Tensor InWholeBytes(const Tensor& tensor) {
  if (!IsNarrow(tensor.dtype()) || BitWidth(tensor.dtype()) == 8) return tensor;
  return tensor.Cast(IsNarrowFloat(tensor.dtype()) ? DType::kFloat32 : DType::kInt8);
}

Tensor Transposed(const Tensor& tensor, const Ints& permutation) {
  const Tensor whole = InWholeBytes(tensor);
  const Ints own = RowMajorStrides(whole.shape());
  Ints shape;
  Ints strides;
  for (const int64_t axis : permutation) {
    shape.push_back(whole.shape().at(axis));
    strides.push_back(own[axis]);
  }
  Tensor result = Tensor::Allocate(whole.dtype(), shape);
  CopyStrided(shape, ByteWidth(whole.dtype()), whole.bytes(), strides, result.mutable_bytes(),
              RowMajorStrides(shape));
  return result.Cast(tensor.dtype());
}

}  // namespace tenon
