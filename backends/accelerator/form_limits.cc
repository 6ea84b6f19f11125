#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "backends/accelerator/limits.h"
#include "backends/accelerator/measures.h"
#include "ops/math/einsum_equation.h"
#include "ops/nn/window.h"
#include "ops/op_def.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::accelerator {
namespace {

template <typename Range, typename Spell>
std::string AnyOf(const Range& choices, Spell spell) {
  std::vector<std::string> words;
  for (const auto& choice : choices) words.emplace_back(spell(choice));
  const std::string last = words.back();
  words.pop_back();
  return words.empty() ? last : Join(words) + " or " + last;
}

std::string AnyOf(const std::vector<double>& numbers) {
  return AnyOf(numbers, [](double number) { return Format("{:g}", number); });
}

// Attributes and most constants are float32, and a profile's numbers are not.
bool IsAmong(double number, const std::vector<double>& numbers) {
  return std::ranges::any_of(numbers, [&](double choice) {
    return choice == number || static_cast<float>(choice) == number;
  });
}

// "at most 9", "2 to 3".
std::string AllowedRange(const Limit& limit) {
  const auto [low, high, excludes_high] = limit.bounds;
  if (!limit.numbers.empty()) return AnyOf(limit.numbers);
  if (low == high) return Format("{:.0f}", low);
  if (std::isinf(low)) return Format("at most {:.0f}", high);
  return std::isinf(high) ? Format("at least {:.0f}", low) : Format("{:.0f} to {:.0f}", low, high);
}

std::string Allowed(const Limit& limit) {
  if (limit.multiple_of == 1) return AllowedRange(limit);
  const std::string multiple = Format("a multiple of {}", limit.multiple_of);
  const bool is_bounded = !limit.numbers.empty() || !limit.bounds.Holds(Bounds());
  return is_bounded ? Format("{}, and {}", multiple, AllowedRange(limit)) : multiple;
}

// The equation with its labels numbered in order of appearance; empty if it does not suit `ranks`.
std::vector<Ints> Canonical(const std::string& text, const Ints& ranks) {
  std::optional<math::EinsumEquation> equation;
  try {
    equation = math::EinsumEquation::Parse(text, ranks);
  } catch (const Error&) {
    return {};
  }
  if (!equation) return {};
  std::vector<Ints> terms;
  for (size_t operand = 0; operand < ranks.size(); ++operand)
    terms.push_back(equation->input(operand));
  terms.push_back(equation->output());
  std::map<int64_t, int64_t> numbers;
  for (Ints& term : terms) {
    for (int64_t& label : term) label = numbers.try_emplace(label, numbers.size()).first->second;
  }
  return terms;
}

class FormJudge {
 public:
  FormJudge(const Limit& limit, const Node& node)
      : limit_(limit), node_(node), index_(limit.operand.value_or(0)), x_(node.input(index_)) {}

  // A certain breach outranks a doubt.
  std::optional<Breach> Run() && {
    if (limit_.aspect <= Aspect::kDepth) {
      WholeNumbers();
    } else if (limit_.aspect == Aspect::kAttribute) {
      AttributeChoices();
    } else if (limit_.aspect == Aspect::kResultType) {
      ElementType(*node_.output(), "its result's type");
    } else if (limit_.aspect == Aspect::kReturned) {
      Returned();
    } else if (x_) {
      OfOperand();
    }
    return std::move(breach_);
  }

 private:
  void Break(std::string reason) {
    if (!breach_ || !breach_->certain)
      breach_ = {limit_.aspect, &limit_, x_, true, std::move(reason)};
  }

  // `open` is the size that would settle it.
  void Doubt(std::string reason, const Dim& open = {}) {
    if (!breach_)
      breach_ = {limit_.aspect, &limit_, x_, false, std::move(reason), {}, open.Symbols()};
  }

  void RequireEqual(const Dim& a, const Dim& b, const std::string& rule) {
    if (a == b) return;
    if (ProvablyDifferent(a, b)) return Break(rule);
    Doubt(rule + ", which is not known", a - b);
  }

