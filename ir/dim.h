#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tenon {

// A size, or an element of a small integer tensor: a number, an expression over symbols, or
// unknown. A symbol stands for one non-negative integer throughout a run.
//
// Expressions are kept as polynomials in a normal form, so `2*(n + 1) - 2` is `2*n`. Arithmetic on
// an unknown, or that overflows or grows past a few dozen terms, gives an unknown.
class Dim {
 public:
  // Unknown, printed "?".
  Dim() = default;
  Dim(int64_t value) : value_(value), known_(true) {}  // NOLINT(google-explicit-constructor)
  // Symbols of one name are equal, whatever is known of their least values.
  static Dim Symbol(std::string name, int64_t at_least = 0);

  bool IsKnown() const { return known_; }
  bool IsNumber() const { return known_ && !expression_; }
  // Requires IsNumber().
  int64_t number() const;
  // The name, if this is a lone symbol; else null.
  const std::string* symbol() const;

  // Bounds that hold for every value of the symbols; the ends of int64 where there is none.
  int64_t LowerBound() const;
  int64_t UpperBound() const;

  // Every symbol that occurs, once each.
  std::vector<std::string> Symbols() const;
  // Puts `value_of(name)` in place of each symbol.
  Dim Substitute(const std::function<Dim(const std::string&)>& value_of) const;

  // *Provably* equal. So `a != b` means "not known to be equal", and an unknown equals nothing.
  friend bool operator==(const Dim& a, const Dim& b) {
    return a.known_ && b.known_ && a.value_ == b.value_ &&
           (a.expression_ == b.expression_ || a.SameExpression(b));
  }

 private:
  friend struct DimAlgebra;
  struct Expression;
  bool SameExpression(const Dim& other) const;

  int64_t value_ = 0;  // The constant term.
  std::shared_ptr<const Expression> expression_;
  bool known_ = false;
};

using Dims = std::vector<Dim>;

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
// Division by a literal zero gives an unknown. A symbolic divisor is taken to be non-zero.
Dim FloorDiv(const Dim& a, const Dim& b);
Dim CeilDiv(const Dim& a, const Dim& b);
// With the sign of `b`.
Dim Mod(const Dim& a, const Dim& b);
Dim Min(const Dim& a, const Dim& b);
Dim Max(const Dim& a, const Dim& b);
// The size that `a` and `b` broadcast to, given that they do: `b` if `a` is 1, else `a`.
Dim Broadcast(const Dim& a, const Dim& b);
Dim Product(const Dims& dims);

bool ProvablyDifferent(const Dim& a, const Dim& b);
bool ProvablyLessEqual(const Dim& a, const Dim& b);
// Whether `b` is provably 0 on every run on which `a` is, as `batch*length` is with `8*batch`.
bool ZeroImpliesZero(const Dim& a, const Dim& b);
inline bool ProvablyLess(const Dim& a, const Dim& b) {
  return a.IsNumber() && b.IsNumber() ? a.number() < b.number() : ProvablyLessEqual(a + 1, b);
}

Dims ToDims(const std::vector<int64_t>& numbers);
// Empty unless every one is a number.
std::optional<std::vector<int64_t>> ToNumbers(const Dims& dims);

// For people to read: control characters in names are spelt out.
std::string ToString(const Dim& dim);
// "[batch, 3, 2*width]".
std::string ToString(const Dims& dims);

}  // namespace tenon
