#include "ir/type.h"

#include <algorithm>
#include <utility>

#include "support/make_error.h"

namespace tenon {
namespace {

bool IdenticalDims(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  if (!a || !b) return !a && !b;
  return std::equal(a->begin(), a->end(), b->begin(), b->end(), [](const Dim& x, const Dim& y) {
    return x == y || (!x.IsKnown() && !y.IsKnown());
  });
}

bool CompatibleDims(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  if (!a || !b) return true;
  return std::equal(a->begin(), a->end(), b->begin(), b->end(),
                    [](const Dim& x, const Dim& y) { return !ProvablyDifferent(x, y); });
}

void IntersectDims(std::optional<Dims>& into, const std::optional<Dims>& other) {
  if (!into) into = other;
  if (!other || into->size() != other->size()) return;
  for (size_t i = 0; i < other->size(); ++i) {
    Dim& dim = (*into)[i];
    if (!dim.IsKnown() || (!dim.IsNumber() && (*other)[i].IsNumber())) dim = (*other)[i];
  }
}

std::optional<Dims> UniteDims(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  if (!a || !b || a->size() != b->size()) return std::nullopt;
  Dims common = *a;
  for (size_t i = 0; i < common.size(); ++i) {
    if (common[i] != (*b)[i]) common[i] = Dim();
  }
  return common;
}

bool AnyKnown(const Dims& dims) {
  return std::any_of(dims.begin(), dims.end(), [](const Dim& dim) { return dim.IsKnown(); });
}

}  // namespace

void CheckRankLimit(size_t rank) {
  constexpr size_t kLimit = 64;
  if (rank > kLimit)
    throw ResourceExhausted("a tensor has {} axes, and the limit is {}", rank, kLimit);
}

Type Type::OfTensor(DType dtype, std::optional<Dims> shape) {
  return {Kind::kTensor, false, dtype, std::move(shape), std::nullopt};
}

Type Type::OfSequence(DType dtype, std::optional<Dims> shape) {
  return {Kind::kSequence, false, dtype, std::move(shape), std::nullopt};
}

Type Type::Of(const Tensor& tensor) {
  Type type = OfTensor(tensor.dtype(), ToDims(tensor.shape()));
  const bool integral = IsInteger(tensor.dtype()) || tensor.dtype() == DType::kBool;
  if (integral && tensor.size() <= kMaxTrackedElements) {
    type.elements = ToDims(tensor.ToInts());
    for (Dim& element : *type.elements) {
      if (tensor.dtype() == DType::kUInt64 && element.number() < 0) element = Dim();
    }
  }
  return type;
}

Dim Type::dim(int64_t axis) const {
  if (!shape || axis < -rank() || axis >= rank()) return {};
  return (*shape)[axis < 0 ? axis + rank() : axis];
}

Dim Type::ElementCount() const { return shape ? Product(*shape) : Dim(); }

std::optional<Ints> Type::FixedShape() const {
  return IsTensor() && shape ? ToNumbers(*shape) : std::nullopt;
}

bool SameShape(const Type& a, const Type& b) { return a.shape && b.shape && *a.shape == *b.shape; }

bool Identical(const Type& a, const Type& b) {
  return a.kind == b.kind && a.optional == b.optional && a.dtype == b.dtype &&
         IdenticalDims(a.shape, b.shape) && IdenticalDims(a.elements, b.elements);
}

bool Compatible(const Type& a, const Type& b) {
  if (a.kind == Type::Kind::kUnknown || b.kind == Type::Kind::kUnknown) return true;
  if (a.kind != b.kind) return false;
  if (a.dtype != b.dtype && a.dtype != DType::kUnknown && b.dtype != DType::kUnknown) return false;
  // An empty sequence, or an absent value, has tensors of every shape.
  if (a.kind == Type::Kind::kSequence || (a.optional && b.optional)) return true;
  return CompatibleDims(a.shape, b.shape);
}

Type Intersect(const Type& a, const Type& b) {
  if (a.kind != b.kind) return a.kind == Type::Kind::kUnknown ? b : a;
  Type both = a;
  if (both.dtype == DType::kUnknown) both.dtype = b.dtype;
  IntersectDims(both.shape, b.shape);
  IntersectDims(both.elements, b.elements);
  return both;
}

Type Union(const Type& a, const Type& b) {
  if (a.kind != b.kind) return {};
  Type either = {a.kind, a.optional || b.optional, a.dtype == b.dtype ? a.dtype : DType::kUnknown,
                 UniteDims(a.shape, b.shape), std::nullopt};
  if (SameShape(a, b)) either.elements = UniteDims(a.elements, b.elements);
  if (either.elements && !either.elements->empty() && !AnyKnown(*either.elements)) {
    either.elements.reset();
  }
  return either;
}

std::string ToString(const Type& type) {
  if (type.kind == Type::Kind::kUnknown) return "?";
  std::string text =
      Format("{}{}", ToString(type.dtype), type.shape ? ToString(*type.shape) : "[*]");
  if (type.elements && AnyKnown(*type.elements)) text += " = " + ToString(*type.elements);
  if (type.kind == Type::Kind::kSequence) text = "sequence<" + text + ">";
  return type.optional ? "optional<" + text + ">" : text;
}

}  // namespace tenon
