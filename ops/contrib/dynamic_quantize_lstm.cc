// An LSTM whose weights are 8-bit levels, with the gates along their last axis. The whole input is
// quantised once, and the hidden state at each step, as DynamicQuantizeLinear does.

#include <memory>
#include <utility>
#include <vector>

#include "ops/contrib/contrib_ops.h"
#include "ops/contrib/integer_products.h"
#include "ops/contrib/standard_types.h"
#include "ops/interfaces.h"
#include "ops/nn/definitions.h"
#include "ops/nn/recurrent.h"
#include "support/make_error.h"

namespace tenon::contrib {
namespace {

constexpr size_t kX = 0, kW = 1, kR = 2, kBias = 3, kLengths = 4, kHidden = 5, kCell = 6,
                 kPeepholes = 7, kWScale = 8, kRScale = 10;

void Types(TypeContext& context) {
  std::vector<Operand> operands = context.FirstOperands(kWScale);
  Type weights[2];
  for (const size_t input : {kW, kR}) {
    const size_t scale = input == kW ? kWScale : kRScale;
    nn::CheckDType(context, input, "the weights", {DType::kInt8, DType::kUInt8});
    const Dims levels = nn::MatchShape(context, input, "the weights", Dims(3));
    for (const size_t parameter : {scale, scale + 1}) {
      const int64_t rank = context.In(parameter).rank();
      if (rank < 0) continue;
      nn::MatchShape(context, parameter, "a scale or zero point",
                     rank == 1 ? Dims{levels[0]} : Dims{levels[0], levels[2]});
    }
    CommonDType(context, {input, scale + 1});
    weights[input - kW] = Type::OfTensor(DType::kFloat32, Dims{levels[0], levels[2], levels[1]});
    operands[input] = {&weights[input - kW]};
  }
  nn::FloatDType(context, {kX, kWScale, kRScale});
  const std::vector<Type> results = StandardResults(context.node(), "LSTM", operands, 3);
  for (size_t output = 0; output < results.size(); ++output) context.Set(output, results[output]);
}

Expr Activate(const RecurrentActivation& activation, const Expr& x) {
  using enum RecurrentActivation::Kind;
  const auto [kind, alpha, beta] = activation;
  switch (kind) {
    case kRelu:
      return x.Apply("Relu");
    case kTanh:
      return x.Apply("Tanh");
    case kSigmoid:
      return x.Apply("Sigmoid");
    case kAffine:
      return x * alpha + beta;
    case kLeakyRelu:
      return x.Apply("LeakyRelu", {}, {{"alpha", alpha}});
    case kThresholdedRelu:
      return x.Apply("ThresholdedRelu", {}, {{"alpha", alpha}});
    case kScaledTanh:
      return (x * beta).Apply("Tanh") * alpha;
    case kHardSigmoid:
      return x.Apply("HardSigmoid", {}, {{"alpha", alpha}, {"beta", beta}});
    case kElu:
      return x.Apply("Elu", {}, {{"alpha", alpha}});
    case kSoftsign:
      return x.Apply("Softsign");
    case kSoftplus:
      break;
  }
  return x.Apply("Softplus");
}

// One pass over the sequence, as a Scan.
class Direction {
 public:
  Direction(Emitter& e, const Node& node, int64_t index, RecurrentDirection direction)
      : e_(e),
        node_(node),
        index_(index),
        direction_(std::move(direction)),
        hidden_(e.Use(node.input(kR)).FixedSize(1)) {}

  // Y, Y_h and Y_c, without the axis of the directions.
  Exprs Run() const {
    Expr x = e_.Use(node_.input(kX));
    const Expr steps = x.Size(0), batch = x.Size(1);
    const Expr lengths =
        node_.input(kLengths) ? e_.Use(node_.input(kLengths)).Cast(DType::kInt64) : Expr();
    const auto in_order = [&](const Expr& sequence) {
      if (!direction_.reverse) return sequence;
      return lengths ? sequence.Apply("ReverseSequence", {lengths})
                     : sequence.Slice(0, -1, -INT64_MAX, -1);
    };
    x = in_order(x);
    Expr live;
    if (lengths) {
      const Expr times = steps.Iota().Unsqueeze({1, 2});
      live = times < lengths.Unsqueeze({1});
      // Steps that no sequence reaches do not count towards the input's range.
      x = Where(times < lengths.Reduce("ReduceMax", {}), x, 0);
    }
    Expr gates = ScaledProduct(Levels::Of(x), Weights(kW, kWScale));
    if (const Expr bias = Own(kBias)) {
      const Expr first = bias.Slice(0, 0, 4 * hidden_);
      gates = gates + (first + bias.Slice(0, 4 * hidden_, 8 * hidden_));
    }
    const auto initial = [&](size_t input) {
      if (node_.input(input)) return Own(input);
      return e_.Fill(e_.List({batch, hidden_}), e_.Scalar(DType::kFloat32, 0));
    };
    const Exprs results = Scan(initial(kHidden), initial(kCell), gates, live);
    const Expr y = in_order(results.back());
    if (!lengths) return {y, results[0], results[1]};
    const Expr nonempty = lengths.Unsqueeze({1}) > 0;
    return {y, Where(nonempty, results[2], 0), Where(nonempty, results[1], 0)};
  }