  void WholeNumbers() {
    const std::string_view name = NameOfMeasure(limit_.aspect);
    for (const Dim& size : Measure(limit_, node_)) {
      const auto low = static_cast<double>(size.LowerBound());
      const auto high = static_cast<double>(size.UpperBound());
      const bool only_bounds = limit_.numbers.empty() && limit_.multiple_of == 1;
      if (size.IsNumber() ? Allows(limit_, size.number())
                          : only_bounds && limit_.bounds.Holds({low, high}))
        continue;
      std::string reason = Format("its {} is {}, and must be {}", name,
                                  size.IsKnown() ? ToString(size) : "not known", Allowed(limit_));
      if (size.IsNumber() || low > limit_.bounds.high) {
        Break(std::move(reason));
      } else {
        Doubt(std::move(reason), size);
      }
    }
    if (limit_.aspect == Aspect::kSpatialRank && node_.Is("Resize")) KeepsBatchAndChannels();
  }

  void KeepsBatchAndChannels() {
    for (int64_t axis = 0; axis < std::min<int64_t>(x_->rank(), 2); ++axis) {
      RequireEqual(x_->dim(axis), node_.output()->dim(axis),
                   "it must keep the sizes of the batch and the channels");
    }
  }

  void AttributeChoices() {
    const Attribute* attribute = node_.FindAttr(limit_.attribute);
    if (!attribute) return;
    const auto number = [&](auto x) { return IsAmong(static_cast<double>(x), limit_.numbers); };
    const auto string = [&](const std::string& text) {
      return std::ranges::find(limit_.choices, Attribute(text)) != limit_.choices.end();
    };
    using Kind = Attribute::Kind;
    const Kind kind = attribute->kind();
    if ((kind == Kind::kInt && number(attribute->AsInt())) ||
        (kind == Kind::kFloat && number(attribute->AsFloat())) ||
        (kind == Kind::kString && string(attribute->AsString())) ||
        (kind == Kind::kInts && std::ranges::all_of(attribute->AsInts(), number)) ||
        (kind == Kind::kFloats && std::ranges::all_of(attribute->AsFloats(), number)) ||
        (kind == Kind::kStrings && std::ranges::all_of(attribute->AsStrings(), string))) {
      return;
    }
    const auto spell = [](const Attribute& choice) { return ToString(choice); };
    Break(Format("its {} is {}, and must be {}", limit_.attribute, ToString(*attribute),
                 limit_.choices.empty() ? AnyOf(limit_.numbers) : AnyOf(limit_.choices, spell)));
  }

  void OfOperand() {
    switch (limit_.aspect) {
      case Aspect::kType:
        return ElementType(*x_, "its type");
      case Aspect::kEquation:
        return Equation();
      case Aspect::kPlainEquation:
        return PlainEquation();
      case Aspect::kFixedShape:
        return FixedShape();
      case Aspect::kEvenSize:
        return EvenSize();
      case Aspect::kExplicitAxes:
        return ExplicitAxes();
      case Aspect::kAbsent:
        return Break(Format("its operand {} must be left out", index_));
      case Aspect::kConstant:
        return Constant();
      case Aspect::kFromShapes:
        return FromShapes();
      case Aspect::kWindowsInData:
        return WindowsInData();
      case Aspect::kUniformDilation:
        return UniformDilation();
      case Aspect::kCountsPadding:
        return CountsPadding();
      case Aspect::kLastAxis:
        return LastAxis();
      case Aspect::kPadsLastTwoAxes:
        return PadsLastTwoAxes();
      case Aspect::kFullSequences:
        return FullSequences();
      default:
        return IndexShape();
    }
  }

  void ElementType(const Value& value, std::string_view what) {
    if (std::ranges::find(limit_.types, value.dtype()) != limit_.types.end()) return;
    const std::string allowed = AnyOf(limit_.types, [](DType dtype) { return ToString(dtype); });
    if (value.dtype() == DType::kUnknown)
      return Doubt(Format("{} is not known, and must be {}", what, allowed));
    Break(Format("{} is {}, and must be {}", what, ToString(value.dtype()), allowed));
  }

