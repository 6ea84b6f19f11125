// Layers that a chip lacks, or has in a narrower form, by their definitions.
#include <cmath>
#include <numbers>

#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/sums.h"
#include "ops/type_context.h"
#include "rewrite/conditions.h"

namespace tenon::legalize {
namespace {

Expr Gemm(PieceEmitter& m) {
  const Node& node = m.node();
  Need("float_type",
       IsFloat(m.input().dtype()) || (node.Float("alpha") == 1 && node.Float("beta") == 1),
       "an integer result is rounded once, at the end");
  const auto operand = [&](size_t index, const char* transposes) {
    return node.Int(transposes) != 0 ? m.Transpose(m.input(index), {1, 0}) : m.input(index);
  };
  const Expr y =
      operand(0, "transA").Apply("MatMul", {Scaled(operand(1, "transB"), node.Float("alpha"))});
  return m.input(2) ? y + Scaled(m.input(2), node.Float("beta")) : y;
}

Expr BatchNormalization(PieceEmitter& m) {
  Need("inference_mode", m.node().Int("training_mode") == 0, "it is in training mode");
  const Expr x = m.input();
  const auto per_channel = [&](size_t index) {
    const Expr list = m.input(index).Cast(x.dtype());
    return m.PerChannel(list, std::ssize(ShapeOf(x)));
  };
  const Expr deviation = (per_channel(4) + m.node().Float("epsilon")).Apply("Sqrt");
  const Expr centred = x - per_channel(3);
  const Expr scaled = centred * (per_channel(1) / deviation);
  return scaled + per_channel(2);
}

Expr Softmax(PieceEmitter& m) {
  const Node& node = m.node();
  const Expr x = m.input();
  const int64_t last = std::ssize(ShapeOf(x)) - 1;
  const int64_t axis = NormalizeAxis(node.Int("axis"), last + 1);
  if (m.profile().Has(node.op().id))
    return m.SwapAxes(m.SwapAxes(x, axis, last).Apply(node.op().id), axis, last);
  const Expr shifted = x - x.Apply("ReduceMax", {m.IntList({axis})});
  const Expr powers = shifted.Apply("Exp");
  const Expr sum = Sum(m, powers, {axis});
  return node.Is("Softmax") ? powers / sum : shifted - sum.Apply("Log");
}

// Of a real signal: a convolution with the windowed cosines and sines.
Expr ShortTimeFourier(PieceEmitter& m) {
  const Expr signal = m.input(0);
  const Dims& shape = ShapeOf(m.node().output());
  const std::optional<double> step = SplatValue(m.node().input(1));
  Need("real_signal", step && (signal.value()->rank() == 2 || signal.dim(2) == 1),
       "its signal is complex, or its step is computed");
  const std::optional<double> given = SplatValue(m.node().input(3));
  const int64_t length = Fixed(m.input(2) ? m.input(2).dim(0)
                               : given    ? Dim(static_cast<int64_t>(*given))
                                          : Dim());
  const int64_t filters = 2 * Fixed(shape[2]);
  const Tensor waves = Matrix(signal.dtype(), filters, length, [&](int64_t filter, int64_t tap) {
    const auto phase = static_cast<double>(filter / 2 * tap % length);
    const double angle = -2 * std::numbers::pi * phase / static_cast<double>(length);
    return filter % 2 == 0 ? std::cos(angle) : std::sin(angle);
  });
  Expr weights = m.Named(waves.Reshaped({filters, 1, length}), "waves");
  if (m.input(2)) weights = weights * m.input(2);
  const Expr y = m.Reshape(signal, {signal.dim(0), 1, signal.dim(1)})
                     .Apply("Conv", {weights}, {{"strides", Ints{static_cast<int64_t>(*step)}}});
  return m.Reshape(m.Transpose(y, {0, 2, 1}), shape);
}

// Exporters write out lengths that only repeat the size of the time axis.
Exprs WithoutLengths(PieceEmitter& m) {
  constexpr size_t kLengths = 4;
  const std::optional<double> length = SplatValue(m.node().input(kLengths));
  const Dim steps = m.input().dim(m.node().Int("layout"));
  Need("full_sequences", length && steps == static_cast<int64_t>(*length),
       "some of its sequences may be shorter than the time axis");
  Exprs inputs = m.inputs();
  inputs[kLengths] = {};
  return m.Redo(inputs);
}

Exprs Legalize(PieceEmitter& m) {
  const Node& node = m.node();
  if (node.Is("Gemm")) return {Gemm(m)};
  if (node.Is("BatchNormalization")) return {BatchNormalization(m)};
  if (node.Is("Softmax") || node.Is("LogSoftmax")) return {Softmax(m)};
  if (node.Is("STFT")) return {ShortTimeFourier(m)};
  return WithoutLengths(m);
}

}  // namespace

Legalizer LayerLegalizer() {
  using enum Aspect;
  return {"layer_legalize_pass",
          "Spells out Gemm, BatchNormalization, Softmax and STFT for a chip that refuses them, and "
          "drops a recurrent cell's lengths where all sequences are whole.",
          "Gemm(x, w, b, transB=1)",
          "MatMul(x, w_transposed) + b",
          {"float_type", "inference_mode", "real_signal", "full_sequences", "fixed_sizes",
           "small_matrix"},
          Legalize,
          {{{"BatchNormalization", "Gemm", "LogSoftmax", "STFT", "Softmax"}, {kOperator}},
           {{"BatchNormalization"}, {kFloatRange}},
           {{"LogSoftmax", "Softmax"}, {kOpset, kLastAxis}},
           {{"GRU", "LSTM", "RNN"}, {kAbsent}}}};
}

}  // namespace tenon::legalize
