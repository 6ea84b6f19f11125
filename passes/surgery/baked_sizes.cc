// A model exported at a fixed height, width or length may have that size baked into its nodes.
// No run of the source tells what it should give at another, so nothing is repaired: a node that
// spells out a number where the size has changed is refused.
#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "ir/walk.h"
#include "ops/tensor/operand_view.h"
#include "passes/surgery/batch_layout.h"
#include "passes/surgery/steps.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::surgery {
namespace {

// Sizes that were symbolic all along only need to line up, so one prime will do for them.
constexpr int64_t kAnySize = 101;

class BakedSizes {
 public:
  explicit BakedSizes(const FreedSizes& freed) : freed_(freed) {}

  void Check(const Node& node) {
    CheckCounts(node);
    if (std::ranges::none_of(node.inputs(), [&](const Value* v) { return v && IsFreed(*v); }))
      return;
    if (Has(node, Trait::kOpaque))
      throw Unimplemented("tenon does not know how {} treats them", Describe(node));
    for (int64_t axis = 0; axis < node.input(0)->rank(); ++axis) {
      const Dim size = node.input(0)->dim(axis);
      if (IsFreed(size) && Old(size) > 1) old_sizes_.insert(Old(size));
      if (IsFreed(size) && !Follows(node, axis)) {
        throw InvalidArgument("{} is written for a size of {} on axis {}", Describe(node),
                              Old(size), axis);
      }
    }
  }

 private:
  // A sum over a freed axis must not be scaled by the old number of its terms, as a mean that is
  // spelt out or an unbiased variance does.
  void CheckCounts(const Node& node) {
    if (node.op().id.starts_with("Reduce") && IsFreed(*node.input(0))) {
      const Dim terms =
          FloorDiv(node.input(0)->type().ElementCount(), node.output()->type().ElementCount());
      if (IsFreed(terms) && Old(terms) > 2) terms_[node.output()] = Old(terms);
    }
    if (!Has(node, Trait::kElementwise) && !Has(node, Trait::kReshapes)) return;
    const auto sum =
        std::ranges::find_if(node.inputs(), [&](auto* v) { return terms_.contains(v); });
    if (sum == node.inputs().end()) return;
    const int64_t terms = terms_.at(*sum);
    terms_[node.output()] = terms;
    if (!node.Is("Mul") && !node.Is("Div")) return;
    const auto n = static_cast<double>(terms);
    for (const Value* operand : node.inputs()) {
      const double factor = SplatValue(operand).value_or(1);
      for (const double count : {n, n - 1, n / (n - 1), std::sqrt(n)}) {
        if (std::abs(std::abs(std::log(factor)) / std::log(count) - 1) < 1e-3)
          throw InvalidArgument("{} is written for a sum of {} terms", Describe(node), terms);
      }
    }
  }

  bool IsFreed(const Dim& size) const {
    return std::ranges::any_of(size.Symbols(),
                               [&](const std::string& symbol) { return freed_.contains(symbol); });
  }

  bool IsFreed(const Value& value) const {
    return std::ranges::any_of(value.type().shape.value_or(Dims()),
                               [&](const Dim& size) { return IsFreed(size); });
  }

  int64_t Old(const Dim& size) const {
    const Dim old = size.Substitute([&](const std::string& symbol) {
      return Dim(freed_.contains(symbol) ? freed_.at(symbol) : kAnySize);
    });
    return old.IsNumber() ? old.number() : kAnySize;
  }

  bool Follows(const Node& node, int64_t axis) const {
    const int64_t old = Old(node.input(0)->dim(axis));
    if (node.Is("Reshape")) return ReshapeFollows(node, axis);
    if (node.Is("Slice")) return SliceFollows(node, axis);
    if (node.Is("Resize")) return !node.output()->dim(axis).IsNumber();
    if (node.Is("Squeeze") && !node.input(1)) return old != 1;
    if (node.Is("Gather") && NormalizeAxis(node.Int("axis"), node.input(0)->rank()) == axis) {
      const Tensor* indices = node.input(1)->constant();
      return !indices || (indices->size() == 1 && indices->IntAt(0) <= 0 && old > 1);
    }
    // A window as large as the image is how exporters write a global or adaptive pool.
    if ((node.Is("AveragePool") || node.Is("MaxPool")) && axis >= 2)
      return Old(node.output()->dim(axis)) > 1;
    return true;
  }