  void Equation() {
    Ints ranks;
    for (const Value* input : node_.inputs()) ranks.push_back(input->rank());
    const std::string& text = node_.String("equation");
    const std::vector<Ints> own = Canonical(text, ranks);
    for (const Attribute& choice : limit_.choices) {
      if (!own.empty() && Canonical(choice.AsString(), ranks) == own) return;
    }
    Break(Format("its equation '{}' is none of the {} that are allowed", text,
                 limit_.choices.size()));
  }

  void PlainEquation() {
    const llvm::StringRef text = node_.String("equation");
    if (llvm::any_of(text, llvm::isUpper))
      return Break(Format("its equation '{}' must have no capitals", text.str()));
    Ints lengths;
    size_t operand = 0;
    for (const llvm::StringRef term : llvm::split(text.split("->").first, ',')) {
      const int64_t rank = node_.input(operand++)->rank();
      if (!term.contains("...")) continue;
      if (rank < 0) return Doubt("the lengths of its ellipses are not known");
      lengths.push_back(rank - llvm::count_if(term, llvm::isAlpha));
    }
    if (!llvm::all_equal(lengths)) Break("its ellipses must stand for equally many axes");
  }

  void FixedShape() {
    if (!x_->type().FixedShape()) Break(Format("the sizes of '{}' must be fixed", x_->name()));
  }

  void EvenSize() {
    const Dim size = x_->type().ElementCount();
    if (size.IsNumber() && size.number() % 2 != 0)
      Break(
          Format("'{}' has {} elements, and must have an even number", x_->name(), size.number()));
  }

  void ExplicitAxes() {
    if (!node_.input(3) && (x_->rank() < 0 || node_.input(1)->dim(0) != x_->rank()))
      Break("it must list its axes, or have bounds for all");
  }

  void Constant() {
    const Tensor* constant = x_->constant();
    const std::string rule = Format("its operand {} must be a constant{}", index_,
                                    limit_.numbers.empty() ? "" : " " + AnyOf(limit_.numbers));
    if (!constant) return Break(rule);
    if (limit_.numbers.empty()) return;
    if (!IsComputable(constant->dtype())) {
      const bool zero = std::all_of(constant->bytes(), constant->bytes() + constant->byte_size(),
                                    [](std::byte byte) { return byte == std::byte{0}; });
      return zero && IsAmong(0, limit_.numbers) ? void() : Break(rule);
    }
    for (const double element : constant->ToDoubles()) {
      if (!IsAmong(element, limit_.numbers)) return Break(Format("{}, not {:g}", rule, element));
    }
  }

  // Shape arithmetic is short, so a long search is given up.
  void FromShapes() {
    constexpr size_t kMaxValues = 256;
    llvm::SetVector<const Value*> values;
    values.insert(x_);
    for (size_t next = 0; next < values.size(); ++next) {
      const Node* source = values[next]->producer();
      if (values[next]->constant() || (source && source->IsOneOf({"Shape", "Size"}))) continue;
      if (!source || !source->bodies().empty() || Has(*source, Trait::kRandom) || next > kMaxValues)
        return Break(Format("its operand {} must follow from constants and shapes", index_));
      for (const Value* operand : source->inputs()) {
        if (operand) values.insert(operand);
      }
    }
  }

  void Returned() {
    for (const Use& use : node_.output()->uses()) {
      if (!use.user().IsReturn() || use.user().graph().parent())
        return Break("its result must be an output of the model, and no more");
    }
  }

  // ONNX leaves such a window out. There can be one only if a step is longer than the part of the
  // last whole window that lies in the data.
  void WindowsInData() {
    if (node_.IntOr("ceil_mode", 0) == 0) return;
    const Ints& kernel = node_.Attr("kernel_shape").AsInts();
    const size_t rank = kernel.size();
    const Ints strides = node_.IntsOr("strides", Ints(rank, 1));
    const Ints dilations = node_.IntsOr("dilations", Ints(rank, 1));
    const Ints pads = node_.IntsOr("pads", Ints(2 * rank));
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t overhang = pads[rank + axis] - ((kernel[axis] - 1) * dilations[axis] + 1);
      if (strides[axis] + overhang <= 0) continue;
      const auto at = static_cast<int64_t>(axis) + 2;
      const Dim steps =
          FloorDiv(x_->dim(at) + (pads[axis] + overhang + strides[axis] - 1), strides[axis]);
      if (node_.output()->dim(at) != steps + 1)
        Break("with ceil_mode, its last window must start within the data");
    }
  }

