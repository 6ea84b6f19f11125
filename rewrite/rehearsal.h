// A replacement can be built aside first, to learn whether it may be built in the model. See
// Rule::Rehearse.
#pragma once

#include <string>

#include "ir/graph.h"
#include "ops/graph_builder.h"

namespace tenon {

// Thrown during a rehearsal, to say which of the rule's conditions fails.
struct Refusal {
  std::string condition;
  std::string reason;
};

// An empty scratch model, with the operators and opsets of a real one.
class Rehearsal {
 public:
  explicit Rehearsal(const Model& real) : model_(real.shared_ops()), builder_(model_.graph()) {
    model_.info() = real.info();
  }

  const Model& model() const { return model_; }
  GraphBuilder& builder() { return builder_; }
  // A copy of a constant of the real model, or else an input of the value's type.
  Value* StandIn(const Value& real, const std::string& name) {
    return real.constant() ? builder_.Constant(*real.constant(), name)
                           : builder_.AddInput(name, real.type());
  }

 private:
  Model model_;
  GraphBuilder builder_;
};

}  // namespace tenon
