#include "viz/render.h"

#include <graphviz/gvc.h>

#include <cstdlib>
#include <memory>
#include <mutex>

#include "support/fork.h"
#include "support/make_error.h"
#include "viz/sections.h"

namespace tenon {
namespace {

// Nobody reads a larger picture.
constexpr int kMaxNodes = 5000;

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
  size_t size = 0;
  const int status = gvRenderData(kContext, graph.get(), format.c_str(), &data, &size);
  const std::unique_ptr<char, void (*)(char*)> owner(data, gvFreeRenderData);
  gvFreeLayout(kContext, graph.get());
  if (status != 0) throw External("Graphviz cannot draw {}: {}", format, LastError());
  return {data, size};
}

}  // namespace tenon
