#include "passes/surgery/surgery.h"

#include <set>
#include <utility>

#include "passes/surgery/steps.h"
#include "support/make_error.h"

namespace tenon {
namespace surgery {
namespace {

// A Cast at the border keeps the inside of the model as it was.
void SetInputType(Rewriter& rewriter, Value& input, DType dtype) {
  Graph& graph = rewriter.graph();
  std::vector<std::pair<Node*, size_t>> reads;
  for (const Use& use : input.uses()) reads.emplace_back(&use.user(), use.index());
  Port port = graph.input_ports()[input.index()];
  Type type = input.type();
  const DType inner = std::exchange(type.dtype, dtype);
  port.declared.dtype = dtype;
  if (port.default_value.defined()) port.default_value = port.default_value.Cast(dtype);
  rewriter.Rewrite(graph.returns(), [&] {
    rewriter.SetInputPort(graph, input.index(), port, type);
    if (graph.first()) rewriter.SetInsertionPoint(*graph.first());
    Value* cast = rewriter.Emit("Cast", {&input}, {{"to", inner}});
    for (const auto& [reader, index] : reads) rewriter.SetInput(*reader, index, cast);
  });
}

void SetOutputType(Rewriter& rewriter, size_t index, DType dtype) {
  Graph& graph = rewriter.graph();
  Port port = graph.output_ports()[index];
  port.declared.dtype = dtype;
  rewriter.Rewrite(graph.returns(), [&] {
    rewriter.SetInput(graph.returns(), index,
                      rewriter.Emit("Cast", {graph.outputs()[index]}, {{"to", dtype}}));
    rewriter.SetOutputPort(graph, index, port);
  });
}

void SetType(Rewriter& rewriter, const std::string& name, DType dtype) {
  const Graph& graph = rewriter.graph();
  if (!IsComputable(dtype)) throw Unimplemented("'{}' cannot be made {}", name, ToString(dtype));
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    if (graph.output_ports()[index].name != name || graph.outputs()[index]->IsInput()) continue;
    if (graph.outputs()[index]->dtype() != dtype) SetOutputType(rewriter, index, dtype);
    return;
  }
  Value& input = FindInput(graph, name);
  if (input.dtype() != dtype) SetInputType(rewriter, input, dtype);
}

// All at once, so that two names can be swapped.
void Rename(Rewriter& rewriter, const std::map<std::string, std::string>& renames) {
  Graph& graph = rewriter.graph();
  std::set<std::string> taken;
  for (const Port& port : graph.input_ports()) taken.insert(port.name);
  for (const Port& port : graph.output_ports()) taken.insert(port.name);
  std::vector<std::pair<Value*, std::string>> values;
  for (const auto& [old, name] : renames) {
    Value& value = FindTensor(graph, old);
    if (value.name() == old && !value.IsInput()) values.emplace_back(&value, name);
    taken.erase(old);
  }
  for (const auto& [old, name] : renames) {
    if (name.empty()) throw InvalidArgument("'{}' cannot be given an empty name", old);
    if (!taken.insert(name).second)
      throw AlreadyExists("cannot rename '{}': the name '{}' is taken", old, name);
  }

  const auto renamed = [&](Port port) {
    if (renames.contains(port.name)) port.name = renames.at(port.name);
    return port;
  };
  rewriter.Rewrite(graph.returns(), [&] {
    for (const auto& [value, name] : values)
      GraphBuilder::NameValue(*value, name, value->carried());
    for (const Value* input : graph.inputs()) {
      rewriter.SetInputPort(graph, input->index(), renamed(graph.input_ports()[input->index()]),
                            input->type());
    }
    for (size_t i = 0; i < graph.outputs().size(); ++i)
      rewriter.SetOutputPort(graph, i, renamed(graph.output_ports()[i]));
  });
}

std::set<std::string> InputNames(const Graph& graph) {
  std::set<std::string> names;
  for (const Port& port : graph.input_ports()) names.insert(port.name);
  return names;
}

// A request that suits the whole model suits any cut of it.
void ForgetInput(const std::string& name, Surgery& request, const Logger& logger) {
  const size_t changes = request.shapes.erase(name) + request.constants.erase(name) +
                         request.types.erase(name) + request.renames.erase(name) +
                         request.batch_axes.erase(name);
  if (changes > 0)
    logger.Warn(Format("the cut removes input '{}', so the result has none to change.", name));
}

}  // namespace
}  // namespace surgery

void ApplySurgery(Model& model, const Surgery& asked, const PassEnvironment& environment) {
  Rewriter rewriter(model);
  Surgery request = asked;
  const std::set<std::string> source_inputs = surgery::InputNames(model.graph());
  const std::set<std::string> source_symbols = surgery::InputSymbols(model.graph());
  if (!request.inputs.empty() || !request.outputs.empty()) surgery::Cut(rewriter, request);
  const std::set<std::string> inputs = surgery::InputNames(model.graph());
  for (const std::string& name : source_inputs) {
    if (!inputs.contains(name)) surgery::ForgetInput(name, request, environment.logger);
  }
  for (const auto& [name, axis] : request.batch_axes) surgery::FindTensor(model.graph(), name);
  if (!request.shapes.empty() || !request.dims.empty())
    surgery::SetSizes(rewriter, request, source_symbols, environment);
  for (const auto& [name, text] : request.constants) surgery::MakeConstant(rewriter, name, text);
  if (request.constant_defaults) surgery::MakeDefaultsConstant(rewriter);
  if (!request.constants.empty() || request.constant_defaults) surgery::RetypeOutputs(rewriter);
  for (const auto& [name, dtype] : request.types) surgery::SetType(rewriter, name, dtype);
  if (!request.renames.empty()) surgery::Rename(rewriter, request.renames);
  rewriter.Finish();
}

}  // namespace tenon
