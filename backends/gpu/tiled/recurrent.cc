// RNN, GRU and LSTM, in two launches. One product projects the inputs of all steps. Then a group
// takes one sequence through all its steps in one direction, with the state in shared memory.

#include "ops/nn/recurrent.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "backends/gpu/tiled/tiled_kernels.h"
#include "backends/gpu/tiled/tiled_product.h"
#include "eval/indexing.h"

namespace tenon::gpu {
namespace {

constexpr size_t kWeights = 1, kRecurrence = 2, kBiases = 3, kLengths = 4;
constexpr size_t kInitialHidden = 5, kInitialCell = 6, kPeepholes = 7;

// Shared memory holds the hidden state before and after a step, and one more vector: an LSTM's
// cell, or what a GRU's reset gate leaves of the state.
constexpr int64_t kMostHidden = kMaxSharedBytes / sizeof(float) / 3;

std::string Formula(const RecurrentActivation& activation, const std::string& x) {
  // By RecurrentActivation::Kind, in {0} = x, {1} = alpha and {2} = beta.
  constexpr std::string_view kFormulas[] = {"max_nan({0}, 0.0f)",
                                            "tanh({0})",
                                            "1.0f / (1.0f + exp(-{0}))",
                                            "{1} * {0} + {2}",
                                            "{0} < 0.0f ? {1} * {0} : {0}",
                                            "{0} > {1} ? {0} : 0.0f",
                                            "{1} * tanh({2} * {0})",
                                            "min_nan(max_nan({1} * {0} + {2}, 0.0f), 1.0f)",
                                            "{0} < 0.0f ? {1} * expm1({0}) : {0}",
                                            "{0} / (1.0f + fabs({0}))",
                                            "max_nan({0}, 0.0f) + log1p(exp(-fabs({0})))"};
  return Format(fmt::runtime(kFormulas[static_cast<size_t>(activation.kind)]), x,
                Literal(static_cast<float>(activation.alpha)),
                Literal(static_cast<float>(activation.beta)));
}

// The projections, as float32 [tokens, directions, gates, hidden].
Pointer Projections(KernelWriter& writer) {
  return writer.Scratch("projected", DType::kFloat32, 0);
}

KernelSource Project(const KernelRequest& request, const Size& tokens, int64_t columns) {
  KernelWriter writer("recurrent_inputs", request);
  const int64_t depth = request.inputs[0].shape[2];
  const auto factor = [&](size_t operand, const Size& outer) -> Factor {
    const auto read = [&writer, operand, depth](const Index&, const Index& row, const Index& k) {
      return writer.Read(writer.Input(operand), row * depth + k);
    };
    return {read, outer, depth, /*along_depth=*/true, LanesFor(depth)};
  };
  const auto write = [&](const Index&, const Index& row, const Index& column,
                         const std::string& sum) {
    writer.Write(Projections(writer), row * columns + column, sum);
  };
  return WriteProduct(writer, 1, factor(0, tokens), factor(kWeights, columns),
                      {write, /*along_rows=*/false, LanesFor(columns)});
}

// A thread has the same hidden units at every step. The sequence's length is the same for the whole
// group, so every thread meets every barrier.
class StepWriter {
 public:
  explicit StepWriter(const KernelRequest& request)
      : request_(request),
        node_(request.node),
        directions_(RecurrentDirections(node_)),
        batch_first_(node_.Int("layout") == 1),
        steps_(SizeOf(request.inputs[0], batch_first_ ? 1 : 0)),
        batch_(SizeOf(request.inputs[0], batch_first_ ? 0 : 1)),
        gates_(RecurrentGateCount(node_)),
        hidden_(request.inputs[kRecurrence].shape[2]),
        writer_("recurrent_steps", request),
        grid_(writer_, std::ssize(directions_) * batch_,
              std::min(kMaxGroupSize, PowerOfTwoFor(hidden_))),
        direction_(grid_.group / batch_),
        sequence_(grid_.group % batch_) {}

  KernelSource Write() {
    writer_.Shared("float", kSharedArray, 3 * hidden_);
    DefineLength();
    ForEachUnit([&](const Index& unit) {
      writer_.Line("{} = {};", Hidden(0, unit), Initial(kInitialHidden, unit));
      writer_.Line("{} = {};", Extra(unit), Initial(kInitialCell, unit));
    });
    writer_.Line("BARRIER();");
    writer_.Open("for ({} step = 0; step < length; ++step)", writer_.index_type());
    Step(Index::Variable("step", steps_));
    writer_.Line("BARRIER();");
    writer_.Close();
    ForEachUnit([&](const Index& unit) {
      Give(1, StateAt(unit), Hidden(Index::Variable("length", steps_ + 1), unit));
      Give(2, StateAt(unit), Extra(unit));
      if (!request_.Has(kLengths)) return;
      writer_.Open("for ({} rest = length; rest < {}; ++rest)", writer_.index_type(), steps_);
      Give(0, ResultAt(Index::Variable("rest", steps_), unit), "0.0f");
      writer_.Close();
    });
    return grid_.Finish(writer_);
  }

