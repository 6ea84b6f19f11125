#include "ops/contrib/packed.h"

#include <bit>
#include <numeric>

#include "ir/narrow.h"
#include "ops/index_table.h"
#include "support/make_error.h"

namespace tenon::contrib {

std::vector<double> UnsignedCodes(int64_t bits) {
  std::vector<double> values(size_t{1} << bits);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

// A table with a row for each byte needs no operators on bits, which many compilers lack.
Expr Unpack(const Expr& bytes, const std::vector<double>& values, DType dtype,
            bool high_bits_first) {
  const int bits = std::countr_zero(values.size()), per_byte = 8 / bits;
  if (bits == 8 && values == UnsignedCodes(8)) return bytes.Cast(dtype);
  std::vector<double> table;
  for (int row = 0; row < 256; ++row) {
    const auto byte = static_cast<std::byte>(row);
    for (int i = 0; i < per_byte; ++i)
      table.push_back(values[PackedCode(&byte, bits, high_bits_first ? per_byte - 1 - i : i)]);
  }
  Exprs sizes(bytes.rank(), 0);
  sizes.back() = bytes.FixedSize(-1) * per_byte;
  return bytes.emitter()
      .Constant(Tensor::FromDoubles(dtype, {256, per_byte}, table))
      .Gather(0, bytes.Cast(DType::kInt32))
      .Reshape(sizes);
}

Expr Leading(const Expr& x, int64_t count) {
  return x.dim(-1) == count ? x : x.Slice(x.rank() - 1, 0, count);
}

Expr BlockNumbers(Emitter& e, int64_t count, int64_t block_size) {
  return e.IntList(IndexTable(count, [=](int64_t position) { return position / block_size; }));
}

Expr DequantizeBlocks(const Expr& levels, const Expr& scales, const Expr& zeros, int64_t axis,
                      const Expr& blocks) {
  const Expr centred = levels - (zeros.value() ? zeros.Gather(axis, blocks) : zeros);
  return centred * scales.Gather(axis, blocks);
}

int64_t WholeCodeBits(const Node& node) {
  const int64_t bits = node.Int("bits");
  if (bits == 2 || bits == 4 || bits == 8) return bits;
  throw Unimplemented("'bits' is {}, and only 2, 4 and 8 are done", bits);
}

}  // namespace tenon::contrib
