#include "viz/sections.h"

#include <llvm/ADT/DenseMap.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "support/make_error.h"

namespace tenon {
namespace {

constexpr int kMaxWholeNodes = 300;
constexpr size_t kSectionNodes = 100;

using Sections = llvm::DenseMap<Agnode_t*, size_t>;

void Set(void* object, std::string name, const char* value) {
  agsafeset(object, name.data(), value, "");
}

// A source goes with its first reader, and a sink with its last operand.
uint64_t PlaceOf(Agraph_t* graph, Agnode_t* node) {
  const bool is_source = !agfstin(graph, node), is_sink = !agfstout(graph, node);
  if (is_source == is_sink) return AGSEQ(node);
  std::vector<uint64_t> neighbours;
  for (Agedge_t* edge = agfstedge(graph, node); edge; edge = agnxtedge(graph, edge, node))
    neighbours.push_back(AGSEQ(is_source ? aghead(edge) : agtail(edge)));
  return is_source ? std::ranges::min(neighbours) : std::ranges::max(neighbours);
}

std::vector<Agraph_t*> ClustersOf(Agraph_t* graph) {
  std::vector<Agraph_t*> clusters;
  for (Agraph_t* cluster = agfstsubg(graph); cluster; cluster = agnxtsubg(cluster))
    clusters.push_back(cluster);
  return clusters;
}

// Makes a piece of `cluster` in each section that it reaches, inside its parent's piece there.
void CopyInPieces(Agraph_t* cluster, const Sections& sections,
                  const std::map<size_t, Agraph_t*>& parents) {
  std::map<size_t, Agraph_t*> pieces;
  for (Agnode_t* node = agfstnode(cluster); node; node = agnxtnode(cluster, node)) {
    const size_t section = sections.at(node);
    Agraph_t*& piece = pieces[section];
    if (!piece) {
      piece = agsubg(parents.empty() ? agroot(cluster) : parents.at(section),
                     Format("{}_in_{}", agnameof(cluster), section).data(), 1);
      agcopyattr(cluster, piece);
    }
    agsubnode(piece, node, 1);
  }
  for (Agraph_t* inner : ClustersOf(cluster)) CopyInPieces(inner, sections, pieces);
}

void CutEdgesFrom(Agraph_t* graph, Agnode_t* node, const Sections& sections) {
  std::vector<Agedge_t*> cut;
  for (Agedge_t* edge = agfstout(graph, node); edge; edge = agnxtout(graph, edge)) {
    if (sections.at(aghead(edge)) != sections.at(node)) cut.push_back(edge);
  }
  if (cut.empty()) return;
  Agnode_t* end = agnode(graph, Format("{}_goes_on", agnameof(node)).data(), 1);
  Set(end, "shape", "point");
  Set(agedge(graph, node, end, nullptr, 1), "style", "dashed");
  for (Agedge_t* edge : cut) {
    Agnode_t* copy =
        agnode(graph, Format("{}_in_{}", agnameof(node), sections.at(aghead(edge))).data(), 1);
    agcopyattr(node, copy);
    Set(copy, "style", "rounded,dashed");
    agcopyattr(edge, agedge(graph, copy, aghead(edge), nullptr, 1));
    agdeledge(graph, edge);
  }
}

}  // namespace

void CutIntoSections(Agraph_t* graph) {
  if (agnnodes(graph) <= kMaxWholeNodes) return;
  std::multimap<uint64_t, Agnode_t*> order;
  for (Agnode_t* node = agfstnode(graph); node; node = agnxtnode(graph, node))
    order.emplace(PlaceOf(graph, node), node);
  Sections sections;
  for (const auto& [place, node] : order) sections.insert({node, sections.size() / kSectionNodes});
  // Crossings are reduced, nodes aligned and edges routed with less care.
  Set(graph, "splines", "line");
  for (const char* limit : {"nslimit", "nslimit1", "mclimit"}) Set(graph, limit, "0.5");

  for (Agraph_t* cluster : ClustersOf(graph)) {
    CopyInPieces(cluster, sections, {});
    agclose(cluster);
  }
  for (const auto& [place, node] : order) CutEdgesFrom(graph, node, sections);
  // Each connected part is laid out by itself, and they stand in one column, in order.
  Set(graph, "pack", "8");
  Set(graph, "packmode", "array_i1");
}

}  // namespace tenon
