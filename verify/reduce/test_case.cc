#include "verify/reduce/test_case.h"

#include <utility>
#include <vector>

#include "ops/node_copier.h"
#include "support/make_error.h"

namespace tenon::reduce {
namespace {

Tensor ZerosOf(const Type& type) {
  if (!type.IsTensor()) throw Unimplemented("only a tensor can be fed from a file");
  Ints shape;
  for (const Dim& size : type.shape.value_or(Dims()))
    shape.push_back(size.IsNumber() ? size.number() : 1);
  return Tensor::Zeros(type.dtype, std::move(shape));
}

}  // namespace

Editor::Editor(const TestCase& original)
    : case_{original.model->Clone(), original.inputs}, rewriter_(*case_.model) {
  for (const Port& port : graph().input_ports()) port_names_.insert(port.name);
  for (const Port& port : graph().output_ports()) port_names_.insert(port.name);
}

void Editor::Edit(const std::function<void()>& edits) {
  rewriter_.Rewrite(graph().returns(), edits);
}

std::string Editor::NewName(const std::string& hint) {
  std::string name = hint;
  for (size_t suffix = 1; name.empty() || !port_names_.insert(name).second; ++suffix)
    name = Format("{}_{}", hint, suffix);
  return name;
}

Value* Editor::AddInput(const std::string& name, const Type& type, const Tensor& value) {
  const std::string unique = NewName(name);
  if (case_.inputs) (*case_.inputs)[unique] = value.defined() ? value : ZerosOf(type);
  rewriter_.SetInsertionPoint(graph().returns());
  return rewriter_.AddInput(unique, Declarable(type));
}

Port Editor::NewPort(const Value& value) {
  // The rank is declared, for it may not follow from the inputs once they are cut.
  Type declared = Declarable(value.type());
  if (declared.shape) declared.shape = Dims(declared.shape->size());
  return {NewName(value.name()), declared};
}

void Editor::Redirect(Value& from, Value& to) {
  std::vector<std::pair<Node*, size_t>> reads;
  for (const Use& use : from.uses()) reads.emplace_back(&use.user(), use.index());
  for (const auto& [reader, index] : reads) rewriter_.SetInput(*reader, index, &to);
}

Node& Editor::Rebuild(Node& node, Attributes attributes) {
  NodeSpec spec = {.op = &Def(node),
                   .inputs = node.inputs(),
                   .attributes = std::move(attributes),
                   .output_count = node.outputs().size(),
                   .name = node.name()};
  for (const Value* result : node.outputs()) spec.output_names.push_back(result->name());
  rewriter_.SetInsertionPoint(node);
  Node& rebuilt = rewriter_.EmitNode(std::move(spec));
  for (Value* result : node.outputs()) Redirect(*result, *rebuilt.output(result->index()));
  return rebuilt;
}

TestCase Editor::Finish() && {
  if (graph().outputs().empty()) throw InvalidArgument("the model has no output left");
  Edit([&] {
    for (size_t index = graph().inputs().size(); index-- > 0;) {
      if (graph().inputs()[index]->use_count() > 0) continue;
      if (case_.inputs) case_.inputs->erase(graph().input_ports()[index].name);
      rewriter_.RemoveInput(graph(), index);
    }
  });
  rewriter_.Retype();
  Edit([&] {
    for (size_t index = 0; index < graph().outputs().size(); ++index) {
      Port port = graph().output_ports()[index];
      const Type& type = graph().outputs()[index]->type();
      if (!type.FixedShape() && Compatible(port.declared, type)) continue;
      port.declared = {};
      rewriter_.SetOutputPort(graph(), index, std::move(port));
    }
  });
  rewriter_.Finish();
  return std::move(case_);
}

}  // namespace tenon::reduce
