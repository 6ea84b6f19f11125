// <cublasLt.h>, without the arithmetic on 16-bit floats that it includes: that is slow to compile,
// and needs the toolkit's C++ library. Its declarations only point to such floats.
#pragma once

// NOLINTBEGIN(readability-identifier-naming)
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__
struct __half;
struct __nv_bfloat16;
// NOLINTEND(readability-identifier-naming)

#include <cublasLt.h>
