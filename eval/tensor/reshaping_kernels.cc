#include "eval/tensor/families.h"
#include "eval/tensor/moves.h"
#include "ops/tensor/reshaping.h"
#include "support/make_error.h"

namespace tenon {
namespace {

void Identity(KernelContext& context) { context.Set(0, context.InDatum(0)); }

void Dropout(KernelContext& context) {
  const bool training = context.Has(2) && context.In(2).IntAt(0) != 0;
  const bool drops = !context.Has(1) || context.In(1).DoubleAt(0) != 0;
  if (training && drops) throw Unimplemented("dropping elements at random, in training mode");
  context.Set(0, context.In(0));
  if (context.output_count() > 1) FillWith(context.Allocate(1), Tensor::Scalar(DType::kBool, 1));
}

void Shape(KernelContext& context) {
  const Ints& shape = context.In(0).shape();
  const auto [first, last] = ShapeAxes(context.node(), context.In(0).rank());
  context.SetInts(0, Ints(shape.begin() + first, shape.begin() + last));
}

void Size(KernelContext& context) { context.SetInts(0, {context.In(0).size()}); }

void Reshape(KernelContext& context) { context.Set(0, context.In(0).Reshaped(context.OutShape())); }

}  // namespace

void AddReshapingKernels(KernelRegistry& kernels) {
  kernels.Add("Identity", Identity);
  kernels.Add("Dropout", Dropout);
  kernels.Add("Shape", Shape);
  kernels.Add("Size", Size);
  for (const char* op : {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}) kernels.Add(op, Reshape);
}

}  // namespace tenon