  const std::vector<Error>& faults() const { return writer_.faults(); }

 private:
  void DefineLength() {
    std::string length = steps_.text();
    if (request_.Has(kLengths)) {
      const std::string given = Read(kLengths, {sequence_});
      const std::string wrong = Format("{0} < 0 || {0} > {1}", given, steps_.signed_text());
      writer_.FaultIf(wrong,
                      OutOfRange("a sequence's length must be from 0 to {}", steps_.value()));
      length = Format("{} ? 0 : {}", wrong, given);
    }
    writer_.Line("const {} length = {};", writer_.index_type(), length);
  }

  void ForEachUnit(const std::function<void(const Index&)>& body) {
    Loop(writer_, CeilDiv(hidden_, grid_.threads), 1, [&](const Index& turn) {
      Bounds bounds(writer_);
      const Index unit = bounds.Inside(turn * grid_.threads + grid_.thread, hidden_);
      bounds.If([&] { body(unit); });
    });
  }

  // Before that step.
  std::string Hidden(const Index& step, const Index& unit) const {
    return SharedAt(step % 2 * hidden_ + unit);
  }
  std::string Extra(const Index& unit) const { return SharedAt(unit + 2 * hidden_); }

  Indices StateAt(const Index& unit) const {
    return batch_first_ ? Indices{sequence_, direction_, unit}
                        : Indices{direction_, sequence_, unit};
  }
  Indices ResultAt(const Index& time, const Index& unit) const {
    Indices at = StateAt(unit);
    at.insert(at.begin() + (batch_first_ ? 1 : 0), time);
    return at;
  }

  // An operand that is left out is zeros.
  std::string Read(size_t operand, const Indices& at) {
    if (!request_.Has(operand)) return "0.0f";
    return writer_.Read(writer_.Input(operand), OffsetOf(request_.inputs[operand], at));
  }

  // An empty sequence leaves zero states.
  std::string Initial(size_t operand, const Index& unit) {
    return Format("length > 0 ? {} : 0.0f", Read(operand, StateAt(unit)));
  }

  void Give(size_t result, const Indices& at, const std::string& value) {
    if (result >= request_.outputs.size() || !request_.outputs[result].present()) return;
    writer_.Write(writer_.Output(result), OffsetOf(request_.outputs[result], at), value);
  }

  // Of what `text` gives for each direction, that of the group's.
  std::string ForDirection(const std::function<std::string(const RecurrentDirection&)>& text) {
    const std::string first = text(directions_.front()), last = text(directions_.back());
    return first == last ? first : Format("{} == 0 ? ({}) : ({})", direction_.text(), first, last);
  }

  std::string Apply(size_t function, const std::string& argument) {
    const std::string x = writer_.Define("float", argument);
    return writer_.Define("float", ForDirection([&](const RecurrentDirection& direction) {
                            return Formula(direction.activations[function], x);
                          }));
  }

  std::string Gate(size_t function, const std::string& sum) {
    if (!node_.FindAttr("clip")) return Apply(function, sum);
    return Apply(function,
                 Format("min_nan(max_nan({0}, -{1}), {1})", sum, Literal(node_.Float("clip"))));
  }

  std::string FromInput(int64_t gate, const Index& unit) {
    const Index token = batch_first_ ? sequence_ * steps_ + time_ : time_ * batch_ + sequence_;
    const Index row = unit + gate * hidden_;
    const Index offset = (token * std::ssize(directions_) + direction_) * (gates_ * hidden_) + row;
    const std::string projected = writer_.Read(Projections(writer_), offset);
    return Format("{} + {}", projected, Read(kBiases, {direction_, row}));
  }

  // Known weights are transposed, so that neighbouring threads read neighbouring memory.
  std::string ReadRecurrence(const Index& row, const Index& k) {
    const TensorSpec& r = request_.inputs[kRecurrence];
    if (!r.contents.defined()) return Read(kRecurrence, {direction_, row, k});
    const Pointer packed = writer_.Packed("recurrence", r.dtype, kRecurrence, "by state",
                                          [r = r.contents] { return Transposed(r, {0, 2, 1}); });
    return writer_.Read(packed, (direction_ * hidden_ + k) * (gates_ * hidden_) + row);
  }

  // By gate, the names of bias + R state for the gates in `wanted`.
  std::vector<std::string> FromState(const Ints& wanted, const Index& unit,
                                     const std::function<std::string(const Index&)>& state) {
    std::vector<std::string> sums(gates_);
    for (const int64_t gate : wanted) {
      const std::string bias = Read(kBiases, {direction_, unit + (gates_ + gate) * hidden_});
      sums[gate] = writer_.NewName();
      writer_.Line("float {} = {};", sums[gate], bias);
    }
    Loop(writer_, hidden_, 8, [&](const Index& k) {
      for (const int64_t gate : wanted) {
        writer_.Line("{} += {} * {};", sums[gate], state(k),
                     ReadRecurrence(unit + gate * hidden_, k));
      }
    });
    return sums;
  }

