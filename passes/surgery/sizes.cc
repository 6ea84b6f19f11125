#include <algorithm>
#include <charconv>
#include <set>

#include "ops/infer.h"
#include "passes/surgery/batch.h"
#include "passes/surgery/steps.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::surgery {
namespace {

using Bindings = std::map<std::string, Dim>;

// Any size that differs from the old one shows what baked that in. A multiple keeps strides whole.
constexpr int64_t kProbeFactor = 2;

Dim Bound(const Dim& size, const Bindings& bindings) {
  if (size.symbol() && !bindings.contains(*size.symbol())) return size;
  return size.Substitute([&](const std::string& name) {
    return bindings.contains(name) ? bindings.at(name) : Dim::Symbol(name);
  });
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

// A fixed size is changed by freeing it, and then binding the symbol as `refixed` says.
std::string SymbolFor(const Dim& wanted, int64_t old, Bindings& refixed) {
  if (wanted.symbol()) return *wanted.symbol();
  return refixed.emplace(Format("{} (was {})", wanted.number(), old), wanted).first->first;
}

// Works out what the requested shapes mean for the model's own sizes.
class Request {
 public:
  void Add(Rewriter& rewriter, const Value& input, const std::vector<std::string>& sizes,
           const Batch& batch) {
    if (input.type().HasRank() && input.rank() != std::ssize(sizes)) {
      throw InvalidArgument("input '{}' is {}, but is given {} sizes", input.name(),
                            ToString(input.type()), sizes.size());
    }
    Dims shape;
    for (const std::string& text : sizes) {
      const auto axis = std::ssize(shape);
      const bool is_batch =
          batch.axes.contains(input.name()) && batch.axes.at(input.name()) == axis;
      shape.push_back(is_batch ? batch.size
                               : Interim(input.dim(axis), ParseSize(text, input.name(), axis)));
    }
    SetInputShape(rewriter, input, shape);
  }

  // A symbol that an input gives up is given up by the others that share it.
  Bindings renamed;
  FreedSizes freed;
  Bindings refixed;

 private:
  Dim Interim(const Dim& old, const Dim& wanted) {
    if (old.symbol() && old != wanted) renamed.emplace(*old.symbol(), wanted);
    if (!old.IsNumber() || old == wanted) return wanted;
    const std::string symbol = SymbolFor(wanted, old.number(), refixed);
    freed[symbol] = old.number();
    return Dim::Symbol(symbol, /*at_least=*/1);
  }
};

// Symbolic types accept `width` where only 8 would do, so the freed sizes are tried as numbers too.
// A 1 would be broadcast against whatever has the old size.
void ExpectSizesFollow(const Model& model, const Request& request, const Evaluator& evaluator) {
  const std::unique_ptr<Model> probe = model.Clone();
  Rewriter rewriter(*probe);
  rewriter.Retype();
  Settle(rewriter, evaluator);
  ExpectNoBakedSizes(probe->graph(), request.freed);

  Bindings numbers = request.refixed;
  std::erase_if(numbers, [](const auto& binding) { return binding.second == 1; });
  for (const auto& [symbol, old] : request.freed)
    numbers.emplace(symbol, std::max<int64_t>(old, 1) * kProbeFactor);
  Bind(rewriter, numbers);
  rewriter.Retype();
  Settle(rewriter, evaluator);
  rewriter.Retype();
}

// In `x / x.shape[0]` a sample's result depends on how many others there are.
void ExpectBatchIsNoOperand(const Model& model, const Batch& batch) {
  const std::string count = "the batch";
  const std::unique_ptr<Model> probe = model.Clone();
  Rewriter rewriter(*probe);
  for (const auto& [name, axis] : batch.axes) {
    const Value& input = FindInput(probe->graph(), name);
    Dims shape = *input.type().shape;
    shape[axis] = Dim::Symbol(count);
    SetInputShape(rewriter, input, shape);
  }
  const auto counts = [&](const Value* value) {
    const Dims elements = value ? value->type().elements.value_or(Dims()) : Dims();
    return std::ranges::any_of(
        elements, [&](const Dim& size) { return std::ranges::count(size.Symbols(), count) > 0; });
  };
  for (Node& node : probe->graph().nodes()) {
    try {
      InferTypes(node);
    } catch (const Error&) {
      continue;  // It has the old batch baked in, and keeps its old types.
    }
    if (!Has(node, Trait::kElementwise)) continue;
    // Sizes may be multiplied and compared.
    if (!IsFloat(node.output()->dtype()) && node.output()->type().FixedShape()) continue;
    // A whole shape is cast to scale an image's sizes, and its batch is then passed over.
    if (std::ranges::any_of(node.inputs(), [&](const Value* v) {
          return counts(v) && v->type().ElementCount() == 1;
        })) {
      throw InvalidArgument("{} computes with the number of samples", Describe(node));
    }
  }
  for (const Value* output : probe->graph().outputs()) {
    if (counts(output)) throw InvalidArgument("{} counts the samples", Describe(*output));
  }
}

void ChangeBatch(Rewriter& rewriter, const Batch& batch, const Surgery& surgery,
                 const PassEnvironment& environment) {
  rewriter.Retype();
  const std::unique_ptr<Model> original = rewriter.model().Clone();
  ExpectBatchIsNoOperand(*original, batch);
  Settle(rewriter, *environment.evaluator);
  const std::unique_ptr<Model> source = rewriter.model().Clone();
  Bindings refixed;
  for (const auto& [name, axis] : batch.axes) {
    const Value& input = FindInput(rewriter.graph(), name);
    Dims shape = *input.type().shape;
    const Dim wanted = ParseSize(surgery.shapes.at(name)[axis], name, axis);
    shape[axis] = Dim::Symbol(SymbolFor(wanted, batch.size, refixed), /*at_least=*/1);
    SetInputShape(rewriter, input, shape);
  }
  const OutputPlaces places = Rebatch(rewriter, *source, batch, surgery, *environment.evaluator);
  RetypeOutputs(rewriter);
  rewriter.Finish();
  ExpectSameSamples(*original, rewriter.model(), batch, places, environment.runner);
  Bind(rewriter, refixed);
}

// A refusal says what was being changed, and what the user can do.
void Explained(const char* what, const std::string& remedy, const std::function<void()>& change) {
  try {
    change();
  } catch (const Error& error) {
    if (error.category() == ErrorCategory::kFatal) throw;
    const bool has_remedy = error.hint().find("--shape") != std::string::npos ||
                            error.hint().find("--batch-axis") != std::string::npos;
    throw error.At(Format("the model's {} cannot be changed", what))
        .WithHint(has_remedy ? error.hint() : remedy);
  }
}

void ApplyShapes(Rewriter& rewriter, const Surgery& surgery, const PassEnvironment& environment) {
  const Graph& graph = rewriter.graph();
  const Batch batch = FindBatch(graph, surgery);
  Request request;
  for (const auto& [name, sizes] : surgery.shapes)
    request.Add(rewriter, FindInput(graph, name), sizes, batch);
  Bind(rewriter, request.renamed, /*except=*/surgery.shapes);
  if (!request.freed.empty()) {
    Explained("fixed sizes",
              "Export it at the new sizes, or with those axes dynamic. If the size is a batch, say "
              "so with --batch-axis NAME=AXIS.",
              [&] { ExpectSizesFollow(rewriter.model(), request, *environment.evaluator); });
    Bind(rewriter, request.refixed);
  }
  if (batch.axes.empty()) return;
  const auto& [name, axis] = *batch.axes.begin();
  Explained(
      "batch",
      Format("Export it with a dynamic batch, or cut that part off with --outputs. If axis {} "
             "of '{}' is no batch, say so with --batch-axis {}=AXIS or {}=none.",
             axis, name, name, name),
      [&] { ChangeBatch(rewriter, batch, surgery, environment); });
}

}  // namespace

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
              const PassEnvironment& environment) {
  symbols.merge(InputSymbols(rewriter.graph()));
  ApplyShapes(rewriter, surgery, environment);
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

tenon::Batch tenon::FindBatch(const Graph& graph, const Surgery& surgery) {
  const auto axis_named = [](const std::vector<std::string>& sizes,
                             const std::set<std::string>& names) -> std::optional<int64_t> {
    const auto found = std::ranges::find_first_of(sizes, names);
    return found == sizes.end() ? std::nullopt : std::optional(found - sizes.begin());
  };
  std::set<std::string> names = {"batch", "batch_size"};
  Batch batch;
  for (const Value* input : graph.inputs()) {
    const std::string& name = input->name();
    const auto shape = surgery.shapes.find(name);
    if (shape == surgery.shapes.end() || input->rank() != std::ssize(shape->second)) continue;
    const auto told = surgery.batch_axes.find(name);
    std::optional<int64_t> axis = axis_named(shape->second, names);
    if (told != surgery.batch_axes.end()) {
      axis = told->second;
      if (axis >= input->rank())
        throw InvalidArgument("input '{}' has no axis {} for a batch", name, *axis);
    }
    const bool is_stated = axis.has_value();
    if (!axis && told == surgery.batch_axes.end()) axis = 0;
    if (!axis || !input->dim(*axis).IsNumber()) continue;
    const int64_t old = input->dim(*axis).number();
    const Dim wanted = surgery::ParseSize(shape->second[*axis], name, *axis);
    if (wanted == old || old == 0) continue;
    if (!batch.axes.empty() && old != batch.size) {
      const std::string& other = batch.axes.begin()->first;
      throw InvalidArgument("input '{}' has a batch of {}, but '{}' has one of {}", name, old,
                            other, batch.size)
          .WithHint(
              "Say which axis of each is the batch, with --batch-axis NAME=AXIS or NAME=none.");
    }
    if (wanted.symbol()) names.insert(*wanted.symbol());
    batch.is_stated |= batch.axes.empty() && is_stated;
    batch.size = old;
    batch.axes[name] = *axis;
  }
  return batch;
}
