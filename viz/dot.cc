#include "viz/dot.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/Support/JSON.h>

#include <algorithm>

#include "support/errors.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr size_t kMaxRowBytes = 90;
constexpr size_t kMaxRowsOfAKind = 6;
constexpr int64_t kMaxShownValues = 4;

// Text for an HTML-like label, in which Graphviz also expands backslash sequences.
std::string LabelText(std::string_view text) {
  std::string shown(text);
  if (shown.size() > kMaxRowBytes) {
    const auto boundary = [&](size_t at) {
      while (at > 0 && (text[at] & 0xC0) == 0x80) --at;
      return at;
    };
    shown = Format("{}…{}", text.substr(0, boundary(kMaxRowBytes / 2)),
                   text.substr(boundary(text.size() - kMaxRowBytes / 2)));
  }
  std::string label;
  for (const char c : EscapeMarkup(shown)) label.append(c == '\\' ? 2 : 1, c);
  return label.empty() ? " " : label;
}

std::string SmallRows(std::vector<std::string> rows, std::string_view colour) {
  if (rows.size() > kMaxRowsOfAKind) {
    rows[kMaxRowsOfAKind - 1] = Format("and {} more", rows.size() - kMaxRowsOfAKind + 1);
    rows.resize(kMaxRowsOfAKind);
  }
  std::string text;
  for (const std::string& row : rows)
    text += Format(R"(<br/><font point-size="9" color="{}">{}</font>)", colour, LabelText(row));
  return text;
}

class DotWriter {
 public:
  explicit DotWriter(const DotOptions& options) : options_(options) {}

  std::string Run(const Graph& graph) {
    text_ =
        "digraph model {\n"
        "  graph [fontname=\"Helvetica\", labelloc=t, ranksep=0.25, nodesep=0.3];\n"
        "  node [fontname=\"Helvetica\", fontsize=12, shape=box, style=\"rounded,filled\", "
        "color=\"#8a94a0\"];\n"
        "  edge [fontname=\"Helvetica\", fontsize=9, fontcolor=\"#44505c\", color=\"#8a94a0\", "
        "arrowsize=0.7];\n";
    if (!options_.title.empty()) text_ += Format("  label=<{}>;\n", LabelText(options_.title));
    WriteGraph(graph);
    return text_ + edges_ + "}\n";
  }

 private:
  // Identifiers are made up, so no name from the model is ever DOT syntax.
  size_t Box(const std::string& label, std::string_view fill, std::string_view extra = "") {
    text_ += Format("  n{} [label=<{}>, fillcolor=\"{}\"{}];\n", boxes_, label, fill, extra);
    return boxes_++;
  }

  size_t PortBox(const std::string& name, const std::vector<std::string>& rows,
                 std::string_view fill) {
    return Box(LabelText(name) + SmallRows(rows, "#44505c"), fill, ", style=filled");
  }

  void Edge(const Value& value, size_t to) {
    std::string label = ToString(value.type());
    if (value.layout() != Layout::kPlain) label += Format(" {}", ToString(value.layout()));
    edges_ += Format("  n{} -> n{} [label=< {}>];\n", sources_.at(&value), to, LabelText(label));
  }

  // Returns the boxes of its outputs.
  std::vector<size_t> WriteGraph(const Graph& graph) {
    for (const Value* input : graph.inputs())
      sources_[input] = PortBox(input->name(), {}, "#dff0d8");
    for (const Node& node : graph.nodes()) WriteNode(node);
    std::vector<size_t> outputs;
    for (const Value* output : graph.outputs()) {
      const std::string& name = graph.output_ports()[outputs.size()].name;
      outputs.push_back(PortBox(name,
                                output->constant()
                                    ? std::vector{ToString(*output->constant(), kMaxShownValues)}
                                    : std::vector<std::string>(),
                                "#f6dede"));
      if (!output->constant()) Edge(*output, outputs.back());
    }
    return outputs;
  }

  void WriteNode(const Node& node) {
    std::vector<size_t> body_outputs;
    for (const std::unique_ptr<Graph>& body : node.bodies()) {
      text_ += Format("  subgraph cluster_{} {{\n  label=<{}>; style=rounded; color=\"#8a94a0\";\n",
                      clusters_++, LabelText(Format("{} of {}", body->role(), Describe(node))));
      for (const size_t output : WriteGraph(*body)) body_outputs.push_back(output);
      text_ += "  }\n";
    }
    const bool is_new = node.id() >= options_.first_new_node_id;
    const size_t box = Box(Label(node, is_new), is_new ? "#ffe9a8" : "#e8eef6");
    for (const Value* input : node.inputs()) {
      if (input && !input->constant()) Edge(*input, box);
    }
    for (const size_t output : body_outputs)
      edges_ += Format("  n{} -> n{} [style=dashed];\n", output, box);
    for (const Value* output : node.outputs()) sources_[output] = box;
  }

  static std::string Label(const Node& node, bool is_new) {
    std::vector<std::string> attributes;
    for (const auto& [name, value] : node.attributes()) {
      const Attribute* usual = node.op().defaults.Find(name);
      if (!usual || *usual != value) attributes.push_back(Format("{} = {}", name, ToString(value)));
    }
    std::vector<std::string> constants;
    for (const Value* input : node.inputs()) {
      if (input && input->constant())
        constants.push_back(
            Format("{}: {}", input->name(), ToString(*input->constant(), kMaxShownValues)));
    }
    std::vector<std::string> replaced;
    for (const std::string& origin : node.origins()) {
      if (is_new) replaced.push_back("was " + origin);
    }
    return Format("<b>{}</b>", LabelText(node.op().id)) +
           SmallRows({node.name().empty() ? node.source_name() : node.name()}, "black") +
           SmallRows(attributes, "#66707c") + SmallRows(constants, "#1f5f9f") +
           SmallRows(replaced, "#9a5b00");
  }

  const DotOptions& options_;
  llvm::DenseMap<const Value*, size_t> sources_;
  size_t boxes_ = 0;
  size_t clusters_ = 0;
  std::string text_;
  // Written last, since an edge inside a cluster would pull both of its ends in.
  std::string edges_;
};

}  // namespace

std::string EscapeMarkup(std::string_view text) {
  std::string escaped;
  for (const char c : llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text)) {
    switch (c) {
      case '&':
        escaped += "&amp;";
        break;
      case '<':
        escaped += "&lt;";
        break;
      case '>':
        escaped += "&gt;";
        break;
      case '"':
        escaped += "&quot;";
        break;
      case '\'':
        escaped += "&#39;";
        break;
      default:
        escaped += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return escaped;
}

std::string ToDot(const Model& model, const DotOptions& options) {
  return DotWriter(options).Run(model.graph());
}

}  // namespace tenon
