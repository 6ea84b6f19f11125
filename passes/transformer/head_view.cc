// Whatever Reshape, Transpose, Slice and their like make of a source, each axis of it is a nest of
// strided runs along the source's axes. So one calculation covers every exporter's way of splitting
// heads, in whichever order it takes the steps.

#include "passes/transformer/head_view.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ops/op_def.h"
#include "ops/tensor/reshaping.h"
#include "ops/tensor/slicing.h"
#include "rewrite/conditions.h"

namespace tenon::transformer {
namespace {

constexpr int64_t kRepeats = -1;

// `size` places, `step` apart, along an axis of the source; or one element, repeated.
struct Run {
  int64_t axis;
  Dim size;
  Dim step;
};

// Outermost first. Empty for an axis of size 1.
using Nest = std::vector<Run>;

// Merges the run into the one before it, if it carries on where that leaves off.
void Append(Nest& nest, Run run) {
  if (run.size == 1) return;
  if (!nest.empty() && nest.back().axis == run.axis && nest.back().step == run.step * run.size) {
    run.size = run.size * nest.back().size;
    nest.pop_back();
  }
  nest.push_back(std::move(run));
}

bool Divides(const Dim& part, const Dim& whole) { return FloorDiv(whole, part) * part == whole; }

// Each step returns false if its result is not such a view, or is not known to be.
class View {
 public:
  explicit View(const Dims& source)
      : source_(source), axes_(source.size()), first_(source.size(), 0) {
    for (int64_t axis = 0; axis < std::ssize(source); ++axis) {
      Append(axes_[axis], {axis, source[axis], 1});
    }
  }

  // Follows the node that makes `result`.
  bool Follow(const Value& result) {
    const Node& node = *result.producer();
    if (!result.type().HasRank()) return false;
    const Dims& shape = *result.type().shape;
    if (Has(node, Trait::kReshapes)) return Reshape(shape);
    if (node.Is("Expand") || node.Is("Tile")) return Expand(*node.input(0), shape);
    if (node.Is("Transpose")) return Permute(TransposePermutation(node, std::ssize(axes_)));
    if (node.Is("Slice")) return Slice(node);
    if (!MovesElements(node)) return true;
    const int64_t axis = NormalizeAxis(node.Int("axis"), std::ssize(axes_));
    if (node.Is("Gather")) return Select(axis, *node.input(1), node.input(0)->dim(axis));
    Dim start = 0;
    for (size_t part = 0; part < result.index(); ++part)
      start = start + node.output(part)->dim(axis);
    return Narrow(axis, start, shape[axis]);
  }

  // Becomes the [batch, heads, sequence, depth] that `layout` reads.
  bool Read(const HeadLayout& layout) {
    std::vector<Nest> heads(kHeadAxes.size());
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      heads[kHeadAxes.find(layout.axes[axis])] = axes_[axis];
    }
    axes_ = std::move(heads);
    if (const auto& [first, depth, count, step] = layout.columns; depth > 0) {
      if (axes_[3].size() != 1) return false;
      Append(axes_[1], {axes_[3][0].axis, count, axes_[3][0].step * step});
      if (!Narrow(3, first, depth)) return false;
    }
    Append(axes_[1], {kRepeats, layout.repeats, 0});
    return true;
  }

  // After Read: the layout that reads the same from the source, if there is one.
  std::optional<HeadLayout> AsLayout() const {
    HeadLayout layout = {std::string(source_.size(), '?')};
    Nest heads = axes_[1];
    if (!heads.empty() && heads.back().axis == kRepeats) {
      if (!heads.back().size.IsNumber() || heads.back().size == 0) return std::nullopt;
      layout.repeats = heads.back().size.number();
      heads.pop_back();
      if (!heads.empty() && !heads[0].size.IsNumber()) return std::nullopt;
    }
    if (!Name(axes_[0], 'b', layout) || !Name(axes_[2], 's', layout) ||
        !((Name(axes_[3], 'd', layout) || Cut(heads, layout)) && Name(heads, 'h', layout))) {
      return std::nullopt;
    }
    // The source's other axes must have size 1, and take the letters that are left.
    std::string spare = layout.columns.heads > 1 ? "sb" : "sbh";
    std::erase_if(spare,
                  [&](char letter) { return layout.axes.find(letter) != std::string::npos; });
    for (size_t axis = 0; axis < source_.size(); ++axis) {
      if (layout.axes[axis] != '?') continue;
      if (source_[axis] != 1 || spare.empty()) return std::nullopt;
      layout.axes[axis] = spare.front();
      spare.erase(0, 1);
    }
    const bool complete = !spare.starts_with('s') && layout.axes.find('d') != std::string::npos;
    return complete ? std::optional(layout) : std::nullopt;
  }

 private:
  bool Permute(const Ints& permutation) {
    std::vector<Nest> permuted;
    for (const int64_t axis : permutation) permuted.push_back(axes_[axis]);
    axes_ = std::move(permuted);
    return true;
  }

  bool Reshape(const Dims& shape) {
    Nest runs;
    for (const Nest& nest : axes_) {
      for (const Run& run : nest) Append(runs, run);
    }
    axes_.assign(shape.size(), {});
    auto next = runs.begin();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      for (Dim wanted = shape[axis]; wanted != 1;) {
        if (next == runs.end()) return false;
        if (Divides(next->size, wanted)) {
          wanted = FloorDiv(wanted, next->size);
          Append(axes_[axis], *next++);
        } else if (Divides(wanted, next->size)) {
          next->size = FloorDiv(next->size, wanted);
          Append(axes_[axis], {next->axis, std::exchange(wanted, 1), next->step * next->size});
        } else {
          return false;
        }
      }
    }
    return next == runs.end();
  }

