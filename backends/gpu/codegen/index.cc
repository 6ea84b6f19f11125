#include "backends/gpu/codegen/index.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "support/make_error.h"

namespace tenon::gpu {

// A variable, or `whole / divisor % modulus`. Its value is in [0, extent).
struct Index::Atom {
  std::string text;
  int64_t extent;
  bool is_variable = true;
  Index whole = {};
  int64_t divisor = 1;
  // 0 for none.
  int64_t modulus = 0;
};

// quotient * divisor + rest.
struct Index::Parts {
  Index quotient;
  Index rest;
};

Index Index::Variable(std::string text, int64_t extent) {
  Index index;
  if (extent > 1)
    index.terms_.push_back({std::make_shared<Atom>(Atom{std::move(text), extent}), 1});
  return index;
}

Index Index::Digits(const Index& whole, int64_t divisor, int64_t modulus) {
  if (whole.terms_.size() == 1 && whole.constant_ == 0 && whole.terms_[0].factor == 1) {
    // Digits of digits are digits of the whole, if they do not straddle its modulus.
    const Atom& inner = *whole.terms_[0].atom;
    if (!inner.is_variable && inner.modulus % (divisor * std::max<int64_t>(modulus, 1)) == 0) {
      return Digits(inner.whole, inner.divisor * divisor,
                    modulus > 0 ? modulus : inner.modulus / divisor);
    }
  }
  int64_t extent = std::max<int64_t>(whole.highest(), 0) / divisor + 1;
  if (modulus >= extent) modulus = 0;
  if (modulus > 0) extent = modulus;
  if (divisor == 1 && modulus == 0) return whole;
  if (extent == 1) return 0;
  const std::string text =
      Format("({}{}{})", whole.text(), divisor > 1 ? Format(" / {}", divisor) : "",
             modulus > 0 ? Format(" % {}", modulus) : "");
  Index index;
  index.terms_.push_back(
      {std::make_shared<Atom>(Atom{text, extent, false, whole, divisor, modulus}), 1});
  return index;
}

// x / d % m + m * (x / (d m) % n) = x / d % (m n).
void Index::JoinDigits() {
  for (const Term& low : terms_) {
    for (const Term& high : terms_) {
      const Atom &a = *low.atom, &b = *high.atom;
      if (a.modulus == 0 || b.is_variable || high.factor != low.factor * a.modulus ||
          b.divisor != a.divisor * a.modulus || a.whole != b.whole) {
        continue;
      }
      Index others = constant_;
      for (const Term& term : terms_) {
        if (&term != &low && &term != &high) others.terms_.push_back(term);
      }
      *this = others + Digits(a.whole, a.divisor, a.modulus * b.modulus) * low.factor;
      return;
    }
  }
}

Index operator+(Index a, const Index& b) {
  a.constant_ += b.constant_;
  for (const Index::Term& term : b.terms_) {
    const auto place = std::ranges::find_if(
        a.terms_, [&](const Index::Term& other) { return other.atom->text >= term.atom->text; });
    if (place == a.terms_.end() || place->atom->text != term.atom->text) {
      a.terms_.insert(place, term);
    } else if ((place->factor += term.factor) == 0) {
      a.terms_.erase(place);
    }
  }
  a.JoinDigits();
  return a;
}

Index operator*(Index a, int64_t factor) {
  if (factor == 0) return 0;
  a.constant_ *= factor;
  for (Index::Term& term : a.terms_) term.factor *= factor;
  return a;
}

// The rest is never negative, unless it is all there is.
Index::Parts Index::Split(int64_t divisor) const {
  const int64_t remainder = (constant_ % divisor + divisor) % divisor;
  Parts parts{(constant_ - remainder) / divisor, remainder};
  for (const Term& term : terms_) {
    if (term.factor % divisor == 0) {
      parts.quotient.terms_.push_back({term.atom, term.factor / divisor});
    } else {
      parts.rest.terms_.push_back(term);
    }
  }
  return parts.rest.lowest() >= 0 ? parts : Parts{0, *this};
}

// The largest proper factor g of `divisor` for which this is g q + r, with r in [0, g); or 1.
int64_t Index::CommonFactor(int64_t divisor) const {
  int64_t best = 1;
  for (const Term& term : terms_) {
    const int64_t factor = std::gcd(term.factor, divisor);
    if (factor <= best || factor == divisor) continue;
    const Index rest = Split(factor).rest;
    if (rest.lowest() >= 0 && rest.highest() < factor) best = factor;
  }
  return best;
}

Index Index::operator/(int64_t divisor) const {
  const auto [quotient, rest] = Split(divisor);
  if (rest.highest() < divisor) return quotient;
  const int64_t factor = rest.CommonFactor(divisor);
  if (factor > 1) return quotient + rest.Split(factor).quotient / (divisor / factor);
  return quotient + Digits(rest, divisor, 0);
}

Index Index::operator%(int64_t divisor) const {
  Index rest = Split(divisor).rest;
  if (rest.highest() < divisor) return rest;
  const int64_t factor = rest.CommonFactor(divisor);
  if (factor == 1) return Digits(rest, 1, divisor);
  const Parts parts = rest.Split(factor);
  return parts.quotient % (divisor / factor) * factor + parts.rest;
}

std::string Index::text() const {
  if (terms_.size() == 1 && terms_[0].factor == 1 && constant_ == 0) return terms_[0].atom->text;
  if (terms_.empty() && constant_ >= 0) return std::to_string(constant_);
  std::string sum;
  const auto append = [&](bool negative, const std::string& magnitude) {
    sum += sum.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
    sum += magnitude;
  };
  for (const auto& [atom, factor] : terms_) {
    const int64_t size = std::abs(factor);
    append(factor < 0, size == 1 ? atom->text : Format("{} * {}", atom->text, size));
  }
  if (constant_ != 0) append(constant_ < 0, std::to_string(std::abs(constant_)));
  return "(" + sum + ")";
}

int64_t Index::lowest() const { return -(*this * -1).highest(); }

int64_t Index::highest() const {
  int64_t bound = constant_;
  for (const auto& [atom, factor] : terms_)
    bound += std::max<int64_t>(factor, 0) * (atom->extent - 1);
  return bound;
}

bool Index::IsMultipleOf(int64_t factor) const {
  return constant_ % factor == 0 &&
         std::ranges::all_of(terms_, [&](const Term& term) { return term.factor % factor == 0; });
}

Indices Unflatten(const Index& position, const Ints& shape) {
  Indices at(shape.size());
  const auto outermost = std::ranges::find_if(shape, [](int64_t size) { return size > 1; });
  Index rest = position;
  for (int64_t axis = std::ssize(shape) - 1; axis >= outermost - shape.begin(); --axis) {
    at[axis] = axis == outermost - shape.begin() ? rest : rest % shape[axis];
    rest = rest / shape[axis];
  }
  return at;
}

Index Flatten(const Indices& at, const Ints& shape) {
  Index position;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) position = position * shape[axis] + at[axis];
  }
  return position;
}

Indices BroadcastTo(const Ints& shape, const Indices& at) {
  Indices from(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) from[axis] = at[at.size() - shape.size() + axis];
  }
  return from;
}

}  // namespace tenon::gpu
