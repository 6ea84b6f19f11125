#include "ir/printer.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/xxhash.h>

#include <algorithm>

#include "ir/walk.h"
#include "support/make_error.h"
#include "support/printable.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr int64_t kMaxShownValues = 8;

// A name as it is, unless it could be taken for punctuation.
std::string Quoted(const std::string& name) {
  const bool plain =
      !name.empty() && name != "_" && std::none_of(name.begin(), name.end(), [](char c) {
        return static_cast<unsigned char>(c) <= ' ' ||
               std::string_view("\",=()<>{}#\\\x7f").find(c) != std::string_view::npos;
      });
  return plain && Printable(name) == name ? name : Format("{:?}", name);
}

class Printer {
 public:
  explicit Printer(const PrintOptions& options) : options_(options) {}

  std::string Run(const Model& model) {
    const Graph& graph = model.graph();
    // The source's names are claimed first, so that made-up ones never push them aside.
    for (const Value* input : graph.inputs()) Name(input);
    for (const Node* node : AllNodes(graph)) {
      for (const Value* output : node->outputs()) {
        if (output->has_source_name()) Name(output);
      }
    }
    for (const auto& [name, value] : model.hints())
      Line(0, Format("hint {} = {}", name, ToString(value)));
    PrintGraph(graph, graph.name().empty() ? "graph" : "graph " + Quoted(graph.name()), 0);
    return std::move(text_);
  }

 private:
  void Line(int depth, const std::string& line) {
    text_.append(2 * static_cast<size_t>(depth), ' ').append(line).push_back('\n');
  }

  // Unique, since a value's own name is only a hint.
  std::string Name(const Value* value) {
    if (!value) return "_";
    const auto [entry, is_new] = names_.try_emplace(value);
    if (is_new) {
      const std::string base = value->name().empty() ? "unused" : value->name();
      const int earlier = name_counts_[base]++;
      entry->second = earlier == 0 ? Quoted(base) : Format("{}#{}", Quoted(base), earlier + 1);
    }
    return entry->second;
  }

  std::string Declaration(const Value* value) {
    std::string text = Format("{}: {}", Name(value), Printable(ToString(value->type())));
    if (value->layout() != Layout::kPlain) text += Format(" @{}", ToString(value->layout()));
    return text;
  }

  std::string TensorText(const Tensor& tensor) const {
    const bool elided = tensor.size() > kMaxShownValues || !IsNumeric(tensor.dtype());
    if (options_.exact && !elided && (IsFloat(tensor.dtype()) || IsNarrowFloat(tensor.dtype()))) {
      std::vector<std::string> values;
      for (const double value : tensor.ToDoubles()) {
        values.push_back(tensor.dtype() == DType::kFloat64
                             ? Format("{}", value)
                             : Format("{}", static_cast<float>(value)));
      }
      return Format("{} {{{}}}", ToString(tensor, -1), Join(values));
    }
    return ToString(tensor, kMaxShownValues) +
           (elided && options_.constant_hashes ? Format(" hash {:016x}", tensor.Hash()) : "");
  }

  std::string AttributeText(const Attribute& value) const {
    if (value.kind() == Attribute::Kind::kTensor) return TensorText(value.AsTensor());
    if (value.kind() != Attribute::Kind::kOpaque || !options_.exact) return ToString(value);
    return Format("{} hash {:016x}", ToString(value),
                  llvm::xxh3_64bits(llvm::StringRef(value.AsOpaque().bytes)));
  }

  // A constant is declared just before its first reader.
  void PrintNewConstants(const Node& reader, int depth) {
    for (const Value* input : reader.inputs()) {
      if (input && input->constant() && !names_.contains(input)) {
        Line(depth, Format("const {} = {}", Name(input), TensorText(*input->constant())));
      }
    }
  }

  void PrintNode(const Node& node, int depth) {
    PrintNewConstants(node, depth);
    std::vector<std::string> results;
    std::vector<std::string> operands;
    std::vector<std::string> attributes;
    for (const Value* output : node.outputs()) {
      results.push_back(output->name().empty() && output->use_count() == 0 ? "_"
                                                                           : Declaration(output));
    }
    for (const Value* input : node.inputs()) operands.push_back(Name(input));
    for (const auto& [name, value] : node.attributes()) {
      attributes.push_back(Format("{}={}", Quoted(name), AttributeText(value)));
    }
    std::string line = Format("{} = {}", Join(results), Quoted(node.op().id));
    if (!attributes.empty()) line += "<" + Join(attributes) + ">";
    line += "(" + Join(operands) + ")";
    if (!node.placement().empty()) line += " on " + Quoted(node.placement());
    if (options_.node_names && !node.name().empty()) line += "  # " + Quoted(node.name());
    Line(depth, line);
    for (const std::unique_ptr<Graph>& body : node.bodies())
      PrintGraph(*body, Quoted(body->role()), depth + 1);
  }

  void PrintGraph(const Graph& graph, const std::string& title, int depth) {
    Line(depth, title + " {");
    for (const Value* input : graph.inputs()) {
      const Tensor& fallback = graph.input_ports()[input->index()].default_value;
      Line(depth + 1, "input " + Declaration(input) +
                          (fallback.defined() ? " default " + TensorText(fallback) : ""));
    }
    for (const Node& node : graph.nodes()) PrintNode(node, depth + 1);
    PrintNewConstants(graph.returns(), depth + 1);
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const std::string value = Name(graph.outputs()[i]);
      const std::string port = Quoted(graph.output_ports()[i].name);
      Line(depth + 1, "output " + value + (port == value || graph.parent() ? "" : " as " + port));
    }
    Line(depth, "}");
  }

  const PrintOptions& options_;
  llvm::DenseMap<const Value*, std::string> names_;
  llvm::StringMap<int> name_counts_;
  std::string text_;
};

}  // namespace

std::string Print(const Model& model, const PrintOptions& options) {
  return Printer(options).Run(model);
}

}  // namespace tenon