 private:
  // This direction's part of an operand.
  Expr Own(size_t input) const {
    return node_.input(input) ? e_.Use(node_.input(input)).At(0, index_) : Expr();
  }

  Levels Weights(size_t levels, size_t scale) const {
    return {Own(levels), Own(scale), Own(scale + 1)};
  }

  // `input_gates` are the input's part of the gates. The results are the states, then Y. If `live`
  // marks the steps that each sequence has, one that has ended has a hidden state of zeros, and a
  // third state keeps its last one.
  Exprs Scan(const Expr& first_h, const Expr& first_c, const Expr& input_gates,
             const Expr& live) const {
    const Levels recurrent = Weights(kR, kRScale);
    const Expr peepholes = Own(kPeepholes);
    std::vector<std::unique_ptr<Graph>> bodies;
    Graph& body = *bodies.emplace_back(e_.NewBody("body"));
    e_.Within(body, [&] {
      const auto input = [&](const char* name, int64_t width, DType dtype = DType::kFloat32) {
        const Type type = Type::OfTensor(dtype, Dims{node_.input(kX)->dim(1), width});
        return e_.Use(e_.builder().AddInput(name, type));
      };
      const Expr h = input("h", hidden_), c = input("c", hidden_);
      const Expr last_h = live ? input("last_h", hidden_) : Expr();
      const Expr gates = input("gates", 4 * hidden_);
      const auto [new_h, new_c] =
          Step(gates + ScaledProduct(Levels::Of(h), recurrent), c, peepholes);
      if (!live) return SetOutputs(body, {new_h, new_c, new_h});
      const Expr is_live = input("live", 1, DType::kBool), y = Where(is_live, new_h, 0);
      SetOutputs(body, {y, Where(is_live, new_c, c), Where(is_live, new_h, last_h), y});
    });
    const Exprs operands = live ? Exprs{first_h, first_c, first_h, input_gates, live}
                                : Exprs{first_h, first_c, input_gates};
    return e_.Emit("Scan", operands, {{"num_scan_inputs", live ? 2 : 1}}, live ? 4 : 3,
                   std::move(bodies));
  }

  // The new hidden and cell states. The gates are in the order input, output, forget, cell.
  std::pair<Expr, Expr> Step(const Expr& gates, const Expr& c, const Expr& peepholes) const {
    const auto gate = [&](int64_t index, size_t activation, const Expr& seen) {
      const int64_t first = index * hidden_;
      Expr sum = gates.Slice(1, first, first + hidden_);
      if (peepholes && seen) sum = sum + peepholes.Slice(0, first, first + hidden_) * seen;
      if (node_.FindAttr("clip"))
        sum = sum.Apply("Clip", {-node_.Float("clip"), node_.Float("clip")});
      return Activate(direction_.activations[activation], sum);
    };
    const Expr input = gate(0, 0, c);
    const Expr kept = (node_.Int("input_forget") != 0 ? 1 - input : gate(2, 0, c)) * c;
    const Expr new_c = kept + input * gate(3, 1, {});
    const Expr output = gate(1, 0, new_c);
    return {output * Activate(direction_.activations[2], new_c), new_c};
  }

  Emitter& e_;
  const Node& node_;
  int64_t index_;
  RecurrentDirection direction_;
  int64_t hidden_;
};

Values Decompose(GraphBuilder& builder, const Node& node) {
  Emitter e(builder, {.constants = true});
  std::vector<Exprs> parts(node.outputs().size());
  int64_t index = 0;
  for (const RecurrentDirection& direction : RecurrentDirections(node)) {
    const Exprs results = Direction(e, node, index++, direction).Run();
    for (size_t output = 0; output < parts.size(); ++output)
      parts[output].push_back(results[output]);
  }
  Values results;
  for (const Exprs& part : parts) results.push_back(Stack(part, results.empty() ? 1 : 0).value());
  return results;
}

}  // namespace

void AddDynamicQuantizeLstm(OpRegistry& ops) {
  using Kind = Attribute::Kind;
  Define(ops, "DynamicQuantizeLSTM")
      .Inputs(3, 12)
      .Outputs(1, 3)
      .OptionalAttr("activation_alpha", Kind::kFloats)
      .OptionalAttr("activation_beta", Kind::kFloats)
      .OptionalAttr("activations", Kind::kStrings)
      .OptionalAttr("clip", Kind::kFloat)
      .Attr("direction", "forward")
      .OptionalAttr("hidden_size", Kind::kInt)
      .Attr("input_forget", 0)
      .With(Trait::kQuantization)
      .Types(Types)
      .Decomposes(Decompose)
      .Implements(RoundingRule{NoiseFlow::kLayer, ErrorGain::kThreshold})
      .Doc(
          "An LSTM with 8-bit weights, which quantises its input and its hidden state as it runs.");
}

}  // namespace tenon::contrib
