// The chip's operator: Conv(x, w, bias) over two axes, then Relu if the attribute `relu` is 1.
#include "npu.h"

namespace npu {
namespace {

using tenon::Dim, tenon::Interval, tenon::Ints, tenon::Node, tenon::Value;

// Sizes may be symbols. The runtime calls the same rule again once they are numbers.
void Types(tenon::TypeContext& context) {
  const tenon::Type &x = context.In(0), &w = context.In(1);
  const Ints pads = context.node().Attr("pads").AsInts();
  const Ints strides = context.node().Attr("strides").AsInts();
  const auto positions = [&](int axis) {
    const Dim padded = x.dim(2 + axis) + pads.at(axis) + pads.at(2 + axis);
    return FloorDiv(padded - w.dim(2 + axis), strides.at(axis)) + 1;
  };
  context.SetTensor(0, x.dtype, tenon::Dims{x.dim(0), w.dim(0), positions(0), positions(1)});
}

// What the operator means. `--verify` judges by it, and it runs where the chip does not.
tenon::Values Decompose(tenon::GraphBuilder& builder, const Node& node) {
  tenon::Attributes window;
  for (const char* name : {"group", "pads", "strides"}) window.Set(name, node.Attr(name));
  Value* y = builder.Emit("Conv", node.inputs(), window);
  return {node.Int("relu") ? builder.Emit("Relu", {y}) : y};
}

Interval Range(const tenon::OperandRanges& in) {
  return in.node.Int("relu") ? Interval{0, tenon::kUnbounded} : Interval{};
}

// A multiply-add is two operations. The chip adds the bias and clamps for nothing.
Dim Flops(const Node& node) {
  const Value& w = *node.input(1);
  return 2 * node.output()->type().ElementCount() * w.dim(1) * w.dim(2) * w.dim(3);
}

}  // namespace

void DefineConvAct(tenon::OpDef& def) {
  def.Inputs(2, 3)
      .Attr("group", 1)
      .Attr("pads", Ints{0, 0, 0, 0})
      .Attr("strides", Ints{1, 1})
      .Attr("relu", 0)
      .Types(Types)
      .Decomposes(Decompose)
      .Implements(tenon::RangeRule{Range})
      .Implements(tenon::CostRule{Flops});
}

}  // namespace npu
