// Numbers that follow from a request's sizes.
//
// One that the model fixes is written into the kernel. One that varies becomes an argument, so the
// next request gives the same text, and nothing is compiled. To that end no question about a Size
// is answered by chance: "is it a multiple of 4?" gets a yes only if that is so of its value now
// and also of its *form*, which is what the model's symbols say of it.
//
// The text is written anew for each request, and every yes is true of that request. So a form that
// is wrong or missing can cost a compilation, but never a result.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backends/gpu/device/kernel_source.h"
#include "ir/dim.h"
#include "runtime/backend.h"
#include "support/make_error.h"

namespace tenon::gpu {

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

class Size {
 public:
  Size(int64_t fixed = 0) : value_(fixed), form_(fixed) {}  // NOLINT(google-explicit-constructor)
  // It varies, unless `form` is that very number.
  Size(int64_t value, const Dim& form);
  // One that varies, and of which nothing is known but that it is not negative.
  static Size Varying(const std::string& name, int64_t value) { return {value, Dim::Symbol(name)}; }

  bool fixed() const { return form_.IsNumber(); }
  // In this request. Text that depends on it, if it varies, is compiled once for each value.
  int64_t value() const { return value_; }
  const Dim& form() const { return form_; }
  // A literal, or a mark that KernelWriter::Finish turns into an argument of the index type.
  std::string text() const;
  // The same as an i64.
  std::string signed_text() const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b) { return a + b * -1; }
  friend Size operator*(const Size& a, const Size& b);
  // Of a number that is not negative by one that is positive.
  friend Size operator/(const Size& a, const Size& b);
  friend Size CeilDiv(const Size& a, const Size& b);
  friend Size Min(const Size& a, const Size& b);
  friend Size Max(const Size& a, const Size& b);

  // These hold only if they do at every size. So `a != b` means "not always equal".
  friend bool operator==(const Size& a, const Size& b) {
    return a.value_ == b.value_ && a.form_ == b.form_;
  }
  bool IsAtMost(const Size& other) const;
  bool IsBelow(const Size& other) const { return (*this + 1).IsAtMost(other); }
  bool IsMultipleOf(const Size& factor) const;

  // What to tune for: the value if it is fixed, and otherwise `usual`.
  int64_t Or(int64_t usual) const { return fixed() ? value_ : usual; }
  // The same, if each of the model's symbols is `each`. It is positive.
  int64_t Typical(int64_t each) const;

 private:
  int64_t value_;
  Dim form_;
};

// A number that always divides both.
Size CommonFactor(const Size& a, const Size& b);

// One per axis.
struct Sizes : std::vector<Size> {
  using std::vector<Size>::vector;
  Sizes(const Ints& fixed)  // NOLINT(google-explicit-constructor)
      : std::vector<Size>(fixed.begin(), fixed.end()) {}

  Size product() const;
};

// An axis of no entries is fixed, so one that varies has at least one.
Sizes SizesOf(const TensorSpec& spec);
inline Size SizeOf(const TensorSpec& spec, int64_t axis) { return SizesOf(spec)[axis]; }
inline Size CountOf(const TensorSpec& spec) { return SizesOf(spec).product(); }

// Replaces the marks in the body by arguments.
void TakeSizesAsArguments(KernelSource& source, DType index_type);

}  // namespace tenon::gpu

// NOLINTBEGIN(readability-identifier-naming)
template <>
struct fmt::formatter<tenon::gpu::Size> {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const tenon::gpu::Size& size, fmt::format_context& context) const {
    auto out = context.out();
    for (const char letter : size.text()) *out++ = letter;
    return out;
  }
};
// NOLINTEND(readability-identifier-naming)
