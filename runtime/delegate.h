// How a program hands whole nodes to someone else's runtime. Such a node runs outside every plan,
// so the delegate chooses its results' sizes and memory, and may take and give any kind of value.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "rewrite/rewriter.h"
#include "runtime/lowering/lowering.h"
#include "runtime/program.h"

namespace tenon {

// What runs a node that a delegate has taken.
struct DelegatedCall {
  // As profiles show it.
  std::string backend;
  // From one datum per operand to one per result. Thread-safe. The operands' bytes are only lent.
  std::function<std::vector<Datum>(std::span<const Datum>)> run;
};

// A model that is about to become a program, and what delegates have taken of it.
class Delegation {
 public:
  Delegation(Model& model, Backends backends, const Evaluator& evaluator, int threads);

  Rewriter& rewriter() { return rewriter_; }
  Backends backends() const { return backends_; }
  int threads() const { return threads_; }
  // Whether a backend or the evaluator can run the node, whatever its nested graphs hold.
  bool HasKernel(const Node& node) const;

  // Puts a call in place of the node, and so frees its nested graphs and their weights. `types` may
  // say more of the results than the graph knows.
  void Replace(Node& node, DelegatedCall call, std::span<const Type> types = {});
  void Report(Fallback fallback) { fallbacks_.push_back(std::move(fallback)); }

 private:
  friend class Program;

  Rewriter rewriter_;
  Backends backends_;
  const Evaluator& evaluator_;
  int threads_;
  std::vector<DelegatedCall> calls_;
  std::vector<Fallback> fallbacks_;
};

class Delegate {
 public:
  virtual ~Delegate() = default;

  // Called once for each program, before any node goes to a backend.
  virtual void Take(Delegation& delegation) const = 0;
};

// Whether the node is a call that Delegation::Replace made, and which of the calls.
bool IsDelegated(const Node& node);
size_t CallIndex(const Node& node);

}  // namespace tenon
