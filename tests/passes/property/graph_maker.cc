#include "tests/passes/property/graph_maker.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/op_registry.h"
#include "ops/tensor/operand_view.h"
#include "support/make_error.h"
#include "tests/harness/harness.h"
#include "tests/harness/run_op.h"

namespace tenon::testing {
namespace {

constexpr int64_t kMaxElements = 1500;
constexpr int64_t kMaxRank = 5;
constexpr double kMaxMagnitude = 50;
constexpr int kMaxNesting = 2;
// The two symbols on each run: different, equal, and with a 1 that broadcasts.
constexpr int64_t kSymbolSizes[2][GraphMaker::kRuns] = {{2, 3, 1}, {4, 3, 5}};

void ExpectModerate(const Tensor& tensor) {
  if (tensor.size() == 0 || tensor.size() > kMaxElements || tensor.rank() > kMaxRank)
    throw OutOfRange("an unhelpful shape");
  if (!IsFloat(tensor.dtype())) return;
  for (const double value : tensor.ToDoubles()) {
    if (!(std::abs(value) <= kMaxMagnitude)) throw OutOfRange("a large number");
  }
}

bool DoesNotRound(const OpDef& def) {
  static const std::vector<std::string> kExact = {
      "Abs", "Cast", "Clip", "Concat", "Expand", "Floor", "Gather", "Max",   "MaxPool",
      "Min", "Neg",  "Pad",  "Relu",   "Slice",  "Split", "Tile",   "Where", "Transpose"};
  return def.Has(Trait::kReshapes) || std::count(kExact.begin(), kExact.end(), def.id) > 0;
}

}  // namespace

Ints Dice::Permutation(int64_t count) {
  Ints order = FirstAxes(count);
  for (int64_t i = count; i > 1; --i) std::swap(order[i - 1], order[Below(i)]);
  return order;
}

Traced GraphMaker::AddInput() {
  const int64_t rank = dice_.Among({1, 2, 2, 3, 3, 4, 4, 4});
  Dims dims;
  std::vector<Ints> shapes(kRuns);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const bool symbolic = dice_.OneIn(axis == 0 ? 2 : 6);
    const int64_t symbol = axis == 0 ? 0 : dice_.Below(2);
    const int64_t size = dice_.Among({1, 2, 3, 4, 4, 4});
    dims.push_back(symbolic ? Dim::Symbol(symbol == 0 ? "N" : "M") : Dim(size));
    for (size_t run = 0; run < kRuns; ++run)
      shapes[run].push_back(symbolic ? kSymbolSizes[symbol][run] : size);
  }
  Traced input;
  for (const Ints& shape : shapes)
    input.runs.push_back(Random(DType::kFloat32, shape, dice_.Below(1 << 30), -2, 2));
  input.value = builder_.AddInput(Format("x{}", builder_.graph().inputs().size()),
                                  Type::OfTensor(DType::kFloat32, dims));
  return values_.emplace_back(std::move(input));
}

void GraphMaker::Grow(int64_t steps) {
  for (int64_t attempt = 0, done = 0; done < steps && attempt < 10 * steps; ++attempt) {
    try {
      AddMotif(*this);
      ++done;
    } catch (const Error& error) {
      if (error.category() == ErrorCategory::kFatal) throw;
    }
  }
}

void GraphMaker::Finish() {
  Values outputs;
  std::vector<Port> ports;
  for (const Traced& traced : values_) {
    const bool unread = traced.value->use_count() == 0;
    if (&traced != &values_.back() && (unread ? dice_.OneIn(5) : !dice_.OneIn(20))) continue;
    outputs.push_back(traced.value);
    ports.push_back({Format("y{}", ports.size())});
  }
  builder_.SetOutputs(outputs, std::move(ports));
}

Value* GraphMaker::Materialize(const Traced& traced) {
  return traced.value || traced.runs.empty() ? traced.value : builder_.Constant(traced.sample());
}

