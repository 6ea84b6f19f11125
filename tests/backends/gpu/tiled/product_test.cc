// Sizes leave ragged ends in vectors, steps and tiles.

#include "backends/gpu/tiled/tile_shape.h"
#include "support/make_error.h"
#include "tests/backends/gpu/tiled/layers.h"

namespace tenon::testing {
namespace {

TEST_CASE("products in tiles") {
  CHECK(
      LayerFaults({
          {"MatMul", {"2,1,19,37", "3,37,21"}},
          {"Gemm<transA=1, transB=1, alpha=0.5, beta=-2.0>", {"44,20", "=36,44", "20,1"}},
          {"tenon.FullyConnected<activation=\"Gelu\">", {"2,25,300", "=300,40", "=40", "2,25,40"}},
      }) == "");
}

TEST_CASE("a product whose threads each have four patches") {
  const gpu::TileShape tile = gpu::ChooseTileShape(1, 1400, 1404, 20, 128);
  REQUIRE(tile.rows == 128);
  REQUIRE(tile.columns == 128);
  CHECK(LayerFaults({{"MatMul", {"1400,20", "20,1404"}}}) == "");
}

TEST_CASE("products of few rows, and of vectors") {
  CHECK(LayerFaults({
            {"Gemm<transB=1>", {"1,520", "=30,520", "=30"}},
            {"MatMul", {"7,33", "33,68"}},
            {"MatMul", {"5", "5"}},
            {"MatMul", {"9", "2,9,3"}},
        }) == "");
}

TEST_CASE("products of 16-bit floats sum in float32") {
  // In their own type these sums would stop at 2048, and at 256.
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const Layer ones = {"MatMul",
                        {Tensor::Full(dtype, {1, 4096}, 1), Tensor::Full(dtype, {4096, 4}, 1)}};
    CHECK(LayerFaults({ones, {"Gemm", {"20,24", "=24,28", "=28"}}}, dtype) == "");
  }
}

TEST_CASE("products of integers are exact") {
  const Tensor a = Tensor::FromInts(DType::kInt64, {2, 1, 2}, {(1LL << 40) + 1, -3, 5, 7});
  CHECK(LayerFaults({{"MatMul", {a, I64({2, 3}, {1025, 2, -3, 4, 5, 6})}}}, DType::kInt64) == "");
}

TEST_CASE("tiles fit a group, and fill a GPU wherever there is work enough") {
  for (const int64_t rows : {1, 3, 8, 9, 49, 196, 3136, 100000}) {
    for (const int64_t columns : {1, 5, 64, 1000, 50257}) {
      for (const int64_t depth : {1, 27, 64, 4608}) {
        const gpu::TileShape tile = gpu::ChooseTileShape(1, rows, columns, depth, 128);
        INFO(Format("{} by {} by {}", rows, columns, depth));
        CHECK(tile.threads() <= kMaxGroupSize);
        CHECK(tile.depth % tile.slices == 0);
        if (rows * columns < 49 * 512 || depth < 64) continue;
        CHECK(gpu::CeilDiv(rows, tile.rows) * gpu::CeilDiv(columns, tile.columns) >= 64);
      }
    }
  }
}

}  // namespace
}  // namespace tenon::testing
