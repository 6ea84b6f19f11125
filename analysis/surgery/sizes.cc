#include <algorithm>
#include <charconv>
#include <set>

#include "analysis/surgery/steps.h"
#include "analysis/surgery/surgery.h"
#include "support/errors.h"
#include "support/text.h"

namespace tenon::surgery {
namespace {

using Bindings = std::map<std::string, Dim>;

// Any size that differs from the old one shows what baked that in. A multiple keeps strides whole.
constexpr int64_t kProbeFactor = 3;

Dim Bound(const Dim& size, const Bindings& bindings) {
  return size.Substitute([&](const std::string& name) {
    return bindings.contains(name) ? bindings.at(name) : Dim::Symbol(name);
  });
}

// The port declares each size that has changed, and keeps its anonymous ones.
void SetInputShape(Rewriter& rewriter, const Value& input, const Dims& shape) {
  Graph& graph = rewriter.graph();
  Port port = graph.input_ports()[input.index()];
  Type type = input.type();
  Dims declared = shape;
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    if (shape[axis] == type.dim(axis)) declared[axis] = port.declared.dim(axis);
  }
  port.declared.shape = declared;
  type.shape = shape;
  if (port.default_value.defined() && !Compatible(type, Type::Of(port.default_value))) {
    throw InvalidArgument("input '{}' has a default of shape {}, which does not fit {}", port.name,
                          ToString(port.default_value.shape()), ToString(shape));
  }
  rewriter.Rewrite(graph.returns(),
                   [&] { rewriter.SetInputPort(graph, input.index(), port, type); });
}

// In every input but those that `except` names.
void Bind(Rewriter& rewriter, const Bindings& bindings,
          const decltype(Surgery::shapes)& except = {}) {
  for (const Value* input : rewriter.graph().inputs()) {
    if (!input->type().shape || except.contains(input->name())) continue;
    Dims shape = *input->type().shape;
    for (Dim& size : shape) size = Bound(size, bindings);
    SetInputShape(rewriter, *input, shape);
  }
}

Dim ParseSize(const std::string& text, const std::string& input, size_t axis) {
  if (text == "-1" || text == "?") return Dim::Symbol(Format("{}_dim{}", input, axis));
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (!text.empty() && end == text.data()) return Dim::Symbol(text);
  if (error != std::errc() || end != text.data() + text.size() || number < 0) {
    throw InvalidArgument("'{}' is not a size for input '{}'", text, input)
        .WithHint("A size is a whole number or a name, as in x=batch,3,224,224.");
  }
  return number;
}

// Works out what the requested shapes mean for the model's own sizes.
class Request {
 public:
  void Add(Rewriter& rewriter, const Value& input, const std::vector<std::string>& sizes) {
    if (input.type().HasRank() && input.rank() != std::ssize(sizes)) {
      throw InvalidArgument("input '{}' is {}, but is given {} sizes", input.name(),
                            ToString(input.type()), sizes.size());
    }
    Dims shape;
    for (const std::string& text : sizes) {
      const auto axis = std::ssize(shape);
      shape.push_back(Interim(input.dim(axis), ParseSize(text, input.name(), axis)));
    }
    SetInputShape(rewriter, input, shape);
  }

  // A symbol that an input gives up is given up by the others that share it.
  Bindings renamed;
  FreedSizes freed;
  // A fixed size is changed by freeing it, and then binding the symbol.
  Bindings refixed;

 private:
  Dim Interim(const Dim& old, const Dim& wanted) {
    if (old.symbol() && old != wanted) renamed.emplace(*old.symbol(), wanted);
    if (!old.IsNumber() || old == wanted) return wanted;
    const std::string symbol =
        wanted.symbol() ? *wanted.symbol() : Format("{} (was {})", wanted.number(), old.number());
    if (wanted.IsNumber()) refixed[symbol] = wanted;
    freed[symbol] = old.number();
    return Dim::Symbol(symbol);
  }
};

// Symbolic types accept `batch` where only 1 would do, so the freed sizes are tried as numbers.
void Probe(const Model& model, const FreedSizes& freed, Bindings bindings) {
  for (const auto& [symbol, old] : freed)
    bindings.emplace(symbol, std::max<int64_t>(old, 1) * kProbeFactor);
  const std::unique_ptr<Model> probe = model.Clone();
  Rewriter rewriter(*probe);
  Bind(rewriter, bindings);
  rewriter.Retype();
}

void ApplyShapes(Rewriter& rewriter, const Surgery& surgery, const Logger& logger) {
  const Graph& graph = rewriter.graph();
  Request request;
  for (const auto& [name, sizes] : surgery.shapes)
    request.Add(rewriter, FindInput(graph, name), sizes);
  Bind(rewriter, request.renamed, /*except=*/surgery.shapes);
  if (request.freed.empty()) return;
  try {
    RepairReshapes(rewriter, request.freed, logger);
    Probe(rewriter.model(), request.freed, request.refixed);
  } catch (const Error& error) {
    throw error.At("the model's fixed sizes cannot be changed");
  }
  Bind(rewriter, request.refixed);
}

}  // namespace

std::set<std::string> InputSymbols(const Graph& graph) {
  std::set<std::string> symbols;
  for (const Value* input : graph.inputs()) {
    for (const Dim& size : input->type().shape.value_or(Dims())) {
      if (size.symbol()) symbols.insert(*size.symbol());
    }
  }
  return symbols;
}

void SetSizes(Rewriter& rewriter, const Surgery& surgery, std::set<std::string> symbols,
              const Logger& logger) {
  symbols.merge(InputSymbols(rewriter.graph()));
  ApplyShapes(rewriter, surgery, logger);
  symbols.merge(InputSymbols(rewriter.graph()));
  Bindings bindings;
  for (const auto& [symbol, size] : surgery.dims) {
    if (!symbols.contains(symbol)) {
      const std::vector<std::string> names(symbols.begin(), symbols.end());
      throw NotFound("no input has a size called '{}'", symbol)
          .WithHint(names.empty() ? "All their sizes are fixed." : DidYouMean(symbol, names));
    }
    bindings[symbol] = size;
  }
  Bind(rewriter, bindings);
  RetypeOutputs(rewriter);
}

void RetypeOutputs(Rewriter& rewriter) {
  rewriter.Retype();
  Graph& graph = rewriter.graph();
  // An input's anonymous sizes have symbols that are tenon's own, and stay inside it.
  std::set<std::string> public_symbols;
  for (const Port& port : graph.input_ports()) {
    for (const Dim& size : port.declared.shape.value_or(Dims())) {
      if (size.symbol()) public_symbols.insert(*size.symbol());
    }
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Port port = graph.output_ports()[i];
    Type type = graph.outputs()[i]->type();
    if (!type.IsTensor()) continue;
    if (!type.shape && port.declared.shape) type.shape = Dims(port.declared.rank());
    type.elements.reset();
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      Dim& size = (*type.shape)[axis];
      if (size.IsNumber() || (size.symbol() && public_symbols.contains(*size.symbol()))) continue;
      size = port.declared.dim(axis).symbol() ? port.declared.dim(axis) : Dim();
    }
    port.declared = type;
    rewriter.Rewrite(graph.returns(), [&] { rewriter.SetOutputPort(graph, i, port); });
  }
}

}  // namespace tenon::surgery

tenon::Dims tenon::ParseShape(const std::string& input, const std::vector<std::string>& sizes) {
  Dims shape;
  for (const std::string& text : sizes)
    shape.push_back(surgery::ParseSize(text, input, shape.size()));
  return shape;
}
