// RNN, GRU and LSTM: one loop over directions, sequences and steps, around three cells.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <utility>

#include "eval/nn/kernels.h"
#include "ops/nn/recurrent.h"
#include "support/make_error.h"

namespace tenon::nn {
namespace {

double Apply(const RecurrentActivation& activation, double x) {
  using enum RecurrentActivation::Kind;
  const auto [kind, alpha, beta] = activation;
  switch (kind) {
    case kRelu:
      return std::max(x, 0.0);
    case kTanh:
      return std::tanh(x);
    case kSigmoid:
      return 1 / (1 + std::exp(-x));
    case kAffine:
      return alpha * x + beta;
    case kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case kThresholdedRelu:
      return x > alpha ? x : 0;
    case kScaledTanh:
      return alpha * std::tanh(beta * x);
    case kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case kElu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case kSoftsign:
      return x / (1 + std::abs(x));
    case kSoftplus:
      break;
  }
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

// One direction's share of an operand whose first axis is the direction; zeros if it is left out.
Doubles DirectionSlice(const KernelContext& context, size_t input, int64_t direction,
                       int64_t size) {
  Doubles values(size);
  if (context.Has(input)) context.In(input).ReadDoubles(direction * size, size, values.data());
  return values;
}

// One direction's weights, and the step that they make.
class Cell {
 public:
  Cell(const KernelContext& context, int64_t direction,
       std::vector<RecurrentActivation> activations)
      : gates_(RecurrentGateCount(context.node())),
        hidden_(context.In(2).dim(2)),
        width_(context.In(1).dim(2)),
        w_(DirectionSlice(context, 1, direction, gates_ * hidden_ * width_)),
        r_(DirectionSlice(context, 2, direction, gates_ * hidden_ * hidden_)),
        biases_(DirectionSlice(context, 3, direction, 2 * gates_ * hidden_)),
        peepholes_(DirectionSlice(context, 7, direction, 3 * hidden_)),
        activations_(std::move(activations)),
        clip_(context.node().FindAttr("clip") ? context.node().Float("clip")
                                              : std::numeric_limits<double>::infinity()),
        linear_before_reset_(context.node().IntOr("linear_before_reset", 0) != 0),
        input_forget_(context.node().IntOr("input_forget", 0) != 0),
        previous_(hidden_),
        reset_(hidden_) {}

  // Advances the states `h` and `c` past the input `x`.
  void Step(const double* x, double* h, double* c) {
    x_ = x;
    std::copy_n(h, hidden_, previous_.begin());
    if (gates_ == 4) return LstmStep(h, c);
    if (gates_ == 3) return GruStep(h);
    for (int64_t j = 0; j < hidden_; ++j) h[j] = Activate(0, Gate(0, j));
  }

 private:
  double FromInput(int64_t gate, int64_t j) const {
    const int64_t row = gate * hidden_ + j;
    return std::inner_product(x_, x_ + width_, w_.data() + row * width_, biases_[row]);
  }

  double FromState(int64_t gate, int64_t j, const Doubles& state) const {
    const int64_t row = gate * hidden_ + j;
    return std::inner_product(state.begin(), state.end(), r_.data() + row * hidden_,
                              biases_[gates_ * hidden_ + row]);
  }

  double Gate(int64_t gate, int64_t j) const {
    return FromInput(gate, j) + FromState(gate, j, previous_);
  }

  double Activate(size_t function, double sum) const {
    return Apply(activations_[function], std::clamp(sum, -clip_, clip_));
  }

  // The reset gate scales either the state, or what the weights and their bias make of it.
  void GruStep(double* h) {
    for (int64_t j = 0; j < hidden_; ++j) {
      reset_[j] = Activate(0, Gate(1, j)) * (linear_before_reset_ ? 1 : previous_[j]);
    }
    for (int64_t j = 0; j < hidden_; ++j) {
      const double update = Activate(0, Gate(0, j));
      const double recalled =
          linear_before_reset_ ? reset_[j] * FromState(2, j, previous_) : FromState(2, j, reset_);
      h[j] = (1 - update) * Activate(1, FromInput(2, j) + recalled) + update * previous_[j];
    }
  }

  // `clip` bounds the gates' sums, and not the cell state.
  void LstmStep(double* h, double* c) const {
    for (int64_t j = 0; j < hidden_; ++j) {
      const auto gate = [&](int64_t index) {
        return Activate(0, Gate(index, j) + peepholes_[index * hidden_ + j] * c[j]);
      };
      const double input = gate(0);
      const double forget = input_forget_ ? 1 - input : gate(2);
      c[j] = forget * c[j] + input * Activate(1, Gate(3, j));
      h[j] = gate(1) * Apply(activations_[2], c[j]);
    }
  }

  int64_t gates_;
  int64_t hidden_;
  int64_t width_;
  Doubles w_;
  Doubles r_;
  Doubles biases_;
  Doubles peepholes_;
  std::vector<RecurrentActivation> activations_;
  double clip_;
  bool linear_before_reset_;
  bool input_forget_;
  const double* x_ = nullptr;
  Doubles previous_;
  Doubles reset_;
};

Ints SequenceLengths(const KernelContext& context, int64_t batch, int64_t steps) {
  Ints lengths = context.Has(4) ? context.In(4).ToInts() : Ints(batch, steps);
  for (const int64_t length : lengths) {
    if (length < 0 || length > steps) {
      throw OutOfRange("a sequence's length must be from 0 to {}, not {}", steps, length);
    }
  }
  return lengths;
}

// Y is zero past a sequence's end. An empty sequence also leaves zero states, as in onnxruntime.
void Recur(KernelContext& context) {
  const std::vector<RecurrentDirection> directions = RecurrentDirections(context.node());
  const auto count = static_cast<int64_t>(directions.size());
  const bool batch_first = context.node().Int("layout") == 1;
  const Tensor& input = context.In(0);
  const int64_t steps = input.dim(batch_first ? 1 : 0);
  const int64_t batch = input.dim(batch_first ? 0 : 1);
  const int64_t hidden = context.In(2).dim(2);
  const Ints lengths = SequenceLengths(context, batch, steps);

  const Doubles x = input.ToDoubles();
  Doubles y(ElementCount(context.OutShape()));
  Doubles h = DoublesOr(context, 5, ElementCount({count, batch, hidden}));
  Doubles c = DoublesOr(context, 6, ElementCount({count, batch, hidden}));
  for (int64_t d = 0; d < count; ++d) {
    Cell cell(context, d, directions[d].activations);
    for (int64_t b = 0; b < batch; ++b) {
      const int64_t state = (batch_first ? b * count + d : d * batch + b) * hidden;
      if (lengths[b] == 0) {
        std::fill_n(h.data() + state, hidden, 0);
        std::fill_n(c.data() + state, hidden, 0);
      }
      for (int64_t step = 0; step < lengths[b]; ++step) {
        const int64_t t = directions[d].reverse ? lengths[b] - 1 - step : step;
        const int64_t token = batch_first ? b * steps + t : t * batch + b;
        const int64_t row = batch_first ? token * count + d : (t * count + d) * batch + b;
        cell.Step(x.data() + token * input.dim(2), h.data() + state, c.data() + state);
        std::copy_n(h.data() + state, hidden, y.data() + row * hidden);
      }
    }
  }
  context.SetDoubles(0, y);
  context.SetDoubles(1, h);
  context.SetDoubles(2, c);
}

}  // namespace

void AddRecurrentKernels(KernelRegistry& kernels) {
  for (const char* op : {"GRU", "LSTM", "RNN"}) kernels.Add(op, UnlessEmpty(Recur));
}

}  // namespace tenon::nn
