// The vocabulary that makes one text valid as CUDA C (NVRTC, no headers) and as OpenCL C 1.2.
//
//   Types       int, float, bool; i8 u8 i16 u16 i32 u32 i64 u64; float4, with .x .y .z .w,
//               make_float4, splat4, lane4(v, i), and + - * / += *= on float4s and floats.
//               f16 and bf16 are only stored: their values are floats. A stored bool is a u8.
//   Qualifiers  FUNCTION, before a helper; GLOBAL and LOCAL, in a pointer's type; UNROLL, before a
//               loop; SHARED, before an array in the body's outermost block.
//   Position    LOCAL_ID(d) and GROUP_ID(d), which are ints, for a literal d. BARRIER() orders
//               the accesses to SHARED arrays alone: threads never talk through GLOBAL memory.
//   Memory      load_T(p, i), store_T(p, i, v), and load4_T, store4_T for four elements from i on,
//               where T is f32, f16 or bf16; load4_local and store4_local, for a SHARED array.
//               Vectors need i to be a multiple of 4. That is enough, since the runtime copies a
//               view that is not aligned to 16 bytes.
//   Numbers     C's functions without the f: exp, erf, fabs, fma, rint, rsqrt, min, max; INFINITY
//               and NAN; as_float, as_uint; round_f16, round_bf16; max_nan and min_nan, which give
//               NaN if either operand is. No approximation is allowed for. mul_rn(a, b) is a
//               product that is rounded, and so never contracted with a sum that reads it.
//   Groups      group_R(v, width, shared), for R of sum, product, max, min on floats and of the
//               same with _i64: every thread gets the result over its run of `width` threads, a
//               power of two. The whole group calls it. The group has one axis, of a multiple of 32
//               threads, and `shared` has an element for each. max and min keep a NaN.
//               group_R_strided(v, width, stride, shared) is the same over threads that lie
//               `stride` apart, a power of two up to 32: a run of width * stride holds `stride`
//               results.
//
// TENON_CUDA is defined in CUDA alone.
#include "backends/gpu/device/kernel_source.h"

#include <string_view>

#include "support/make_error.h"

namespace tenon {
namespace {

constexpr std::string_view kCuda = R"(#define TENON_CUDA
typedef long long i64;
typedef unsigned long long u64;
#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__ __align__(16)
#define AXIS_0 x
#define AXIS_1 y
#define AXIS_2 z
#define LOCAL_ID(d) ((int)threadIdx.AXIS_##d)
#define GROUP_ID(d) ((int)blockIdx.AXIS_##d)
#define BARRIER() __syncthreads()
#define as_float(bits) __uint_as_float(bits)
#define as_uint(v) __float_as_uint(v)
#define INFINITY as_float(0x7f800000u)
#define NAN as_float(0x7fc00000u)

FUNCTION float4 splat4(float v) { return make_float4(v, v, v, v); }
#define VECTOR_OPERATOR(op) \
  FUNCTION float4 operator op(float4 a, float4 b) { \
    return make_float4(a.x op b.x, a.y op b.y, a.z op b.z, a.w op b.w); \
  } \
  FUNCTION float4 operator op(float4 a, float b) { return a op splat4(b); } \
  FUNCTION float4 operator op(float a, float4 b) { return splat4(a) op b; } \
  FUNCTION void operator op##=(float4& a, float4 b) { a = a op b; } \
  FUNCTION void operator op##=(float4& a, float b) { a = a op b; }
VECTOR_OPERATOR(+) VECTOR_OPERATOR(-) VECTOR_OPERATOR(*) VECTOR_OPERATOR(/)
FUNCTION float4 fma(float4 a, float4 b, float4 c) { return a * b + c; }

#ifdef __CUDA_ARCH__
FUNCTION float from_f16(f16 bits) {
  float v;
  asm("cvt.f32.f16 %0, %1;" : "=f"(v) : "h"(bits));
  return v;
}
FUNCTION f16 to_f16(float v) {
  f16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(v));
  return bits;
}
#define mul_rn(a, b) __fmul_rn(a, b)
#else
#define mul_rn(a, b) ((a) * (b))
#endif
#define from_f32(v) (v)
#define to_f32(v) (v)
#define load_f16(p, i) from_f16((p)[i])
#define store_f16(p, i, v) ((p)[i] = to_f16(v))
#define VECTOR_ACCESS(T, Stored, Stored4) \
  FUNCTION float4 load4_##T(const Stored* p, u64 i) { \
    const Stored4 s = *(const Stored4*)(p + i); \
    return make_float4(from_##T(s.x), from_##T(s.y), from_##T(s.z), from_##T(s.w)); \
  } \
  FUNCTION void store4_##T(Stored* p, u64 i, float4 v) { \
    *(Stored4*)(p + i) = make_##Stored4(to_##T(v.x), to_##T(v.y), to_##T(v.z), to_##T(v.w)); \
  }
VECTOR_ACCESS(f32, float, float4) VECTOR_ACCESS(f16, f16, ushort4) VECTOR_ACCESS(bf16, bf16, ushort4)
#define load4_local(p, i) (*(const float4*)((p) + (i)))
#define store4_local(p, i, v) (*(float4*)((p) + (i)) = (v))

#define STRIDED_REDUCTION(name, T, combine) \
  FUNCTION T name(T v, int width, int stride, T* shared) { \
    const int id = LOCAL_ID(0), span = width * stride, warps = span / 32; \
    UNROLL for (int step = (span < 32 ? span : 32) / 2; step >= stride; step /= 2) { \
      const T other = __shfl_xor_sync(0xffffffffu, v, step); \
      v = combine(v, other); \
    } \
    if (span <= 32) return v; \
    if (id % 32 < stride) shared[id / 32 * stride + id % 32] = v; \
    BARRIER(); \
    const int first = id / span * warps * stride + id % stride; \
    v = shared[first]; \
    UNROLL for (int warp = 1; warp < warps; ++warp) v = combine(v, shared[first + warp * stride]); \
    BARRIER(); \
    return v; \
  }
)";

