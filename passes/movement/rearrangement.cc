#include "passes/movement/rearrangement.h"

#include <algorithm>
#include <numeric>

#include "eval/evaluator.h"
#include "ops/infer.h"
#include "ops/tensor/reshaping.h"
#include "support/make_error.h"

namespace tenon::movement {
namespace {

bool AllKnown(const Dims& sizes) {
  return std::all_of(sizes.begin(), sizes.end(), [](const Dim& size) { return size.IsKnown(); });
}

bool CannotBeZero(const Dim& size, const Dims& non_zero) {
  return size.LowerBound() > 0 ||
         std::any_of(non_zero.begin(), non_zero.end(),
                     [&](const Dim& multiple) { return ExactQuotient(multiple, size).IsKnown(); });
}

// The axes of `longer`, all of size 1, without which it is `shorter`.
std::optional<Ints> ExtraUnitAxes(const Dims& longer, const Dims& shorter) {
  Ints axes;
  size_t matched = 0;
  for (int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched]) {
      ++matched;
    } else if (longer[axis] == 1) {
      axes.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(axes) : std::nullopt;
}

// Appends the one node, or none, that reshapes `from` to `to`.
bool AppendReshape(const Dims& from, const Dims& to, const Dims& non_zero, Steps& steps) {
  const auto append = [&](std::string_view op, const std::optional<Ints>& argument) {
    if (argument) steps.push_back({op, *argument});
    return argument.has_value();
  };
  if (from == to || append("Squeeze", ExtraUnitAxes(from, to)) ||
      append("Unsqueeze", ExtraUnitAxes(to, from)) ||
      append("Reshape", ConstantTarget(from, to, non_zero))) {
    return true;
  }
  for (int64_t axis = 1; to.size() == 2 && axis < std::ssize(from); ++axis) {
    const auto cut = from.begin() + axis;
    if (to == Dims{Product({from.begin(), cut}), Product({cut, from.end()})}) {
      return append("Flatten", Ints{axis});
    }
  }
  return false;
}

// The permutation that takes `from` to `to` and orders the axes that are not 1 as `model` does.
std::optional<Ints> WithUnitAxesPlaced(const Ints& model, const Dims& from, const Dims& to) {
  if (from.size() != to.size()) return std::nullopt;
  Ints axes = model;
  auto unit = std::stable_partition(axes.begin(), axes.end(), [&](auto a) { return from[a] != 1; });
  const auto first_unit = unit;
  auto other = axes.begin();
  Ints permutation;
  for (const Dim& size : to) {
    if (size == 1 ? unit == axes.end() : other == first_unit) return std::nullopt;
    permutation.push_back(size == 1 ? *unit++ : *other++);
  }
  return Permuted(from, permutation) == to ? std::optional(permutation) : std::nullopt;
}

}  // namespace

OpNames ReshapingOps() { return {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}; }

bool IsReshaping(const Node& node) {
  return node.IsOneOf({"Reshape", "Flatten", "Squeeze", "Unsqueeze"});
}

bool IsRearranging(const Node& node) { return node.Is("Transpose") || IsReshaping(node); }

Dims WithUnknownsNamed(Dims shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // No file's names hold a null character.
    if (!shape[axis].IsKnown()) shape[axis] = Dim::Symbol('\0' + std::to_string(axis));
  }
  return shape;
}

Dim ExactQuotient(const Dim& whole, const Dim& part) {
  const Dim quotient = FloorDiv(whole, part);
  return quotient * part == whole ? quotient : Dim();
}

Dims Permuted(const Dims& sizes, const Ints& permutation) {
  Dims permuted;
  for (const int64_t axis : permutation) permuted.push_back(sizes[axis]);
  return permuted;
}

