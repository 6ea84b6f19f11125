// Exporters give one name to sizes that differ, so the name that an input declares for a size is a
// hint. Each axis has a symbol of its own, until the user, the graph or a check of each feed says
// that two are equal. Ports keep the declared names.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ir/model.h"

namespace tenon {

// By the name of the input.
using Shapes = std::map<std::string, Ints>;

// The name that the main graph's `input` declares for an open size; else null.
const std::string* DeclaredSizeName(const Value& input, int64_t axis);

// Whether two axes of the inputs declare one name.
bool RepeatsSizeNames(const Graph& graph);

// Gives a new symbol, such as `batch@mask`, to each axis that shares one with an earlier axis. The
// inputs that `stated` names come first, and keep theirs. Changes only the inputs' types.
void SeparateSizes(Model& model, const std::set<std::string>& stated = {});

// Undoes that for the axes that declare one of `names`, and types the model again as far as it can.
void JoinSizes(Model& model, const std::set<std::string>& names);

// For each axis with a declared name, in order, the place of the first that has the same name and
// the same size in each of `feeds`. A negative size equals nothing.
std::vector<size_t> AgreeingSizes(const Graph& graph, std::span<const Shapes> feeds);

// Gives the sizes that agree one symbol, and types the model again. Whoever runs it must check each
// feed. Returns false, and changes nothing, if no two agree or the model cannot run when they do.
bool AssumeNamedSizesEqual(Model& model, std::span<const Shapes> feeds = {});

}  // namespace tenon
