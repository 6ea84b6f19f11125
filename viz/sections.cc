#include "viz/sections.h"

#include <llvm/ADT/DenseMap.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "support/make_error.h"

namespace tenon {
namespace {

constexpr int kMaxWholeNodes = 70;
constexpr size_t kSectionNodes = 45;
constexpr int kMaxCarefulNodes = 300;
// About how many times taller than wide a section is.
constexpr double kSectionAspect = 8;

using Sections = llvm::DenseMap<Agnode_t*, size_t>;
// By section.
using Clusters = std::map<size_t, Agraph_t*>;

void Set(void* object, std::string name, std::string value) {
  agsafeset(object, name.data(), value.data(), std::string().data());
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
void CopyInPieces(Agraph_t* cluster, const Sections& sections, const Clusters& parents) {
  Clusters pieces;
  for (Agnode_t* node = agfstnode(cluster); node; node = agnxtnode(cluster, node)) {
    const size_t section = sections.at(node);
    Agraph_t*& piece = pieces[section];
    if (!piece) {
      piece = agsubg(parents.at(section), Format("{}_in_{}", agnameof(cluster), section).data(), 1);
      agcopyattr(cluster, piece);
    }
    agsubnode(piece, node, 1);
  }
  for (Agraph_t* inner : ClustersOf(cluster)) CopyInPieces(inner, sections, pieces);
}

void CutEdgesFrom(Agraph_t* graph, Agnode_t* node, const Sections& sections,
                  const Clusters& frames) {
  std::vector<Agedge_t*> cut;
  for (Agedge_t* edge = agfstout(graph, node); edge; edge = agnxtout(graph, edge)) {
    if (sections.at(aghead(edge)) != sections.at(node)) cut.push_back(edge);
  }
  if (cut.empty()) return;
  Agnode_t* end =
      agnode(frames.at(sections.at(node)), Format("{}_goes_on", agnameof(node)).data(), 1);
  Set(end, "shape", "point");
  Set(agedge(graph, node, end, nullptr, 1), "style", "dashed");
  for (Agedge_t* edge : cut) {
    const size_t section = sections.at(aghead(edge));
    Agnode_t* copy =
        agnode(frames.at(section), Format("{}_in_{}", agnameof(node), section).data(), 1);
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
  if (agnnodes(graph) > kMaxCarefulNodes) {
    // Crossings are reduced, nodes aligned and edges routed with less care.
    Set(graph, "splines", "line");
    for (const char* limit : {"nslimit", "nslimit1", "mclimit"}) Set(graph, limit, "0.5");
  }

  const std::vector<Agraph_t*> clusters = ClustersOf(graph);
  const size_t count = (order.size() + kSectionNodes - 1) / kSectionNodes;
  Sections sections;
  Clusters frames;
  for (const auto& [place, node] : order) {
    const size_t section = sections.size() * count / order.size();
    Agraph_t*& frame = frames[section];
    if (!frame) {
      frame = agsubg(graph, Format("cluster_section_{}", section).data(), 1);
      Set(frame, "label", Format("section {} of {}", section + 1, count));
      Set(frame, "color", "#dde3ea");
    }
    sections.insert({node, section});
    agsubnode(frame, node, 1);
  }
  for (Agraph_t* cluster : clusters) {
    CopyInPieces(cluster, sections, frames);
    agclose(cluster);
  }
  for (const auto& [place, node] : order) CutEdgesFrom(graph, node, sections, frames);
  // In a packed graph, Graphviz does not itself make the rank that an edge's label stands in.
  Set(graph, "ranksep", "0.12");
  for (Agnode_t* node = agfstnode(graph); node; node = agnxtnode(graph, node)) {
    for (Agedge_t* edge = agfstout(graph, node); edge; edge = agnxtout(graph, edge))
      Set(edge, "minlen", "2");
  }
  // Each section is laid out by itself, and they stand side by side, in order.
  const auto columns = static_cast<size_t>(std::sqrt(kSectionAspect * static_cast<double>(count)));
  Set(graph, "pack", "16");
  Set(graph, "packmode", Format("array_it{}", std::min(count, columns)));
}

}  // namespace tenon
