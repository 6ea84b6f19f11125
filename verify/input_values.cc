#include "verify/input_values.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <vector>

#include "verify/dice.h"

namespace tenon {
namespace {

using Kind = InputRole::Kind;

constexpr double kUsualSampleRate = 16000;

using Elements = std::vector<double>;

// Each row is ones, then zeros, as padding makes it; it has both if there is room.
void FillMask(const Ints& shape, Dice& dice, Elements& elements) {
  const auto axis = std::find_if(shape.rbegin(), shape.rend(), [](int64_t n) { return n > 1; });
  const int64_t width = axis == shape.rend() ? 1 : *axis;
  for (size_t row = 0; row < elements.size(); row += width) {
    const double ones = dice.Between((width + 1) / 2, std::max<int64_t>(1, width - 1));
    std::fill_n(&elements[row], static_cast<size_t>(ones), 1);
  }
}

void FillIndices(const InputRecipe& recipe, Dice& dice, Elements& elements) {
  const int64_t lowest = recipe.role.lowest;
  // Whole numbers up to here are exact in every float type but bfloat16.
  auto highest =
      static_cast<int64_t>(IsFloat(recipe.dtype) ? 2048 : std::min(Highest(recipe.dtype), 1e9));
  for (const InputRole::Limit& limit : recipe.role.limits) {
    const Dim end = Bound(limit.end, recipe.sizes);
    highest = std::min(
        highest, end.IsNumber() ? (end.number() - 1 - limit.shift) / limit.scale : lowest + 1);
  }
  if (recipe.caution == Caution::kPositive) highest = lowest + (highest - lowest) / 2;
  if (recipe.caution == Caution::kZeros) highest = lowest;
  for (double& element : elements) element = dice.Between(lowest, std::max(lowest, highest));
}

// Near the default and of its sign, since it may be a weight or a variance.
void FillNearDefault(const InputRecipe& recipe, Dice& dice, Elements& elements) {
  elements = recipe.port.default_value.ToDoubles();
  for (double& element : elements) {
    if (IsFloat(recipe.dtype)) {
      const double change = 0.1 + 0.2 * dice.Uniform();
      element = element == 0 ? change : element * (dice.Uniform() < 0.5 ? 1 - change : 1 + change);
    } else if (recipe.caution == Caution::kNone && element < Highest(recipe.dtype)) {
      ++element;
    }
  }
}

bool IsSampleRate(llvm::StringRef name) {
  return name.equals_insensitive("sr") || name.ends_with_insensitive("rate");
}

void FillIntegers(const InputRecipe& recipe, Dice& dice, Elements& elements) {
  const Ints& landmarks = recipe.role.landmarks;
  const bool is_scalar = elements.size() == 1;
  for (double& element : elements) {
    if (is_scalar && recipe.role.kind == Kind::kData && !landmarks.empty() &&
        (recipe.set < landmarks.size() || recipe.caution == Caution::kPositive)) {
      // One set for each, then sets that match none.
      element = static_cast<double>(landmarks[recipe.set % landmarks.size()]);
    } else if (recipe.caution != Caution::kNone) {
      element = recipe.caution == Caution::kPositive;
    } else if (is_scalar && IsSampleRate(recipe.port.name)) {
      element = kUsualSampleRate;
    } else if (is_scalar || recipe.role.kind == Kind::kCount) {
      element = static_cast<double>(3 + recipe.set % 2);
    } else if (ByteWidth(recipe.dtype) == 1) {
      element = dice.Between(0, 255) + Lowest(recipe.dtype);
    } else {
      element = dice.Between(recipe.set % 2 == 1 && IsSigned(recipe.dtype) ? -9 : 0, 9);
    }
  }
}

void FillFloats(const InputRecipe& recipe, Dice& dice, Elements& elements) {
  // The wider set reaches the flat parts of Clip and its kin.
  const double deviation = recipe.set % 2 == 0 ? 1 : 3;
  const bool is_free =
      recipe.caution == Caution::kNone && !recipe.role.IsSetting(std::ssize(elements));
  for (double& element : elements) {
    element = is_free ? deviation * dice.Bell() : 0.05 + 0.9 * dice.Uniform();
  }
}

}  // namespace

Tensor MakeInput(const InputRecipe& recipe) {
  Dice dice(recipe.input * 1000 + recipe.set);
  Elements elements(ElementCount(recipe.shape));
  const Kind kind = recipe.role.kind;
  const Tensor& fallback = recipe.port.default_value;
  const bool has_default = fallback.defined() && fallback.shape() == recipe.shape;
  if (elements.empty()) return Tensor::Zeros(recipe.dtype, recipe.shape);

  if (elements.size() == 1 && (recipe.dtype == DType::kBool || kind == Kind::kMask)) {
    const bool is_switch = recipe.shape.size() < 2;
    elements[0] = has_default ? fallback.DoubleAt(0) == 0 : recipe.truth || !is_switch;
  } else if (recipe.dtype == DType::kBool || kind == Kind::kMask) {
    FillMask(recipe.shape, dice, elements);
  } else if (has_default && (kind != Kind::kIndex || recipe.caution != Caution::kNone)) {
    FillNearDefault(recipe, dice, elements);
  } else if (kind == Kind::kIndex) {
    FillIndices(recipe, dice, elements);
  } else if (kind == Kind::kOne || kind == Kind::kNewShape) {
    std::fill(elements.begin(), elements.end(), 1);
    if (kind == Kind::kNewShape) (recipe.set % 2 == 0 ? elements.back() : elements.front()) = -1;
  } else if (IsInteger(recipe.dtype) || kind == Kind::kCount) {
    FillIntegers(recipe, dice, elements);
  } else {
    FillFloats(recipe, dice, elements);
  }
  return Tensor::FromDoubles(recipe.dtype, recipe.shape, elements);
}

}  // namespace tenon
