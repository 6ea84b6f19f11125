#include "ops/transformer/attention.h"

#include <algorithm>
#include <utility>

#include "support/make_error.h"

namespace tenon {
namespace {

constexpr int64_t kLargest = HeadLayout::kLargest;

std::string AttributeName(size_t operand, const char* suffix) {
  return Format("{}_{}", "qkv"[operand], suffix);
}

const std::string& AxisLetters(const Node& node, std::string_view attribute) {
  const std::string& axes = node.String(attribute);
  std::string sorted = axes;
  std::sort(sorted.begin(), sorted.end());
  if (sorted != "bdhs" && sorted != "bds" && sorted != "dhs" && sorted != "ds") {
    throw InvalidArgument("'{}' cannot be '{}'", attribute, axes)
        .WithHint("It has s, d and perhaps b and h, each once.");
  }
  return axes;
}

}  // namespace

HeadLayout LayoutOfOperand(const Node& attention, size_t operand) {
  HeadLayout layout = {AxisLetters(attention, AttributeName(operand, "axes"))};
  layout.repeats = attention.IntOr(AttributeName(operand, "repeats"), 1);
  if (layout.repeats < 1 || layout.repeats > kLargest) {
    throw InvalidArgument("'{}' cannot be {}", AttributeName(operand, "repeats"), layout.repeats);
  }
  const Ints cut = attention.IntsOr(AttributeName(operand, "columns"), {});
  if (cut.empty()) return layout;
  const auto in_range = [](int64_t number) { return number >= 0 && number <= kLargest; };
  if (cut.size() != 4 || !std::all_of(cut.begin(), cut.end(), in_range) || cut[1] * cut[2] == 0 ||
      cut[1] * cut[2] > kLargest || layout.axes.back() != 'd' ||
      (cut[2] > 1 && layout.axes.find('h') != std::string::npos)) {
    throw InvalidArgument("'{}' cannot be {} for the axes '{}'", AttributeName(operand, "columns"),
                          ToString(ToDims(cut)), layout.axes)
        .WithHint("It is the first column, a head's depth, the number of heads and their step.");
  }
  layout.columns = {cut[0], cut[1], cut[2], cut[3]};
  return layout;
}

Attributes WithLayout(Attributes attributes, size_t operand, const HeadLayout& layout) {
  const auto& [first, depth, heads, step] = layout.columns;
  attributes.Set(AttributeName(operand, "axes"), layout.axes);
  attributes.Erase(AttributeName(operand, "columns"));
  attributes.Erase(AttributeName(operand, "repeats"));
  if (depth > 0) attributes.Set(AttributeName(operand, "columns"), Ints{first, depth, heads, step});
  if (layout.repeats > 1) attributes.Set(AttributeName(operand, "repeats"), layout.repeats);
  return attributes;
}

Dims HeadShape(const HeadLayout& layout, const Type& operand) {
  const auto& [first, depth, heads, step] = layout.columns;
  if ((operand.HasRank() && operand.rank() != std::ssize(layout.axes)) ||
      (depth > 0 && ProvablyLess(operand.dim(-1), first + (heads - 1) * step + depth))) {
    throw InvalidArgument("a {} does not hold the heads that its layout '{}' describes",
                          ToString(operand), layout.axes);
  }
  Dims shape(kHeadAxes.size(), 1);
  for (int64_t axis = 0; axis < std::ssize(layout.axes); ++axis) {
    shape[kHeadAxes.find(layout.axes[axis])] = operand.dim(axis);
  }
  shape[1] = shape[1] * (heads * layout.repeats);
  if (depth > 0) shape[3] = depth;
  return shape;
}

const std::string& ResultAxes(const Node& attention) {
  const std::string& axes = AxisLetters(attention, "y_axes");
  if (axes.back() != 'd') throw InvalidArgument("'y_axes' is '{}', but must end in d", axes);
  return axes;
}

std::vector<ScoreStep> ScoreSteps(const Node& attention) {
  static constexpr std::pair<std::string_view, size_t> kOperandCounts[] = {
      {"Add", 1}, {"Sub", 1},  {"Mul", 1},  {"Div", 1}, {"Max", 1},
      {"Min", 1}, {"Tanh", 0}, {"Keep", 2}, {"Drop", 2}};
  std::vector<ScoreStep> steps;
  size_t next = kFirstStepOperand;
  if (const Attribute* names = attention.FindAttr("steps")) {
    for (const std::string& name : names->AsStrings()) {
      const auto* known = std::find_if(std::begin(kOperandCounts), std::end(kOperandCounts),
                                       [&](const auto& entry) { return entry.first == name; });
      if (known == std::end(kOperandCounts)) throw InvalidArgument("'{}' is not a step", name);
      steps.push_back({name, next, known->second});
      next += known->second;
    }
  }
  if (next != attention.inputs().size()) {
    throw InvalidArgument("its steps need {} operands in all, not {}", next,
                          attention.inputs().size());
  }
  return steps;
}

}  // namespace tenon
