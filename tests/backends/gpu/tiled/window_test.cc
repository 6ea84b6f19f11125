#include <cmath>

#include "tests/backends/gpu/tiled/layers.h"

namespace tenon::testing {
namespace {

TEST_CASE("convolutions as products, between any two layouts") {
  CHECK(LayerFaults({
            {"~Conv<pads=[1,2,0,1], strides=[2,2]>", {"2,3,17,15", "=16,3,3,3", "=16"}},
            {"~tenon.FusedConv<pads=[1,1,1,1], activation=\"Relu\">",
             {"~1,16,7,7", "=20,16,3,3", "=20", "1,20,7,7"}},
            {"Conv<group=2, dilations=[3], pads=[6,5]>", {"~2,14,33", "10,7,5"}},
            {"Conv", {"1,6,2,3,4", "=9,6,1,1,1"}},
            {"Conv", {"1,40,1,1", "=10,40,1,1", "=10"}},
        }) == "");
}

TEST_CASE("convolutions with few channels to a group") {
  CHECK(LayerFaults({
            {"~tenon.FusedConv<group=8, pads=[1,0,1,2], strides=[2,1], activation=\"Tanh\">",
             {"~2,8,9,10", "=8,1,3,3", "=8"}},
            {"Conv<group=3, auto_pad=\"SAME_LOWER\">", {"1,6,5,12", "6,2,2,11"}},
        }) == "");
}

TEST_CASE("transposed convolutions") {
  CHECK(LayerFaults({
            {"~ConvTranspose<strides=[2,2], pads=[1,1,1,1]>", {"~1,8,5,6", "=8,12,4,4", "=12"}},
            {"ConvTranspose<group=2, strides=[3,2], dilations=[1,2], output_padding=[1,1]>",
             {"2,4,4,3", "=4,5,2,3"}},
            {"ConvTranspose<strides=[2], output_shape=[11]>", {"1,2,4", "2,3,3"}},
        }) == "");
}

TEST_CASE("pools") {
  const std::string window = "kernel_shape=[3,2], strides=[2,2], pads=[1,0,1,1], ceil_mode=1";
  const Tensor with_nans = F32({1, 1, 6}, {NAN, 1, NAN, NAN, -INFINITY, -INFINITY});
  CHECK(LayerFaults({
            {"~MaxPool<dilations=[1,2], storage_order=1, " + window + ">", {"~2,8,8,9"}, 2},
            {"MaxPool<kernel_shape=[2]>", {with_nans}, 2},
            {"MaxPool<kernel_shape=[2], pads=[1,1]>", {Random(DType::kInt8, {1, 2, 5}, 1, -99, 0)}},
            {"~AveragePool<count_include_pad=1, " + window + ">", {"1,4,8,9"}},
            {"AveragePool<" + window + ">", {"~1,3,8,9"}},
            {"LpPool<p=3, kernel_shape=[2,2,2]>", {"1,2,3,4,5"}},
        }) == "");
}

}  // namespace
}  // namespace tenon::testing
