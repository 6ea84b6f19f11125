#include "formats/onnx/same_padding.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "formats/onnx/held_over.h"
#include "support/make_error.h"

namespace tenon::onnx_format {
namespace {

bool IsPool(std::string_view op) { return op.ends_with("Pool"); }

// One spatial axis of a node with SAME padding.
struct Axis {
  // The padding before and after an input of `size`, as ONNX Runtime has it. Division truncates.
  std::pair<int64_t, int64_t> Padding(int64_t size) const {
    const int64_t total = span - 1 - (size - 1) % stride;
    const int64_t bias = (is_lower ? 1 : 0) + (total < 0 && !pools ? 1 : 0);
    const int64_t before = (total + bias) / 2;
    return {before, total - before};
  }

  bool pools;
  bool is_lower;
  bool is_dilated;
  int64_t stride;
  int64_t span;
};

// Empty unless the padding is SAME and the attributes are well formed.
std::vector<Axis> AxesOf(std::string_view op, const Values& inputs, const Attributes& attributes) {
  const Attribute* mode = attributes.Find("auto_pad");
  if (!mode || (*mode != "SAME_UPPER" && *mode != "SAME_LOWER")) return {};
  const auto list = [&](const char* name) {
    const Attribute* found = attributes.Find(name);
    return found ? found->AsInts() : Ints();
  };
  Ints kernel = list("kernel_shape"), strides = list("strides"), dilations = list("dilations");
  const size_t weights = op == "QLinearConv" ? 3 : 1;
  if (kernel.empty() && weights < inputs.size() && inputs[weights] && inputs[weights]->rank() > 2) {
    const Dims& shape = *inputs[weights]->type().shape;
    kernel = ToNumbers(Dims(shape.begin() + 2, shape.end())).value_or(Ints());
  }
  strides.resize(kernel.size(), 1);
  dilations.resize(kernel.size(), 1);
  std::vector<Axis> axes;
  for (size_t i = 0; i < kernel.size(); ++i) {
    const auto [least, most] = std::minmax({kernel[i], strides[i], dilations[i]});
    if (least < 1 || most > INT32_MAX) return {};
    const int64_t span = IsPool(op) ? kernel[i] : (kernel[i] - 1) * dilations[i] + 1;
    axes.push_back(
        {IsPool(op), *mode == "SAME_LOWER", kernel[i] > 1 && dilations[i] > 1, strides[i], span});
  }
  return axes;
}

// Crops what is negative, and writes the rest out.
Values WithExplicitPadding(GraphBuilder& b, const Node& node, const Values& inputs) {
  const std::vector<Axis> axes = AxesOf(node.op().name, inputs, node.attributes());
  Ints pads(2 * axes.size()), starts, ends, cropped;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto axis = static_cast<int64_t>(2 + i);
    const Dim size = inputs[0]->dim(axis);
    if (!size.IsNumber() && axes[i].stride > 1) {
      throw Unimplemented("the sizes of {} are not fixed", Describe(*inputs[0]));
    }
    const auto [before, after] = axes[i].Padding(size.IsNumber() ? size.number() : 1);
    pads[i] = std::max<int64_t>(before, 0);
    pads[axes.size() + i] = std::max<int64_t>(after, 0);
    if (before >= 0 && after >= 0) continue;
    starts.push_back(pads[i] - before);
    ends.push_back(size.number() + std::min<int64_t>(after, 0));
    cropped.push_back(axis);
  }
  Values operands = inputs;
  if (!cropped.empty()) {
    operands[0] =
        b.Emit("Slice", {inputs[0], b.IntList(starts), b.IntList(ends), b.IntList(cropped)});
  }
  // The indices count within the operand, which cropping changes.
  if (!cropped.empty() && node.output(1)) throw Unimplemented("its padding is negative");
  Attributes attributes = node.attributes().With({{"pads", pads}});
  attributes.Erase("auto_pad");
  return b.EmitNode(node.op().name, operands, attributes, node.outputs().size()).outputs();
}

bool Dispute(const Node& node, Type& result) {
  if (result.rank() > 2 && IsPool(node.op().name)) {
    std::fill(result.shape->begin() + 2, result.shape->end(), Dim());
  }
  return true;
}

}  // namespace

bool MayDisputePadding(std::string_view op) {
  return op == "Conv" || op == "ConvInteger" || op == "QLinearConv" || op == "MaxPool" ||
         op == "AveragePool" || op == "LpPool";
}

bool DisputesPadding(const Draft& draft, int64_t version) {
  if (!MayDisputePadding(draft.op) || draft.inputs.empty() || !draft.inputs[0]) return false;
  const std::vector<Axis> axes = AxesOf(draft.op, draft.inputs, draft.attributes);
  // Its other pools refuse to crop, which leaves the standard's reading as the only one.
  const bool crops = !IsPool(draft.op) || (draft.op != "MaxPool" && version >= 18);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].pools && axes[i].is_dilated) return true;
    // A multiple of the stride leaves the most pixels over.
    const Dim size = draft.inputs[0]->dim(static_cast<int64_t>(2 + i));
    if (crops && axes[i].Padding(size.IsNumber() ? size.number() : axes[i].stride).first < 0) {
      return true;
    }
  }
  return false;
}

void DefineDisputedPadding(OpDef& def) {
  DefineByExpansion(def, WithExplicitPadding);
  def.Disputes(Dispute);
}

}  // namespace tenon::onnx_format
