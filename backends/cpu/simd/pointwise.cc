#include "backends/cpu/simd/pointwise.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "backends/cpu/simd/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/pointwise.cc"
#include <hwy/foreach_target.h>
// These come after foreach_target.h.
#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

HWY_NOINLINE void Collect(const float* from, int64_t step, int64_t count, float* to) {
  for (int64_t lane = 0; lane < kLanes; ++lane) to[lane] = lane < count ? from[lane * step] : 0;
}

HWY_INLINE Vec Read(const Plane::Operand& operand, int64_t row, int64_t column, int64_t count) {
  const float* from = operand.Row<float>(row);
  if (HWY_LIKELY(operand.column_step == 1)) return LoadUpTo(from + column, count);
  if (HWY_LIKELY(operand.column_step == 0)) return Splat(*from);
  HWY_ALIGN float lanes[kLanes];
  Collect(from + column * operand.column_step, operand.column_step, count, lanes);
  return hn::Load(kTag, lanes);
}

// A formula has three arguments: the operands, then `alpha` and `beta` as far as there is room.
using Formula = Vec (*)(Vec, Vec, Vec);

template <int kOperands, Formula kFormula>
HWY_FLATTEN void Map(const Plane& plane) {
  const Plane::Operand result = plane.operands[0], first = plane.operands[1];
  const Plane::Operand second = plane.operands[2], third = plane.operands[3];
  const Vec alpha = Splat(plane.alpha), beta = Splat(plane.beta);
  const int64_t rows = plane.rows, columns = plane.columns;
  for (int64_t row = 0; row < rows; ++row) {
    int64_t column = 0;
    // A long formula is a chain of dependent steps, so several run side by side.
    const auto by_fours = [&](auto read_second) HWY_ATTR {
      for (; column + 4 * kLanes <= columns; column += 4 * kLanes) {
        Vec y[4];
#pragma GCC unroll 4
        for (int v = 0; v < 4; ++v) {
          const int64_t at = column + v * kLanes;
          y[v] = kFormula(hn::LoadU(kTag, first.Row<float>(row) + at), read_second(at), beta);
        }
#pragma GCC unroll 4
        for (int v = 0; v < 4; ++v)
          hn::StoreU(y[v], kTag, result.Row<float>(row) + column + v * kLanes);
      }
    };
    if (kOperands < 3 && first.column_step == 1) {
      if (kOperands == 1 || second.column_step == 0) {
        const Vec fixed = kOperands == 1 ? alpha : Splat(*second.Row<float>(row));
        by_fours([fixed](int64_t /*at*/) HWY_ATTR { return fixed; });
      } else if (second.column_step == 1) {
        by_fours([from = second.Row<float>(row)](int64_t at)
                     HWY_ATTR { return hn::LoadU(kTag, from + at); });
      }
    }
    for (; column < columns; column += kLanes) {
      const int64_t count = columns - column;
      const Vec y = kFormula(Read(first, row, column, count),
                             kOperands > 1 ? Read(second, row, column, count) : alpha,
                             kOperands > 2 ? Read(third, row, column, count) : beta);
      StoreUpTo(y, result.Row<float>(row) + column, count);
    }
  }
}

Vec Clamp(Vec x, Vec low, Vec high) { return AtMost(AtLeast(x, low), high); }
Vec Relu(Vec x, Vec, Vec) { return AtLeast(x, Splat(0)); }
Vec LeakyRelu(Vec x, Vec slope, Vec) { return hn::IfThenElse(x < Splat(0), x * slope, x); }
Vec HardSigmoid(Vec x, Vec alpha, Vec beta) {
  return Clamp(hn::MulAdd(x, alpha, beta), Splat(0), Splat(1));
}
Vec HardSwish(Vec x, Vec, Vec) { return x * HardSigmoid(x, Splat(1.f / 6), Splat(0.5f)); }
Vec Swish(Vec x, Vec alpha, Vec) { return x / OnePlusExp(x * hn::Neg(alpha)); }
Vec Elu(Vec x, Vec alpha, Vec) {
  const Vec negative = hn::Expm1(kTag, Clamp(x, Splat(-80), Splat(0)));
  return hn::IfThenElse(x < Splat(0), alpha * negative, x);
}
Vec Gelu(Vec x, Vec, Vec) {
  const Vec tail = Splat(0.5f) * ErfcOfPositive(hn::Abs(x) * Splat(0.707106781f));
  return x * hn::IfThenElse(x < Splat(0), tail, Splat(1) - tail);
}
// (1 + tanh(u)) / 2 is sigmoid(2 u).
Vec GeluTanh(Vec x, Vec, Vec) {
  return x / OnePlusExp(x * Polynomial(x * x, -1.59576912f, -1.59576912f * 0.044715f));
}
Vec Softplus(Vec x, Vec, Vec) {
  return AtLeast(x, Splat(0)) + hn::Log1p(kTag, ExpOfNegative(hn::Neg(hn::Abs(x))));
}
Vec Exp(Vec x, Vec, Vec) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(kTag, Clamp(x, Splat(-110), Splat(100))));
}
Vec Log(Vec x, Vec, Vec) {
  const Vec edge =
      hn::IfThenElse(x == Splat(0), Splat(-INFINITY), hn::IfThenElse(x < Splat(0), Splat(NAN), x));
  return hn::IfThenElse(hn::And(x > Splat(0), x < Splat(INFINITY)), hn::Log(kTag, x), edge);
}

