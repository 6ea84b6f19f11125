#include "viz/dot.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Support/JSON.h>

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "ir/walk.h"
#include "support/make_error.h"
#include "support/text.h"
#include "viz/repeats.h"

namespace tenon {
namespace {

constexpr size_t kMaxRowBytes = 90;
constexpr size_t kMaxRowsOfAText = 3;
constexpr size_t kMaxConstantNameBytes = 64;
constexpr size_t kMaxChangedNodes = 24;
constexpr size_t kMaxRowsOfAKind = 6;
constexpr int64_t kMaxShownValues = 4;
constexpr size_t kMaxUnfoldedNodes = 60;
constexpr size_t kMaxFormulaBytes = 32;

// Device parts take these in turn.
constexpr std::string_view kDeviceFills[] = {"#c9ecd0", "#c4e7f2", "#d9d4f7", "#e3efb5", "#f5d5ec"};
constexpr std::string_view kHostFill = "#fbdcc3";

// As the partitioner writes it: "host: " and the reason.
bool StaysOnHost(const Node& node) { return node.placement().starts_with("host:"); }

enum class Look : std::uint8_t { kPlain, kNew, kOld, kFaint };

// A size with a long formula shows only the names that it depends on, as in "f(height)".
std::string TypeLabel(Type type) {
  for (Dim& size : type.shape ? std::span<Dim>(*type.shape) : std::span<Dim>()) {
    if (size.symbol() || ToString(size).size() <= kMaxFormulaBytes) continue;
    std::set<std::string> names;
    for (const std::string& symbol : size.Symbols())
      names.insert(symbol.substr(0, symbol.find('@')));
    size = Dim::Symbol(Format("f({})", Join(std::vector(names.begin(), names.end()))));
  }
  return ToString(type);
}

// Text for an HTML-like label, in which Graphviz also expands backslash sequences. A long text goes
// on several rows, so that a search still finds it.
std::string LabelText(std::string_view text) {
  if (text.empty()) return " ";
  std::string label;
  for (size_t row = 0; !text.empty(); ++row) {
    if (row == kMaxRowsOfAText) return label + "…";
    if (row > 0) label += "<br/>";
    size_t end = std::min(text.size(), kMaxRowBytes);
    for (int back = 0; back < 3 && end < text.size() && (text[end] & 0xC0) == 0x80; ++back) --end;
    for (const char c : EscapeMarkup(text.substr(0, end))) label.append(c == '\\' ? 2 : 1, c);
    text.remove_prefix(end);
  }
  return label;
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
  explicit DotWriter(DotOptions options, std::string scope = {})
      : options_(std::move(options)), scope_(std::move(scope)) {
    text_ =
        "digraph model {\n"
        "  graph [fontname=\"DejaVu Sans,Verdana,sans-serif\", labelloc=t, ranksep=0.25, "
        "nodesep=0.3];\n"
        "  node [fontname=\"DejaVu Sans,Verdana,sans-serif\", fontsize=12, shape=box, "
        "style=\"rounded,filled\", "
        "color=\"#8a94a0\"];\n"
        "  edge [fontname=\"DejaVu Sans,Verdana,sans-serif\", fontsize=9, fontcolor=\"#44505c\", "
        "color=\"#8a94a0\", "
        "arrowsize=0.7];\n";
    if (!options_.title.empty()) text_ += Format("  label=<{}>;\n", LabelText(options_.title));
  }

  std::string Draw(const Graph& graph) {
    for (const Node* node : AllNodes(graph)) {
      if (node->id() < options_.first_new_node_id) NoteSurvivor(*node);
    }
    NumberParts(graph);
    WriteGraph(graph);
    return text_ + edges_ + "}\n";
  }

  std::string Draw(std::span<const Node* const> changed, Look look,
                   std::span<const Node* const> around) {
    for (const Node* node : around) NoteSurvivor(*node);
    std::vector<std::pair<const Node*, size_t>> boxes;
    for (const Node* node : changed) boxes.emplace_back(node, NodeBox(*node, look));
    for (const Node* node : around) boxes.emplace_back(node, NodeBox(*node, Look::kFaint));
    for (size_t i = 0; i < boxes.size(); ++i) {
      const auto [node, box] = boxes[i];
      const bool shows_ports = i < changed.size() || changed.empty();
      for (size_t k = 0; k < std::min(node->inputs().size(), kMaxChangedNodes); ++k) {
        const Value* input = node->input(k);
        if (input && input->IsInput() && shows_ports && !sources_.contains(input)) InputBox(*input);
        if (input && sources_.contains(input)) Edge(*input, box);
      }
      const Value* result = node->output();
      if (result && result->IsOutput() && shows_ports) Edge(*result, OutputBox(result->name(), {}));
    }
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

  // A node that was only inserted has its neighbour's origins, but did not replace them.
  void NoteSurvivor(const Node& node) {
    survivors_.insert(node.source_name());
    survivors_.insert(node.origins().begin(), node.origins().end());
  }

  // A part is a run of nodes on one side.
  void NumberParts(const Graph& graph) {
    size_t count = 0;
    for (const Node& node : graph.nodes()) {
      if (node.placement().empty()) continue;
      const Node* before = node.previous();
      while (before && before->placement().empty()) before = before->previous();
      if (!before || StaysOnHost(*before) != StaysOnHost(node)) ++count;
      parts_[&node] = count - 1;
    }
  }

  std::string_view Fill(const Node& node, Look look) const {
    if (look != Look::kPlain) return look == Look::kNew ? "#ffe9a8" : "#f9dcdc";
    if (!parts_.contains(&node)) return "#e8eef6";
    return StaysOnHost(node) ? kHostFill
                             : kDeviceFills[parts_.at(&node) / 2 % std::size(kDeviceFills)];
  }

  std::string PlacementRow(const Node& node) const {
    if (!parts_.contains(&node)) return "";
    return SmallRows({Format("part {}, on {}", parts_.at(&node), node.placement())},
                     StaysOnHost(node) ? "#a33b00" : "#1d6b35");
  }

  void InputBox(const Value& input) { sources_[&input] = PortBox(input.name(), {}, "#dff0d8"); }

  size_t OutputBox(const std::string& name, const std::vector<std::string>& rows) {
    return PortBox(name, rows, "#e4dff5");
  }

  size_t NodeBox(const Node& node, Look look) {
    const size_t box = look == Look::kFaint
                           ? Box(LabelText(node.op().id) + SmallRows({Name(node)}, "#8a94a0"),
                                 "white", R"(, color="#c3cbd4", fontcolor="#66707c")")
                           : Box(Label(node, look == Look::kNew), Fill(node, look));
    for (const Value* output : node.outputs()) sources_[output] = box;
    return box;
  }

  void Edge(const Value& value, size_t to) {
    const size_t from = sources_.at(&value);
    if ((folds_.contains(from) || folds_.contains(to)) && !joined_.insert({from, to}).second)
      return;
    std::string label = TypeLabel(value.type());
    if (value.layout() != Layout::kPlain) label += Format(" {}", ToString(value.layout()));
    edges_ += Format("  n{} -> n{} [label=< {}>];\n", from, to, LabelText(label));
  }

  void OpenCluster(const std::string& title) {
    text_ += Format("  subgraph cluster_{} {{\n  label=<{}>; style=rounded; color=\"#8a94a0\";\n",
                    clusters_++, LabelText(title));
  }

  // Whether it is an input that only folded layers read. Their box lists it.
  bool IsFolded(const Value& value) const {
    if (!value.IsInput() || value.use_count() == 0) return false;
    for (const Use& use : value.uses()) {
      if (!folded_.contains(AncestorIn(*value.graph(), use.user()))) return false;
    }
    return true;
  }

  // The first layer, and then one box for the others.
  void WriteRepeat(std::span<const Node* const> nodes, const Repeat& repeat) {
    OpenCluster(Format("1 of {} alike", repeat.count));
    for (const Node* node : nodes.first(repeat.length)) WriteNode(*node);
    text_ += "  }\n";
    const std::span<const Node* const> rest = nodes.subspan(repeat.length);
    Values reads;
    std::vector<std::string> inputs, outputs;
    for (const Node* node : rest) {
      for (const Values& values : {node->inputs(), Captures(*node)}) {
        for (Value* value : values) {
          if (!value || value->constant()) continue;
          if (sources_.contains(value)) {
            reads.push_back(value);
          } else if (value->IsInput()) {
            inputs.push_back(value->name());
            sources_[value] = boxes_;
          }
        }
      }
      for (const Value* result : node->outputs()) {
        if (result->IsOutput() && node != rest.back()) outputs.push_back(result->name());
      }
    }
    std::vector<std::string> rows = {"from " + Name(*rest.front()), "to " + Name(*rest.back())};
    for (const auto& [kind, names] : {std::pair("inputs", &inputs), {"outputs", &outputs}}) {
      if (!names->empty())
        rows.push_back(
            Format("{} ({}): {} … {}", kind, names->size(), names->front(), names->back()));
    }
    const bool has_new = std::ranges::any_of(
        rest, [&](const Node* node) { return node->id() >= options_.first_new_node_id; });
    const size_t box = Box(Format("<b>{} more alike, {} nodes</b>", repeat.count - 1, rest.size()) +
                               SmallRows(rows, "#44505c"),
                           Fill(*rest.front(), has_new ? Look::kNew : Look::kPlain),
                           ", shape=box3d, style=filled");
    folds_.insert(box);
    for (const Value* value : reads) {
      if (sources_.at(value) != box) Edge(*value, box);
    }
    for (const Node* node : rest) {
      for (const Value* result : node->outputs()) sources_[result] = box;
    }
    listed_.insert(outputs.begin(), outputs.end());
  }

  void WriteNodes(const Graph& graph) {
    std::vector<const Node*> nodes;
    for (const Node& node : graph.nodes()) nodes.push_back(&node);
    std::vector<Repeat> repeats;
    if (options_.folds && nodes.size() > kMaxUnfoldedNodes)
      repeats = FindRepeats(nodes, options_.first_new_node_id);
    for (const Repeat& repeat : repeats) {
      for (size_t i = repeat.start + repeat.length; i < repeat.end(); ++i) folded_.insert(nodes[i]);
    }
    for (const Value* input : graph.inputs()) {
      if (!IsFolded(*input)) InputBox(*input);
    }
    size_t next = 0;
    for (const Repeat& repeat : repeats) {
      for (; next < repeat.start; ++next) WriteNode(*nodes[next]);
      WriteRepeat(std::span(nodes).subspan(next, repeat.end() - next), repeat);
      next = repeat.end();
    }
    for (; next < nodes.size(); ++next) WriteNode(*nodes[next]);
  }

  // Returns the boxes of its outputs.
  std::vector<size_t> WriteGraph(const Graph& graph) {
    WriteNodes(graph);
    std::vector<size_t> outputs;
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const Value* output = graph.outputs()[i];
      const std::string& name = graph.output_ports()[i].name;
      if (!graph.parent() && listed_.contains(name)) continue;
      outputs.push_back(OutputBox(name, output->constant() ? std::vector{ConstantRow(*output)}
                                                           : std::vector<std::string>()));
      if (!output->constant()) Edge(*output, outputs.back());
    }
    return outputs;
  }

  void WriteNode(const Node& node) {
    std::vector<size_t> body_outputs;
    for (const std::unique_ptr<Graph>& body : node.bodies()) {
      OpenCluster(Format("{} of {}", body->role(), Describe(node)));
      for (const size_t output : WriteGraph(*body)) body_outputs.push_back(output);
      text_ += "  }\n";
    }
    const bool is_new = node.id() >= options_.first_new_node_id;
    const size_t box = NodeBox(node, is_new ? Look::kNew : Look::kPlain);
    for (const Value* input : node.inputs()) {
      if (input && !input->constant()) Edge(*input, box);
    }
    for (const size_t output : body_outputs)
      edges_ += Format("  n{} -> n{} [style=dashed];\n", output, box);
  }

  std::string Short(const std::string& name) const {
    return !scope_.empty() && name.starts_with(scope_) ? "…/" + name.substr(scope_.size()) : name;
  }

  std::string Name(const Node& node) const {
    return Short(node.name().empty() ? node.source_name() : node.name());
  }

  // Its name is left out if that is made up, by a pass or an exporter, or is very long.
  std::string ConstantRow(const Value& constant) const {
    const std::string contents = ToString(*constant.constant(), kMaxShownValues);
    const std::string name = Short(constant.name());
    const bool telling = constant.has_source_name() && name.size() <= kMaxConstantNameBytes &&
                         name.find("_output_") == std::string::npos;
    return telling ? Format("{}: {}", name, contents) : contents;
  }

  std::string Label(const Node& node, bool is_new) const {
    std::vector<std::string> attributes;
    for (const auto& [name, value] : node.attributes()) {
      const Attribute* usual = node.op().defaults.Find(name);
      if (!usual || *usual != value) attributes.push_back(Format("{} = {}", name, ToString(value)));
    }
    std::vector<std::string> constants;
    for (const Value* input : node.inputs()) {
      if (input && input->constant()) constants.push_back(ConstantRow(*input));
    }
    std::vector<std::string> replaced;
    for (const std::string& origin : node.origins()) {
      if (is_new && !survivors_.contains(origin)) replaced.push_back("was " + Short(origin));
    }
    return Format("<b>{}</b>", LabelText(node.op().id)) + SmallRows({Name(node)}, "black") +
           SmallRows(attributes, "#66707c") + SmallRows(constants, "#1f5f9f") +
           SmallRows(replaced, "#9a5b00") + PlacementRow(node);
  }

  const DotOptions options_;
  const std::string scope_;
  llvm::DenseMap<const Value*, size_t> sources_;
  llvm::DenseMap<const Node*, size_t> parts_;
  llvm::StringSet<> survivors_;
  // The nodes that are not drawn, the boxes that stand for them, and the outputs that those list.
  llvm::DenseSet<const Node*> folded_;
  llvm::DenseSet<size_t> folds_;
  llvm::StringSet<> listed_;
  // A box that stands for layers has one edge to each neighbour.
  llvm::DenseSet<std::pair<size_t, size_t>> joined_;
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
    // XML has no U+FFFE or U+FFFF, so they become U+FFFD.
    if (escaped.ends_with("\xEF\xBF\xBE") || escaped.ends_with("\xEF\xBF\xBF"))
      escaped.back() = '\xBD';
  }
  return escaped;
}

std::string ToDot(const Model& model, const DotOptions& options) {
  return DotWriter(options).Draw(model.graph());
}

std::string ToDot(const Change& change, Side side) {
  const Neighbourhood& part = side == Side::kBefore ? change.before : change.after;
  const size_t shown = std::min(part.changed.size(), kMaxChangedNodes);
  const bool whole = shown == part.changed.size();
  return DotWriter({whole ? "" : Format("the last {} of {} nodes", shown, part.changed.size())},
                   change.Scope())
      .Draw(std::span(part.changed).last(shown), side == Side::kBefore ? Look::kOld : Look::kNew,
            std::span(part.around).first(whole ? part.around.size() : 0));
}

}  // namespace tenon
