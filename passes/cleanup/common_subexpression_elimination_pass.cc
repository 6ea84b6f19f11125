// Two nodes that apply one operator to the same operands give the same results, so the later one
// can use the earlier one's. Each node is spelt out as a key, and equal keys mean equal results.
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/ADT/StringMap.h>

#include <algorithm>
#include <unordered_map>

#include "ops/interfaces.h"
#include "passes/cleanup/passes.h"
#include "passes/cleanup/queries.h"

namespace tenon {
namespace cleanup {
namespace {

// Constants up to this size are compared by value; share_weights_pass unites the larger ones.
constexpr size_t kMaxComparedBytes = 64;

template <typename T>
llvm::StringRef AsText(std::span<const T> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

class KeyWriter {
 public:
  // Good until the next call.
  llvm::StringRef KeyOf(const Node& node) {
    words_.clear();
    locals_.clear();
    WriteNode(node);
    return AsText<uint64_t>(words_);
  }

 private:
  struct AttributeHash {
    size_t operator()(const Attribute& attribute) const { return attribute.Hash(); }
  };

  // An operand is an address, or a number with one of these in its two low bits.
  static constexpr uint64_t kByValue = 1;
  static constexpr uint64_t kByPosition = 2;

  // These are the same for equal values, and never 0.
  uint64_t TextNumber(llvm::StringRef text) {
    return texts_.try_emplace(text, texts_.size() + 1).first->second;
  }
  uint64_t Number(const Attribute& attribute) {
    return numbers_.try_emplace(attribute, numbers_.size() + 1).first->second;
  }

  uint64_t Word(const Value* value) {
    if (const auto local = locals_.find(value); local != locals_.end()) return local->second;
    const Tensor* tensor = value ? value->constant() : nullptr;
    if (!tensor || tensor->byte_size() > kMaxComparedBytes)
      return reinterpret_cast<uintptr_t>(value);
    const int64_t kind[] = {static_cast<int64_t>(tensor->dtype()), tensor->rank()};
    llvm::SmallString<128> text = {AsText<int64_t>(kind), AsText<int64_t>(tensor->shape())};
    text += AsText<std::byte>({tensor->bytes(), tensor->byte_size()});
    return TextNumber(text) << 2 | kByValue;
  }

  void WriteOperands(const Node& node) {
    words_.push_back(node.inputs().size());
    for (const Value* input : node.inputs()) words_.push_back(Word(input));
    if (Has(node, Trait::kCommutative) && node.inputs().size() == 2)
      std::sort(words_.end() - 2, words_.end());
  }

  void DefineLocals(const Values& values) {
    words_.push_back(values.size());
    for (const Value* value : values) locals_.try_emplace(value, locals_.size() << 2 | kByPosition);
  }

  void WriteNode(const Node& node) {
    words_.push_back(reinterpret_cast<uintptr_t>(&node.op()));
    words_.push_back(node.placement().empty() ? 0 : TextNumber(node.placement()));
    WriteOperands(node);
    words_.push_back(node.outputs().size());
    for (const Value* result : node.outputs())
      words_.push_back(static_cast<uint64_t>(result->layout()));
    for (const auto& [name, value] : node.attributes()) {
      const Attribute* usual = node.op().defaults.Find(name);
      if (!usual || *usual != value) words_.insert(words_.end(), {TextNumber(name), Number(value)});
    }
    words_.insert(words_.end(), {0, node.bodies().size()});
    for (const std::unique_ptr<Graph>& body : node.bodies()) {
      words_.insert(words_.end(), {TextNumber(body->role()), body->node_count()});
      DefineLocals(body->inputs());
      for (const Node& inner : body->nodes()) {
        WriteNode(inner);
        DefineLocals(inner.outputs());
      }
      WriteOperands(body->returns());
    }
  }

  std::vector<uint64_t> words_;
  // The values that the node's nested graphs define.
  llvm::DenseMap<const Value*, uint64_t> locals_;
  llvm::StringMap<uint64_t> texts_;
  std::unordered_map<Attribute, uint64_t, AttributeHash> numbers_;
};

// Not every opset has an Identity for a sequence, which it would need to be an output twice.
bool ReturnsOnlyTensors(const Node& node) {
  return std::none_of(node.outputs().begin(), node.outputs().end(), [](const Value* result) {
    return result->IsOutput() && !result->type().IsTensor();
  });
}

class Merger {
 public:
  explicit Merger(PassContext& context) : context_(context) {}

  void Visit(const Graph& graph, bool sees_outer) {
    std::vector<Scope> hidden;
    if (!sees_outer) hidden.swap(scopes_);
    scopes_.emplace_back();
    for (Node *node = graph.first(), *next = nullptr; node; node = next) {
      next = node->next();
      // An engine's part has only its operands, and an unknown operator may allow no more.
      for (const std::unique_ptr<Graph>& body : node->bodies())
        Visit(*body, !Has(*node, Trait::kOpaque) && !Def(*node).Find<Grouping>());
      if (node->IsUsed()) Merge(*node);
    }
    scopes_.pop_back();
    if (!sees_outer) hidden.swap(scopes_);
  }

 private:
  struct Scope {
    llvm::StringMap<const Node*> by_key;
    // The only reader of a value has no twin, and gets no key until a merge gives it rivals.
    llvm::DenseMap<const Value*, const Node*> only_readers;
  };

  void Merge(Node& node) {
    for (const Value* input : node.inputs()) {
      if (!input || input->constant() || input->use_count() > 1) continue;
      scopes_.back().only_readers[input] = &node;
      return;
    }
    const llvm::StringRef key = keys_.KeyOf(node);
    for (const Scope& scope : scopes_) {
      const Node* twin = scope.by_key.lookup(key);
      if (twin && !twin->erased()) return MergeInto(*twin, node);
    }
    scopes_.back().by_key[key] = &node;
  }

  void MergeInto(const Node& twin, Node& node) {
    // An Identity that is an output would only have to be written again.
    if (!ReturnsOnlyTensors(node) || (node.Is("Identity") && node.output()->IsOutput())) return;
    const Verdict plain =
        MustRun(node) ? Verdict::No("it is random, quantising or unknown") : Verdict(true);
    if (!context_.Require(node, "plain_operator", plain)) return;
    context_.rewriter().Replace(node, [&] { return twin.outputs(); });
    for (Scope& scope : scopes_) {
      for (const Value* result : twin.outputs()) {
        const Node* reader = scope.only_readers.lookup(result);
        if (scope.only_readers.erase(result) && !reader->erased())
          scope.by_key[keys_.KeyOf(*reader)] = reader;
      }
    }
  }

  PassContext& context_;
  KeyWriter keys_;
  // The nodes so far of the graph being visited, and of those around it.
  std::vector<Scope> scopes_;
};

}  // namespace
}  // namespace cleanup

PassDef CommonSubexpressionEliminationPass() {
  return PassDef("common_subexpression_elimination_pass",
                 "Merges nodes that compute the same thing. Random and quantising operators stay.")
      .Example("Mul(Add(a, b), Add(b, a))", "s = Add(a, b); Mul(s, s)")
      .Runs(Numerics::kExact, {"plain_operator"}, [](PassContext& context) {
        cleanup::Merger(context).Visit(context.model().graph(), /*sees_outer=*/false);
      });
}

}  // namespace tenon
