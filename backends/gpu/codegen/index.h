// Index arithmetic with the sizes baked in. It knows each variable's range, so that cutting an
// offset into coordinates and joining them again leaves no division behind.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ir/tensor.h"

namespace tenon::gpu {

// A constant plus multiples of variables, quotients and remainders. Wherever it is divided or used
// as an offset, its value must not be negative.
class Index {
 public:
  Index(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  // An integer of the kernel's that lies in [0, extent): a name, or an expression in parentheses.
  static Index Variable(std::string text, int64_t extent);

  friend Index operator+(Index a, const Index& b);
  friend Index operator-(const Index& a, const Index& b) { return a + b * -1; }
  friend Index operator*(Index a, int64_t factor);
  Index operator/(int64_t divisor) const;
  Index operator%(int64_t divisor) const;
  bool operator==(const Index& other) const { return text() == other.text(); }

  // Safe as the operand of any C operator.
  std::string text() const;
  int64_t lowest() const;
  int64_t highest() const;
  bool IsMultipleOf(int64_t factor) const;

 private:
  struct Atom;
  struct Term {
    std::shared_ptr<const Atom> atom;
    int64_t factor;
  };
  struct Parts;

  static Index Digits(const Index& whole, int64_t divisor, int64_t modulus);
  Parts Split(int64_t divisor) const;
  int64_t CommonFactor(int64_t divisor) const;
  void JoinDigits();

  // In order of their atoms' text.
  std::vector<Term> terms_;
  int64_t constant_;
};

// One per axis.
using Indices = std::vector<Index>;

// Between a row-major position and coordinates.
Indices Unflatten(const Index& position, const Ints& shape);
Index Flatten(const Indices& at, const Ints& shape);

// Where an operand of `shape` is read for the element `at` of a result that it is broadcast to.
Indices BroadcastTo(const Ints& shape, const Indices& at);

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace tenon::gpu