Ints Inverted(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

Dims SizesBesideWildcard(const Node& reshape, const Dims& result) {
  const std::optional<Dims>& target = reshape.input(1)->type().elements;
  if (!target || target->size() != result.size()) return {};
  const auto wildcard = std::find(target->begin(), target->end(), -1);
  if (wildcard == target->end()) return {};
  Dims sizes = result;
  sizes.erase(sizes.begin() + (wildcard - target->begin()));
  return sizes;
}

std::optional<Ints> ConstantTarget(const Dims& from, const Dims& to, const Dims& non_zero) {
  Ints target;
  bool may_be_empty = false;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const Dim& size = to[axis];
    if (size.IsNumber() && size.number() > 0) {
      target.push_back(size.number());
    } else if (axis < from.size() && from[axis] == size) {
      target.push_back(0);
      may_be_empty = may_be_empty || !CannotBeZero(size, non_zero);
    } else {
      target.push_back(-1);
    }
  }
  const auto wildcards = std::count(target.begin(), target.end(), -1);
  return wildcards > (may_be_empty ? 0 : 1) ? std::nullopt : std::optional(target);
}

int64_t CountTransposes(const Steps& steps) {
  return std::count_if(steps.begin(), steps.end(),
                       [](const Step& step) { return step.op == "Transpose"; });
}

Value* EmitSteps(Rewriter& rewriter, Value* x, const Steps& steps) {
  for (const auto& [op, argument] : steps) {
    if (op == "Transpose") {
      x = rewriter.Emit(op, {x}, {{"perm", argument}});
    } else if (op == "Flatten") {
      x = rewriter.Emit(op, {x}, {{"axis", argument[0]}});
    } else {
      x = rewriter.Emit(op, {x, rewriter.IntList(argument)});
    }
  }
  return x;
}

Rearrangement::Rearrangement(const Dims& shape) : from_(WithUnknownsNamed(shape)), to_(from_) {
  for (const Dim& size : from_) {
    if (size != 1) factors_.push_back({size, std::ssize(factors_)});
  }
}

bool Rearrangement::Transpose(const Ints& permutation) {
  const std::optional<Ints> counts = CutAtAxes();
  if (!counts) return false;
  Ints starts(counts->size() + 1);
  std::partial_sum(counts->begin(), counts->end(), starts.begin() + 1);
  std::vector<Factor> moved;
  for (const int64_t axis : permutation) {
    moved.insert(moved.end(), factors_.begin() + starts[axis], factors_.begin() + starts[axis + 1]);
  }
  factors_ = std::move(moved);
  to_ = Permuted(to_, permutation);
  return true;
}

bool Rearrangement::Append(const Node& rearranging) {
  const Type& result = rearranging.output()->type();
  if (!result.HasRank()) return false;
  if (rearranging.Is("Transpose")) {
    return result.rank() == std::ssize(to_) &&
           Transpose(TransposePermutation(rearranging, result.rank()));
  }
  Dims shape = *result.shape;
  if (!AllKnown(shape)) {
    const Type operand = Type::OfTensor(result.dtype, to_);
    std::vector<Operand> operands = {{&operand}};
    if (const Value* list = rearranging.input(1)) {
      operands.push_back({&list->type(), list->constant()});
    }
    try {
      shape = *Intersect(result, InferResults(rearranging, operands)[0]).shape;
    } catch (const Error&) {
      // The node fails if it runs, and is left to do so.
      return false;
    }
  }
  if (rearranging.Is("Reshape")) {
    for (const Dim& size : SizesBesideWildcard(rearranging, shape)) non_zero_.push_back(size);
  }
  to_ = std::move(shape);
  return true;
}

Rearrangement Rearrangement::Inverse() const {
  Rearrangement inverse = *this;
  std::swap(inverse.from_, inverse.to_);
  for (int64_t place = 0; place < std::ssize(factors_); ++place) {
    inverse.factors_[factors_[place].source_place] = {factors_[place].size, place};
  }
  return inverse;
}

void Rearrangement::JoinNeighbours() {
  for (size_t i = factors_.size(); i-- > 1;) {
    const int64_t place = factors_[i].source_place;
    if (place != factors_[i - 1].source_place + 1) continue;
    factors_[i - 1].size = factors_[i - 1].size * factors_[i].size;
    factors_.erase(factors_.begin() + static_cast<int64_t>(i));
    for (Factor& factor : factors_) factor.source_place -= factor.source_place > place ? 1 : 0;
  }
}

