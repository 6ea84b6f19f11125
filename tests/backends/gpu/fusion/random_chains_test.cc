// Seeded graphs of every kind of node that is fused, run on the device against the evaluator.

#include <algorithm>
#include <numeric>
#include <random>

#include "support/text.h"
#include "tests/backends/gpu/fusion/fusing.h"

namespace tenon::testing {
namespace {

class RandomGraph {
 public:
  RandomGraph(uint32_t seed, int chains, int length) : random_(seed) {
    for (int chain = 0; chain < chains; ++chain) {
      shape_ = {Size(), Size(), Size()};
      value_ = Input(shape_);
      for (int step = 0; step < length; ++step) Extend();
      outputs_.push_back(value_);
    }
  }

  std::string Text() const {
    return Format("g ({}) => ({}) {{\n{}}}", Join(inputs_), Join(outputs_), body_);
  }

 private:
  int64_t Below(int64_t end) { return static_cast<int64_t>(random_() % end); }
  int64_t Size() { return Ints{1, 2, 3, 4, 6, 8}[Below(6)]; }

  std::string Input(const Ints& shape) {
    std::string name = Format("x{}", inputs_.size());
    inputs_.push_back(Format("float{} {}", ToString(shape), name));
    return name;
  }

  std::string Emit(const std::string& call) {
    body_ += Format("v{} = {}\n", ++count_, call);
    return Format("v{}", count_);
  }

  std::string List(const Ints& values) {
    return Emit(Format("Constant<value_ints = {}>()", ToString(values)));
  }

  void Extend() { value_ = Emit(NextCall(Below(3))); }

  // Also updates the shape.
  std::string NextCall(int64_t axis) {
    const std::string x = value_;
    Ints other = shape_;
    switch (Below(12)) {
      case 0:
        other[axis] = 1;
        return Format("Add({}, {})", x, Input(other));
      case 1:
        return Format("Mul({}, {})", x, Emit(Format("Sigmoid({})", x)));
      case 2: {
        Ints permutation = {0, 1, 2};
        std::swap(permutation[axis], permutation[(axis + 1) % 3]);
        std::swap(shape_[axis], shape_[(axis + 1) % 3]);
        return Format("Transpose<perm = {}>({})", ToString(permutation), x);
      }
      case 3: {
        const int64_t factor = std::gcd(shape_[axis], Size());
        shape_[axis] /= factor;
        shape_[Below(3)] *= factor;
        return Format("Reshape({}, {})", x, List(shape_));
      }
      case 4: {
        const int64_t start = Below(shape_[axis]), step = Ints{1, 2, -1}[Below(3)];
        shape_[axis] = step < 0 ? start + 1 : (shape_[axis] - start + step - 1) / step;
        const std::string starts = List({start}), ends = List({1000 * step}), axes = List({axis});
        return Format("Slice({}, {}, {}, {}, {})", x, starts, ends, axes, List({step}));
      }
      case 5:
        shape_[axis] += other[axis] = Size();
        return Format("Concat<axis = {}>({}, {})", axis, Input(other), x);
      case 6: {
        Ints pads(6);
        pads[axis] = Size();
        pads[axis + 3] = Below(2) * 4;
        shape_[axis] += pads[axis] + pads[axis + 3];
        return Format("Pad<mode = \"{}\">({}, {})", Below(2) == 0 ? "constant" : "edge", x,
                      List(pads));
      }
      case 7:
        return Format("Softmax<axis = {}>({})", axis, x);
      case 8:
        shape_[axis] = 1;
        return Format("ReduceMean({}, {})", x, List({axis}));
      case 9:
        shape_[2] = Size();
        return Format("MatMul({}, {})", x, Input({other[2], shape_[2]}));
      case 10:
        shape_[axis] = 2;
        return Format("Gather<axis = {}>({}, {})", axis, x, List({-1, Below(other[axis])}));
      default: {
        Ints repeats = {1, 1, 1};
        shape_[axis] *= repeats[axis] = 2;
        return Format("Tile({}, {})", x, List(repeats));
      }
    }
  }

  std::mt19937 random_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  std::string body_;
  int count_ = 0;
  std::string value_;
  Ints shape_;
};

TEST_CASE("random chains give the evaluator's results, whatever the order of the passes") {
  std::vector<std::string> order = {"gpu_row_fuse_pass", "gpu_epilogue_fuse_pass",
                                    "gpu_pointwise_fuse_pass"};
  for (uint32_t seed = 0; seed < 3; ++seed) {
    constexpr int kChains = 3, kLength = 8;
    const std::string text = RandomGraph(seed, kChains, kLength).Text();
    CAPTURE(text);
    const GpuRun run = RunOnGpu(text, {.passes = {{order[0]}, {order[1]}, {order[2]}}});
    CHECK(run.mismatch == "");
    CHECK(run.launch_count < kChains * kLength * 2 / 3);
    std::ranges::rotate(order, order.begin() + 1);
  }
}

}  // namespace
}  // namespace tenon::testing
