// A Dim is a polynomial with integer coefficients over *atoms*: symbols, and the operations that
// do not distribute (floor division, min, max, broadcast). Terms are sorted, so equal polynomials
// have equal forms.
#include "ir/dim.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "support/make_error.h"
#include "support/printable.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
// No size comes near this, so exporters' "to the end" is above every expression.
constexpr int64_t kAboveEverySize = int64_t{1} << 62;

// Past these an expression becomes unknown, which keeps every operation O(1).
constexpr size_t kMaxTerms = 24;
constexpr size_t kMaxDegree = 8;
constexpr size_t kMaxKeyLength = 600;
constexpr int kMaxProofDepth = 4;

// An end at the limit of int64 stands for infinity.
struct Interval {
  int64_t low;
  int64_t high;
};

int64_t Saturate(__int128_t value) {
  return static_cast<int64_t>(std::clamp<__int128_t>(value, kLowest, kHighest));
}

Interval operator+(Interval a, Interval b) {
  return {
      a.low == kLowest || b.low == kLowest ? kLowest : Saturate(__int128_t{a.low} + b.low),
      a.high == kHighest || b.high == kHighest ? kHighest : Saturate(__int128_t{a.high} + b.high)};
}

Interval operator*(Interval a, Interval b) {
  const auto times = [](int64_t x, int64_t y) {
    const bool infinite = x == kLowest || x == kHighest || y == kLowest || y == kHighest;
    if (infinite && x != 0 && y != 0) return (x < 0) == (y < 0) ? kHighest : kLowest;
    return Saturate(__int128_t{x} * y);
  };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

// Requires a divisor that is not 0, and a quotient that fits.
int64_t Floor(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

struct Atom {
  enum class Kind : char {
    kSymbol = 's',
    kFloorDiv = 'd',
    kMin = 'm',
    kMax = 'x',
    kBroadcast = 'b'
  };

  Kind kind;
  std::string name;
  Dim a;
  Dim b;
  Interval bounds;
  // Equal for equal atoms only, whatever characters the symbols' names hold.
  std::string key;
};

using AtomPtr = std::shared_ptr<const Atom>;
// Sorted by key. Empty for the constant term.
using Monomial = std::vector<AtomPtr>;

struct Term {
  int64_t coefficient;
  Monomial factors;
};

using Terms = std::vector<Term>;

bool AtomBefore(const AtomPtr& a, const AtomPtr& b) { return a->key < b->key; }

// Higher degrees first, then by atoms. Multiplication preserves this order, as division needs.
int Compare(const Monomial& a, const Monomial& b) {
  if (a.size() != b.size()) return a.size() > b.size() ? -1 : 1;
  for (size_t i = 0; i < a.size(); ++i) {
    if (const int order = a[i] == b[i] ? 0 : a[i]->key.compare(b[i]->key)) return order;
  }
  return 0;
}

}  // namespace

struct Dim::Expression {
  // Not empty, and without the constant term.
  Terms terms;
};

struct DimAlgebra {
  // With the constant term last, unless it is 0.
  static Terms TermsOf(const Dim& dim) {
    Terms terms = dim.expression_ ? dim.expression_->terms : Terms();
    if (dim.value_ != 0) terms.push_back({dim.value_, {}});
    return terms;
  }

  static Dim Sum(Terms terms) {
    std::sort(terms.begin(), terms.end(),
              [](const Term& a, const Term& b) { return Compare(a.factors, b.factors) < 0; });
    Terms merged;
    for (Term& term : terms) {
      if (term.factors.size() > kMaxDegree) return {};
      if (merged.empty() || Compare(merged.back().factors, term.factors) != 0) {
        merged.push_back(std::move(term));
      } else if (int64_t& sum = merged.back().coefficient;
                 __builtin_add_overflow(sum, term.coefficient, &sum)) {
        return {};
      }
    }
    std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
    if (merged.size() > kMaxTerms) return {};
    Dim dim = 0;
    if (!merged.empty() && merged.back().factors.empty()) {
      dim.value_ = merged.back().coefficient;
      merged.pop_back();
    }
    if (!merged.empty()) dim.expression_ = std::make_shared<Dim::Expression>(std::move(merged));
    return dim;
  }

  // The atom, if `dim` is that and nothing else.
  static const Atom* AsAtom(const Dim& dim) {
    if (!dim.expression_ || dim.value_ != 0 || dim.expression_->terms.size() != 1) return nullptr;
    const Term& term = dim.expression_->terms[0];
    return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
  }

  static Interval Bounds(const Dim& dim) {
    if (!dim.known_) return {kLowest, kHighest};
    Interval sum = {dim.value_, dim.value_};
    if (!dim.expression_) return sum;
    for (const Term& term : dim.expression_->terms) {
      Interval product = {term.coefficient, term.coefficient};
      for (const AtomPtr& atom : term.factors) product = product * atom->bounds;
      sum = sum + product;
    }
    return sum;
  }
};

namespace {

Terms TermsOf(const Dim& dim) { return DimAlgebra::TermsOf(dim); }
Dim Sum(Terms terms) { return DimAlgebra::Sum(std::move(terms)); }

std::string KeyOf(const Dim& dim) {
  std::string key = "(";
  for (const Term& term : TermsOf(dim)) {
    key += Format("{:+}", term.coefficient);
    for (const AtomPtr& atom : term.factors) key += atom->key;
  }
  return key + ")";
}

Dim MakeAtom(Atom::Kind kind, Dim a, Dim b, Interval bounds) {
  if (!a.IsKnown() || !b.IsKnown()) return {};
  if (bounds.low == bounds.high) return bounds.low;
  std::string a_key = KeyOf(a);
  std::string b_key = KeyOf(b);
  if (a_key.size() + b_key.size() > kMaxKeyLength) return {};
  const bool out_of_order = a.IsNumber() != b.IsNumber() ? a.IsNumber() : b_key < a_key;
  if (kind != Atom::Kind::kFloorDiv && out_of_order) {
    std::swap(a, b);
    std::swap(a_key, b_key);
  }
  const std::string key = static_cast<char>(kind) + a_key + b_key;
  return Sum({{1, {std::make_shared<Atom>(kind, "", std::move(a), std::move(b), bounds, key)}}});
}

// Long division; unknown unless it leaves no remainder.
Dim ExactQuotient(Dim dividend, const Dim& divisor) {
  const Term lead = TermsOf(divisor).front();
  Dim quotient = 0;
  for (size_t step = 0; step <= kMaxTerms && dividend.IsKnown(); ++step) {
    if (dividend == 0) return quotient;
    const Term top = TermsOf(dividend).front();
    if (top.coefficient == kLowest || top.coefficient % lead.coefficient != 0) return {};
    Term part = {top.coefficient / lead.coefficient, {}};
    std::set_difference(top.factors.begin(), top.factors.end(), lead.factors.begin(),
                        lead.factors.end(), std::back_inserter(part.factors), AtomBefore);
    if (part.factors.size() + lead.factors.size() != top.factors.size()) return {};
    quotient = quotient + Sum({part});
    dividend = dividend - Sum({part}) * divisor;
  }
  return {};
}

// The greatest common divisor of `start` and the coefficients, which it is divided out of.
int64_t DivideOutCommonFactor(Terms& terms, int64_t start) {
  int64_t factor = start;
  for (const Term& term : terms) {
    factor = term.coefficient == kLowest ? 1 : std::gcd(factor, term.coefficient);
  }
  for (Term& term : terms) term.coefficient /= factor;
  return factor;
}

// Whether `dim` steps over 0, as `2*n - 1` does: its other terms share a factor that its constant
// term lacks.
bool MissesZero(const Dim& dim) {
  Terms terms = TermsOf(dim);
  if (terms.size() < 2 || !terms.back().factors.empty()) return false;
  const int64_t constant = terms.back().coefficient;
  terms.pop_back();
  return constant % DivideOutCommonFactor(terms, 0) != 0;
}

// Whole multiples of `divisor` come out of the floor, and what stays in is reduced.
Dim FloorDivByPositive(const Dim& dividend, int64_t divisor) {
  Terms whole;
  Terms rest;
  for (Term& term : TermsOf(dividend)) {
    if (term.factors.empty()) {
      const int64_t remainder = term.coefficient % divisor;
      whole.push_back({Floor(term.coefficient, divisor), {}});
      rest.push_back({remainder < 0 ? remainder + divisor : remainder, {}});
    } else if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, std::move(term.factors)});
    } else {
      rest.push_back(std::move(term));
    }
  }
  divisor /= DivideOutCommonFactor(rest, divisor);
  const Dim inside = Sum(rest);
  // floor((floor(x / m) + r) / n) = floor((x + r m) / (m n)).
  for (const Term& term : rest) {
    const Atom* atom = DimAlgebra::AsAtom(Sum({term}));
    if (atom && atom->kind == Atom::Kind::kFloorDiv && atom->b.IsNumber()) {
      return Sum(whole) + FloorDiv(atom->a + (inside - Sum({term})) * atom->b, atom->b * divisor);
    }
  }
  const auto [low, high] = DimAlgebra::Bounds(inside);
  const Interval bounds = {low == kLowest ? low : Floor(low, divisor),
                           high == kHighest ? high : Floor(high, divisor)};
  return Sum(whole) + MakeAtom(Atom::Kind::kFloorDiv, inside, divisor, bounds);
}

