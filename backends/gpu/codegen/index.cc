#include "backends/gpu/codegen/index.h"

#include <algorithm>
#include <utility>

#include "support/make_error.h"

namespace tenon::gpu {

// A variable, or `whole / divisor % modulus`. Its value is in [0, extent).
struct Index::Atom {
  std::string text;
  Size extent;
  bool is_variable = true;
  Index whole = {};
  Size divisor = 1;
  // 0 for none.
  Size modulus = 0;
};

// quotient * divisor + rest.
struct Index::Parts {
  Index quotient;
  Index rest;
};

Index Index::Variable(std::string text, const Size& extent) {
  Index index;
  if (!extent.IsAtMost(1))
    index.terms_.push_back({std::make_shared<Atom>(Atom{std::move(text), extent}), 1});
  return index;
}

Index Index::Digits(const Index& whole, const Size& divisor, const Size& modulus) {
  if (whole.terms_.size() == 1 && whole.constant_ == 0 && whole.terms_[0].factor == 1) {
    // Digits of digits are digits of the whole, if they do not straddle its modulus.
    const Atom& inner = *whole.terms_[0].atom;
    if (!inner.is_variable &&
        inner.modulus.IsMultipleOf(modulus == 0 ? divisor : divisor * modulus)) {
      return Digits(inner.whole, inner.divisor * divisor,
                    modulus != 0 ? modulus : inner.modulus / divisor);
    }
  }
  const Size end = whole.highest() + 1;
  const Size quotients = CeilDiv({std::max<int64_t>(end.value(), 1), end.form()}, divisor);
  const bool wraps = modulus != 0 && !quotients.IsAtMost(modulus);
  const Size extent = end.IsAtMost(0) ? 1 : wraps ? modulus : quotients;
  if (divisor == 1 && !wraps) return whole;
  if (extent == 1) return 0;
  const std::string text =
      Format("({}{}{})", whole.text(), divisor != 1 ? Format(" / {}", divisor) : "",
             wraps ? Format(" % {}", modulus) : "");
  Index index;
  index.terms_.push_back(
      {std::make_shared<Atom>(Atom{text, extent, false, whole, divisor, wraps ? modulus : 0}), 1});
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
  a.constant_ = a.constant_ + b.constant_;
  for (const Index::Term& term : b.terms_) {
    const auto place = std::ranges::find_if(
        a.terms_, [&](const Index::Term& other) { return other.atom->text >= term.atom->text; });
    if (place == a.terms_.end() || place->atom->text != term.atom->text) {
      a.terms_.insert(place, term);
    } else if ((place->factor = place->factor + term.factor) == 0) {
      a.terms_.erase(place);
    }
  }
  a.JoinDigits();
  return a;
}

Index operator*(Index a, const Size& factor) {
  if (factor == 0) return 0;
  a.constant_ = a.constant_ * factor;
  for (Index::Term& term : a.terms_) term.factor = term.factor * factor;
  return a;
}

// The rest is never negative, unless it is all there is.
Index::Parts Index::Split(const Size& divisor) const {
  Size remainder = constant_.IsMultipleOf(divisor) ? 0 : constant_;
  if (constant_.fixed() && divisor.fixed())
    remainder = (constant_.value() % divisor.value() + divisor.value()) % divisor.value();
  Parts parts{(constant_ - remainder) / divisor, remainder};
  for (const Term& term : terms_) {
    if (term.factor.IsMultipleOf(divisor)) {
      parts.quotient.terms_.push_back({term.atom, term.factor / divisor});
    } else {
      parts.rest.terms_.push_back(term);
    }
  }
  return Size(0).IsAtMost(parts.rest.lowest()) ? parts : Parts{0, *this};
}

// The largest proper factor g of `divisor` for which this is g q + r, with r in [0, g); or 1.
Size Index::LargestUnit(const Size& divisor) const {
  Size best = 1;
  for (const Term& term : terms_) {
    const Size factor = CommonFactor(term.factor, divisor);
    if (factor == best || factor == divisor) continue;
    if (!best.IsAtMost(factor) && !factor.IsMultipleOf(best)) continue;
    if (Split(factor).rest.IsInside(factor)) best = factor;
  }
  return best;
}

Index Index::operator/(const Size& divisor) const {
  const auto [quotient, rest] = Split(divisor);
  if (rest.highest().IsBelow(divisor)) return quotient;
  const Size unit = rest.LargestUnit(divisor);
  if (unit != 1) return quotient + rest.Split(unit).quotient / (divisor / unit);
  return quotient + Digits(rest, divisor, 0);
}

Index Index::operator%(const Size& divisor) const {
  Index rest = Split(divisor).rest;
  if (rest.highest().IsBelow(divisor)) return rest;
  const Size unit = rest.LargestUnit(divisor);
  if (unit == 1) return Digits(rest, 1, divisor);
  const Parts parts = rest.Split(unit);
  return parts.quotient % (divisor / unit) * unit + parts.rest;
}

// An argument is unsigned, so a negative one is added as it wraps round.
std::string Index::text() const {
  if (terms_.size() == 1 && terms_[0].factor == 1 && constant_ == 0) return terms_[0].atom->text;
  if (terms_.empty()) return constant_.text();
  std::string sum;
  const auto append = [&](const Size& factor, const std::string& atom) {
    const bool negative = factor.fixed() && factor.value() < 0;
    const Size size = negative ? -factor.value() : factor;
    sum += sum.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
    sum += atom.empty() ? size.text() : size == 1 ? atom : Format("{} * {}", atom, size);
  };
  for (const auto& [atom, factor] : terms_) append(factor, atom->text);
  if (constant_ != 0) append(constant_, "");
  return "(" + sum + ")";
}

Size Index::lowest() const {
  Size bound = constant_;
  for (const auto& [atom, factor] : terms_) {
    if (factor.value() < 0) bound = bound + factor * (atom->extent - 1);
  }
  return bound;
}

Size Index::highest() const {
  Size bound = constant_;
  for (const auto& [atom, factor] : terms_) {
    if (factor.value() >= 0) bound = bound + factor * (atom->extent - 1);
  }
  return bound;
}

bool Index::IsInside(const Size& extent) const {
  return Size(0).IsAtMost(lowest()) && highest().IsBelow(extent);
}

bool Index::IsMultipleOf(const Size& factor) const {
  return constant_.IsMultipleOf(factor) && std::ranges::all_of(terms_, [&](const Term& term) {
           return term.factor.IsMultipleOf(factor);
         });
}

Indices Unflatten(const Index& position, const Sizes& shape) {
  Indices at(shape.size());
  const auto outermost =
      std::ranges::find_if(shape, [](const Size& size) { return !size.IsAtMost(1); });
  Index rest = position;
  for (int64_t axis = std::ssize(shape) - 1; axis >= outermost - shape.begin(); --axis) {
    at[axis] = axis == outermost - shape.begin() ? rest : rest % shape[axis];
    rest = rest / shape[axis];
  }
  return at;
}

Index Flatten(const Indices& at, const Sizes& shape) {
  Index position;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) position = position * shape[axis] + at[axis];
  }
  return position;
}

Indices BroadcastTo(const Sizes& shape, const Indices& at) {
  Indices from(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // An axis that merely happens to have one entry, as the result's has, is read like any other.
    const Index& place = at[at.size() - shape.size() + axis];
    if (shape[axis].value() != 1 || (shape[axis] != 1 && place.highest().value() == 0))
      from[axis] = place;
  }
  return from;
}

}  // namespace tenon::gpu
