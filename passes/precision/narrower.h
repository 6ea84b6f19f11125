#pragma once

#include <llvm/ADT/DenseMap.h>

#include "passes/precision/hazards.h"
#include "rewrite/rewriter.h"

namespace tenon::precision {

// Moves nodes to a 16-bit type, in the graph's order. Each is one rewrite, after which a Cast gives
// the node's readers the float32 that they had. A later reader that is narrowed looks through that
// Cast, so it stays only where float32 is still wanted.
class Narrower {
 public:
  Narrower(Rewriter& rewriter, const SafeRange& range, const Hazards& hazards)
      : rewriter_(rewriter), range_(range), hazards_(hazards) {}

  void Narrow(Node& node);
  // For a node that takes its operand in any type: has it read the 16-bit value, if that is the
  // original.
  void SkipWidening(Node& node);

 private:
  Value* Cast(Value& value, DType to);
  Value* NarrowOperand(Value& value);
  Value* MakeNarrow(Value& value);
  void InheritNames(const Values& operands);

  Rewriter& rewriter_;
  SafeRange range_;
  const Hazards& hazards_;
  // The 16-bit form of each float32 value that was not made from one.
  llvm::DenseMap<const Value*, Value*> narrowed_;
  // For the result of each Cast back to float32, its operand.
  llvm::DenseMap<const Value*, Value*> widened_from_;
};

}  // namespace tenon::precision
