// tenon.Region: several nodes that are to run as one kernel.
//
// They are held as text, a line each in the attribute `steps`, so that a printed graph shows them:
//
//   "t0 = Add(in0, in1)", "t1 = Transpose<perm=[0, 2, 1]>(t0)", "t2, t3 = Split<axis=1>(t1, _)"
//
// `in0` is the region's first operand, and `_` one that is left out. `results` names its results.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "ir/model.h"
#include "ops/graph_builder.h"
#include "ops/op_registry.h"
#include "ops/type_context.h"
#include "support/verdict.h"

namespace tenon::gpu {

inline constexpr std::string_view kRegion = "tenon.Region";
inline constexpr size_t kMaxRegionSteps = 32;

void DefineRegion(OpDef& def);

// Whether it is deterministic, and its attributes can be written in a step.
Verdict CanBeStep(const Node& node);

// One node for `steps`, which are in topological order and give `results`. The first step's
// operands keep their positions if `first_keeps_operands`.
Node& EmitRegion(GraphBuilder& builder, std::span<Node* const> steps, const Values& results,
                 bool first_keeps_operands);

// A region's steps as a graph of their own.
struct RegionBody {
  std::unique_ptr<Model> model;
  // By the region's operand; null for one that is left out.
  Values operands;
  Values results;
};

// With the operands' types and contents as given, or as the graph knows them. Throws
// InvalidArgument if the steps are malformed.
RegionBody BodyOf(const Node& region, std::span<const Operand> operands);
RegionBody BodyOf(const Node& region);

}  // namespace tenon::gpu
