// GRU and LSTM. The inputs of all steps are projected in one product; then each direction runs on
// one thread, with a small product and one pass over the gates per step.

#include "ops/nn/recurrent.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/kernels/products.h"
#include "backends/cpu/simd/rows.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

constexpr size_t kWeights = 1, kRecurrence = 2, kBiases = 3, kLengths = 4;
constexpr size_t kInitialHidden = 5, kInitialCell = 6, kPeepholes = 7;

Verdict SupportsRecurrent(const Node& node) {
  using enum RecurrentActivation::Kind;
  if (node.input(0)->dtype() != DType::kFloat32) {
    return Verdict::No(Format("its operand is {}", ToString(node.input(0)->dtype())));
  }
  if (node.Int("layout") != 0) return Verdict::No("its batch axis comes first");
  if (node.FindAttr("clip")) return Verdict::No("it clips its gates");
  if (node.input(kPeepholes)) return Verdict::No("it has peepholes");
  if (node.IntOr("input_forget", 0) != 0) return Verdict::No("it couples two gates");
  for (const RecurrentDirection& direction : RecurrentDirections(node)) {
    for (size_t index = 0; index < direction.activations.size(); ++index) {
      if (direction.activations[index].kind != (index == 0 ? kSigmoid : kTanh)) {
        return Verdict::No("its activations are not the usual ones");
      }
    }
  }
  return true;
}

class Recurrence {
 public:
  explicit Recurrence(const KernelRequest& request)
      : threads_(request.threads),
        directions_(RecurrentDirections(request.node)),
        count_(std::ssize(directions_)),
        steps_(request.inputs[0].shape[0]),
        batch_(request.inputs[0].shape[1]),
        depth_(request.inputs[0].shape[2]),
        hidden_(request.inputs[kRecurrence].shape[2]),
        gates_(RecurrentGateCount(request.node) * hidden_),
        is_lstm_(request.node.Is("LSTM")),
        resets_before_(!is_lstm_ && request.node.Int("linear_before_reset") == 0),
        weights_(PackedMatrices(request, kWeights, count_, depth_, gates_, true, scratch_)),
        // If the reset comes first, each gate needs a product of its own.
        product_width_(resets_before_ ? hidden_ : gates_),
        recurrence_(PackedMatrices(request, kRecurrence, count_ * gates_ / product_width_, hidden_,
                                   product_width_, true, scratch_)) {
    for (int64_t direction = 0; direction < count_; ++direction) {
      parts_.push_back({scratch_.Floats(steps_ * batch_ * gates_), scratch_.Floats(batch_ * gates_),
                        scratch_.Floats(batch_ * hidden_), scratch_.Floats(batch_ * hidden_)});
    }
  }

  size_t scratch_bytes() const { return scratch_.byte_size(); }

  void operator()(const Buffers& buffers) const {
    for (int64_t row = 0; row < batch_; ++row) {
      if (const int64_t length = Length(buffers, row); length < 0 || length > steps_) {
        throw OutOfRange("a sequence's length must be from 0 to {}, not {}", steps_, length);
      }
    }
    const float* weights = weights_.Get(buffers);
    const float* recurrence = recurrence_.Get(buffers);
    for (int64_t direction = 0; direction < count_; ++direction) {
      MultiplyInParallel(
          threads_, {.rows = steps_ * batch_,
                     .columns = gates_,
                     .depth = depth_,
                     .a = buffers.In(0),
                     .a_step = depth_,
                     .b = Panels::Packed(weights + direction * PackedSize(depth_, gates_), depth_),
                     .c = parts_[direction].from_input.In(buffers),
                     .c_step = gates_,
                     .bias = Bias(buffers, 2 * direction)});
    }
    ParallelFor(threads_, count_, steps_ * batch_ * gates_ * hidden_ / 8,
                [&](int64_t first, int64_t end) {
                  for (int64_t direction = first; direction < end; ++direction) {
                    RunDirection(buffers, direction, recurrence);
                  }
                });
  }

 private:
  // One direction's scratch space. A GRU keeps r * hidden in `cell`.
  struct Parts {
    ScratchPlan::Part from_input, from_state, hidden, cell;
  };

  int64_t Length(const Buffers& buffers, int64_t row) const {
    return buffers.In(kLengths) ? buffers.In<int32_t>(kLengths)[row] : steps_;
  }

