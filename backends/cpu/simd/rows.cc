#include "backends/cpu/simd/rows.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cpu/simd/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/rows.cc"
#include <hwy/foreach_target.h>
// This comes after foreach_target.h.
#include "backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// Long sums are made in runs of this many terms, so that rounding errors do not pile up.
constexpr int64_t kRun = 256;

template <Reduction kReduction>
HWY_INLINE Vec Neutral() {
  if (kReduction == Reduction::kSum) return Splat(0);
  return Splat(kReduction == Reduction::kMax ? -INFINITY : INFINITY);
}

template <Reduction kReduction>
HWY_INLINE Vec Combine(Vec a, Vec b) {
  if (kReduction == Reduction::kSum) return a + b;
  return kReduction == Reduction::kMax ? Larger(a, b) : Smaller(a, b);
}

// Of `term(i, count)`, which gives the terms from i on, of which `count` are left.
template <Reduction kReduction, typename Term>
HWY_INLINE float ReduceTerms(int64_t size, Term term) {
  Vec total = Neutral<kReduction>();
  int64_t i = 0;
  while (i + 2 * kLanes <= size) {
    Vec even = Neutral<kReduction>(), odd = even;
    for (const int64_t end = std::min(size, i + kRun * kLanes); i + 2 * kLanes <= end;
         i += 2 * kLanes) {
      even = Combine<kReduction>(even, term(i, kLanes));
      odd = Combine<kReduction>(odd, term(i + kLanes, kLanes));
    }
    total = Combine<kReduction>(total, Combine<kReduction>(even, odd));
  }
  for (; i < size; i += kLanes) {
    const Vec terms =
        hn::IfThenElse(hn::FirstN(kTag, size - i), term(i, size - i), Neutral<kReduction>());
    total = Combine<kReduction>(total, terms);
  }
  if (kReduction == Reduction::kSum) return hn::ReduceSum(kTag, total);
  if (!hn::AllFalse(kTag, hn::IsNaN(total))) return NAN;
  return kReduction == Reduction::kMax ? hn::ReduceMax(kTag, total) : hn::ReduceMin(kTag, total);
}

template <Reduction kReduction>
float ReduceRow(const float* x, int64_t size) {
  return ReduceTerms<kReduction>(
      size, [x](int64_t i, int64_t count) HWY_ATTR { return LoadUpTo(x + i, count); });
}

float Reduce(Reduction reduction, const float* x, int64_t size) {
  if (reduction == Reduction::kSum) return ReduceRow<Reduction::kSum>(x, size);
  return reduction == Reduction::kMax ? ReduceRow<Reduction::kMax>(x, size)
                                      : ReduceRow<Reduction::kMin>(x, size);
}

template <Reduction kReduction>
void ReduceColumnsBy(const float* x, int64_t rows, int64_t step, int64_t columns, float divisor,
                     float* y) {
  // Few enough rows that their cache lines last from one column to the next.
  const int64_t run = columns > kLanes ? 32 : kRun;
  for (int64_t first = 0; first < rows; first += run) {
    const int64_t end = std::min(first + run, rows);
    for (int64_t j = 0; j < columns; j += kLanes) {
      const int64_t count = columns - j;
      Vec even = Neutral<kReduction>(), odd = even;
      int64_t i = first;
      for (; i + 2 <= end; i += 2) {
        even = Combine<kReduction>(even, LoadUpTo(x + i * step + j, count));
        odd = Combine<kReduction>(odd, LoadUpTo(x + (i + 1) * step + j, count));
      }
      if (i < end) even = Combine<kReduction>(even, LoadUpTo(x + i * step + j, count));
      Vec total = Combine<kReduction>(even, odd);
      if (first > 0) total = Combine<kReduction>(total, LoadUpTo(y + j, count));
      StoreUpTo(end == rows ? total / Splat(divisor) : total, y + j, count);
    }
  }
}

