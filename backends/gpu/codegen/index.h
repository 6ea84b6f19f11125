// Index arithmetic. It knows each variable's range, so that cutting an
// offset into coordinates and joining them again leaves no division behind.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "backends/gpu/codegen/size.h"

namespace tenon::gpu {

// A constant plus multiples of variables, quotients and remainders. Wherever it is divided or used
// as an offset, its value must not be negative.
class Index {
 public:
  Index(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  Index(const Size& constant) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  // An integer of the kernel's that lies in [0, extent): a name, or an expression in parentheses.
  static Index Variable(std::string text, const Size& extent);

  friend Index operator+(Index a, const Index& b);
  friend Index operator-(const Index& a, const Index& b) { return a + b * -1; }
  friend Index operator*(Index a, const Size& factor);
  Index operator/(const Size& divisor) const;
  Index operator%(const Size& divisor) const;
  bool operator==(const Index& other) const { return text() == other.text(); }

  // Safe as the operand of any C operator.
  std::string text() const;
  Size lowest() const;
  Size highest() const;
  // Whether it lies in [0, extent) at every size.
  bool IsInside(const Size& extent) const;
  bool IsMultipleOf(const Size& factor) const;

 private:
  struct Atom;
  struct Term {
    std::shared_ptr<const Atom> atom;
    Size factor;
  };
  struct Parts;

  static Index Digits(const Index& whole, const Size& divisor, const Size& modulus);
  Parts Split(const Size& divisor) const;
  Size LargestUnit(const Size& divisor) const;
  void JoinDigits();

  // In order of their atoms' text.
  std::vector<Term> terms_;
  Size constant_;
};

// One per axis.
using Indices = std::vector<Index>;

// Between a row-major position and coordinates.
Indices Unflatten(const Index& position, const Sizes& shape);
Index Flatten(const Indices& at, const Sizes& shape);

// Where an operand of `shape` is read for the element `at` of a result that it is broadcast to.
Indices BroadcastTo(const Sizes& shape, const Indices& at);

}  // namespace tenon::gpu
