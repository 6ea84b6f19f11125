#include "viz/render.h"

#include <graphviz/gvc.h>
#include <llvm/ADT/SetVector.h>

#include <cstdlib>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "support/fork.h"
#include "support/make_error.h"
#include "viz/sections.h"

namespace tenon {
namespace {

// Nobody reads a larger picture.
constexpr int kMaxNodes = 5000;

// Graphviz's versions differ in it.
template <typename Size>
Size SizeTypeOf(int (*render)(GVC_t*, Agraph_t*, const char*, char**, Size*));

std::string LastError() {
  const std::unique_ptr<char, void (*)(void*)> message(aglasterr(), std::free);
  return message ? message.get() : "no reason given";
}

// Graphviz frees the helper nodes on the root's list, but leaves those of a packed graph on the
// lists of its parts, which it has already dropped.
void CollectVirtualNodes(Agraph_t* graph) {
  if (GD_nlist(graph)) return;
  llvm::SetVector<Agnode_t*> listed;
  for (Agnode_t* node = agfstnode(graph); node; node = agnxtnode(graph, node)) listed.insert(node);
  const size_t real = listed.size();
  for (size_t i = 0; i < listed.size(); ++i) {
    if (Agnode_t* next = ND_next(listed[i])) listed.insert(next);
    for (const elist& edges : {ND_in(listed[i]), ND_out(listed[i])}) {
      for (Agedge_t* edge : std::span(edges.list, edges.size)) {
        listed.insert(agtail(edge));
        listed.insert(aghead(edge));
      }
    }
  }
  for (Agnode_t* node : listed.getArrayRef().drop_front(real))
    ND_next(node) = std::exchange(GD_nlist(graph), node);
}

}  // namespace

std::string Render(const std::string& dot, const std::string& format) {
  if (format == "dot") return dot;
  if (format != "svg" && format != "png")
    throw InvalidArgument("cannot draw as '{}'", format)
        .WithHint("The formats are dot, svg and png.");

  // Graphviz keeps its state in globals.
  static ForkSafeMutex mutex;
  const std::lock_guard lock(mutex);
  static GVC_t* const kContext = gvContext();
  agseterr(AGMAX);

  const std::unique_ptr<Agraph_t, int (*)(Agraph_t*)> graph(agmemread(dot.c_str()), agclose);
  if (!graph) throw External("Graphviz cannot read the graph: {}", LastError());
  if (agnnodes(graph.get()) > kMaxNodes) {
    throw ResourceExhausted("{} boxes are too many to lay out; the limit is {}",
                            agnnodes(graph.get()), kMaxNodes)
        .WithHint("Draw a part, with --inputs and --outputs, or write DOT.");
  }
  CutIntoSections(graph.get());
  if (gvLayout(kContext, graph.get(), "dot") != 0)
    throw External("Graphviz cannot lay the graph out: {}", LastError());
  char* data = nullptr;
  decltype(SizeTypeOf(gvRenderData)) size = 0;
  const int status = gvRenderData(kContext, graph.get(), format.c_str(), &data, &size);
  const std::unique_ptr<char, void (*)(char*)> owner(data, gvFreeRenderData);
  CollectVirtualNodes(graph.get());
  gvFreeLayout(kContext, graph.get());
  if (status != 0) throw External("Graphviz cannot draw {}: {}", format, LastError());
  return {data, size};
}

}  // namespace tenon