template <Vec (*kFunction)(Vec)>
Vec OfOne(Vec x, Vec, Vec) {
  return kFunction(x);
}
Vec Abs(Vec x, Vec, Vec) { return hn::Abs(x); }
Vec Neg(Vec x, Vec, Vec) { return hn::Neg(x); }
Vec Floor(Vec x, Vec, Vec) { return hn::Floor(x); }
Vec Ceil(Vec x, Vec, Vec) { return hn::Ceil(x); }
Vec Round(Vec x, Vec, Vec) { return hn::Round(x); }
Vec Sqrt(Vec x, Vec, Vec) { return hn::Sqrt(x); }
Vec Square(Vec x, Vec, Vec) { return x * x; }
Vec Cube(Vec x, Vec, Vec) { return x * x * x; }
Vec Reciprocal(Vec x, Vec, Vec) { return Splat(1) / x; }
Vec Add(Vec a, Vec b, Vec) { return a + b; }
Vec Sub(Vec a, Vec b, Vec) { return a - b; }
Vec Mul(Vec a, Vec b, Vec) { return a * b; }
Vec Div(Vec a, Vec b, Vec) { return a / b; }
Vec Max(Vec a, Vec b, Vec) { return Larger(a, b); }
Vec Min(Vec a, Vec b, Vec) { return Smaller(a, b); }
// The product is rounded, so that 3 times a third is 1.
Vec MulAdd(Vec a, Vec b, Vec c) { return a * b + c; }

// As for the colours of an image.
void InterleaveThree(const float* from, int64_t step, int64_t count, float* to) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreInterleaved3(hn::LoadU(kTag, from + i), hn::LoadU(kTag, from + step + i),
                          hn::LoadU(kTag, from + 2 * step + i), kTag, to + 3 * i);
  }
  for (; i < count; ++i) {
    for (int64_t j = 0; j < 3; ++j) std::memcpy(to + 3 * i + j, from + j * step + i, sizeof(float));
  }
}

void Transpose(const Plane& plane) {
  if (plane.columns == 3 && plane.operands[0].row_step == 3) {
    return InterleaveThree(plane.operands[1].Row<float>(0), plane.operands[1].column_step,
                           plane.rows, plane.operands[0].Row<float>(0));
  }
  const hn::Full128<uint32_t> four;
  const auto* from = static_cast<const uint32_t*>(plane.operands[1].data);
  auto* to = static_cast<uint32_t*>(plane.operands[0].data);
  const int64_t from_step = plane.operands[1].column_step, to_step = plane.operands[0].row_step;
  const int64_t rows = plane.rows, columns = plane.columns;
  const int64_t whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
  // Strips are a cache line wide, so that the lines being read stay in cache from row to row.
  constexpr int64_t kStrip = 16;
  for (int64_t strip = 0; strip < whole_columns; strip += kStrip) {
    for (int64_t row = 0; row < whole_rows; row += 4) {
      for (int64_t column = strip; column < std::min(strip + kStrip, whole_columns); column += 4) {
        const uint32_t* in = from + column * from_step + row;
        uint32_t* out = to + row * to_step + column;
        const auto a = hn::LoadU(four, in), b = hn::LoadU(four, in + from_step);
        const auto c = hn::LoadU(four, in + 2 * from_step), d = hn::LoadU(four, in + 3 * from_step);
        const auto low_ac = hn::InterleaveLower(four, a, c),
                   low_bd = hn::InterleaveLower(four, b, d);
        const auto top_ac = hn::InterleaveUpper(four, a, c),
                   top_bd = hn::InterleaveUpper(four, b, d);
        hn::StoreU(hn::InterleaveLower(four, low_ac, low_bd), four, out);
        hn::StoreU(hn::InterleaveUpper(four, low_ac, low_bd), four, out + to_step);
        hn::StoreU(hn::InterleaveLower(four, top_ac, top_bd), four, out + 2 * to_step);
        hn::StoreU(hn::InterleaveUpper(four, top_ac, top_bd), four, out + 3 * to_step);
      }
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      to[row * to_step + column] = from[column * from_step + row];
    }
  }
}