void ReduceColumns(Reduction reduction, const float* x, int64_t rows, int64_t step, int64_t columns,
                   float divisor, float* y) {
  const auto reduce = reduction == Reduction::kSum   ? ReduceColumnsBy<Reduction::kSum>
                      : reduction == Reduction::kMax ? ReduceColumnsBy<Reduction::kMax>
                                                     : ReduceColumnsBy<Reduction::kMin>;
  reduce(x, rows, step, columns, divisor, y);
}

// Sums the distances from the first element, so that the mean of equal numbers is exact. A
// normalisation would divide any error in it by a deviation of nearly zero.
float Mean(const float* x, int64_t size) {
  const Vec first = Splat(*x);
  const float offsets = ReduceTerms<Reduction::kSum>(
      size, [=](int64_t i, int64_t count) HWY_ATTR { return LoadUpTo(x + i, count) - first; });
  return *x + offsets / static_cast<float>(size);
}

void ColumnMoments(const float* x, int64_t rows, int64_t columns, float* means, float* squares) {
  for (int64_t j = 0; j < columns; j += kLanes) {
    // As in Mean.
    const Vec first = LoadUpTo(x + j, columns - j);
    Vec offsets = Splat(0), others = offsets;
    for (int64_t i = 1; i < rows; ++i)
      others = std::exchange(offsets, LoadUpTo(x + i * columns + j, columns - j) - first + others);
    const Vec mean = first + (offsets + others) / Splat(static_cast<float>(rows));
    StoreUpTo(mean, means + j, columns - j);
    Vec sum = Splat(0), other = sum;
    for (int64_t i = 0; i < rows; ++i) {
      const Vec centred = LoadUpTo(x + i * columns + j, columns - j) - mean;
      // Two sums take turns, to hide the latency.
      other = std::exchange(sum, hn::MulAdd(centred, centred, other));
    }
    StoreUpTo(sum + other, squares + j, columns - j);
  }
}

void NormalizeColumns(const float* x, int64_t rows, int64_t columns, const float* means,
                      const float* factors, const float* shifts, float* y) {
  for (int64_t i = 0; i < rows; ++i, x += columns, y += columns) {
    for (int64_t j = 0; j < columns; j += kLanes) {
      const auto load = [=](const float* from) HWY_ATTR { return LoadUpTo(from + j, columns - j); };
      StoreUpTo(hn::MulAdd(load(x) - load(means), load(factors), load(shifts)), y + j, columns - j);
    }
  }
}

// y = exp(x - peak). Returns its sum.
HWY_INLINE float StoreExponentials(const float* x, float peak, float* y, int64_t size) {
  return ReduceTerms<Reduction::kSum>(size, [=](int64_t i, int64_t count) HWY_ATTR {
    const Vec e = ExpOfNegative(LoadUpTo(x + i, count) - Splat(peak));
    StoreUpTo(e, y + i, count);
    return e;
  });
}

Exponentials Exponentiate(float* x, int64_t size) {
  const float peak = ReduceRow<Reduction::kMax>(x, size);
  return {peak, StoreExponentials(x, peak == -INFINITY ? 0 : peak, x, size)};
}

// Halves the lanes that each row's sum is spread over.
HWY_INLINE Vec AddPairs(Vec low, Vec high) {
  return hn::ConcatEven(kTag, high, low) + hn::ConcatOdd(kTag, high, low);
}

// The products of `kRows` rows, each spread over an equal run of lanes.
template <int kRows>
HWY_INLINE Vec SpreadDots(const DotRows& m, int64_t first, const float* x) {
  if constexpr (kRows > 4) {
    const Vec low = SpreadDots<kRows / 2>(m, first, x);
    return AddPairs(low, SpreadDots<kRows / 2>(m, first + kRows / 2, x));
  } else {
    Vec sums[4];
    int64_t starts[4];
    ForTile<4, 1>([&](int r, int) HWY_ATTR {
      sums[r] = Splat(0);
      starts[r] = std::min(first + r, m.count - 1) * m.step;
    });
    for (int64_t k = 0; k < m.depth; k += kLanes) {
      const Vec factor = LoadUpTo(x + k, m.depth - k);
      ForTile<4, 1>([&](int r, int) HWY_ATTR {
        __builtin_prefetch(m.upcoming + starts[r] + k);
        sums[r] = hn::MulAdd(LoadUpTo(m.rows + starts[r] + k, m.depth - k), factor, sums[r]);
      });
    }
    return AddPairs(AddPairs(sums[0], sums[1]), AddPairs(sums[2], sums[3]));
  }
}

