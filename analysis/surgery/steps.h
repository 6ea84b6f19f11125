// The steps of ApplySurgery, and what they share.
#pragma once

#include <map>
#include <set>
#include <string>

#include "pass_builder/job_settings.h"
#include "rewrite/rewriter.h"
#include "support/logger.h"

namespace tenon::surgery {

void Cut(Rewriter& rewriter, const Surgery& surgery);
// `symbols` may be bound although no input has them any longer.
void SetSizes(Rewriter& rewriter, const Surgery& surgery, std::set<std::string> symbols,
              const Logger& logger);
void MakeConstant(Rewriter& rewriter, const std::string& name, const std::string& text);
void MakeDefaultsConstant(Rewriter& rewriter);

// Each symbol that has taken the place of a fixed size, with that size.
using FreedSizes = std::map<std::string, int64_t>;

// The inputs have their new types, and every other value still has its old one. Types the graph
// anew, and gives the freed sizes to each Reshape whose target baked the old ones in.
void RepairReshapes(Rewriter& rewriter, const FreedSizes& freed, const Logger& logger);

// Types the graph anew, and brings the outputs' declared types into line.
void RetypeOutputs(Rewriter& rewriter);

std::set<std::string> InputSymbols(const Graph& graph);

// Each throws NotFound, with the nearest name.
Value& FindInput(const Graph& graph, const std::string& name);
Value& FindTensor(const Graph& graph, const std::string& name);

}  // namespace tenon::surgery
