#include "rewrite/rewriter.h"

#include <llvm/ADT/DenseSet.h>

#include <algorithm>
#include <utility>

#include "ir/mutation.h"
#include "ir/walk.h"
#include "ops/infer.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// Without a limit, merging a chain one link at a time would take quadratic time.
constexpr size_t kMaxOrigins = 64;

// Readers of a value that lost one are revisited only if they are few, which is when it can matter.
constexpr size_t kMaxRevisitedReaders = 4;

void AddOrigins(const Node& node, std::vector<std::string>& origins) {
  const auto add = [&](const std::string& name) {
    if (origins.size() < kMaxOrigins &&
        std::find(origins.begin(), origins.end(), name) == origins.end()) {
      origins.push_back(name);
    }
  };
  if (node.origins().empty()) add(node.source_name());
  for (const std::string& origin : node.origins()) add(origin);
}

}  // namespace

struct Rewriter::State {
  Gate gate;
  uint64_t count = 0;
  // Nodes whose operands have changed since they were typed. Their types are still true, but may
  // now be sharpened. Doing so lazily keeps a pass linear when one node has very many operands.
  llvm::DenseSet<const Node*> stale;
  std::vector<std::unique_ptr<Node>> erased;

  // Of the open rewrite.
  Node* anchor = nullptr;
  uint64_t first_node_id = 0;
  std::vector<Node*> new_nodes;
  std::vector<Node*> touched;
  Values maybe_unused;
  std::vector<std::string> origins;
};

Rewriter::Rewriter(Model& model, Gate gate)
    : GraphBuilder(model.graph()), state_(std::make_unique<State>()) {
  state_->gate = std::move(gate);
}

Rewriter::~Rewriter() = default;

uint64_t Rewriter::count() const { return state_->count; }

const std::vector<Node*>& Rewriter::touched() const { return state_->touched; }

bool Rewriter::Rewrite(Node& anchor, const std::function<void()>& edits) {
  State& state = *state_;
  if (state.anchor) throw PreconditionNotMet("a rewrite cannot start inside another");
  if (anchor.erased()) throw PreconditionNotMet("{} has been erased", Describe(anchor));
  state.touched.clear();
  if (state.gate && !state.gate(anchor)) return false;

  Graph& main_graph = model().graph();
  state.anchor = &anchor;
  state.first_node_id = model().next_node_id();
  InsertBefore(anchor);
  try {
    edits();
  } catch (...) {
    // What was built but not yet connected goes, so a caller that recovers has a clean graph.
    InsertBefore(main_graph.returns());
    EndRewrite();
    throw;
  }
  InsertBefore(main_graph.returns());
  if (!anchor.IsReturn() && !anchor.IsUsed() && anchor.output())
    state.maybe_unused.push_back(anchor.output());
  EndRewrite();
  ++state.count;
  return true;
}

bool Rewriter::Replace(Node& node, const std::function<Values()>& build) {
  return Rewrite(node, [&] { ReplaceResults(node, build()); });
}

bool Rewriter::Replace(Node& node, Value* value) {
  return Rewrite(node, [&] { ReplaceResults(node, {value}); });
}

void Rewriter::EndRewrite() {
  State& state = *state_;
  for (const Node* node : state.new_nodes) {
    if (node->output()) state.maybe_unused.push_back(node->output());
  }
  EraseUnused();
  if (state.origins.empty() && !state.anchor->IsReturn()) AddOrigins(*state.anchor, state.origins);
  for (Node* node : state.new_nodes) {
    // A node that was inlined from a nested graph still stands for itself.
    const bool made_here = node->source_name() == state.anchor->source_name();
    if (made_here) Mutation::SetOrigins(*node, state.origins);
  }
  state.touched.insert(state.touched.begin(), state.new_nodes.begin(), state.new_nodes.end());
  std::erase_if(state.touched, [](const Node* node) { return node->erased() || node->IsReturn(); });
  state.anchor = nullptr;
  state.new_nodes.clear();
  state.origins.clear();
}

void Rewriter::EraseUnused() {
  State& state = *state_;
  while (!state.maybe_unused.empty()) {
    Value& value = *state.maybe_unused.back();
    state.maybe_unused.pop_back();
    Node* producer = value.producer();
    if (producer && producer->erased()) continue;
    if (value.use_count() > 0) {
      if (value.use_count() > kMaxRevisitedReaders) continue;
      for (const Use& use : value.uses()) state.touched.push_back(&use.user());
    } else if (value.constant()) {
      Mutation::ReleaseConstant(value);
    } else if (producer && !producer->IsUsed()) {
      std::vector<Node*> readers = {producer};
      for (size_t i = 0; i < readers.size(); ++i) {
        for (Value* input : readers[i]->inputs()) {
          if (input) state.maybe_unused.push_back(input);
        }
        for (const std::unique_ptr<Graph>& body : readers[i]->bodies()) {
          for (Node& inner : body->nodes()) readers.push_back(&inner);
          readers.push_back(&body->returns());
        }
      }
      if (producer->id() < state.first_node_id) AddOrigins(*producer, state.origins);
      state.erased.push_back(Mutation::RemoveNode(*producer));
    }
  }
}

void Rewriter::ExpectOpen() const {
  if (!state_->anchor) {
    throw PreconditionNotMet("the graph can change only inside a rewrite")
        .WithHint("Make the edits in Rewriter::Rewrite or Rewriter::Replace.");
  }
}

void Rewriter::OnNewNode(Node& node) {
  ExpectOpen();
  state_->new_nodes.push_back(&node);
  if (!node.source_name().empty()) return;
  const std::string& source = state_->anchor->source_name();
  const std::string name =
      source.empty() ? node.op().name : Format("{}/{}", source, node.op().name);
  Mutation::SetName(node, name, source.empty() ? name : source, node.carried());
  for (Value* result : node.outputs()) {
    if (result->name().empty() || result->has_source_name()) continue;
    Mutation::SetName(*result, result->index() == 0 ? name : Format("{}_{}", name, result->index()),
                      /*from_source=*/false);
  }
}

