#include "verify/graph_match.h"

#include <llvm/ADT/DenseSet.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "ir/walk.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr int64_t kMaxShownValues = 8;

// The node's operands, then what its nested graphs return.
Values Reads(const Node& node) {
  Values reads = node.inputs();
  for (const Graph* body : SortedBodies(node))
    reads.insert(reads.end(), body->outputs().begin(), body->outputs().end());
  return reads;
}

const Node* ProducerOf(const Value* value) { return value ? value->producer() : nullptr; }

uint64_t Mix(uint64_t hash, uint64_t more) {
  hash = (hash ^ more) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

uint64_t HashOf(const std::string& text) { return std::hash<std::string>()(text); }

class Matcher {
 public:
  Matcher(const Model& a, const Signatures& of_a, const Model& b, const Signatures& of_b)
      : a_(of_a), b_(of_b), pairs_{{&a.graph().returns(), &b.graph().returns()}} {}

  // From the surest evidence to the weakest.
  std::unordered_map<const Node*, const Node*> Run() {
    const Key deep = [](const Signatures& of, const Node& node) { return of.Deep(node); };
    const Key local = [](const Signatures& of, const Node& node) { return of.Local(node); };
    const Key op = [](const Signatures&, const Node& node) { return HashOf(node.op().id); };
    const Key name = [](const Signatures&, const Node& node) {
      return HashOf(node.output() ? node.output()->name() : node.source_name());
    };
    Spread(deep, /*downstream=*/false);
    PairAlike(deep, /*only_unique=*/false);
    PairAlike(local, /*only_unique=*/true);
    Spread(local, /*downstream=*/true);
    Spread(op, /*downstream=*/true);
    PairAlike(name, /*only_unique=*/true);
    Spread(op, /*downstream=*/true);
    return std::move(twins_);
  }

 private:
  using Key = uint64_t (*)(const Signatures&, const Node&);

  void Pair(const Node* a, const Node* b, Key key) {
    if (!a || !b || a->IsReturn() || b->IsReturn() || taken_.contains(a) || twins_.contains(b))
      return;
    if (key(a_, *a) != key(b_, *b)) return;
    taken_.insert(a);
    twins_[b] = a;
    pairs_.emplace_back(a, b);
  }

  // Pairs the neighbours of each pair, and theirs, while their keys agree.
  void Spread(Key key, bool downstream) {
    for (size_t next = 0; next < pairs_.size(); ++next) {
      const auto [a, b] = pairs_[next];
      const Values reads_a = Reads(*a), reads_b = Reads(*b);
      for (size_t i = 0; i < std::min(reads_a.size(), reads_b.size()); ++i)
        Pair(ProducerOf(reads_a[i]), ProducerOf(reads_b[i]), key);
      if (downstream && a->output() && b->output())
        Pair(a->output()->OnlyUser(), b->output()->OnlyUser(), key);
    }
  }

  // Pairs the n-th free node of `a` that has some key with the n-th of `b`.
  void PairAlike(Key key, bool only_unique) {
    struct Group {
      std::vector<const Node*> in_a;
      size_t count_in_b = 0;
      size_t used = 0;
    };
    std::unordered_map<uint64_t, Group> groups;
    for (const Node* node : a_.nodes()) {
      if (!taken_.contains(node)) groups[key(a_, *node)].in_a.push_back(node);
    }
    for (const Node* node : b_.nodes()) {
      if (!twins_.contains(node)) ++groups[key(b_, *node)].count_in_b;
    }
    for (const Node* node : b_.nodes()) {
      if (twins_.contains(node)) continue;
      Group& group = groups[key(b_, *node)];
      if (only_unique && (group.in_a.size() != 1 || group.count_in_b != 1)) continue;
      if (group.used < group.in_a.size()) Pair(group.in_a[group.used++], node, key);
    }
  }

  const Signatures& a_;
  const Signatures& b_;
  std::vector<std::pair<const Node*, const Node*>> pairs_;
  llvm::DenseSet<const Node*> taken_;
  std::unordered_map<const Node*, const Node*> twins_;
};

}  // namespace