// Intervals forget that `n - min(n, 512)` has one `n`, so an atom is also replaced by its parts.
bool ProvablyNonNegative(const Dim& dim, int depth) {
  if (dim.LowerBound() >= 0) return true;
  if (!dim.IsKnown() || depth == 0) return false;
  for (const Term& term : TermsOf(dim)) {
    if (term.factors.size() != 1) continue;
    const Atom& atom = *term.factors[0];
    const int64_t k = term.coefficient;
    const auto others = [&] { return dim - Sum({term}); };
    if (atom.kind == Atom::Kind::kMin || atom.kind == Atom::Kind::kMax) {
      const bool either_suffices = (atom.kind == Atom::Kind::kMax) == (k > 0);
      const bool with_a = ProvablyNonNegative(others() + atom.a * k, depth - 1);
      return with_a == either_suffices ? with_a
                                       : ProvablyNonNegative(others() + atom.b * k, depth - 1);
    }
    if (atom.kind == Atom::Kind::kFloorDiv && atom.b.IsNumber()) {
      // a - (b - 1) <= b floor(a / b) <= a, and an integer above -1 is not negative.
      const Dim least = k > 0 ? atom.a - (atom.b - 1) : atom.a;
      return ProvablyNonNegative(others() * atom.b + least * k + (atom.b - 1), depth - 1);
    }
  }
  return false;
}