  const float* Bias(const Buffers& buffers, int64_t index) const {
    return buffers.In(kBiases) ? buffers.In(kBiases) + index * gates_ : nullptr;
  }

  // An empty sequence leaves zero states.
  void StartState(const Buffers& buffers, size_t input, int64_t direction, float* state) const {
    for (int64_t row = 0; row < batch_; ++row, state += hidden_) {
      if (buffers.In(input) && Length(buffers, row) > 0) {
        std::copy_n(buffers.In(input) + (direction * batch_ + row) * hidden_, hidden_, state);
      } else {
        std::fill_n(state, hidden_, 0.f);
      }
    }
  }

  void RunDirection(const Buffers& buffers, int64_t direction, const float* recurrence) const {
    const RowRoutines& routines = Rows();
    const Parts& parts = parts_[direction];
    float *hidden = parts.hidden.In(buffers), *cell = parts.cell.In(buffers);
    float* from_state = parts.from_state.In(buffers);
    const float* bias = Bias(buffers, 2 * direction + 1);
    StartState(buffers, kInitialHidden, direction, hidden);
    StartState(buffers, kInitialCell, direction, cell);

    const auto project = [&](const float* state, int64_t product, const float* addend) {
      const int64_t matrix = direction * gates_ / product_width_ + product;
      Multiply(
          {.rows = batch_,
           .columns = product_width_,
           .depth = hidden_,
           .a = state,
           .a_step = hidden_,
           .b = Panels::Packed(recurrence + matrix * PackedSize(hidden_, product_width_), hidden_),
           .c = from_state + product * product_width_,
           .c_step = gates_,
           .bias = bias ? bias + product * product_width_ : nullptr,
           .addend = addend});
    };
    for (int64_t step = 0; step < steps_; ++step) {
      // In reverse, a short sequence simply starts late.
      const int64_t time = directions_[direction].reverse ? steps_ - 1 - step : step;
      const float* from_input = parts.from_input.In(buffers) + time * batch_ * gates_;
      project(hidden, 0, is_lstm_ ? from_input : nullptr);
      if (resets_before_) {
        project(hidden, 1, nullptr);
        for (int64_t row = 0; row < batch_; ++row) {
          routines.gru_reset(from_input + row * gates_, from_state + row * gates_,
                             hidden + row * hidden_, cell + row * hidden_, hidden_);
        }
        project(cell, 2, nullptr);
      }
      for (int64_t row = 0; row < batch_; ++row) {
        float* state = hidden + row * hidden_;
        float* y = buffers.Out() + ((time * count_ + direction) * batch_ + row) * hidden_;
        if (time >= Length(buffers, row)) {
          std::fill_n(y, hidden_, 0.f);
          continue;
        }
        if (is_lstm_) {
          routines.lstm_cell(from_state + row * gates_, cell + row * hidden_, state, hidden_);
        } else {
          routines.gru_cell(from_input + row * gates_, from_state + row * gates_, !resets_before_,
                            state, hidden_);
        }
        std::copy_n(state, hidden_, y);
      }
    }
    const int64_t size = batch_ * hidden_;
    if (buffers.Out(1)) std::copy_n(hidden, size, buffers.Out(1) + direction * size);
    if (buffers.Out(2)) std::copy_n(cell, size, buffers.Out(2) + direction * size);
  }

  int threads_;
  std::vector<RecurrentDirection> directions_;
  int64_t count_;
  int64_t steps_;
  int64_t batch_;
  int64_t depth_;
  int64_t hidden_;
  // The width of all gates together.
  int64_t gates_;
  bool is_lstm_;
  bool resets_before_;
  ScratchPlan scratch_;
  PackedOperand weights_;
  int64_t product_width_;
  PackedOperand recurrence_;
  std::vector<Parts> parts_;
};

Kernel MakeRecurrent(const KernelRequest& request) {
  const Recurrence recurrence(request);
  return Kernel::Running(recurrence, recurrence.scratch_bytes());
}

}  // namespace

void AddRecurrentKernels(KernelTable& table) {
  table["GRU"] = table["LSTM"] = {MakeRecurrent, SupportsRecurrent};
}

}  // namespace tenon::cpu