std::string ExactText(const Tensor& tensor) {
  // Floats are shown rounded.
  const bool shown = tensor.size() <= kMaxShownValues && IsInteger(tensor.dtype());
  return ToString(tensor, kMaxShownValues) + (shown ? "" : Format(" #{:016x}", tensor.Hash()));
}

std::vector<const Graph*> SortedBodies(const Node& node) {
  std::vector<const Graph*> bodies;
  for (const std::unique_ptr<Graph>& body : node.bodies()) bodies.push_back(body.get());
  std::stable_sort(bodies.begin(), bodies.end(),
                   [](const Graph* a, const Graph* b) { return a->role() < b->role(); });
  return bodies;
}

std::string Signatures::Operation(const Node& node) {
  std::vector<std::string> attributes;
  for (const auto& [name, value] : node.attributes()) {
    const Attribute* usual = node.op().defaults.Find(name);
    if (usual && *usual == value) continue;
    const std::string text = value.kind() == Attribute::Kind::kTensor ? ExactText(value.AsTensor())
                             : value.kind() == Attribute::Kind::kOpaque
                                 ? Format("#{:016x}", value.Hash())
                                 : ToString(value);
    attributes.push_back(Format("{}={}", name, text));
  }
  return attributes.empty() ? node.op().id : Format("{}<{}>", node.op().id, Join(attributes));
}

Signatures::Signatures(const Model& model) {
  for (const Value* value : model.Constants()) constants_[value] = ExactText(*value->constant());
  const std::vector<Node*> all = AllNodes(model.graph());
  for (const Node* node : all) {
    uint64_t local = HashOf(Operation(*node)), upstream = 0;
    for (const Value* read : Reads(*node)) {
      local = Mix(local, read && read->constant() ? HashOf(Constant(*read)) : read != nullptr);
      if (!read || read->constant()) continue;
      const bool is_port = read->IsInput() && !read->graph()->parent();
      upstream = Mix(upstream, read->producer() ? Deep(*read->producer()) : 1);
      upstream = Mix(upstream, is_port ? HashOf(read->name()) : read->index());
    }
    hashes_[node] = {local, Mix(local, upstream)};
  }
  Sort(model.graph(), all);
}

void Signatures::Sort(const Graph& graph, const std::vector<Node*>& all) {
  std::vector<const Node*> roots;
  for (const Node* node : all) {
    if (!node->IsUsed()) roots.push_back(node);
  }
  std::stable_sort(roots.begin(), roots.end(),
                   [&](const Node* a, const Node* b) { return Deep(*a) < Deep(*b); });
  roots.insert(roots.begin(), &graph.returns());

  llvm::DenseSet<const Node*> entered;
  // A node is pushed twice: to be entered, and beneath what it reads, to be listed.
  std::vector<std::pair<const Node*, bool>> stack;
  for (auto root = roots.rbegin(); root != roots.rend(); ++root) stack.emplace_back(*root, false);
  while (!stack.empty()) {
    const auto [node, reads_listed] = stack.back();
    stack.pop_back();
    if (reads_listed && !node->IsReturn()) order_.push_back(node);
    if (!entered.insert(node).second) continue;
    stack.emplace_back(node, true);
    const Values reads = Reads(*node);
    for (auto read = reads.rbegin(); read != reads.rend(); ++read) {
      if (const Node* producer = ProducerOf(*read)) stack.emplace_back(producer, false);
    }
  }
}

std::unordered_map<const Node*, const Node*> MatchNodes(const Model& a, const Signatures& of_a,
                                                        const Model& b, const Signatures& of_b) {
  return Matcher(a, of_a, b, of_b).Run();
}

}  // namespace tenon