HWY_FLATTEN void Dots(const DotRows& rows, const float* x, float scale, float* y) {
  for (int64_t first = 0; first < rows.count; first += kLanes)
    hn::StoreU(SpreadDots<kLanes>(rows, first, x) * Splat(scale), kTag, y + first);
}

void Softmax(const float* x, float* y, int64_t size) {
  const float sum = StoreExponentials(x, ReduceRow<Reduction::kMax>(x, size), y, size);
  const Vec scale = Splat(1 / sum);
  for (int64_t i = 0; i < size; i += kLanes) {
    StoreUpTo(LoadUpTo(y + i, size - i) * scale, y + i, size - i);
  }
}

void LogSoftmax(const float* x, float* y, int64_t size) {
  const Vec peak = Splat(ReduceRow<Reduction::kMax>(x, size));
  const float sum = ReduceTerms<Reduction::kSum>(size, [=](int64_t i, int64_t count) HWY_ATTR {
    return ExpOfNegative(LoadUpTo(x + i, count) - peak);
  });
  const Vec log_sum = Splat(std::log(sum));
  for (int64_t i = 0; i < size; i += kLanes) {
    StoreUpTo(LoadUpTo(x + i, size - i) - peak - log_sum, y + i, size - i);
  }
}

void Normalize(const Normalization& how, const float* x, const float* scale, const float* bias,
               float* y) {
  const int64_t size = how.size;
  const auto terms = static_cast<float>(size);
  const Vec mean = Splat(how.centres ? Mean(x, size) : 0);
  const float squares = ReduceTerms<Reduction::kSum>(size, [=](int64_t i, int64_t count) HWY_ATTR {
    const Vec centred = LoadUpTo(x + i, count) - mean;
    return centred * centred;
  });
  const Vec inverse = Splat(1 / std::sqrt(squares / terms + how.epsilon));
  const bool scalar = how.scalar_parameters;
  for (int64_t i = 0; i < size; i += kLanes) {
    const int64_t count = size - i;
    Vec value = (LoadUpTo(x + i, count) - mean) * inverse;
    value = value * (scalar ? Splat(*scale) : LoadUpTo(scale + i, count));
    if (bias) value = value + (scalar ? Splat(*bias) : LoadUpTo(bias + i, count));
    StoreUpTo(value, y + i, count);
  }
}

void Rotate(const Rotation& how, const float* x, const float* cos, const float* sin, float* y) {
  const int64_t pairs = how.pairs, second = how.per_element ? pairs : 0;
  if (how.interleaved) {
    for (int64_t i = 0; i < 2 * pairs; i += kLanes) {
      const int64_t count = 2 * pairs - i;
      const auto table = [&](const float* from) HWY_ATTR {
        if (how.per_element) return LoadUpTo(from + i, count);
        const Vec per_pair = LoadUpTo(from + i / 2, count / 2);
        return hn::InterleaveWholeLower(kTag, per_pair, per_pair);
      };
      const Vec value = LoadUpTo(x + i, count), swapped = hn::Reverse2(kTag, value);
      const Vec turned = hn::OddEven(swapped, hn::Neg(swapped));
      StoreUpTo(hn::MulAdd(value, table(cos), turned * table(sin)), y + i, count);
    }
    return;
  }
  for (int64_t i = 0; i < pairs; i += kLanes) {
    const int64_t count = pairs - i;
    const auto at = [=](const float* from) HWY_ATTR { return LoadUpTo(from + i, count); };
    const Vec a = at(x), b = at(x + pairs);
    StoreUpTo(hn::NegMulAdd(b, at(sin), a * at(cos)), y + i, count);
    StoreUpTo(hn::MulAdd(a, at(sin + second), b * at(cos + second)), y + pairs + i, count);
  }
}

