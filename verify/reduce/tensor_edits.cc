#include "verify/reduce/tensor_edits.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <random>
#include <string>
#include <utility>

#include "ir/walk.h"
#include "ops/infer.h"
#include "ops/named_sizes.h"
#include "support/make_error.h"

namespace tenon::reduce {
namespace {

constexpr const char* kSizeAttributes[] = {"hidden_size", "group", "K", "N"};

bool IsListOfSizes(const Tensor& tensor) {
  return tensor.dtype() == DType::kInt64 && tensor.rank() <= 1 &&
         tensor.size() <= kMaxTrackedElements;
}

bool IsWeight(const Value& value) {
  const Tensor& tensor = TensorOf(value);
  if (!IsNumeric(tensor.dtype()) || tensor.size() < 2 || IsListOfSizes(tensor)) return false;
  for (const Use& use : value.uses()) {
    const std::string& op = use.user().op().name;
    if (use.index() == 0 || (op != "Resize" && op != "Upsample" && op != "Slice")) return true;
  }
  return false;
}

void SetInputType(Editor& editor, size_t index, const Type& type, Tensor default_value) {
  const Port port = {editor.graph().input_ports()[index].name, type, std::move(default_value)};
  editor.rewriter().SetInputPort(editor.graph(), index, port, type);
}

// An open first size becomes 1, and any other `length`. Sizes of one name agree.
TestCase FixSizesAt(const TestCase& original, int64_t length) {
  Editor editor(original);
  std::map<std::string, int64_t> named;
  editor.Edit([&] {
    for (const Value* input : editor.graph().inputs()) {
      Type type = input->type();
      if (!type.IsTensor() || !type.HasRank() || type.FixedShape()) continue;
      const Port& port = editor.graph().input_ports()[input->index()];
      for (int64_t axis = 0; axis < type.rank(); ++axis) {
        if (type.dim(axis).IsNumber()) continue;
        int64_t size = axis == 0 ? 1 : length;
        if (const std::string* name = DeclaredSizeName(*input, axis))
          size = named.try_emplace(*name, size).first->second;
        if (port.default_value.defined()) size = port.default_value.dim(axis);
        if (original.inputs && original.inputs->contains(port.name))
          size = original.inputs->at(port.name).dim(axis);
        (*type.shape)[axis] = size;
      }
      SetInputType(editor, input->index(), type, port.default_value);
    }
  });
  return std::move(editor).Finish();
}

size_t CountEmptyResults(const Model& model) {
  return std::ranges::count_if(AllNodes(model.graph()), [](const Node* node) {
    return node->output() && node->output()->type().ElementCount() == 0;
  });
}

// Sizes that are too small for a window leave it nothing to compute.
TestCase ExpectNoNewEmptyResult(const TestCase& original, TestCase edited) {
  if (CountEmptyResults(*edited.model) > CountEmptyResults(*original.model))
    throw InvalidArgument("a result would be empty");
  return edited;
}

int64_t Resized(int64_t size, Resizing resizing) {
  const bool changes = resizing.multiples
                           ? size > 0 && size <= INT32_MAX && size % resizing.from == 0
                           : size == resizing.from;
  return changes ? size / resizing.from * resizing.to : size;
}

Ints Resized(Ints sizes, Resizing resizing) {
  for (int64_t& size : sizes) size = Resized(size, resizing);
  return sizes;
}

Type Resized(Type type, Resizing resizing) {
  type.elements.reset();
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    if (type.dim(axis).IsNumber()) (*type.shape)[axis] = Resized(type.dim(axis).number(), resizing);
  }
  return type;
}

Tensor Cropped(const Tensor& tensor, Resizing resizing) {
  const Ints shape = Resized(tensor.shape(), resizing);
  if (shape == tensor.shape()) return tensor;
  const auto width = static_cast<int64_t>(ByteWidth(tensor.dtype()));
  Tensor cropped = Tensor::Allocate(tensor.dtype(), shape);
  for (int64_t first = 0; first < cropped.size(); first += shape.back()) {
    int64_t source = 0;
    for (int64_t axis = tensor.rank() - 1, rest = first, stride = 1; axis >= 0; --axis) {
      source += rest % shape[axis] * stride;
      rest /= shape[axis];
      stride *= tensor.dim(axis);
    }
    std::memcpy(cropped.mutable_bytes() + first * width, tensor.bytes() + source * width,
                shape.back() * width);
  }
  return cropped;
}

void ResizeConstant(Editor& editor, Value& constant, Resizing resizing) {
  const Tensor& old = *constant.constant();
  Tensor tensor = IsWeight(constant) ? Cropped(old, resizing) : old;
  if (IsListOfSizes(old))
    tensor = Tensor::FromInts(old.dtype(), old.shape(), Resized(old.ToInts(), resizing));
  if (tensor.shape() != old.shape() || (IsListOfSizes(old) && tensor != old))
    editor.Redirect(constant, *editor.rewriter().Constant(tensor, constant.name()));
}

void ResizeNode(Editor& editor, Node& node, Resizing resizing) {
  Attributes attributes = node.attributes();
  for (const char* name : kSizeAttributes) {
    const Attribute* size = attributes.Find(name);
    if (size && size->kind() == Attribute::Kind::kInt)
      attributes.Set(name, Resized(size->AsInt(), resizing));
  }
  const bool is_opaque = Has(node, Trait::kOpaque);
  if (!node.bodies().empty() || (!is_opaque && attributes == node.attributes()))
    return InferTypes(node);
  for (Value* result : editor.Rebuild(node, attributes).outputs()) {
    if (is_opaque)
      GraphBuilder::DeclareType(*result, Resized(node.output(result->index())->type(), resizing));
  }
}

Tensor RandomLike(const Tensor& tensor, std::minstd_rand& random) {
  const bool is_float = IsFloat(tensor.dtype()) || IsNarrowFloat(tensor.dtype());
  std::vector<double> values(tensor.size());
  for (double& value : values) {
    const auto draw = static_cast<double>(random() % (is_float ? 256 : 2));
    value = is_float ? (draw + 1) / 1024 : draw;
  }
  return Tensor::FromDoubles(tensor.dtype(), tensor.shape(), values);
}

}  // namespace

