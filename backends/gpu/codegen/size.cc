#include "backends/gpu/codegen/size.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/xxhash.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace tenon::gpu {
namespace {

// A mark is one of these, a hash of the form, and the value. Its length is fixed, and the form
// comes first, so that neither the length nor the order of texts depends on a value.
constexpr char kIndexMark = '$', kSignedMark = '@';
constexpr size_t kValueDigits = 16, kMarkLength = 1 + 8 + kValueDigits;

// OpenCL promises this much room. A pointer takes 16 bytes there, and a size 8.
constexpr size_t kMaxArgumentBytes = 1024;

std::string Mark(char kind, const Size& size) {
  return Format("{}{:08x}{:016x}", kind,
                static_cast<uint32_t>(llvm::xxh3_64bits(ToString(size.form()))),
                static_cast<uint64_t>(size.value()));
}

}  // namespace

Size::Size(int64_t value, const Dim& form)
    : value_(value),
      form_(form.IsKnown() && (!form.IsNumber() || form == value) ? form : Dim::Symbol("?")) {}

std::string Size::text() const {
  if (!fixed()) return Mark(kIndexMark, *this);
  return value_ < 0 ? Format("({})", value_) : std::to_string(value_);
}

std::string Size::signed_text() const { return fixed() ? text() : Mark(kSignedMark, *this); }

Size operator+(const Size& a, const Size& b) {
  const int64_t value = a.value_ + b.value_;
  return a.fixed() && b.fixed() ? Size(value) : Size(value, a.form_ + b.form_);
}

Size operator*(const Size& a, const Size& b) {
  const int64_t value = a.value_ * b.value_;
  return a.fixed() && b.fixed() ? Size(value) : Size(value, a.form_ * b.form_);
}

Size operator/(const Size& a, const Size& b) {
  const int64_t value = a.value_ / b.value_;
  return a.fixed() && b.fixed() ? Size(value) : Size(value, FloorDiv(a.form_, b.form_));
}

Size CeilDiv(const Size& a, const Size& b) { return a.IsMultipleOf(b) ? a / b : (a + b - 1) / b; }

Size Min(const Size& a, const Size& b) {
  return {std::min(a.value_, b.value_), Min(a.form_, b.form_)};
}

Size Max(const Size& a, const Size& b) {
  return {std::max(a.value_, b.value_), Max(a.form_, b.form_)};
}

bool Size::IsAtMost(const Size& other) const {
  return value_ <= other.value_ && ProvablyLessEqual(form_, other.form_);
}

bool Size::IsMultipleOf(const Size& factor) const {
  if (factor.value_ == 0 || value_ % factor.value_ != 0) return false;
  return (fixed() && factor.fixed()) || Mod(form_, factor.form_) == 0;
}

int64_t Size::Typical(int64_t each) const {
  const Dim typical = form_.Substitute([&](const std::string&) { return each; });
  return typical.IsNumber() && typical.number() > 0 ? typical.number() : each;
}

Size CommonFactor(const Size& a, const Size& b) {
  if (a.fixed() && b.fixed()) return std::gcd(a.value(), b.value());
  if (a.IsMultipleOf(b) && b.value() > 0) return b;
  if (b.IsMultipleOf(a) && a.value() > 0) return a;
  // What always divides a form also divides any one value of it.
  const int64_t factor = std::gcd(std::gcd(a.Typical(1009), b.Typical(1009)),
                                  std::gcd(a.Typical(1024), b.Typical(1024)));
  return a.IsMultipleOf(factor) && b.IsMultipleOf(factor) ? factor : 1;
}

Size Sizes::product() const { return std::accumulate(begin(), end(), Size(1), std::multiplies()); }

Sizes SizesOf(const TensorSpec& spec) {
  Sizes sizes = spec.shape;
  if (spec.dims.size() != sizes.size()) return sizes;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (spec.shape[axis] > 0) sizes[axis] = {spec.shape[axis], spec.dims[axis]};
  }
  return sizes;
}

void TakeSizesAsArguments(KernelSource& source, DType index_type) {
  const llvm::StringRef marked = source.body;
  std::map<llvm::StringRef, std::string> names;
  std::string body;
  size_t done = 0;
  for (size_t at = 0; (at = marked.find_first_of("$@", done)) != llvm::StringRef::npos;
       done = at + kMarkLength) {
    const llvm::StringRef mark = marked.substr(at, kMarkLength);
    std::string& name = names[mark];
    if (name.empty()) {
      uint64_t bits = 0;
      TENON_CHECK(!mark.take_back(kValueDigits).getAsInteger(16, bits));
      const DType dtype = mark[0] == kIndexMark ? index_type : DType::kInt64;
      if (16 * source.parameters.size() + 8 * source.sizes.size() < kMaxArgumentBytes) {
        name = Format("n{}", source.sizes.size());
        source.sizes.push_back({name, dtype, static_cast<int64_t>(bits)});
      } else {
        name = Format("(({}){:#x}UL)", StoredType(dtype), bits);
      }
    }
    body.append(marked.slice(done, at)).append(name);
  }
  source.body = body.append(marked.substr(done));
}

}  // namespace tenon::gpu
