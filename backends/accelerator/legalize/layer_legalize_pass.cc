// Layers that a chip lacks, or has in a narrower form, by their definitions.
#include <cmath>
#include <numbers>

#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/sums.h"
#include "ops/type_context.h"
#include "rewrite/conditions.h"

namespace tenon::legalize {
namespace {

Value* Gemm(PieceEmitter& m) {
  const Node& node = m.node();
  Need("float_type",
       IsFloat(m.input()->dtype()) || (node.Float("alpha") == 1 && node.Float("beta") == 1),
       "an integer result is rounded once, at the end");
  const auto operand = [&](size_t index, const char* transposes) {
    return node.Int(transposes) != 0 ? m.Transpose(m.input(index), {1, 0}) : m.input(index);
  };
  Value* y =
      m.Emit("MatMul", {operand(0, "transA"), m.Scale(operand(1, "transB"), node.Float("alpha"))});
  return m.input(2) ? m.Emit("Add", {y, m.Scale(m.input(2), node.Float("beta"))}) : y;
}

Value* BatchNormalization(PieceEmitter& m) {
  Need("inference_mode", m.node().Int("training_mode") == 0, "it is in training mode");
  Value* x = m.input();
  const auto per_channel = [&](size_t index) {
    Value* list = m.input(index);
    if (list->dtype() != x->dtype()) list = m.Emit("Cast", {list}, {{"to", x->dtype()}});
    return m.PerChannel(list, std::ssize(ShapeOf(x)));
  };
  Value* deviation = m.Emit("Sqrt", {m.Apply("Add", per_channel(4), m.node().Float("epsilon"))});
  Value* scaled = m.Emit(
      "Mul", {m.Emit("Sub", {x, per_channel(3)}), m.Emit("Div", {per_channel(1), deviation})});
  return m.Emit("Add", {scaled, per_channel(2)});
}

Value* Softmax(PieceEmitter& m) {
  const Node& node = m.node();
  Value* x = m.input();
  const int64_t last = std::ssize(ShapeOf(x)) - 1;
  const int64_t axis = NormalizeAxis(node.Int("axis"), last + 1);
  if (m.profile().Has(node.op().id))
    return m.SwapAxes(m.Emit(node.op().id, {m.SwapAxes(x, axis, last)}), axis, last);
  Value* shifted = m.Emit("Sub", {x, m.Emit("ReduceMax", {x, m.List({axis})})});
  Value* powers = m.Emit("Exp", {shifted});
  Value* sum = Sum(m, powers, {axis});
  return node.Is("Softmax") ? m.Emit("Div", {powers, sum})
                            : m.Emit("Sub", {shifted, m.Emit("Log", {sum})});
}

// Of a real signal: a convolution with the windowed cosines and sines.
Value* ShortTimeFourier(PieceEmitter& m) {
  Value* signal = m.input(0);
  const Dims& shape = ShapeOf(m.node().output());
  const std::optional<double> step = SplatValue(m.input(1));
  Need("real_signal", step && (signal->rank() == 2 || signal->dim(2) == 1),
       "its signal is complex, or its step is computed");
  const std::optional<double> given = SplatValue(m.input(3));
  const int64_t length = Fixed(m.input(2) ? m.input(2)->dim(0)
                               : given    ? Dim(static_cast<int64_t>(*given))
                                          : Dim());
  const int64_t filters = 2 * Fixed(shape[2]);
  const Tensor waves = Matrix(signal->dtype(), filters, length, [&](int64_t filter, int64_t tap) {
    const auto phase = static_cast<double>(filter / 2 * tap % length);
    const double angle = -2 * std::numbers::pi * phase / static_cast<double>(length);
    return filter % 2 == 0 ? std::cos(angle) : std::sin(angle);
  });
  Value* weights = m.builder().Constant(waves.Reshaped({filters, 1, length}), "waves");
  if (m.input(2)) weights = m.Emit("Mul", {weights, m.input(2)});
  Value* y = m.Emit("Conv", {m.Reshape(signal, {signal->dim(0), 1, signal->dim(1)}), weights},
                    {{"strides", Ints{static_cast<int64_t>(*step)}}});
  return m.Reshape(m.Transpose(y, {0, 2, 1}), shape);
}

// Exporters write out lengths that only repeat the size of the time axis.
Values WithoutLengths(PieceEmitter& m) {
  constexpr size_t kLengths = 4;
  const std::optional<double> length = SplatValue(m.input(kLengths));
  const Dim steps = m.input()->dim(m.node().Int("layout"));
  Need("full_sequences", length && steps == static_cast<int64_t>(*length),
       "some of its sequences may be shorter than the time axis");
  Values inputs = m.node().inputs();
  inputs[kLengths] = nullptr;
  return m.builder().Clone(m.node(), inputs).outputs();
}

Values Legalize(PieceEmitter& m) {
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
           {{"GRU", "LSTM", "RNN"}, {kAbsent}}},
          /*lowers_opset=*/true};
}

}  // namespace tenon::legalize