void AddBroadcastMembers(const Dim& size, std::map<std::string, Dim>& members) {
  const Atom* atom = DimAlgebra::AsAtom(size);
  if (atom && atom->kind == Atom::Kind::kBroadcast) {
    AddBroadcastMembers(atom->a, members);
    AddBroadcastMembers(atom->b, members);
  } else {
    members.emplace(KeyOf(size), size);
  }
}

std::string AtomText(const Atom& atom) {
  const auto operand = [](const Dim& dim) {
    return dim.IsNumber() || dim.symbol() ? ToString(dim) : "(" + ToString(dim) + ")";
  };
  switch (atom.kind) {
    case Atom::Kind::kSymbol:
      return Printable(atom.name);
    case Atom::Kind::kFloorDiv:
      return Format("floor({}/{})", operand(atom.a), operand(atom.b));
    case Atom::Kind::kMin:
      return Format("min({}, {})", ToString(atom.a), ToString(atom.b));
    case Atom::Kind::kMax:
      return Format("max({}, {})", ToString(atom.a), ToString(atom.b));
    case Atom::Kind::kBroadcast:
      return Format("broadcast({}, {})", ToString(atom.a), ToString(atom.b));
  }
  return {};
}

}  // namespace

Dim Dim::Symbol(std::string name, int64_t at_least) {
  // The length ends the name unambiguously, and comes last so that symbols sort by name.
  const std::string key = Format("s{}\1{}\1", name, name.size());
  return Sum({{1,
               {std::make_shared<Atom>(Atom::Kind::kSymbol, std::move(name), Dim(), Dim(),
                                       Interval{at_least, kHighest}, key)}}});
}

int64_t Dim::number() const {
  TENON_CHECK(IsNumber());
  return value_;
}

const std::string* Dim::symbol() const {
  const Atom* atom = DimAlgebra::AsAtom(*this);
  return atom && atom->kind == Atom::Kind::kSymbol ? &atom->name : nullptr;
}

int64_t Dim::LowerBound() const { return DimAlgebra::Bounds(*this).low; }
int64_t Dim::UpperBound() const { return DimAlgebra::Bounds(*this).high; }

std::vector<std::string> Dim::Symbols() const {
  std::vector<std::string> names;
  Substitute([&](const std::string& name) {
    if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
    return Dim();
  });
  return names;
}