// Highway's emulation of these instructions does not keep infinities and NaN.
template <bool kWidens>
void ConvertFloat16(const Plane& plane) {
  for (int64_t row = 0; row < plane.rows; ++row) {
    float* wide = plane.operands[kWidens ? 0 : 1].Row<float>(row);
    auto* narrow = plane.operands[kWidens ? 1 : 0].Row<_Float16>(row);
    int64_t column = 0;
#if HWY_TARGET != HWY_SSE2
    const hn::Rebind<hwy::float16_t, Tag> half;
    for (; column + kLanes <= plane.columns; column += kLanes) {
      auto* halves = reinterpret_cast<hwy::float16_t*>(narrow + column);
      if constexpr (kWidens) {
        hn::StoreU(hn::PromoteTo(kTag, hn::LoadU(half, halves)), kTag, wide + column);
      } else {
        hn::StoreU(hn::DemoteTo(half, hn::LoadU(kTag, wide + column)), half, halves);
      }
    }
#endif
    for (; column < plane.columns; ++column) {
      if constexpr (kWidens) {
        wide[column] = narrow[column];
      } else {
        narrow[column] = static_cast<_Float16>(wide[column]);
      }
    }
  }
}

Vec RoundToFloat16(Vec x, Vec, Vec) {
#if HWY_TARGET != HWY_SSE2
  return hn::PromoteTo(kTag, hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag>(), x));
#else
  float lanes[kLanes];
  hn::StoreU(x, kTag, lanes);
  for (float& lane : lanes) lane = static_cast<_Float16>(lane);
  return hn::LoadU(kTag, lanes);
#endif
}

}  // namespace

PlaneRoutine FindRoutine(std::string_view name) {
  static constexpr std::pair<std::string_view, PlaneRoutine> kRoutines[] = {
      {"Abs", Map<1, Abs>},
      {"Add", Map<2, Add>},
      {"Ceil", Map<1, Ceil>},
      {"Clamp", Map<3, Clamp>},
      {"Clip", Map<1, Clamp>},
      {"Cube", Map<1, Cube>},
      {"Div", Map<2, Div>},
      {"Elu", Map<1, Elu>},
      {"Erf", Map<1, OfOne<Erf>>},
      {"Exp", Map<1, Exp>},
      {"Floor", Map<1, Floor>},
      {"Gelu", Map<1, Gelu>},
      {"GeluTanh", Map<1, GeluTanh>},
      {"HardSigmoid", Map<1, HardSigmoid>},
      {"HardSwish", Map<1, HardSwish>},
      {"LeakyRelu", Map<1, LeakyRelu>},
      {"Log", Map<1, Log>},
      {"Max", Map<2, Max>},
      {"Min", Map<2, Min>},
      {"Mul", Map<2, Mul>},
      {"MulAdd", Map<3, MulAdd>},
      {"NarrowToFloat16", ConvertFloat16<false>},
      {"Neg", Map<1, Neg>},
      {"PRelu", Map<2, LeakyRelu>},
      {"Reciprocal", Map<1, Reciprocal>},
      {"Relu", Map<1, Relu>},
      {"Round", Map<1, Round>},
      {"RoundToFloat16", Map<1, RoundToFloat16>},
      {"Sigmoid", Map<1, OfOne<Sigmoid>>},
      {"Softplus", Map<1, Softplus>},
      {"Sqrt", Map<1, Sqrt>},
      {"Square", Map<1, Square>},
      {"Sub", Map<2, Sub>},
      {"Sum", Map<2, Add>},
      {"Swish", Map<1, Swish>},
      {"Tanh", Map<1, OfOne<Tanh>>},
      {"Transpose", Transpose},
      {"WidenFloat16", ConvertFloat16<true>},
  };
  for (const auto& [known, routine] : kRoutines) {
    if (known == name) return routine;
  }
  return nullptr;
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(FindRoutine);

PlaneRoutine FloatRoutine(std::string_view op) {
  return HWY_DISPATCH_TABLE(FindRoutine)[DispatchIndex()](op);
}

PlaneRoutine TransposeRoutine() { return FloatRoutine("Transpose"); }
PlaneRoutine WidenFloat16Routine() { return FloatRoutine("WidenFloat16"); }
PlaneRoutine NarrowToFloat16Routine() { return FloatRoutine("NarrowToFloat16"); }

}  // namespace tenon::cpu
#endif