  // Bounds that count from the end follow it. From the start, only the first few positions are
  // the same whatever the size: a later one may be its half, or its end.
  bool SliceFollows(const Node& node, int64_t axis) const {
    const OperandView view(node);
    const std::optional<Dims> starts = view.List(1, "starts");
    const std::optional<Ints> axes = view.Has(3) ? view.Axes(3, node.input(0)->rank())
                                                 : FirstAxes(std::ssize(starts.value_or(Dims())));
    if (!starts || !axes) return true;
    const size_t index = std::ranges::find(*axes, axis) - axes->begin();
    if (index == axes->size()) return true;
    const int64_t old = Old(node.input(0)->dim(axis));
    const Dim step = view.Has(4) ? view.ListOfLength(4, axes->size(), "steps")[index] : 1;
    const auto follows = [&](const Dim& bound) {
      return !bound.IsNumber() || bound.number() <= 0 ||
             bound.number() >= std::numeric_limits<int32_t>::max() || (bound == 1 && old > 3) ||
             ProvablyLess(bound, step);
    };
    return follows((*starts)[index]) && follows(view.ListOfLength(2, axes->size(), "ends")[index]);
  }

  // Lay a shape's axes along the row-major order: axis k spans [P(k), P(k + 1)], where P(k) is the
  // product of the sizes before it.
  std::vector<double> Borders(const Dims& shape) const {
    std::vector<double> borders = {1};
    for (const Dim& size : shape)
      borders.push_back(borders.back() * static_cast<double>(Old(size)));
    return borders;
  }

  // Some result axis that spanned the same stretch must grow with this one, and by as much.
  bool ReshapeFollows(const Node& node, int64_t axis) const {
    const Type& input = node.input(0)->type();
    const Type& result = node.output()->type();
    const Dims target = KnownElements(node.input(1)).value_or(Dims(1));
    if (!result.ElementCount().IsKnown() || !input.ElementCount().IsKnown()) return true;
    if (ToNumbers(target) && result.ElementCount() != input.ElementCount()) return false;
    const std::vector<double> in = Borders(*input.shape);
    const std::vector<double> out = Borders(*result.shape);
    bool grows = false;
    for (int64_t k = 0; k < result.rank(); ++k) {
      const double overlap = std::min(in[axis + 1], out[k + 1]) - std::max(in[axis], out[k]);
      // In a flattened image, a number that an axis used to have is taken for that axis.
      const auto is_factor = [&](int64_t old) { return result.dim(k).number() % old == 0; };
      if (overlap > 0 && result.dim(k).IsNumber() && std::ranges::any_of(old_sizes_, is_factor))
        return false;
      // A size of 1 spans nothing, so only a target that was computed from it shows its place.
      grows |=
          IsFreed(result.dim(k)) && (overlap > 0 || (overlap == 0 && in[axis] == in[axis + 1] &&
                                                     (target[k] != -1 || out[k] == out[k + 1])));
    }
    return grows;
  }

  const FreedSizes& freed_;
  // Of the freed axes that have been seen so far.
  std::set<int64_t> old_sizes_;
  // How many terms a value used to sum up, where that has changed.
  std::unordered_map<const Value*, int64_t> terms_;
};

}  // namespace

void ExpectNoBakedSizes(const Graph& graph, const FreedSizes& freed) {
  BakedSizes baked(freed);
  for (const Node* node : AllNodes(graph)) baked.Check(*node);
}

}  // namespace tenon::surgery