Dim Dim::Substitute(const std::function<Dim(const std::string&)>& value_of) const {
  if (!expression_) return *this;
  const auto substitute = [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::kSymbol) return value_of(atom.name);
    const Dim a = atom.a.Substitute(value_of);
    const Dim b = atom.b.Substitute(value_of);
    if (atom.kind == Atom::Kind::kFloorDiv) return FloorDiv(a, b);
    if (atom.kind == Atom::Kind::kBroadcast) return Broadcast(a, b);
    return atom.kind == Atom::Kind::kMin ? Min(a, b) : Max(a, b);
  };
  Dim sum = value_;
  for (const Term& term : expression_->terms) {
    Dim product = term.coefficient;
    for (const AtomPtr& atom : term.factors) product = product * substitute(*atom);
    sum = sum + product;
  }
  return sum;
}

bool Dim::SameExpression(const Dim& other) const {
  if (!expression_ || !other.expression_) return false;
  const Terms& a = expression_->terms;
  const Terms& b = other.expression_->terms;
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const Term& x, const Term& y) {
    return x.coefficient == y.coefficient && Compare(x.factors, y.factors) == 0;
  });
}

Dim operator+(const Dim& a, const Dim& b) {
  if (!a.IsKnown() || !b.IsKnown()) return {};
  if (a.IsNumber() && b.IsNumber()) {
    int64_t sum = 0;
    return __builtin_add_overflow(a.number(), b.number(), &sum) ? Dim() : Dim(sum);
  }
  if (a == 0 || b == 0) return a == 0 ? b : a;
  Terms terms = TermsOf(a);
  for (Term& term : TermsOf(b)) terms.push_back(std::move(term));
  return Sum(std::move(terms));
}

Dim operator-(const Dim& a) { return a * -1; }

Dim operator-(const Dim& a, const Dim& b) { return a == b ? Dim(0) : a + -b; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a == 0 || b == 0) return 0;
  if (!a.IsKnown() || !b.IsKnown()) return {};
  if (a.IsNumber() && b.IsNumber()) {
    int64_t product = 0;
    return __builtin_mul_overflow(a.number(), b.number(), &product) ? Dim() : Dim(product);
  }
  if (a == 1 || b == 1) return a == 1 ? b : a;
  Terms terms;
  const Terms right = TermsOf(b);
  for (const Term& x : TermsOf(a)) {
    for (const Term& y : right) {
      Term& product = terms.emplace_back();
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &product.coefficient)) return {};
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(product.factors), AtomBefore);
    }
  }
  return Sum(std::move(terms));
}

Dim FloorDiv(const Dim& a, const Dim& b) {
  if (!a.IsKnown() || !b.IsKnown() || b == 0) return {};
  if (b == 1 || b == -1) return a * b;
  if (b.IsNumber()) {
    if (a.IsNumber()) return Floor(a.number(), b.number());
    return b.number() < 0 ? FloorDiv(-a, -b) : FloorDivByPositive(a, b.number());
  }
  Terms primitive = TermsOf(b);
  const int64_t factor = DivideOutCommonFactor(primitive, 0);
  if (const Dim quotient = ExactQuotient(a, Sum(primitive)); quotient.IsKnown()) {
    return FloorDiv(quotient, factor);
  }
  const bool non_negative = a.LowerBound() >= 0 && b.LowerBound() >= 0;
  return MakeAtom(Atom::Kind::kFloorDiv, a, b,
                  non_negative ? Interval{0, a.UpperBound()} : Interval{kLowest, kHighest});
}

Dim CeilDiv(const Dim& a, const Dim& b) {
  if (!a.IsNumber() && b.IsNumber() && b.number() > 0) return FloorDiv(a + (b - 1), b);
  return -FloorDiv(-a, b);
}

Dim Mod(const Dim& a, const Dim& b) { return a - FloorDiv(a, b) * b; }

Dim Min(const Dim& a, const Dim& b) {
  if (ProvablyLessEqual(a, b)) return a;
  if (ProvablyLessEqual(b, a)) return b;
  return MakeAtom(
      Atom::Kind::kMin, a, b,
      {std::min(a.LowerBound(), b.LowerBound()), std::min(a.UpperBound(), b.UpperBound())});
}

Dim Max(const Dim& a, const Dim& b) {
  if (ProvablyLessEqual(b, a)) return a;
  if (ProvablyLessEqual(a, b)) return b;
  return MakeAtom(
      Atom::Kind::kMax, a, b,
      {std::max(a.LowerBound(), b.LowerBound()), std::max(a.UpperBound(), b.UpperBound())});
}