  // By gate, the whole sum.
  std::vector<std::string> GateSums(const Ints& wanted, const Index& unit) {
    std::vector<std::string> sums =
        FromState(wanted, unit, [&](const Index& k) { return Hidden(step_, k); });
    for (const int64_t gate : wanted) sums[gate] += " + " + FromInput(gate, unit);
    return sums;
  }

  void Step(const Index& step) {
    step_ = step;
    time_ = writer_.LetIndex(ForDirection([](const RecurrentDirection& direction) {
                               return direction.reverse ? "length - 1 - step" : "step";
                             }),
                             steps_);
    const bool resets_first = node_.Is("GRU") && node_.Int("linear_before_reset") == 0;
    if (resets_first) {
      ForEachUnit([&](const Index& unit) {
        writer_.Line("{} = {} * {};", Extra(unit), Gate(0, GateSums({1}, unit)[1]),
                     Hidden(step, unit));
      });
      writer_.Line("BARRIER();");
    }
    ForEachUnit([&](const Index& unit) {
      const std::string hidden =
          writer_.Define("float", node_.Is("LSTM")  ? Lstm(unit)
                                  : node_.Is("GRU") ? Gru(unit, resets_first)
                                                    : Gate(0, GateSums({0}, unit)[0]));
      writer_.Line("{} = {};", Hidden(step + 1, unit), hidden);
      Give(0, ResultAt(time_, unit), hidden);
    });
  }

  std::string Gru(const Index& unit, bool resets_first) {
    const std::vector<std::string> sums = GateSums(resets_first ? Ints{0} : Ints{0, 1}, unit);
    std::string recalled = FromState(
        {2}, unit, [&](const Index& k) { return resets_first ? Extra(k) : Hidden(step_, k); })[2];
    if (!resets_first) recalled += " * " + Gate(0, sums[1]);
    const std::string update = Gate(0, sums[0]);
    const std::string fresh = Gate(1, Format("{} + {}", FromInput(2, unit), recalled));
    return Format("(1.0f - {0}) * {1} + {0} * {2}", update, fresh, Hidden(step_, unit));
  }

  // `clip` bounds the gates' sums, and not the cell.
  std::string Lstm(const Index& unit) {
    const std::vector<std::string> sums = GateSums({0, 1, 2, 3}, unit);
    const std::string cell = Extra(unit);
    const auto gate = [&](int64_t index) {
      if (!request_.Has(kPeepholes)) return Gate(0, sums[index]);
      const std::string peephole = Read(kPeepholes, {direction_, unit + index * hidden_});
      return Gate(0, Format("{} + {} * {}", sums[index], peephole, cell));
    };
    const std::string input = gate(0);
    const std::string forget = node_.Int("input_forget") != 0 ? "1.0f - " + input : gate(2);
    writer_.Line("{0} = ({1}) * {0} + {2} * {3};", cell, forget, input, Gate(1, sums[3]));
    const std::string output = gate(1);
    return Format("{} * {}", output, Apply(2, cell));
  }

  const KernelRequest& request_;
  const Node& node_;
  std::vector<RecurrentDirection> directions_;
  bool batch_first_;
  Size steps_, batch_;
  int64_t gates_, hidden_;
  KernelWriter writer_;
  Grid grid_;
  Index direction_, sequence_;
  // Inside the loop: how many steps are done, and the place in the sequence.
  Index step_, time_;
};

Verdict FitsSharedMemory(const Dim& hidden) {
  if (!ProvablyLess(kMostHidden, hidden)) return true;
  return Verdict::No(Format("its hidden size is over {}", kMostHidden));
}

Verdict SupportsRecurrent(const Node& node) {
  const Verdict fits = FitsSharedMemory(node.output()->dim(-1));
  return fits ? OnDeviceTypes(node) : fits;
}

GeneratedKernel GenerateRecurrent(const KernelRequest& request, const Epilogue& /*epilogue*/) {
  const Ints &x = request.inputs[0].shape, &r = request.inputs[kRecurrence].shape;
  if (const Verdict fits = FitsSharedMemory(r[2]); !fits) throw Unimplemented("{}", fits.reason());
  const int64_t tokens = x[0] * x[1], columns = r[0] * r[1];
  if (tokens * columns > std::numeric_limits<int32_t>::max()) {
    throw Unimplemented("its gates have {} elements over all steps", tokens * columns);
  }
  StepWriter steps(request);
  return {.launches = {Project(request, SizeOf(request.inputs[0], 0) * SizeOf(request.inputs[0], 1),
                               columns),
                       steps.Write()},
          .scratch_bytes = tokens * columns * sizeof(float),
          .faults = steps.faults()};
}

}  // namespace

void AddRecurrentKernels(GeneratorTable& table) {
  table["RNN"] = table["GRU"] = table["LSTM"] = {GenerateRecurrent, SupportsRecurrent};
}

}  // namespace tenon::gpu
