// Graphviz's time grows faster than the square of a graph's size, and nobody can read a very tall
// picture. So a large graph is drawn as sections that are laid out one by one, and stand side by
// side.
#pragma once

#include <graphviz/cgraph.h>

namespace tenon {

// Cuts a graph whose nodes are declared in topological order into sections of a bounded size. An
// edge that would cross from one to another ends in a dot, and starts again from a dashed copy of
// its source. A small graph is left whole.
void CutIntoSections(Agraph_t* graph);

}  // namespace tenon