  void UniformDilation() {
    const Ints dilations = node_.IntsOr("dilations", {});
    if (std::ranges::adjacent_find(dilations, std::not_equal_to()) != dilations.end())
      Break(Format("its dilations are {}, and must all be the same", ToString(dilations)));
  }

  // Without padding there is nothing to leave out of the count.
  void CountsPadding() {
    if (node_.Int("count_include_pad") != 0) return;
    const Dims unknown(node_.Attr("kernel_shape").AsInts().size() + 2);
    const Window window = PoolWindow(node_, x_->type().shape.value_or(unknown));
    for (const Dims& pads : {window.pads_begin, window.pads_end}) {
      for (const Dim& pad : pads)
        RequireEqual(pad, 0, "it must count its padding in the average, or have none");
    }
  }

  void LastAxis() {
    const int64_t axis = node_.IntOr("axis", -1);
    if (axis == -1 || axis == x_->rank() - 1) return;
    const std::string reason = Format("its axis is {}, and must be the last", axis);
    axis >= 0 && x_->rank() < 0 ? Doubt(reason) : Break(reason);
  }

  void PadsLastTwoAxes() {
    const std::string rule = "it may pad only the last two axes";
    const int64_t rank = x_->rank();
    const std::optional<Dims> pads = KnownElements(*node_.input(1));
    const std::optional<Dims> axes = node_.input(3) ? KnownElements(*node_.input(3)) : Dims();
    if (rank < 0 || !pads || !axes || !ToNumbers(*axes))
      return Doubt(rule + ", and its pads are not known");
    const auto count = std::ssize(*pads) / 2;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t axis = i < std::ssize(*axes) ? (*axes)[i].number() : i;
      if ((axis < 0 ? axis + rank : axis) >= rank - 2) continue;
      RequireEqual((*pads)[i], 0, rule);
      RequireEqual((*pads)[count + i], 0, rule);
    }
  }

  void FullSequences() {
    const std::string rule = "its sequence_lens must be constant, and the size of the time axis";
    const Tensor* lengths = node_.input(1)->constant();
    if (!lengths) return Break(rule);
    for (const int64_t length : lengths->ToInts())
      RequireEqual(x_->dim(node_.Int("time_axis")), length, rule);
  }

  void IndexShape() {
    const Value& indices = *node_.input(1);
    const bool match = limit_.aspect == Aspect::kIndicesMatchData;
    const std::string rule = match ? "off its axis, its indices must have the sizes of its data"
                                   : "its indices must be no larger than its data";
    const int64_t rank = x_->rank();
    if (rank < 0) return Doubt(rule + ", which is not known");
    for (int64_t axis = 0; axis < rank; ++axis) {
      const Dim data = x_->dim(axis), index = indices.dim(axis);
      if (match) {
        if (axis != (node_.Int("axis") + rank) % rank) RequireEqual(index, data, rule);
      } else if (ProvablyLess(data, index)) {
        Break(rule);
      } else if (!ProvablyLessEqual(index, data)) {
        Doubt(rule + ", which is not known", index - data);
      }
    }
  }

  const Limit& limit_;
  const Node& node_;
  const size_t index_;
  // The operand that the limit is on; null if it is left out.
  const Value* const x_;
  std::optional<Breach> breach_;
};

}  // namespace

void JudgeForm(const Limit& limit, const Node& node, Judgement& judgement) {
  if (limit.aspect >= Aspect::kSymmetric && limit.aspect <= Aspect::kSameScale)
    return JudgeScales(limit, node, judgement);
  if (std::optional<Breach> breach = FormJudge(limit, node).Run())
    judgement.breaches.push_back(std::move(*breach));
}

}  // namespace tenon::accelerator