TestCase FixSizes(const TestCase& original) {
  constexpr int64_t kLongest = 256;
  for (int64_t length = 2;; length *= 2) {
    try {
      return ExpectNoNewEmptyResult(original, FixSizesAt(original, length));
    } catch (const Error&) {
      if (length == kLongest) throw;
    }
  }
}

std::set<int64_t> SizesOf(const Model& model) {
  std::set<int64_t> sizes;
  for (const Values& values : {model.graph().inputs(), WeightsOf(model)}) {
    for (const Value* value : values) {
      for (const Dim& size : value->type().shape.value_or(Dims())) {
        if (size.IsNumber()) sizes.insert(size.number());
      }
    }
  }
  return sizes;
}

TestCase Resize(const TestCase& original, Resizing resizing) {
  Editor editor(original);
  Graph& graph = editor.graph();
  editor.Edit([&] {
    for (const Value* input : graph.inputs()) {
      SetInputType(editor, input->index(), Resized(input->type(), resizing),
                   Cropped(graph.input_ports()[input->index()].default_value, resizing));
    }
    for (Value* constant : graph.model().Constants()) ResizeConstant(editor, *constant, resizing);
    for (Node* node : AllNodes(graph)) ResizeNode(editor, *node, resizing);
  });
  if (std::optional<NamedTensors>& inputs = editor.inputs()) {
    for (auto& [name, tensor] : *inputs) tensor = Cropped(tensor, resizing);
  }
  return ExpectNoNewEmptyResult(original, std::move(editor).Finish());
}

const Tensor& TensorOf(const Value& weight) {
  return weight.constant() ? *weight.constant()
                           : weight.graph()->input_ports()[weight.index()].default_value;
}

Values WeightsOf(const Model& model) {
  // In the order of their readers, which neither a copy nor a replacement changes.
  Values weights;
  std::set<const Value*> seen;
  const auto add = [&](const Values& reads) {
    for (Value* read : reads) {
      if (read && !read->producer() && seen.insert(read).second && IsWeight(*read))
        weights.push_back(read);
    }
  };
  for (const Node* node : AllNodes(model.graph())) {
    add(node->inputs());
    for (const std::unique_ptr<Graph>& body : node->bodies()) add(body->outputs());
  }
  add(model.graph().outputs());
  return weights;
}

TestCase MakeInputs(const TestCase& original, const std::vector<size_t>& weights) {
  Editor editor(original);
  const Values all = WeightsOf(editor.graph().model());
  editor.Edit([&] {
    for (const size_t place : weights) {
      Value& weight = *all[place];
      const Tensor tensor = TensorOf(weight);
      editor.Redirect(weight, *editor.AddInput(weight.name(), Type::Of(tensor), tensor));
    }
  });
  return std::move(editor).Finish();
}

TestCase Randomize(const TestCase& original, const std::vector<size_t>& weights) {
  Editor editor(original);
  const Values all = WeightsOf(editor.graph().model());
  editor.Edit([&] {
    for (const size_t place : weights) {
      Value& weight = *all[place];
      std::minstd_rand random(place + 1);
      const Tensor tensor = RandomLike(TensorOf(weight), random);
      if (weight.constant()) {
        editor.Redirect(weight, *editor.rewriter().Constant(tensor, weight.name()));
      } else {
        SetInputType(editor, weight.index(), weight.type(), tensor);
      }
    }
  });
  return std::move(editor).Finish();
}

}  // namespace tenon::reduce