std::vector<Traced> GraphMaker::Ops(const char* op, const std::vector<Traced>& inputs,
                                    const Attributes& attributes, size_t results) {
  std::vector<Traced> outputs(results);
  for (size_t run = 0; run < kRuns; ++run) {
    std::vector<Datum> data;
    for (const Traced& input : inputs)
      data.push_back(input.runs.empty() ? Datum() : Datum(input.runs[run]));
    data = RunOpResults(op, data, attributes, results);
    for (size_t i = 0; i < results; ++i)
      ExpectModerate(outputs[i].runs.emplace_back(data[i].tensor()));
  }
  Values operands;
  bool exact = DoesNotRound(builder_.model().ops().Get(op));
  for (const Traced& input : inputs) {
    operands.push_back(Materialize(input));
    exact &= input.exact;
  }
  const Node& node = builder_.EmitNode(op, operands, attributes, results);
  for (size_t i = 0; i < results; ++i) {
    outputs[i].value = node.output(i);
    outputs[i].exact = exact || !IsFloat(outputs[i].sample().dtype());
    values_.push_back(outputs[i]);
  }
  return outputs;
}

void GraphMaker::Branch(const Traced& condition) {
  if (depth_ == kMaxNesting) throw OutOfRange("nested too deeply");
  const size_t results = 1 + dice_.Below(2);
  NodeSpec spec = {.op = &builder_.model().ops().Get("If"), .output_count = results};
  std::vector<Traced> returned[2];
  for (const int taken : {1, 0}) {
    spec.bodies.push_back(builder_.NewBody(taken ? "then_branch" : "else_branch"));
    GraphMaker branch(*spec.bodies.back(), dice_);
    branch.depth_ = depth_ + 1;
    branch.values_ = values_;
    branch.weights_ = weights_;
    Values outputs;
    for (size_t i = 0; i < results; ++i) {
      branch.Grow(dice_.Below(3));
      outputs.push_back(returned[taken].emplace_back(branch.Pick()).value);
    }
    branch.builder_.SetOutputs(outputs);
  }
  // Motifs are chosen by the first run's rank.
  for (size_t i = 0; i < results; ++i) {
    if (returned[0][i].rank() != returned[1][i].rank()) throw OutOfRange("ranks differ");
  }
  spec.inputs = {Materialize(condition)};
  const Node& node = builder_.EmitNode(std::move(spec));
  for (size_t i = 0; i < results; ++i) {
    Traced result = {.value = node.output(i), .exact = false};
    for (size_t run = 0; run < kRuns; ++run)
      result.runs.push_back(returned[condition.runs[run].IntAt(0)][i].runs[run]);
    values_.push_back(std::move(result));
  }
}

Traced GraphMaker::Pick() {
  size_t index = dice_.OneIn(5) ? dice_.Below(std::ssize(values_)) : values_.size() - 1;
  while (values_[index].sample().dtype() != DType::kFloat32) --index;
  return values_[index];
}

Traced GraphMaker::Weights(const Ints& shape, double low, double high) {
  for (const Traced& earlier : weights_) {
    if (low >= 0 || earlier.shape() != shape || !dice_.OneIn(3)) continue;
    return dice_.OneIn(2) ? earlier : Constant(earlier.sample());
  }
  Traced weights = Constant(Random(DType::kFloat32, shape, dice_.Below(1 << 30), low, high));
  weights.value = Materialize(weights);
  return weights_.emplace_back(std::move(weights));
}

RandomModel MakeRandomModel(Dice& dice) {
  RandomModel random = {std::make_unique<Model>(Ops()),
                        std::vector<std::vector<Datum>>(GraphMaker::kRuns)};
  GraphMaker maker(random.model->graph(), dice);
  for (int64_t inputs = 1 + dice.Below(2); inputs > 0; --inputs) {
    const Traced input = maker.AddInput();
    for (size_t run = 0; run < GraphMaker::kRuns; ++run)
      random.runs[run].emplace_back(input.runs[run]);
    maker.Grow(1 + dice.Below(8));
  }
  maker.Finish();
  return random;
}

}  // namespace tenon::testing