  bool Expand(const Value& operand, const Dims& shape) {
    axes_.insert(axes_.begin(), shape.size() - axes_.size(), Nest());
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (!axes_[axis].empty() && operand.dim(axis - std::ssize(shape)) != shape[axis])
        return false;
      if (axes_[axis].empty()) Append(axes_[axis], {kRepeats, shape[axis], 0});
    }
    return true;
  }

  bool Narrow(int64_t axis, const Dim& start, const Dim& length) {
    if (axes_[axis].size() != 1 || !start.IsNumber() || !length.IsNumber()) return false;
    Run run = std::exchange(axes_[axis], {})[0];
    if (run.axis != kRepeats) first_[run.axis] = first_[run.axis] + start * run.step;
    run.size = length;
    Append(axes_[axis], run);
    return true;
  }

  bool Slice(const Node& slice) {
    const std::optional<std::vector<AxisSlice>> cuts = ResolveSlice(slice);
    for (int64_t axis = 0; cuts && axis < std::ssize(axes_); ++axis) {
      const AxisSlice& cut = (*cuts)[axis];
      if (!cut.whole && (cut.step != 1 || !Narrow(axis, cut.start, cut.length))) return false;
    }
    return cuts.has_value();
  }

  bool Select(int64_t axis, const Value& index, const Dim& size) {
    if (!index.constant() || index.rank() != 0 || !size.IsNumber()) return false;
    int64_t place = index.constant()->IntAt(0);
    if (place < 0) place += size.number();
    if (place < 0 || place >= size.number() || !Narrow(axis, place, 1)) return false;
    axes_.erase(axes_.begin() + axis);
    return true;
  }

  // Gives `letter` to the axis of the source that `nest` is the whole of. No step changes a run of
  // unknown size, so that is whole.
  bool Name(const Nest& nest, char letter, HeadLayout& layout) const {
    if (nest.empty()) return true;
    const Run& run = nest[0];
    if (nest.size() > 1 || run.axis == kRepeats || run.step != 1 ||
        (run.size.IsKnown() && run.size != source_[run.axis])) {
      return false;
    }
    layout.axes[run.axis] = letter;
    return true;
  }

  // Takes the depth, and `heads` if they lie there too, from the source's last axis.
  bool Cut(Nest& heads, HeadLayout& layout) const {
    const int64_t last = std::ssize(source_) - 1;
    const Run& depth = axes_[3][0];
    if (axes_[3].size() > 1 || depth.axis != last || depth.step != 1) return false;
    Run across = {last, 1, 0};
    if (heads.size() == 1 && heads[0].axis == last) across = std::exchange(heads, {})[0];
    const auto cut = ToNumbers({first_[last], depth.size, across.size, across.step});
    if (!cut || !ProvablyLessEqual(source_[last], HeadLayout::kLargest) ||
        depth.size * across.size == 0) {
      return false;
    }
    layout.axes[last] = 'd';
    layout.columns = {(*cut)[0], (*cut)[1], (*cut)[2], (*cut)[3]};
    return true;
  }

  Dims source_;
  std::vector<Nest> axes_;
  // The first element's place along each axis of the source.
  Dims first_;
};

}  // namespace

bool MovesElements(const Node& node) {
  return Has(node, Trait::kReshapes) ||
         node.IsOneOf({"Transpose", "Slice", "Split", "Gather", "Expand", "Tile"});
}

Value* PeelScale(const Node& node, double& scale) {
  if (!node.Is("Mul") && !node.Is("Div")) return nullptr;
  const size_t number = node.Is("Mul") && node.input(0)->constant() ? 0 : 1;
  Value* scaled = node.input(1 - number);
  const std::optional<double> splat = SplatValue(node.input(number));
  if (!splat || !BroadcastsInto(node.input(number)->type(), scaled->type())) return nullptr;
  const double product = node.Is("Mul") ? scale * *splat : scale / *splat;
  if (!std::isnormal(static_cast<float>(product))) return nullptr;
  scale = product;
  return scaled;
}

std::optional<HeadSource> TraceHeads(const Node& attention, size_t operand) {
  constexpr size_t kFarthest = 16;
  const HeadLayout layout = LayoutOfOperand(attention, operand);
  std::vector<HeadSource> trail = {{attention.input(operand), layout, attention.Float("scale")}};
  while (trail.size() <= kFarthest && trail.back().value->producer()) {
    HeadSource next = trail.back();
    const Node& node = *next.value->producer();
    next.value = MovesElements(node)  ? node.input(0)
                 : operand == kValues ? nullptr
                                      : PeelScale(node, next.scale);
    if (!next.value || !next.value->type().IsTensor() || !next.value->type().HasRank()) break;
    trail.push_back(std::move(next));
  }

  for (; trail.size() > 1; trail.pop_back()) {
    HeadSource& source = trail.back();
    View view(*source.value->type().shape);
    const auto follow = [&](const HeadSource& step) { return view.Follow(*step.value); };
    if (!std::all_of(trail.rbegin() + 1, trail.rend(), follow) || !view.Read(layout)) continue;
    const std::optional<HeadLayout> found = view.AsLayout();
    if (!found || found->repeats > HeadLayout::kLargest) continue;
    // A product reads its left factor row by row.
    if (operand == kQueries && found->axes.back() != 'd') continue;
    source.layout = *found;
    return source;
  }
  return std::nullopt;
}

}  // namespace tenon::transformer