constexpr std::string_view kOpenCl = R"(typedef long i64;
typedef unsigned long u64;
#define FUNCTION static inline __attribute__((always_inline, unused))
#define GLOBAL __global
// PoCL 7 repeats a plain load from before a barrier after it, when the memory may have changed.
#ifdef POCL_DEVICE_ADDRESS_BITS
#define LOCAL volatile __local
#else
#define LOCAL __local
#endif
#define SHARED LOCAL __attribute__((aligned(16)))
#define LOCAL_ID(d) ((int)get_local_id(d))
#define GROUP_ID(d) ((int)get_group_id(d))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define make_float4(x, y, z, w) ((float4)((x), (y), (z), (w)))
#define splat4(v) ((float4)(v))
FUNCTION float mul_rn(float a, float b) {
#pragma OPENCL FP_CONTRACT OFF
  return a * b;
}

FUNCTION float from_f16(f16 bits) { return vload_half(0, (const __private half*)&bits); }
FUNCTION f16 to_f16(float v) {
  f16 bits;
  vstore_half_rte(v, 0, (__private half*)&bits);
  return bits;
}
#define load_f16(p, i) vload_half(0, (const GLOBAL half*)((p) + (i)))
#define store_f16(p, i, v) vstore_half_rte((float)(v), 0, (GLOBAL half*)((p) + (i)))
#define load4_f32(p, i) vload4(0, (p) + (i))
#define store4_f32(p, i, v) vstore4(v, 0, (p) + (i))
#define load4_f16(p, i) vload_half4(0, (const GLOBAL half*)((p) + (i)))
#define store4_f16(p, i, v) vstore_half4_rte(v, 0, (GLOBAL half*)((p) + (i)))
#define load4_bf16(p, i) as_float4(convert_uint4(vload4(0, (p) + (i))) << 16)
FUNCTION void store4_bf16(GLOBAL bf16* p, u64 i, float4 v) {
  vstore4((ushort4)(to_bf16(v.x), to_bf16(v.y), to_bf16(v.z), to_bf16(v.w)), 0, p + i);
}
#define load4_local(p, i) (*(const LOCAL float4*)((p) + (i)))
#define store4_local(p, i, v) (*(LOCAL float4*)((p) + (i)) = (v))

// Two rounds, of eight and of up to 32, keep the barriers few and out of loops.
#define STRIDED_REDUCTION(name, T, combine) \
  FUNCTION T name(T v, int width, int stride, LOCAL T* shared) { \
    if (width == 1) return v; \
    const int id = LOCAL_ID(0), run = width < 8 ? width : 8, span = width * stride; \
    shared[id] = v; \
    BARRIER(); \
    if (id / stride % run == 0) { \
      for (int k = 1; k < run; ++k) v = combine(v, shared[id + k * stride]); \
      shared[id] = v; \
    } \
    BARRIER(); \
    const int first = id / span * span + id % stride; \
    v = shared[first]; \
    for (int k = run; k < width; k += run) v = combine(v, shared[first + k * stride]); \
    BARRIER(); \
    return v; \
  }
)";

constexpr std::string_view kBefore = R"(typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef u16 f16;
typedef u16 bf16;
#define UNROLL _Pragma("unroll")
#define from_bf16(bits) as_float((u32)(bits) << 16)
#define to_bf16(v) \
  ((bf16)((v) != (v) ? 0x7fc0u : (as_uint(v) + 0x7fffu + (as_uint(v) >> 16 & 1u)) >> 16))
)";

constexpr std::string_view kAfter = R"(
#define load_f32(p, i) ((p)[i])
#define store_f32(p, i, v) ((p)[i] = (v))
#define load_bf16(p, i) from_bf16((p)[i])
FUNCTION void store_bf16(GLOBAL bf16* p, u64 i, float v) { p[i] = to_bf16(v); }
FUNCTION float round_f16(float v) { return from_f16(to_f16(v)); }
FUNCTION float round_bf16(float v) { return from_bf16(to_bf16(v)); }
FUNCTION float lane4(float4 v, int i) { return i == 0 ? v.x : i == 1 ? v.y : i == 2 ? v.z : v.w; }
FUNCTION float max_nan(float a, float b) { return a > b || a != a ? a : b; }
FUNCTION float min_nan(float a, float b) { return a < b || a != a ? a : b; }
#define SUM_OF(a, b) ((a) + (b))
#define PRODUCT_OF(a, b) ((a) * (b))
#define GROUP_REDUCTION(name, T, combine) \
  STRIDED_REDUCTION(name##_strided, T, combine) \
  FUNCTION T name(T v, int width, LOCAL T* shared) { return name##_strided(v, width, 1, shared); }
GROUP_REDUCTION(group_sum, float, SUM_OF)
GROUP_REDUCTION(group_product, float, PRODUCT_OF)
GROUP_REDUCTION(group_max, float, max_nan)
GROUP_REDUCTION(group_min, float, min_nan)
GROUP_REDUCTION(group_sum_i64, i64, SUM_OF)
GROUP_REDUCTION(group_product_i64, i64, PRODUCT_OF)
GROUP_REDUCTION(group_max_i64, i64, max)
GROUP_REDUCTION(group_min_i64, i64, min)
)";

}  // namespace

std::string Prelude(Dialect dialect) {
  return Format("{}{}{}", kBefore, dialect == Dialect::kCuda ? kCuda : kOpenCl, kAfter);
}

}  // namespace tenon
