#include "tests/backends/gpu/tiled/layers.h"

namespace tenon::testing {
namespace {

Tensor U8(const Ints& shape, uint64_t seed) { return Random(DType::kUInt8, shape, seed, 0, 256); }
Tensor I8(const Ints& shape, uint64_t seed) { return Random(DType::kInt8, shape, seed, -128, 128); }

// Powers of two, so that no result depends on how they are combined.
Tensor Scale(double value) { return F32({}, {value}); }

TEST_CASE("products of levels are exact, beyond what float32 holds") {
  const Tensor high = Random(DType::kUInt8, {70, 1001}, 1, 200, 256);
  CHECK(LayerFaults({{"MatMulInteger", {high, Random(DType::kUInt8, {1001, 5}, 2, 200, 256)}},
                     {"MatMulInteger",
                      {I8({2, 1, 9, 35}, 3), U8({3, 35, 66}, 4), I8({9}, 5), U8({3, 1, 66}, 6)}},
                     {"QLinearMatMul",
                      {U8({37}, 7), Scale(0.5), U8({}, 8), I8({2, 37, 3}, 9),
                       F32({3}, {1, 0.5, 0.25}), I8({3}, 10), Scale(512), I8({}, 11)}}},
                    DType::kInt32) == "");
}

TEST_CASE("convolutions of levels pad with the zero point") {
  CHECK(LayerFaults(
            {{"ConvInteger<group=2, pads=[1,0,2,1], strides=[2,1], dilations=[1,2]>",
              {U8({2, 6, 9, 8}, 1), I8({10, 3, 3, 2}, 2), U8({}, 3), I8({10}, 4)}},
             {"QLinearConv<group=3, pads=[1,1]>",
              {I8({1, 3, 7}, 5), Scale(0.5), I8({}, 6), U8({3, 1, 3}, 7), F32({3}, {1, 0.5, 0.25}),
               U8({}, 8), Scale(64), U8({}, 9), Random(DType::kInt32, {3}, 10, -999, 999)}}},
            DType::kInt32) == "");
}

}  // namespace
}  // namespace tenon::testing
