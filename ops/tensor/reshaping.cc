#include "ops/tensor/reshaping.h"

#include <algorithm>
#include <set>

#include "support/make_error.h"

namespace tenon {
namespace {

// The size that `target[open]` must have for `target` to hold the elements of `input`. Common
// factors are cancelled one by one, so that zeros cancel, and copied sizes even if unknown.
Dim RemainingSize(Dims input, Dims target, const Ints& copied, size_t open) {
  target[open] = 1;
  for (const int64_t axis : copied) input[axis] = target[axis] = 1;
  for (Dim& size : target) {
    const auto same = std::find(input.begin(), input.end(), size);
    if (same != input.end()) *same = size = 1;
  }
  return FloorDiv(Product(input), Product(target));
}

// An expression such as `a - b` may come to -1, which is not a size. Makes each such one unknown,
// unless the operand's own sizes vouch for it.
void ForgetPossibleWildcards(const Dims& input, Dims& target) {
  if (Product(input) == Product(target)) return;
  for (Dim& size : target) {
    if (size.LowerBound() < 0 && std::find(input.begin(), input.end(), size) == input.end()) {
      size = Dim();
    }
  }
}

// Whether the result has the computed size `written[axis]` even on a run on which that is 0, and so
// copies the operand's. It has if the copy is then 0 too, or if there is none to make.
bool SurvivesZero(const std::optional<Dims>& input, const Dims& written, size_t axis) {
  const Dim& size = written[axis];
  if (ProvablyDifferent(size, 0)) return true;
  if (!input) return false;
  if (axis >= input->size() || ZeroImpliesZero(size, (*input)[axis])) return true;
  // If the operand is then empty, so is the result, and only the copy can make it so.
  for (size_t other = 0; other < written.size(); ++other) {
    if (other != axis && written[other].LowerBound() < 1 && written[other] != (*input)[axis]) {
      return false;
    }
  }
  return ZeroImpliesZero(size, Product(*input)) ||
         std::find(input->begin(), input->end(), size) != input->end();
}

// The one place in `target` that is unknown, if the element count settles it.
std::optional<size_t> LoneUnknown(const Dims& target) {
  std::optional<size_t> unknown;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    const Dim& size = target[axis];
    if (!size.IsKnown() && !unknown) {
      unknown = axis;
    } else if (!ProvablyDifferent(size, 0)) {
      return std::nullopt;
    }
  }
  return unknown;
}

std::optional<Ints> Ascending(std::optional<Ints> axes) {
  if (axes) std::sort(axes->begin(), axes->end());
  return axes;
}

}  // namespace

std::pair<int64_t, int64_t> ShapeAxes(const Node& shape, int64_t rank) {
  const auto clamp = [rank](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t first = clamp(shape.Int("start"));
  return {first, std::max(first, clamp(shape.IntOr("end", rank)))};
}

std::optional<Dims> ResolveReshape(const OperandView& reshape) {
  const std::optional<Dims> written = reshape.List(1, "the target shape");
  if (!written) return std::nullopt;
  const std::optional<Dims> input = reshape.Shape(0);
  const bool allow_zero = reshape.node().Int("allowzero") != 0;
  const auto refusal = [&](const char* reason) {
    return InvalidArgument("cannot reshape {} to {}: {}", input ? ToString(*input) : "[*]",
                           ToString(*written), reason);
  };

  Dims target = *written;
  Ints copied;
  std::optional<size_t> open;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    Dim& size = target[axis];
    if (size.UpperBound() < -1) throw refusal("a size is negative");
    if (size == -1) {
      if (open) throw refusal("only one size may be -1");
      open = axis;
      size = Dim();
    } else if (size == 0 && !allow_zero) {
      if (input && axis >= input->size()) throw refusal("a 0 has no size to copy");
      copied.push_back(static_cast<int64_t>(axis));
      size = input ? (*input)[axis] : Dim();
    } else if (!allow_zero && !SurvivesZero(input, *written, axis)) {
      size = Dim();
    }
  }
  if (!open) {
    ForgetPossibleWildcards(input.value_or(Dims{Dim()}), target);
    open = LoneUnknown(target);
  }
  if (!input) return target;

  const bool open_is_copied =
      open && std::count(copied.begin(), copied.end(), static_cast<int64_t>(*open)) > 0;
  if (open && !open_is_copied) {
    target[*open] = RemainingSize(*input, target, copied, *open);
    if (!target[*open].IsKnown() && ToNumbers(*input) && ToNumbers(*written)) {
      throw refusal("no size can be worked out for the -1");
    }
  }
  if (ProvablyDifferent(Product(*input), Product(target))) {
    throw refusal("the element counts differ");
  }
  return target;
}

std::optional<Ints> SqueezedAxes(const OperandView& squeeze) {
  const std::optional<Dims> shape = squeeze.Shape(0);
  if (!shape) return std::nullopt;
  const auto rank = static_cast<int64_t>(shape->size());
  if (squeeze.Has(1) && squeeze.List(1, "axes") != Dims()) {
    // As in ONNX Runtime, an axis may be named twice, and an empty list counts as none.
    const std::optional<Ints> listed = ToNumbers(squeeze.List(1, "axes").value_or(Dims(1)));
    if (!listed) return std::nullopt;
    std::set<int64_t> axes;
    for (const int64_t axis : *listed) axes.insert(NormalizeAxis(axis, rank));
    for (const int64_t axis : axes) {
      if (ProvablyDifferent((*shape)[axis], 1)) {
        throw InvalidArgument("cannot squeeze axis {} of {}", axis, ToString(*shape));
      }
    }
    return Ints(axes.begin(), axes.end());
  }
  Ints axes;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if ((*shape)[axis] == 1) {
      axes.push_back(axis);
    } else if (!ProvablyDifferent((*shape)[axis], 1)) {
      return std::nullopt;
    }
  }
  return axes;
}

std::optional<Ints> UnsqueezedAxes(const OperandView& unsqueeze) {
  const std::optional<Dims> shape = unsqueeze.Shape(0);
  const std::optional<Dims> axes = unsqueeze.List(1, "axes");
  if (!shape || !axes) return std::nullopt;
  return Ascending(unsqueeze.Axes(1, static_cast<int64_t>(shape->size() + axes->size())));
}

Ints TransposePermutation(const Node& transpose, int64_t rank) {
  const Ints axes = FirstAxes(rank);
  Ints permutation = transpose.IntsOr("perm", Ints(axes.rbegin(), axes.rend()));
  if (Ascending(permutation) != axes) {
    throw InvalidArgument("perm {} is not a permutation of {} axes", ToString(ToDims(permutation)),
                          rank);
  }
  return permutation;
}

}  // namespace tenon
