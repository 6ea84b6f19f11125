// Recurrent layers. Their weights are rearranged by nodes, which folding turns into constants.
#include "formats/paddle/operators/families.h"
#include "formats/paddle/translator.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

// The blocks of `size` rows of `x`, in `order`.
Expr Gates(const Expr& x, const Ints& order, int64_t size) {
  Exprs gates;
  for (const int64_t gate : order) gates.push_back(x.Slice(0, gate * size, (gate + 1) * size));
  return Concat(gates, 0);
}

struct Cell {
  const char* onnx;
  // Which of Paddle's gates each of ONNX's is.
  Ints gates;
  size_t states;
  Attributes attributes;
};

Cell CellOf(const std::string& mode, size_t directions) {
  if (mode == "LSTM") return {"LSTM", {0, 3, 1, 2}, 2, {}};
  if (mode == "GRU") return {"GRU", {1, 0, 2}, 1, {{"linear_before_reset", 1}}};
  if (mode != "RNN_TANH" && mode != "RNN_RELU") throw InvalidArgument("its mode is '{}'", mode);
  return {
      "RNN", {0}, 1, {{"activations", Names(directions, mode == "RNN_TANH" ? "Tanh" : "Relu")}}};
}

// The weights are listed by layer, then direction, then for the input and for the state: first all
// the matrices, then all the biases.
Expr Rnn(Call& op) {
  const int64_t layers = op.Count("num_layers", 1), size = op.Count("hidden_size");
  const int64_t directions = op.Flag("is_bidirec") ? 2 : 1;
  const Cell cell = CellOf(op.Text("mode", "RNN_TANH"), directions);
  const Exprs weights = op.All("WeightList"), initial = op.All("PreState");
  if (std::ssize(weights) != 4 * layers * directions || initial.size() != cell.states) {
    throw InvalidArgument("it has {} weights and {} states, but should have {} and {}",
                          weights.size(), initial.size(), 4 * layers * directions, cell.states);
  }
  const Attributes attributes = cell.attributes.With(
      {{"hidden_size", size}, {"direction", directions == 2 ? "bidirectional" : "forward"}});
  const Expr lengths = op.Optional("SequenceLength");
  Expr x = op.In("Input");
  std::vector<Exprs> finals(cell.states);
  for (int64_t layer = 0; layer < layers; ++layer) {
    const auto stacked = [&](int64_t first) {
      Exprs parts;
      for (int64_t i = layer * directions; i < (layer + 1) * directions; ++i) {
        parts.push_back(Gates(weights[first + 2 * i], cell.gates, size));
      }
      return Stack(parts, 0);
    };
    const int64_t biases = 2 * layers * directions;
    Exprs operands = {x, stacked(0), stacked(1), Concat({stacked(biases), stacked(biases + 1)}, 1),
                      lengths ? lengths.Cast(DType::kInt32) : Expr()};
    for (const Expr& state : initial) {
      operands.push_back(state.Slice(0, layer * directions, (layer + 1) * directions));
    }
    const Exprs results = op.emitter().Emit(cell.onnx, operands, attributes, 1 + cell.states);
    x = directions == 1 ? results[0].Squeeze({1})
                        : results[0].Transpose({0, 2, 1, 3}).Reshape({0, 0, 2 * size});
    for (size_t i = 0; i < cell.states; ++i) finals[i].push_back(results[1 + i]);
  }
  if (op.Wants(2)) {
    Exprs states;
    for (const Exprs& parts : finals) states.push_back(Concat(parts, 0));
    op.Set(2, states);
  }
  return x;
}

std::string Activation(const Call& op, const char* key, const char* fallback) {
  const std::string name = op.Text(key, fallback);
  if (name == "sigmoid") return "Sigmoid";
  if (name == "tanh") return "Tanh";
  if (name == "relu") return "Relu";
  throw Unimplemented("its '{}' is '{}'", key, name);
}

