// The steps of ApplySurgery, and what they share.
#pragma once

#include <map>
#include <set>
#include <string>

#include "eval/evaluator.h"
#include "passes/surgery/surgery.h"
#include "rewrite/rewriter.h"

namespace tenon::surgery {

void Cut(Rewriter& rewriter, const Surgery& surgery);
// `symbols` may be bound although no input has them any longer.
void SetSizes(Rewriter& rewriter, const Surgery& surgery, std::set<std::string> symbols,
              const PassEnvironment& environment);
// The port declares each size that has changed, and keeps its anonymous ones.
void SetInputShape(Rewriter& rewriter, const Value& input, const Dims& shape);
void MakeConstant(Rewriter& rewriter, const std::string& name, const std::string& text);
void MakeDefaultsConstant(Rewriter& rewriter);

// Each symbol that has taken the place of a fixed size, with that size.
using FreedSizes = std::map<std::string, int64_t>;

// Throws, naming the first node that spells out what a freed size used to be.
void ExpectNoBakedSizes(const Graph& graph, const FreedSizes& freed);

// Folds what follows from the sizes, takes the branches that they choose, and decomposes functions.
void Settle(Rewriter& rewriter, const Evaluator& evaluator);

// Types the graph anew, and brings the outputs' declared types into line.
void RetypeOutputs(Rewriter& rewriter);

std::set<std::string> InputSymbols(const Graph& graph);

// Each throws NotFound, with the nearest name.
Value& FindInput(const Graph& graph, const std::string& name);
Value& FindTensor(const Graph& graph, const std::string& name);

}  // namespace tenon::surgery
