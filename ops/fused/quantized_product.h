#pragma once

#include <cstddef>

namespace tenon::quantized_product {

inline constexpr const char *kConv = "tenon.QuantizedConv", *kMatMul = "tenon.QuantizedMatMul";

// Their operands after x. The first three are also ConvInteger's and MatMulInteger's.
inline constexpr size_t kWeights = 1, kZero = 2, kWeightZero = 3, kScale = 4, kBias = 5,
                        kResidual = 6, kTable = 7;

}  // namespace tenon::quantized_product