std::optional<Ints> Rearrangement::CutAtAxes() {
  JoinNeighbours();
  // Elements that are still in order can be cut anywhere, even where the sizes do not show it.
  if (factors_.size() <= 1 && AllKnown(to_)) factors_ = Rearrangement(to_).factors_;
  Ints counts;
  int64_t next = 0;
  for (Dim wanted : to_) {
    const int64_t first = next;
    for (; wanted != 1; ++next) {
      if (next == std::ssize(factors_)) return std::nullopt;
      const auto [size, place] = factors_[next];
      if (const Dim left = size == wanted ? 1 : ExactQuotient(wanted, size); left.IsKnown()) {
        wanted = left;
        continue;
      }
      const Dim rest = ExactQuotient(size, wanted);
      if (!rest.IsKnown()) return std::nullopt;
      for (Factor& factor : factors_) factor.source_place += factor.source_place > place ? 1 : 0;
      factors_[next].size = std::exchange(wanted, 1);
      factors_.insert(factors_.begin() + next + 1, {rest, place + 1});
    }
    counts.push_back(next - first);
  }
  return next == std::ssize(factors_) ? std::optional(counts) : std::nullopt;
}

std::optional<Ints> Rearrangement::FinalPermutation() const {
  Rearrangement cut = *this;
  const std::optional<Ints> counts = cut.CutAtAxes();
  if (!counts || std::any_of(counts->begin(), counts->end(), [](auto n) { return n > 1; })) {
    return std::nullopt;
  }
  // Axes of size 1 stay where they are, and the others trade places.
  Ints permutation = FirstAxes(std::ssize(to_));
  Ints moving = permutation;
  std::erase_if(moving, [&](int64_t axis) { return (*counts)[axis] == 0; });
  for (size_t i = 0; i < moving.size(); ++i) {
    permutation[moving[i]] = moving[cut.factors_[i].source_place];
  }
  return permutation;
}

std::optional<Steps> Rearrangement::PlanAround(const Dims& transposed,
                                               const Ints& permutation) const {
  Steps steps;
  if (!AppendReshape(from_, transposed, non_zero_, steps)) return std::nullopt;
  steps.push_back({"Transpose", permutation});
  if (!AppendReshape(Permuted(transposed, permutation), to_, non_zero_, steps)) return std::nullopt;
  return steps;
}

std::optional<Steps> Rearrangement::Plan() const {
  Rearrangement joined = *this;
  joined.JoinNeighbours();
  if (joined.factors_.size() <= 1) {
    Steps steps;
    return AppendReshape(from_, to_, non_zero_, steps) ? std::optional(steps) : std::nullopt;
  }
  std::optional<Steps> best;
  const auto consider = [&](const Dims& transposed, const Ints& permutation) {
    std::optional<Steps> steps = PlanAround(transposed, permutation);
    if (steps && (!best || steps->size() < best->size())) best = std::move(steps);
  };
  if (const std::optional<Ints> undoing = Inverse().FinalPermutation()) {
    const Ints first = Inverted(*undoing);
    consider(from_, WithUnitAxesPlaced(first, from_, to_).value_or(first));
  }
  if (const std::optional<Ints> last = FinalPermutation()) {
    consider(Permuted(to_, Inverted(*last)), *last);
  }
  if (best) return best;
  Dims sizes(joined.factors_.size());
  Ints permutation;
  for (const auto& [size, place] : joined.factors_) {
    sizes[place] = size;
    permutation.push_back(place);
  }
  return PlanAround(sizes, permutation);
}

std::optional<Rearrangement> RearrangementOf(const Value& value) {
  const Type& type = value.type();
  if (!type.IsTensor() || !type.HasRank() || !IsComputable(type.dtype)) return std::nullopt;
  return Rearrangement(*type.shape);
}

Value* Folded(Rewriter& rewriter, const Evaluator& evaluator, Value* value) {
  const Node* node = value->producer();
  if (!node) return value;
  std::vector<Datum> operands;
  for (const Value* operand : node->inputs()) {
    if (!operand || !operand->constant()) return value;
    operands.emplace_back(*operand->constant());
  }
  return rewriter.Constant(evaluator.Run(*node, operands)[0].tensor(), node->input(0)->name());
}

}  // namespace tenon::movement
