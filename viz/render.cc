#include "viz/render.h"

#include <graphviz/gvc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "support/errors.h"

namespace tenon {
namespace {

// Layout takes more than quadratic time, and nobody reads such a picture.
constexpr int kMaxNodes = 5000;
// Above this, edge routing and crossing reduction are cut short.
constexpr int kMaxCarefulNodes = 300;

void SetGraphAttribute(Agraph_t* graph, std::string name, const char* value) {
  agsafeset(graph, name.data(), value, "");
}

std::string LastError() {
  const std::unique_ptr<char, void (*)(void*)> message(aglasterr(), std::free);
  return message ? message.get() : "no reason given";
}

}  // namespace

std::string Render(const std::string& dot, const std::string& format) {
  if (format == "dot") return dot;
  if (format != "svg" && format != "png")
    throw InvalidArgument("cannot draw as '{}'", format)
        .WithHint("The formats are dot, svg and png.");

  // Graphviz keeps its state in globals.
  static std::mutex mutex;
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
  if (agnnodes(graph.get()) > kMaxCarefulNodes) {
    for (const char* limit : {"nslimit", "nslimit1", "mclimit"})
      SetGraphAttribute(graph.get(), limit, "0.5");
    SetGraphAttribute(graph.get(), "splines", "line");
  }
  if (gvLayout(kContext, graph.get(), "dot") != 0)
    throw External("Graphviz cannot lay the graph out: {}", LastError());
  char* data = nullptr;
  size_t size = 0;
  const int status = gvRenderData(kContext, graph.get(), format.c_str(), &data, &size);
  const std::unique_ptr<char, void (*)(char*)> owner(data, gvFreeRenderData);
  gvFreeLayout(kContext, graph.get());
  if (status != 0) throw External("Graphviz cannot draw {}: {}", format, LastError());
  return {data, size};
}

}  // namespace tenon
