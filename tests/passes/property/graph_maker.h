// Grows a random graph, and runs each node on a few sets of inputs before adding it, so that only
// nodes that work at every size, and give moderate numbers, get in.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "eval/datum.h"
#include "ops/graph_builder.h"

namespace tenon::testing {

// Draws the same numbers from a seed with any standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int64_t Below(int64_t limit) { return limit > 0 ? static_cast<int64_t>(engine_() % limit) : 0; }
  bool OneIn(int64_t count) { return Below(count) == 0; }
  template <typename T>
  T Among(std::initializer_list<T> choices) {
    return choices.begin()[Below(static_cast<int64_t>(choices.size()))];
  }
  Ints Permutation(int64_t count);

 private:
  std::mt19937_64 engine_;
};

// A value with its contents on each run. A constant has no Value until a node reads it.
struct Traced {
  const Tensor& sample() const { return runs.at(0); }
  const Ints& shape() const { return sample().shape(); }
  int64_t rank() const { return sample().rank(); }

  // Empty for an operand that is left out.
  std::vector<Tensor> runs = {};
  Value* value = nullptr;
  // No rounding went into it, so a comparison or a cast of it cannot tip either way.
  bool exact = true;
};

class GraphMaker {
 public:
  static constexpr size_t kRuns = 3;

  GraphMaker(Graph& graph, Dice& dice) : builder_(graph), dice_(dice) {}

  Dice& dice() const { return dice_; }
  // Adds a float input whose sizes are partly symbols, and returns it.
  Traced AddInput();
  // Adds `steps` random motifs.
  void Grow(int64_t steps);
  // Makes outputs of the newest value and of a few others.
  void Finish();

  // These throw Error, adding nothing, if the node does not suit every run.
  std::vector<Traced> Ops(const char* op, const std::vector<Traced>& inputs,
                          const Attributes& attributes, size_t results);
  Traced Op(const char* op, const std::vector<Traced>& inputs, const Attributes& attributes = {}) {
    return Ops(op, inputs, attributes, 1)[0];
  }
  // An If whose branches are grown from the values so far.
  void Branch(const Traced& condition);

  // A float32 value, most often the newest.
  Traced Pick();
  static Traced Constant(const Tensor& tensor) { return {std::vector<Tensor>(kRuns, tensor)}; }
  static Traced Number(double value) { return Constant(Tensor::Scalar(DType::kFloat32, value)); }
  static Traced List(const Ints& values) { return Constant(Tensor::OfInts(values)); }
  // At times one that another node reads already.
  Traced Weights(const Ints& shape, double low = -1, double high = 1);

 private:
  Value* Materialize(const Traced& traced);

  GraphBuilder builder_;
  Dice& dice_;
  int depth_ = 0;
  std::vector<Traced> values_;
  std::vector<Traced> weights_;
};

// Adds a few nodes, of a kind that some pass looks for or must not be fooled by.
void AddMotif(GraphMaker& maker);

struct RandomModel {
  std::unique_ptr<Model> model;
  // The inputs of each run.
  std::vector<std::vector<Datum>> runs;
};

RandomModel MakeRandomModel(Dice& dice);

}  // namespace tenon::testing
