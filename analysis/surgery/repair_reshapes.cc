// A model exported at a fixed size has that size baked into its Reshapes' targets.
//
// Lay a shape's axes along the row-major order: axis k spans [P(k), P(k + 1)], where P(k) is the
// product of the sizes before it. When an input axis grows by some factor, the result axis that
// spanned the same stretch must grow by it too. A size of 1 spans nothing, so it can sit on the
// border of several result axes; then there is a choice to make.
#include <algorithm>
#include <optional>

#include "analysis/surgery/steps.h"
#include "ops/infer.h"
#include "rewrite/conditions.h"
#include "support/errors.h"

namespace tenon::surgery {
namespace {

// P(0) to P(rank). Sizes that were already symbolic only need to line up, so one prime will do.
std::vector<double> Borders(const Dims& shape) {
  std::vector<double> borders = {1};
  for (const Dim& size : shape) {
    const Dim sample = size.Substitute([](const std::string&) { return Dim(101); });
    borders.push_back(borders.back() *
                      static_cast<double>(sample.IsNumber() ? sample.number() : 101));
  }
  return borders;
}

class Repair {
 public:
  Repair(Rewriter& rewriter, const FreedSizes& freed, const Logger& logger)
      : rewriter_(rewriter), freed_(freed), logger_(logger) {}

  void Run(const Graph& graph) {
    for (Node* node = graph.first(); node; node = node->next()) {
      for (const std::unique_ptr<Graph>& body : node->bodies()) {
        if (body->inputs().empty()) Run(*body);
      }
      const Type old_result = node->output() ? node->output()->type() : Type();
      if (std::any_of(node->inputs().begin(), node->inputs().end(),
                      [&](const Value* input) { return IsFreed(input); })) {
        if (Has(*node, Trait::kOpaque))
          throw Unimplemented("tenon does not know how {} treats them", Describe(*node));
        if (node->Is("Reshape") && IsFreed(node->input(0))) RepairReshape(*node, old_result);
      }
      InferTypes(*node);
      if (node->Is("Resize") || node->Is("Slice")) ExpectNotClamped(*node, old_result);
    }
  }

 private:
  // The old value of the first freed symbol in `size`.
  std::optional<int64_t> FreedIn(const Dim& size) const {
    for (const std::string& symbol : size.Symbols()) {
      if (freed_.contains(symbol)) return freed_.at(symbol);
    }
    return std::nullopt;
  }

  bool IsFreed(const Value* value) const {
    const Dims shape = value ? value->type().shape.value_or(Dims()) : Dims();
    return std::any_of(shape.begin(), shape.end(),
                       [&](const Dim& size) { return FreedIn(size).has_value(); });
  }

  Dim Old(const Dim& size) const {
    return size.Substitute([&](const std::string& symbol) {
      return freed_.contains(symbol) ? Dim(freed_.at(symbol)) : Dim::Symbol(symbol);
    });
  }

  // An axis that used to pass through whole must not now be cut back to its old size.
  void ExpectNotClamped(const Node& node, const Type& old_result) const {
    for (int64_t axis = 0; axis < old_result.rank(); ++axis) {
      const Dim size = node.input(0)->dim(axis);
      const Dim old = Old(size);
      if (FreedIn(size) && old.IsNumber() && old == old_result.dim(axis) &&
          node.output()->dim(axis).UpperBound() <= old.number()) {
        throw InvalidArgument("{} holds axis {} at {}", Describe(node), axis, old.number());
      }
    }
  }

  // The result axis that takes on the growth of input axis `axis`.
  size_t ChooseAxis(const Node& node, size_t axis, const Dims& old_input,
                    const Dims& old_result) const {
    const int64_t old_size = *FreedIn(node.input(0)->dim(static_cast<int64_t>(axis)));
    const std::vector<double> in = Borders(old_input);
    const std::vector<double> out = Borders(old_result);
    std::vector<size_t> candidates;
    for (size_t k = 0; k < old_result.size(); ++k) {
      const double overlap = std::min(in[axis + 1], out[k + 1]) - std::max(in[axis], out[k]);
      if (overlap > 0 ||
          (overlap == 0 && old_size == 1 && (old_input[axis] == 1 || old_result[k] == 1)))
        candidates.push_back(k);
    }
    if (candidates.empty()) throw InvalidArgument("{} drops axis {}", Describe(node), axis);

    const Dims target = KnownElements(node.input(1)).value_or(Dims(old_result.size()));
    const auto prefer = [&](const auto& test) {
      if (std::any_of(candidates.begin(), candidates.end(), test))
        std::erase_if(candidates, [&](size_t k) { return !test(k); });
    };
    prefer(
        [&](size_t k) { return FreedIn(target[k]).has_value() || (k == axis && target[k] == 0); });
    prefer([&](size_t k) { return old_result[k] == old_size; });
    prefer([&](size_t k) { return target[k] == -1; });
    prefer([&](size_t k) { return k == axis && old_result[k] == old_size; });
    if (candidates.size() == 1 || old_result[candidates[0]] == old_size) return candidates[0];
    // [sequence, 1, hidden] becomes [sequence*batch, hidden], but [sequence, batch*heads, size].
    const bool next_is_split = axis + 1 < old_input.size() && old_input[axis] == 1 &&
                               old_input[axis + 1] != old_result[candidates.back()];
    const size_t choice = next_is_split ? candidates.back() : candidates[0];
    logger_.Warn(
        Format("{} does not show where the freed size goes; axis {} of its result is assumed.",
               Describe(node), choice));
    return choice;
  }