void Mask(const uint8_t* flags, int64_t flag_step, bool hides, const float* other,
          int64_t other_step, float* y, int64_t size) {
  const hn::RebindToUnsigned<Tag> words;
  const hn::Rebind<uint8_t, Tag> bytes;
  for (int64_t i = 0; i < size; i += kLanes) {
    const int64_t count = size - i;
    const auto some = flag_step == 0 ? hn::Set(bytes, *flags) : hn::LoadN(bytes, flags + i, count);
    const auto is_false = hn::RebindMask(kTag, hn::PromoteTo(words, some) == hn::Zero(words));
    const Vec hidden = other_step == 0 ? Splat(*other) : LoadUpTo(other + i, count);
    StoreUpTo(hn::IfThenElse(hides ? is_false : hn::Not(is_false), LoadUpTo(y + i, count), hidden),
              y + i, count);
  }
}

void InterleaveHalves(const float* x, float* y, int64_t half) {
  for (int64_t i = 0; i < half; i += kLanes) {
    const int64_t count = half - i;
    const Vec a = LoadUpTo(x + i, count), b = LoadUpTo(x + half + i, count);
    StoreUpTo(hn::InterleaveWholeLower(kTag, a, b), y + 2 * i, 2 * count);
    if (2 * count <= kLanes) break;
    StoreUpTo(hn::InterleaveWholeUpper(kTag, a, b), y + 2 * i + kLanes, 2 * count - kLanes);
  }
}

void LstmCell(const float* gates, float* cell, float* hidden, int64_t size) {
  for (int64_t i = 0; i < size; i += kLanes) {
    const int64_t count = size - i;
    const auto gate = [=](int64_t which)
                          HWY_ATTR { return LoadUpTo(gates + which * size + i, count); };
    const Vec next =
        hn::MulAdd(Sigmoid(gate(2)), LoadUpTo(cell + i, count), Sigmoid(gate(0)) * Tanh(gate(3)));
    StoreUpTo(next, cell + i, count);
    StoreUpTo(Sigmoid(gate(1)) * Tanh(next), hidden + i, count);
  }
}

HWY_INLINE Vec Gate(const float* from_input, const float* from_state, int64_t at, int64_t count) {
  return Sigmoid(LoadUpTo(from_input + at, count) + LoadUpTo(from_state + at, count));
}

void GruCell(const float* from_input, const float* from_state, bool resets_after, float* hidden,
             int64_t size) {
  for (int64_t i = 0; i < size; i += kLanes) {
    const int64_t count = size - i;
    const Vec update = Gate(from_input, from_state, i, count);
    Vec share = LoadUpTo(from_state + 2 * size + i, count);
    if (resets_after) share = share * Gate(from_input, from_state, size + i, count);
    const Vec candidate = Tanh(LoadUpTo(from_input + 2 * size + i, count) + share);
    StoreUpTo(hn::MulAdd(update, LoadUpTo(hidden + i, count), (Splat(1) - update) * candidate),
              hidden + i, count);
  }
}

void GruReset(const float* from_input, const float* from_state, const float* hidden, float* reset,
              int64_t size) {
  for (int64_t i = 0; i < size; i += kLanes) {
    const int64_t count = size - i;
    StoreUpTo(Gate(from_input, from_state, size + i, count) * LoadUpTo(hidden + i, count),
              reset + i, count);
  }
}

}  // namespace

void GetRowRoutines(RowRoutines& routines) {
  routines = {Softmax,          LogSoftmax, Normalize,     Rotate,        Mask,
              InterleaveHalves, Reduce,     ReduceColumns, ColumnMoments, NormalizeColumns,
              LstmCell,         GruCell,    GruReset,      Dots,          Exponentiate};
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(GetRowRoutines);

const RowRoutines& Rows() {
  static const RowRoutines kRoutines = [] {
    RowRoutines routines;
    HWY_DISPATCH_TABLE(GetRowRoutines)[DispatchIndex()](routines);
    return routines;
  }();
  return kRoutines;
}

}  // namespace tenon::cpu
#endif