// A layer of Paddle 1, whose operand is rows that are already projected onto the gates. `arrange`
// turns rows in Paddle's order of gates into ONNX's; `rest` follows ONNX's operand of lengths.
Expr OverRows(Call& op, const char* onnx, const Expr& recurrence, const Expr& bias,
              const std::function<Expr(Expr)>& arrange, const Exprs& rest, Attributes attributes) {
  Emitter& e = op.emitter();
  const Expr rows = op.In("Input");
  const int64_t width = recurrence.FixedSize(1), size = recurrence.FixedSize(0);
  const Expr steps = (bias ? rows + bias : rows)
                         .Reshape({op.translator().SequenceCount(rows), -1, width})
                         .Transpose({1, 0, 2});
  const Expr identity =
      e.Fill(e.IntList({width, width}), e.Scalar(rows.dtype(), 0)).Apply("EyeLike");
  Exprs operands = {steps, arrange(identity).Unsqueeze({0}),
                    arrange(recurrence.Transpose({1, 0})).Unsqueeze({0}), Expr(), Expr()};
  for (const Expr& operand : rest) operands.push_back(operand ? operand.Unsqueeze({0}) : operand);
  attributes.Set("hidden_size", size);
  attributes.Set("direction", op.Flag("is_reverse") ? "reverse" : "forward");
  const Expr states = e.Emit(onnx, operands, std::move(attributes), 1)[0];
  return states.Squeeze({1}).Transpose({1, 0, 2}).Reshape({rows.Size(0), size});
}

// The weight is stored as a [D, 2D] matrix and then a [D, D] one. Unless `origin_mode` is set, the
// update gate is the complement of ONNX's, and 1 - sigmoid(a) = sigmoid(-a).
Expr Gru(Call& op) {
  const int64_t size = op.In("Weight").FixedSize(0);
  const Expr flat = op.In("Weight").Reshape({3, size, size});
  const Expr recurrence = Concat({flat.Slice(0, 0, 2).Reshape({size, -1}), flat.At(0, 2)}, 1);
  const Names activations = {Activation(op, "gate_activation", "sigmoid"),
                             Activation(op, "activation", "tanh")};
  const bool as_onnx = op.Flag("origin_mode");
  if (!as_onnx && activations[0] != "Sigmoid") throw Unimplemented("its gates must be sigmoids");
  const auto arrange = [&](Expr x) {
    return as_onnx ? x : Concat({x.Slice(0, 0, size).Apply("Neg"), x.Slice(0, size, kToTheEnd)}, 0);
  };
  return OverRows(op, "GRU", recurrence, op.Optional("Bias"), arrange, {op.Optional("H0")},
                  {{"activations", activations}});
}

// The gates are cell, input, forget, output; the bias ends in the peepholes of the last three.
Expr Lstm(Call& op) {
  const Expr recurrence = op.In("Weight"), bias = op.In("Bias").Reshape({-1});
  const int64_t size = recurrence.FixedSize(0);
  const Expr peepholes = op.Flag("use_peepholes", true) ? Gates(bias, {4, 6, 5}, size) : Expr();
  const Names activations = {Activation(op, "gate_activation", "sigmoid"),
                             Activation(op, "candidate_activation", "tanh"),
                             Activation(op, "cell_activation", "tanh")};
  return OverRows(op, "LSTM", recurrence, bias.Slice(0, 0, 4 * size),
                  [&](Expr x) { return Gates(x, {1, 3, 2, 0}, size); },
                  {op.Optional("H0"), op.Optional("C0"), peepholes},
                  {{"activations", activations}});
}

Expr ResetLod(Call& op) {
  const Ints offsets = op.Get("Y|target_lod").ints;
  bool even = offsets.size() > 1 && offsets[0] == 0;
  for (size_t i = 1; even && i < offsets.size(); ++i) {
    even = offsets[i] > offsets[i - 1] && offsets[i] - offsets[i - 1] == offsets[1];
  }
  if (!even) throw Unimplemented("sequences of different lengths need LoD");
  const Expr rows = op.In("X").Apply("Identity");
  op.translator().SetSequenceCount(rows, op.emitter().IntList({std::ssize(offsets) - 1}));
  return rows;
}

}  // namespace

Translations Recurrent() {
  return {
      {"rnn", "rnn", "Input PreState WeightList SequenceLength", Rnn, "Out DropoutState State"},
      {"gru", "", "", Gru, "Hidden"},
      {"lstm", "", "", Lstm, "Hidden"},
      {"lod_reset", "", "", ResetLod},
  };
}

}  // namespace tenon::paddle
