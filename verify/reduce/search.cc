#include "verify/reduce/search.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>
#include <span>
#include <utility>

#include "ir/walk.h"
#include "support/make_error.h"
#include "verify/reduce/node_edits.h"
#include "verify/reduce/tensor_edits.h"

namespace tenon::reduce {
namespace {

// Smaller weights are not worth a test.
constexpr size_t kLargeWeightBytes = 1024;

class Search {
 public:
  Search(TestCase& best, const StillFails& still_fails) : best_(best), still_fails_(still_fails) {}

  bool Try(const std::function<TestCase()>& edit) {
    TestCase candidate;
    try {
      candidate = edit();
    } catch (const Error&) {
      return false;  // The edit does not apply, which costs no test.
    }
    if (!still_fails_(candidate)) return false;
    best_ = std::move(candidate);
    return true;
  }

  bool RemoveRuns(bool nested, const ModelRunner& runner) {
    bool shrank = false;
    std::vector<size_t> places = Places(nested);
    for (size_t length = std::bit_ceil(places.size() + (nested ? 1 : 0)) / 2; length > 0;
         length /= 2) {
      // From the end, so that a removal leaves the places before it as they are.
      for (size_t end = places.size(); end > 0;) {
        const size_t first = end - std::min(end, length);
        if (Remove(std::span(places).subspan(first, end - first), runner)) {
          shrank = true;
          places = Places(nested);
        }
        end = std::min(first, places.size());
      }
    }
    return shrank;
  }

  bool InlineOneBody(const ModelRunner& runner) {
    const std::vector<Node*> nodes = AllNodes(graph());
    for (const size_t place : Places(/*nested=*/false)) {
      const Node& node = *nodes[place];
      const size_t bodies = Has(node, Trait::kLocalFunction) ? 1 : node.bodies().size();
      for (size_t body = 0; body < bodies; ++body) {
        if (Try([&] { return InlineBody(best_, place, body, runner); })) return true;
      }
    }
    return false;
  }

  bool RemoveOutputs() {
    bool shrank = false;
    for (size_t index = graph().outputs().size(); index-- > 0;)
      shrank |= Try([&] { return RemoveOutput(best_, index); });
    return shrank;
  }

  bool ShrinkOneSize() {
    const std::set<int64_t> sizes = SizesOf(*best_.model);
    for (const int64_t from : sizes | std::views::reverse) {
      for (const int64_t to : std::set<int64_t>{2, 8, from / 2}) {
        if (to < 2 || to >= from) continue;
        for (const bool multiples : {true, false}) {
          if (Try([&] { return Resize(best_, {from, to, multiples}); })) return true;
        }
      }
    }
    return false;
  }

  // Applies `edit` to all the weights, or else to halves of them, from the end. Returns those left.
  std::vector<size_t> EditWeights(TestCase (*edit)(const TestCase&, const std::vector<size_t>&),
                                  const std::vector<size_t>& weights) {
    if (weights.empty() || Try([&] { return edit(best_, weights); })) return {};
    if (weights.size() == 1) return weights;
    const auto middle = weights.begin() + std::ssize(weights) / 2;
    const std::vector<size_t> later = EditWeights(edit, {middle, weights.end()});
    std::vector<size_t> left = EditWeights(edit, {weights.begin(), middle});
    left.insert(left.end(), later.begin(), later.end());
    return left;
  }

 private:
  const Graph& graph() const { return best_.model->graph(); }

  std::vector<size_t> Places(bool nested) const {
    const std::vector<Node*> nodes = AllNodes(graph());
    std::vector<size_t> places;
    for (size_t place = 0; place < nodes.size(); ++place) {
      if ((nodes[place]->graph().parent() != nullptr) == nested) places.push_back(place);
    }
    return places;
  }

  bool Remove(std::span<const size_t> places, const ModelRunner& runner) {
    const auto with = [&](StandIn stand_in) {
      return Try([&] { return RemoveNodes(best_, places, stand_in, runner); });
    };
    // Constants need a run of the model, so they wait until few nodes are left.
    constexpr size_t kLongestFrozenRun = 2;
    return with(StandIn::kInput) || with(StandIn::kUpstream) ||
           (places.size() <= kLongestFrozenRun && with(StandIn::kConstant));
  }

  TestCase& best_;
  const StillFails& still_fails_;
};

}  // namespace

void Shrink(TestCase& best, const StillFails& still_fails, const ModelRunner& runner) {
  Search search(best, still_fails);
  for (bool shrank = true; shrank;) {
    // With fixed sizes, what computes a shape can give way to a constant.
    search.Try([&] { return FixSizes(best); });
    shrank = search.RemoveRuns(/*nested=*/false, runner);
    shrank |= search.InlineOneBody(runner) || search.RemoveRuns(/*nested=*/true, runner);
    if (shrank) continue;
    shrank = search.RemoveOutputs();
    while (search.ShrinkOneSize()) shrank = true;
  }
  const Values weights = WeightsOf(*best.model);
  std::vector<size_t> large;
  for (size_t place = 0; place < weights.size(); ++place) {
    if (TensorOf(*weights[place]).byte_size() > kLargeWeightBytes) large.push_back(place);
  }
  search.EditWeights(MakeInputs, large);
  search.Try([&] { return RemoveNotes(best); });
}

std::vector<std::string> ReplaceWeights(TestCase& best, const StillFails& still_fails) {
  std::vector<size_t> all(WeightsOf(*best.model).size());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<size_t> left = Search(best, still_fails).EditWeights(Randomize, all);
  const Values weights = WeightsOf(*best.model);
  std::vector<std::string> names;
  for (const size_t place : left) names.push_back(weights[place]->name());
  return names;
}

}  // namespace tenon::reduce
