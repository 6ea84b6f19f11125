#include "backends/cpu/kernels/scalar_routines.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <type_traits>

#include "support/make_error.h"

namespace tenon::cpu {
namespace {

// A stored boolean may be any byte.
using Flag = uint8_t;

template <typename T, auto kFunction>
void Unary(const Plane& plane) {
  using Result = decltype(kFunction(T{}));
  const int64_t columns = plane.columns, step = plane.operands[1].column_step;
  for (int64_t row = 0; row < plane.rows; ++row) {
    auto* y = plane.operands[0].Row<Result>(row);
    const T* x = plane.operands[1].Row<T>(row);
    for (int64_t j = 0; j < columns; ++j) y[j] = kFunction(x[j * step]);
  }
}

template <typename T, auto kFunction>
void Binary(const Plane& plane) {
  using Result = decltype(kFunction(T{}, T{}));
  const int64_t columns = plane.columns;
  const int64_t a_step = plane.operands[1].column_step, b_step = plane.operands[2].column_step;
  for (int64_t row = 0; row < plane.rows; ++row) {
    auto* y = plane.operands[0].Row<Result>(row);
    const T *a = plane.operands[1].Row<T>(row), *b = plane.operands[2].Row<T>(row);
    for (int64_t j = 0; j < columns; ++j) y[j] = kFunction(a[j * a_step], b[j * b_step]);
  }
}

template <typename T>
void Where(const Plane& plane) {
  const int64_t columns = plane.columns, flag_step = plane.operands[1].column_step;
  const int64_t a_step = plane.operands[2].column_step, b_step = plane.operands[3].column_step;
  for (int64_t row = 0; row < plane.rows; ++row) {
    T* y = plane.operands[0].Row<T>(row);
    const Flag* flag = plane.operands[1].Row<Flag>(row);
    const T *a = plane.operands[2].Row<T>(row), *b = plane.operands[3].Row<T>(row);
    for (int64_t j = 0; j < columns; ++j) {
      const T if_true = a[j * a_step], if_false = b[j * b_step];
      y[j] = flag[j * flag_step] ? if_true : if_false;
    }
  }
}

template <typename T>
PlaneRoutine Comparison(std::string_view op) {
  if (op == "Equal") return Binary<T, std::equal_to<T>{}>;
  if (op == "Less") return Binary<T, std::less<T>{}>;
  if (op == "LessOrEqual") return Binary<T, std::less_equal<T>{}>;
  if (op == "Greater") return Binary<T, std::greater<T>{}>;
  return op == "GreaterOrEqual" ? Binary<T, std::greater_equal<T>{}> : nullptr;
}

template <typename T>
struct Integers {
  // Sums and products wrap around.
  using Bits = std::make_unsigned_t<T>;

  static T Negated(T a) { return static_cast<T>(Bits{0} - static_cast<Bits>(a)); }
  static T Magnitude(T a) { return a < 0 ? Negated(a) : a; }
  static T Larger(T a, T b) { return std::max(a, b); }
  static T Smaller(T a, T b) { return std::min(a, b); }
  static T Quotient(T a, T b) {
    if (b == 0) throw InvalidArgument("integer division by zero");
    return b == -1 ? Negated(a) : a / b;
  }
  static T Modulus(T a, T b) {
    if (b == 0) throw InvalidArgument("integer division by zero");
    const T remainder = b == -1 ? 0 : a % b;
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
  }

  static PlaneRoutine Find(std::string_view op) {
    if (op == "Add") return Binary<Bits, std::plus<Bits>{}>;
    if (op == "Sub") return Binary<Bits, std::minus<Bits>{}>;
    if (op == "Mul") return Binary<Bits, std::multiplies<Bits>{}>;
    if (op == "Div") return Binary<T, Quotient>;
    if (op == "Mod") return Binary<T, Modulus>;
    if (op == "Max") return Binary<T, Larger>;
    if (op == "Min") return Binary<T, Smaller>;
    if (op == "Neg") return Unary<T, Negated>;
    return op == "Abs" ? Unary<T, Magnitude> : Comparison<T>(op);
  }
};

bool Agree(Flag a, Flag b) { return (a != 0) == (b != 0); }
bool Differ(Flag a, Flag b) { return !Agree(a, b); }

PlaneRoutine OnBooleans(std::string_view op) {
  if (op == "Not") return Unary<Flag, std::logical_not<Flag>{}>;
  if (op == "And") return Binary<Flag, std::logical_and<Flag>{}>;
  if (op == "Or") return Binary<Flag, std::logical_or<Flag>{}>;
  if (op == "Xor") return Binary<Flag, Differ>;
  return op == "Equal" ? Binary<Flag, Agree> : nullptr;
}

float Power(float base, float exponent) { return std::pow(base, exponent); }
float Sine(float x) { return std::sin(x); }
float Cosine(float x) { return std::cos(x); }
bool IsNan(float x) { return std::isnan(x); }

PlaneRoutine OnFloats(std::string_view op) {
  if (op == "Pow") return Binary<float, Power>;
  if (op == "Sin") return Unary<float, Sine>;
  if (op == "Cos") return Unary<float, Cosine>;
  return op == "IsNaN" ? Unary<float, IsNan> : Comparison<float>(op);
}

}  // namespace

PlaneRoutine ScalarRoutine(std::string_view op, DType dtype) {
  if (!IsComputable(dtype)) return nullptr;
  if (op == "Where") {
    const size_t width = ByteWidth(dtype);
    if (width < 4) return width == 1 ? Where<uint8_t> : Where<uint16_t>;
    return width == 4 ? Where<uint32_t> : Where<uint64_t>;
  }
  if (dtype == DType::kFloat32) return OnFloats(op);
  if (dtype == DType::kInt64) return Integers<int64_t>::Find(op);
  if (dtype == DType::kInt32) return Integers<int32_t>::Find(op);
  return dtype == DType::kBool ? OnBooleans(op) : nullptr;
}

}  // namespace tenon::cpu