  void RepairReshape(Node& node, const Type& old_type) {
    const Dims& input = *node.input(0)->type().shape;
    Dims old_input;
    for (const Dim& size : input) old_input.push_back(Old(size));
    // A target that depends on data has baked nothing in.
    if (!old_type.ElementCount().IsKnown() || !Product(old_input).IsKnown()) return;

    if (FollowsFreedSizes(node)) return;

    Dims shape = *old_type.shape;
    Dims divisors(shape.size(), 1);
    for (size_t axis = 0; axis < input.size(); ++axis) {
      if (!FreedIn(input[axis])) continue;
      const size_t chosen = ChooseAxis(node, axis, old_input, *old_type.shape);
      shape[chosen] = shape[chosen] * input[axis];
      divisors[chosen] = divisors[chosen] * old_input[axis];
    }
    for (size_t k = 0; k < shape.size(); ++k) shape[k] = FloorDiv(shape[k], divisors[k]);
    if (Product(shape) != Product(input)) {
      throw InvalidArgument("{} splits {} into {}", Describe(node), ToString(input),
                            ToString(*old_type.shape));
    }
    rewriter_.Rewrite(node, [&] { rewriter_.SetInput(node, 1, BuildTarget(node, shape)); });
  }

  // The target is computed from the freed sizes already.
  bool FollowsFreedSizes(const Node& node) const {
    const Dims target = KnownElements(node.input(1)).value_or(Dims());
    return std::any_of(target.begin(), target.end(),
                       [&](const Dim& size) { return FreedIn(size).has_value(); }) &&
           InferResults(node)[0].ElementCount() == node.input(0)->type().ElementCount();
  }

  // A constant, with 0 and -1, where that can say it; else sizes are read from the input's shape.
  Value* BuildTarget(const Node& node, const Dims& shape) {
    Value* data = node.input(0);
    const Dims& input = *data->type().shape;
    const auto is_copy = [&](size_t k) {
      return node.Int("allowzero") == 0 && k < input.size() && shape[k] == input[k];
    };
    const auto source_of = [&](size_t k) {
      return std::find(input.begin(), input.end(), shape[k]) - input.begin();
    };
    Ints numbers;
    std::vector<size_t> open;
    for (size_t k = 0; k < shape.size(); ++k) {
      numbers.push_back(shape[k].IsNumber() ? shape[k].number() : is_copy(k) ? 0 : -1);
      if (numbers.back() == -1) open.push_back(k);
    }
    if (open.size() <= 1) return rewriter_.IntList(numbers);

    if (std::count_if(open.begin(), open.end(),
                      [&](size_t k) { return source_of(k) == std::ssize(input); }) > 1) {
      throw InvalidArgument("{} would need the target {}", Describe(node), ToString(shape));
    }
    Value* sizes = rewriter_.Emit("Shape", {data});
    Values parts;
    for (size_t k = 0; k < shape.size(); ++k) {
      const bool is_read = numbers[k] == -1 && source_of(k) < std::ssize(input);
      parts.push_back(is_read ? rewriter_.Emit("Gather", {sizes, rewriter_.IntList({source_of(k)})})
                              : rewriter_.IntList({numbers[k]}));
    }
    return rewriter_.Emit("Concat", parts, {{"axis", 0}});
  }

  Rewriter& rewriter_;
  const FreedSizes& freed_;
  const Logger& logger_;
};

}  // namespace

void RepairReshapes(Rewriter& rewriter, const FreedSizes& freed, const Logger& logger) {
  Repair(rewriter, freed, logger).Run(rewriter.graph());
}

}  // namespace tenon::surgery