Dim Broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1 || b.IsNumber()) return a.IsNumber() && a != 1 ? a : b;
  if (ProvablyDifferent(a, 1)) return a;
  if (ProvablyDifferent(b, 1)) return b;
  if (!a.IsKnown() || !b.IsKnown()) return {};
  // Broadcasting is associative, commutative and idempotent, so its normal form is a sorted set.
  std::map<std::string, Dim> members;
  AddBroadcastMembers(a, members);
  AddBroadcastMembers(b, members);
  Dim joined = 1;
  for (const auto& [key, size] : members) {
    // `n` is 1 only where `min(n, 512)` is, so it decides.
    const Atom* capped = DimAlgebra::AsAtom(size);
    if (capped && capped->kind == Atom::Kind::kMin && capped->b.LowerBound() > 0 &&
        members.contains(KeyOf(capped->a))) {
      continue;
    }
    const Interval bounds = {std::max<int64_t>(0, std::min(joined.LowerBound(), size.LowerBound())),
                             std::max(joined.UpperBound(), size.UpperBound())};
    joined = joined == 1 ? size : MakeAtom(Atom::Kind::kBroadcast, joined, size, bounds);
  }
  return joined;
}

Dim Product(const Dims& dims) {
  Dim product = 1;
  for (const Dim& dim : dims) product = product * dim;
  return product;
}

bool ProvablyDifferent(const Dim& a, const Dim& b) {
  if (a.IsNumber() && b.IsNumber()) return a.number() != b.number();
  return a != b && (ProvablyLess(a, b) || ProvablyLess(b, a) || MissesZero(a - b));
}

bool ProvablyLessEqual(const Dim& a, const Dim& b) {
  if (!a.IsKnown() || !b.IsKnown()) return false;
  if (a.IsNumber() && b.IsNumber()) return a.number() <= b.number();
  if (b.LowerBound() >= kAboveEverySize && a.LowerBound() < kAboveEverySize / 2) return true;
  if (a.UpperBound() <= -kAboveEverySize && b.UpperBound() > -kAboveEverySize / 2) return true;
  return ProvablyNonNegative(b - a, kMaxProofDepth);
}

bool ZeroImpliesZero(const Dim& a, const Dim& b) {
  if (b == 0 || a == b || ProvablyDifferent(a, 0)) return true;
  if (!a.IsKnown() || !b.IsKnown() || a == 0) return false;
  Terms terms = TermsOf(a);
  if (terms.size() > 1) {
    DivideOutCommonFactor(terms, 0);
    return ExactQuotient(b, Sum(terms)).IsKnown();
  }
  return std::ranges::all_of(terms[0].factors, [&](const AtomPtr& factor) {
    if (factor->bounds.low > 0 || ExactQuotient(b, Sum({{1, {factor}}})).IsKnown()) return true;
    if (factor->kind == Atom::Kind::kMin) {
      return ZeroImpliesZero(factor->a, b) && ZeroImpliesZero(factor->b, b);
    }
    return factor->kind == Atom::Kind::kSymbol && b.Substitute([&](const std::string& name) {
      return name == factor->name ? 0 : Dim::Symbol(name);
    }) == 0;
  });
}

Dims ToDims(const std::vector<int64_t>& numbers) { return {numbers.begin(), numbers.end()}; }

std::optional<std::vector<int64_t>> ToNumbers(const Dims& dims) {
  std::vector<int64_t> numbers;
  numbers.reserve(dims.size());
  for (const Dim& dim : dims) {
    if (!dim.IsNumber()) return std::nullopt;
    numbers.push_back(dim.number());
  }
  return numbers;
}

std::string ToString(const Dim& dim) {
  if (!dim.IsKnown()) return "?";
  if (dim.IsNumber()) return Format("{}", dim.number());
  std::string text;
  for (const Term& term : TermsOf(dim)) {
    const bool negative = term.coefficient < 0;
    const uint64_t magnitude =
        negative ? -static_cast<uint64_t>(term.coefficient) : term.coefficient;
    std::vector<std::string> factors;
    if (magnitude != 1 || term.factors.empty()) factors.push_back(Format("{}", magnitude));
    for (const AtomPtr& atom : term.factors) factors.push_back(AtomText(*atom));
    text += text.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
    text += Join(factors, "*");
  }
  return text;
}

std::string ToString(const Dims& dims) {
  std::vector<std::string> parts;
  for (const Dim& dim : dims) parts.push_back(ToString(dim));
  return "[" + Join(parts) + "]";
}

}  // namespace tenon