void Rewriter::OnNewConstant(Value& value) {
  ExpectOpen();
  state_->maybe_unused.push_back(&value);
}

void Rewriter::OnLostUse(Value& value) { state_->maybe_unused.push_back(&value); }

void Rewriter::ReplaceAllUses(Value& from, Value& to) {
  ExpectOpen();
  if (&from == &to) return;
  // A nested graph may be ill-typed for these inputs, as long as it does not run.
  const bool surely_runs = !state_->anchor->graph().parent();
  if (surely_runs && !Compatible(from.type(), to.type())) {
    throw InvalidArgument("{} is {}, so it cannot be replaced by a {}", Describe(from),
                          ToString(from.type()), ToString(to.type()));
  }
  // What is known of a nested graph's value holds only when that graph runs.
  if (to.producer() && to.graph() == from.graph()) {
    Type sharper = Intersect(from.type(), to.type());
    sharper.optional = to.type().optional;
    Mutation::SetType(to, std::move(sharper));
  }
  for (auto use = from.uses().begin(); use != from.uses().end();) {
    Node& user = use->user();
    const size_t index = (use++)->index();
    if (user.IsReturn() || user.id() < state_->first_node_id) SetInput(user, index, &to);
  }
  if (from.use_count() == 0 && from.has_source_name() && !to.has_source_name()) {
    Mutation::SetName(to, from.name(), /*from_source=*/true, from.carried());
  }
  OnLostUse(from);
}

void Rewriter::ReplaceResults(Node& node, const Values& values) {
  ExpectOpen();
  for (Value* result : node.outputs()) {
    Value* replacement = result->index() < values.size() ? values[result->index()] : nullptr;
    if (replacement) {
      ReplaceAllUses(*result, *replacement);
    } else if (result->use_count() > 0) {
      throw InvalidArgument("{} is read, but is given no replacement", Describe(*result));
    }
  }
  Node* heir = values.empty() || !values[0] ? nullptr : values[0]->producer();
  if (heir && heir->id() >= state_->first_node_id && heir->source_name() == node.source_name()) {
    Mutation::SetName(*heir, node.name(), node.source_name(), node.carried());
  }
}

void Rewriter::SetInput(Node& node, size_t index, Value* value) {
  ExpectOpen();
  if (index >= node.inputs().size())
    throw OutOfRange("{} has no operand {}", Describe(node), index);
  if (Value* old = node.input(index)) OnLostUse(*old);
  Mutation::SetInput(node, index, value);
  MarkStale(node);
  state_->touched.push_back(&node);
}

void Rewriter::SetInsertionPoint(Node& node) {
  ExpectOpen();
  InsertBefore(node);
}

void Rewriter::MoveBefore(Node& node, Node& before) {
  ExpectOpen();
  TENON_CHECK(&node.graph() == &before.graph());
  Mutation::MoveNode(node, before);
}

void Rewriter::SetLayout(Value& value, Layout layout) {
  ExpectOpen();
  Mutation::SetLayout(value, layout);
}

void Rewriter::SetPlacement(Node& node, std::string placement) {
  ExpectOpen();
  Mutation::SetPlacement(node, std::move(placement));
}

void Rewriter::SetHint(std::string name, Attribute value) {
  ExpectOpen();
  Mutation::SetHint(model(), std::move(name), std::move(value));
}

void Rewriter::RemoveInput(Graph& graph, size_t index) {
  ExpectOpen();
  std::erase(state_->maybe_unused, graph.inputs().at(index));
  Mutation::RemoveInput(graph, index);
}

void Rewriter::SetInputPort(Graph& graph, size_t index, Port port, Type type) {
  ExpectOpen();
  Value& input = *graph.inputs().at(index);
  NameValue(input, port.name, input.carried());
  Mutation::SetType(input, std::move(type));
  Mutation::InputPort(graph, index) = std::move(port);
}

void Rewriter::SetOutputPort(Graph& graph, size_t index, Port port) {
  ExpectOpen();
  TENON_CHECK(index < graph.outputs().size());
  Mutation::OutputPort(graph, index) = std::move(port);
}

void Rewriter::Retype() {
  InferTypes(model());
  state_->stale.clear();
}

void Rewriter::MarkStale(Node& node) {
  if (const Node* reader = node.IsReturn() ? node.graph().parent() : &node)
    state_->stale.insert(reader);
}

void Rewriter::Refresh(Node& node) {
  if (!state_->stale.erase(&node) || Has(node, Trait::kOpaque)) return;
  std::vector<Type> types;
  try {
    types = InferResults(node);
  } catch (const Error&) {
    // The node would fail if it ran. That is for the verifier, or the run, to say.
    return;
  }
  for (Value* result : node.outputs()) {
    Type sharper = Intersect(types[result->index()], result->type());
    if (Identical(sharper, result->type())) continue;
    Mutation::SetType(*result, std::move(sharper));
    for (const Use& use : result->uses()) MarkStale(use.user());
  }
}

void Rewriter::ForEachNode(const std::function<void(Node&)>& visit) {
  for (Node* node : AllNodes(model().graph())) {
    if (node->erased()) continue;
    Refresh(*node);
    visit(*node);
  }
}

void Rewriter::Finish() {
  if (!state_->stale.empty()) ForEachNode([](Node&) {});
  state_->stale.clear();
  state_->touched.clear();
  state_->erased.clear();
  if (state_->count > 0) Mutation::SweepConstants(model());
}

}  // namespace tenon
