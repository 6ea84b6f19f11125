#include "viz/repeats.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringMap.h>

#include <algorithm>
#include <string>

#include "support/make_error.h"

namespace tenon {
namespace {

// Fewer are quicker to read than the box that would stand for them.
constexpr size_t kMinFoldedNodes = 8;

size_t FoldedNodes(const Repeat& repeat) {
  return repeat.count == 0 ? 0 : repeat.length * (repeat.count - 1);
}

// Each layer's cache may have its own name for a size.
std::string FixedSizes(const Value* value) {
  if (!value) return "_";
  std::string text(ToString(value->dtype()));
  for (int64_t axis = 0; axis < value->rank(); ++axis)
    text += value->dim(axis).IsNumber() ? Format(" {}", value->dim(axis).number()) : " ?";
  return text + ";";
}

std::string Form(const Node& node, uint64_t first_new_id) {
  std::string form = Format("{} {} {}", node.op().id, node.placement(), node.id() >= first_new_id);
  for (const auto& [name, value] : node.attributes()) form += name + ToString(value);
  for (const Value* input : node.inputs()) form += FixedSizes(input);
  form += "->";
  for (const Value* output : node.outputs()) form += FixedSizes(output);
  for (const std::unique_ptr<Graph>& body : node.bodies()) {
    for (const Node& inner : body->nodes()) form += "{" + Form(inner, first_new_id) + "}";
  }
  return form;
}

class RepeatFinder {
 public:
  RepeatFinder(std::span<const Node* const> nodes, uint64_t first_new_id) : nodes_(nodes) {
    llvm::StringMap<size_t> numbers;
    for (const Node* node : nodes) {
      places_[node] = forms_.size();
      forms_.push_back(
          numbers.try_emplace(Form(*node, first_new_id), numbers.size()).first->second);
    }
  }

  // Two layers of a length hold a multiple of that length, so only those places are tried.
  std::vector<Repeat> Candidates() const {
    std::vector<Repeat> found;
    std::vector<Repeat> longest_at(nodes_.size());
    for (size_t length = 1; 2 * length <= nodes_.size(); ++length) {
      size_t end = 0;
      for (size_t at = 0; at + length < nodes_.size(); at += length) {
        const Repeat& known = longest_at[at];
        const bool is_multiple = at + length < known.end() && length % known.length == 0;
        if (at < end || is_multiple || !IsAlike(at, length)) continue;
        size_t start = at;
        while (start > 0 && IsAlike(start - 1, length)) --start;
        for (end = at; end + length < nodes_.size() && IsAlike(end, length);) ++end;
        const Repeat repeat = {start, length, (end - start) / length + 1};
        if (FoldedNodes(repeat) < kMinFoldedNodes) continue;
        found.push_back(repeat);
        for (size_t i = start; i < repeat.end(); ++i) {
          if (FoldedNodes(repeat) > FoldedNodes(longest_at[i])) longest_at[i] = repeat;
        }
      }
    }
    return found;
  }

 private:
  // Whether the node `length` further on has this one's form, and reads the same or the like.
  bool IsAlike(size_t at, size_t length) const {
    if (forms_[at] != forms_[at + length]) return false;
    const auto corresponds = [&](const Value* a, const Value* b) {
      if (a == b) return true;
      if (!places_.contains(a->producer()) || !places_.contains(b->producer()))
        return a->IsInput() == b->IsInput() && !a->constant() == !b->constant();
      return places_.lookup(a->producer()) + length == places_.lookup(b->producer()) &&
             a->index() == b->index();
    };
    return std::ranges::equal(nodes_[at]->inputs(), nodes_[at + length]->inputs(), corresponds);
  }

  std::span<const Node* const> nodes_;
  llvm::DenseMap<const Node*, size_t> places_;
  std::vector<size_t> forms_;
};

}  // namespace

std::vector<Repeat> FindRepeats(std::span<const Node* const> nodes, uint64_t first_new_id) {
  std::vector<Repeat> candidates = RepeatFinder(nodes, first_new_id).Candidates();
  std::ranges::stable_sort(candidates, std::greater(), FoldedNodes);
  std::vector<bool> taken(nodes.size());
  std::vector<Repeat> chosen;
  for (Repeat repeat : candidates) {
    // It keeps its first stretch that no larger one has.
    size_t start = repeat.start;
    while (start < repeat.end() && taken[start]) ++start;
    size_t end = start;
    while (end < repeat.end() && !taken[end]) ++end;
    repeat = {start, repeat.length, (end - start) / repeat.length};
    if (FoldedNodes(repeat) < kMinFoldedNodes) continue;
    for (size_t i = start; i < repeat.end(); ++i) taken[i] = true;
    chosen.push_back(repeat);
  }
  std::ranges::sort(chosen, {}, &Repeat::start);
  return chosen;
}

}  // namespace tenon
