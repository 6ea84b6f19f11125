#include "passes/surgery/batch_layout.h"

#include <algorithm>
#include <utility>

#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::surgery {

bool Divides(const Dim& divisor, const Dim& size) {
  return divisor == 1 || FloorDiv(size, divisor) * divisor == size;
}

Dim Span(const Dims& shape, int64_t first, int64_t last) {
  return Product(Dims(shape.begin() + first, shape.begin() + last));
}

Dim Rounds(const Dims& shape, const Place& place) {
  return Span(shape, 0, place.axis) * place.outer;
}

std::vector<Place> PlacesFor(const Dims& shape, const Dim& rounds, int64_t samples) {
  std::vector<Place> places;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Dim before = Span(shape, 0, axis);
    const Dim outer = FloorDiv(rounds, before);
    if (Divides(before, rounds) && Divides(outer * samples, shape[axis]))
      places.push_back({axis, outer});
  }
  return places;
}

Value* BatchLayout::Entries(Value* list, int64_t first, int64_t last) {
  return rewriter_.Emit("Slice", {list, rewriter_.IntList({first}), rewriter_.IntList({last})});
}

Value* BatchLayout::Join(const Values& lists) {
  Value* joined = rewriter_.Emit("Concat", lists, {{"axis", 0}});
  const std::optional<Ints> numbers = ToNumbers(KnownElements(joined).value_or(Dims(1)));
  return numbers ? rewriter_.IntList(*numbers) : joined;
}

// As a number times sizes that tensors have; null if it is no such product.
Value* BatchLayout::TrySize(const Dim& size, Value* near) {
  const Values nearest = {near};
  const Values& inputs = rewriter_.model().graph().inputs();
  Dim rest = size;
  Value* product = nullptr;
  const auto multiply = [&](Value* factor) {
    product = product ? rewriter_.Emit("Mul", {product, factor}) : factor;
  };
  for (const Values* tensors : {&inputs, &nearest, &std::as_const(near_)}) {
    for (auto tensor = tensors->begin(); tensor != tensors->end() && !rest.IsNumber(); ++tensor) {
      for (int64_t axis = 0; *tensor && axis < (*tensor)->rank(); ++axis) {
        const Dim factor = (*tensor)->dim(axis);
        if (factor.IsNumber() || rest.IsNumber() || !Divides(factor, rest)) continue;
        rest = FloorDiv(rest, factor);
        multiply(Entries(rewriter_.Emit("Shape", {*tensor}), axis, axis + 1));
      }
    }
  }
  if (!rest.IsNumber()) return nullptr;
  if (rest != 1 || !product) multiply(rewriter_.IntList({rest.number()}));
  return product;
}

Value* BatchLayout::Size(const Dim& size) {
  Value* value = TrySize(size, nullptr);
  if (!value) throw Unimplemented("no tensor tells the size {}", ToString(size));
  return value;
}

Value* BatchLayout::Sizes(const Dims& sizes) {
  Values entries;
  for (const Dim& size : sizes) entries.push_back(Size(size));
  return Join(entries);
}

Value* BatchLayout::WithEntry(Value* list, int64_t index, Value* entry) {
  const int64_t length = list->dim(0).UpperBound();
  Values parts = {entry};
  if (index > 0) parts.insert(parts.begin(), Entries(list, 0, index));
  if (index + 1 < length) parts.push_back(Entries(list, index + 1, length));
  if (list->dtype() != DType::kInt64)
    parts[index > 0] = rewriter_.Emit("Cast", {entry}, {{"to", list->dtype()}});
  return list->dtype() == DType::kInt64 ? Join(parts)
                                        : rewriter_.Emit("Concat", parts, {{"axis", 0}});
}

// A constant, with 0 and -1, where that can say it.
Value* BatchLayout::Target(Value* x, const Dims& wanted, const Node* source, int64_t batch_axis) {
  const bool may_copy = !source || source->Int("allowzero") == 0;
  Ints numbers;
  for (const Dim& size : wanted) {
    const bool is_copy = may_copy && size == x->dim(std::ssize(numbers));
    numbers.push_back(size.IsNumber() ? size.number() : is_copy ? 0 : -1);
  }
  if (std::ranges::count(numbers, -1) <= 1) return rewriter_.IntList(numbers);

  const Dims asked =
      (source ? KnownElements(source->input(1)) : std::nullopt).value_or(Dims(wanted.size()));
  Values entries;
  int open = 0;
  for (int64_t axis = 0; axis < std::ssize(wanted); ++axis) {
    Value* entry =
        numbers[axis] < 0 ? TrySize(wanted[axis], x) : rewriter_.IntList({numbers[axis]});
    if (!entry && source && axis != batch_axis && asked[axis] != -1)
      entry = Entries(source->input(1), axis, axis + 1);
    if (!entry && ++open > 1) throw Unimplemented("no tensor tells the sizes {}", ToString(wanted));
    entries.push_back(entry ? entry : rewriter_.IntList({-1}));
  }
  return Join(entries);
}

Dims BatchLayout::Grown(Dims shape, int64_t axis, const Dim& count) const {
  shape[axis] = FloorDiv(shape[axis], old_count_) * count;
  return shape;
}

Value* BatchLayout::Reshape(Value* x, const Dims& wanted) {
  return x->type().shape == wanted ? x : rewriter_.Emit("Reshape", {x, Target(x, wanted)});
}

Value* BatchLayout::Move(Value* x, const Dims& shape, const Place& from, const Place& to,
                         const Dim& count) {
  if (from == to && x->rank() == std::ssize(shape)) return x;
  const Dim had = Rounds(shape, from);
  const Dim wanted = Rounds(shape, to);
  // Swaps the samples with what lies between `outer` and `inner` rounds.
  const auto swap = [&](const Dim& outer, const Dim& inner, bool inwards) {
    if (outer == inner) return;
    const Dim between = FloorDiv(inner, outer);
    const Dim rest = FloorDiv(Product(shape), inner);
    x = Reshape(x, {outer, inwards ? count : between, inwards ? between : count, rest});
    x = rewriter_.Emit("Transpose", {x}, {{"perm", Ints{0, 2, 1, 3}}});
  };
  const Dim common = Divides(had, wanted) ? had : Divides(wanted, had) ? wanted : 1;
  swap(common, had, /*inwards=*/false);
  swap(common, wanted, /*inwards=*/true);
  return Reshape(x, Grown(shape, to.axis, count));
}

Value* BatchLayout::Repeat(Value* x, const Dims& shape, const Dims& had, const Place& to,
                           const Dim& count) {
  const Dims parts = {to.outer, count, FloorDiv(shape[to.axis], to.outer * old_count_)};
  Dims view(shape.begin(), shape.begin() + to.axis);
  Dims repeats(view.size(), 1);
  for (size_t part = 0; part < parts.size(); ++part) {
    if (parts[part] == 1) continue;
    view.push_back(had[part]);
    repeats.push_back(had[part] == 1 ? parts[part] : 1);
  }
  view.insert(view.end(), shape.begin() + to.axis + 1, shape.end());
  repeats.resize(view.size(), 1);
  x = rewriter_.Emit("Expand", {Reshape(x, view), Sizes(repeats)});
  return Reshape(x, Grown(shape, to.axis, count));
}

}  // namespace tenon::surgery
