// A signal's last axis holds a real value, or a real and an imaginary part.
#include <utility>

#include "ops/math/families.h"
#include "ops/math/operand_checks.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

void ExpectParts(const Type& signal, bool real, bool complex) {
  const Dim parts = signal.dim(-1);
  if ((real && !ProvablyDifferent(parts, 1)) || (complex && !ProvablyDifferent(parts, 2))) return;
  throw InvalidArgument("the signal must be {}, but is {}",
                        !complex ? "real"
                        : !real  ? "complex"
                                 : "real or complex",
                        ToString(signal))
      .WithHint("The last axis has size 1 for real values, and 2 for complex ones.");
}

// A real signal's spectrum is symmetric, so these bins tell all of it.
Dim UniqueBins(const Dim& length) { return FloorDiv(length, 2) + 1; }

void DftTypes(TypeContext& context) {
  const Type& x = TensorOperand(context, 0, kFloats);
  const bool onesided = context.node().Int("onesided") != 0;
  const bool to_real = onesided && context.node().Int("inverse") != 0;
  ExpectParts(x, !to_real, !onesided || to_real);
  Dim length = context.Has(1) ? IntegerScalar(context, 1, 1, "dft_length") : Dim();
  if (!x.HasRank()) return context.SetTensor(0, x.dtype, std::nullopt);
  if (x.rank() < 2) throw InvalidArgument("the signal {} has no axis to transform", ToString(x));

  const Dim axis = context.Has(2) ? IntegerScalar(context, 2, -x.rank(), "the axis") : -2;
  Dims shape = axis.IsNumber() ? *x.shape : Dims(x.rank());
  shape.back() = to_real ? 1 : 2;
  if (axis.IsNumber()) {
    const int64_t index = NormalizeAxis(axis.number(), x.rank());
    if (index == x.rank() - 1) throw InvalidArgument("the last axis cannot be transformed");
    if (!context.Has(1)) length = to_real ? 2 * (shape[index] - 1) : shape[index];
    if (ProvablyLess(length, 1)) throw InvalidArgument("the signal {} is too short", ToString(x));
    shape[index] = onesided && !to_real ? UniqueBins(length) : length;
  }
  context.SetTensor(0, x.dtype, std::move(shape));
}

void StftTypes(TypeContext& context) {
  const Type& x = TensorOperand(context, 0, kFloats);
  // PyTorch leaves out a real signal's last axis, and ONNX Runtime takes it so.
  const Dims signal = ShapeOfRank(x, x.rank() == 2 ? 2 : 3, "the signal");
  if (x.rank() != 2) ExpectParts(x, true, true);
  const Dim step = IntegerScalar(context, 1, 1, "frame_step");
  Dim length = context.Has(2) || context.Has(3) ? Dim() : signal[1];
  if (context.Has(3)) length = IntegerScalar(context, 3, 1, "frame_length");
  if (context.Has(2)) {
    const Dims window = ShapeOfRank(TensorOperand(context, 2, kFloats), 1, "the window");
    length = MergeDims(length, window[0], "frame_length and the window's length");
  }
  if (ProvablyLess(length, 1) || ProvablyLess(signal[1], length)) {
    throw InvalidArgument("a frame of {} samples does not fit a signal of {}", ToString(length),
                          ToString(signal[1]));
  }
  const Dim frames = FloorDiv(signal[1] - length, step) + 1;
  const Dim bins = context.node().Int("onesided") != 0 ? UniqueBins(length) : length;
  context.SetTensor(0, x.dtype, Dims{signal[0], frames, bins, 2});
}

void MelWeightMatrixTypes(TypeContext& context) {
  const Dim bands = IntegerScalar(context, 0, 0, "num_mel_bins");
  const Dim length = IntegerScalar(context, 1, 0, "dft_length");
  IntegerScalar(context, 2, 1, "sample_rate");
  ExpectScalar(context, 3, kFloats, "lower_edge_hertz");
  ExpectScalar(context, 4, kFloats, "upper_edge_hertz");
  context.SetTensor(0, DTypeAttribute(context.node(), "output_datatype", kNumbers),
                    Dims{UniqueBins(length), bands});
}

}  // namespace

void AddSignalOps(OpRegistry& ops) {
  ops.Add("DFT").Since(17).Inputs(1, 3).Attr("inverse", 0).Attr("onesided", 0).Types(DftTypes);
  ops.Add("STFT").Since(17).Inputs(2, 4).Attr("onesided", 1).Types(StftTypes);
  ops.Add("MelWeightMatrix")
      .Since(17)
      .Inputs(5)
      .Attr("output_datatype", DType::kFloat32)
      .Types(MelWeightMatrixTypes);
}

}  // namespace tenon::math
