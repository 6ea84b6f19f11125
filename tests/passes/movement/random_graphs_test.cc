// Random graphs of data movement, through every movement pass, against the evaluator.
#include <algorithm>
#include <random>

#include "ir/printer.h"
#include "ir/walk.h"
#include "ops/graph_builder.h"
#include "ops/verifier.h"
#include "pass_manager/pass_manager.h"
#include "support/error.h"
#include "tests/harness/jobs.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

class RandomGraph {
 public:
  explicit RandomGraph(uint32_t seed) : random_(seed), builder_(model_->graph()) {
    Dims shape = {Below(2) == 0 ? Dim::Symbol("N") : Dim(2), Pick<Dim>({1, 4, 6})};
    shape.push_back(Below(3) == 0 ? Dim::Symbol("T") : Pick<Dim>({1, 2, 3}));
    values_ = {builder_.AddInput("x", Type::OfTensor(DType::kFloat32, shape))};
    for (int64_t count = 4 + Below(14); count > 0; --count) {
      Value* x = Below(4) == 0 ? Pick(values_) : values_.back();
      if (x->rank() > 0) values_.push_back(Step(x));
    }
    Values outputs;
    std::vector<Port> ports;
    for (Value* value : values_) {
      if (value->use_count() > 0) continue;
      ports.push_back({"y" + std::to_string(outputs.size())});
      outputs.push_back(value);
    }
    builder_.SetOutputs(outputs, ports);
  }

  Model& model() { return *model_; }

 private:
  int64_t Below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }
  template <typename T>
  T Pick(const std::vector<T>& choices) {
    return choices[Below(std::ssize(choices))];
  }
  Value* List(const Ints& list) { return builder_.IntList(list); }

  // An earlier value that agrees with `x` on all axes but `free_axis`.
  Value* Partner(Value* x, int64_t free_axis) {
    Values partners = {x};
    for (Value* other : values_) {
      if (other->rank() != x->rank()) continue;
      Dims shape = *other->type().shape;
      if (free_axis >= 0) shape[free_axis] = x->dim(free_axis);
      if (shape == x->type().shape) partners.push_back(other);
    }
    return Pick(partners);
  }

  // Merges `axis` with the next or cuts it in two, by a target that is computed from x's shape.
  Value* Regroup(Value* x, int64_t axis) {
    Value* shape = builder_.Emit("Shape", {x});
    const auto sizes = [&](int64_t start, int64_t end) {
      return builder_.Emit("Slice", {shape, List({start}), List({end})});
    };
    const bool cuts = Mod(x->dim(axis), 2) == 0 && x->rank() < 5 && Below(3) > 0;
    const int64_t end = cuts ? axis + 1 : axis + 2;
    Values pieces = {sizes(0, axis), builder_.Emit("ReduceProd", {sizes(axis, end)})};
    if (cuts) {
      pieces.push_back(List({2}));
      pieces[1] = builder_.Emit("Div", {pieces[1], pieces[2]});
    }
    pieces.push_back(sizes(end, x->rank()));
    return builder_.Emit("Reshape", {x, builder_.Emit("Concat", pieces, {{"axis", 0}})},
                         {{"allowzero", 1}});
  }

  Value* Step(Value* x) {
    const int64_t axis = Below(x->rank());
    const Dim size = x->dim(axis);
    switch (Below(16)) {
      case 0:
      case 1:
      case 2: {
        Ints permutation;
        for (int64_t i = 0; i < x->rank(); ++i) {
          permutation.insert(permutation.begin() + Below(i + 1), i);
        }
        return builder_.Emit("Transpose", {x}, {{"perm", permutation}});
      }
      case 3:
      case 4:
        return Regroup(x, axis);
      case 5:
      case 6:
        return size == 1 ? builder_.Emit("Squeeze", {x, List({axis - x->rank()})})
                         : builder_.Emit("Unsqueeze", {x, List({Below(x->rank() + 1)})});
      case 7:
        return builder_.Emit("Sub", {x, Partner(x, -1)});
      case 8: {
        Ints shape;
        for (int64_t i = axis; i < x->rank(); ++i) {
          shape.push_back(x->dim(i).IsNumber() && Below(3) > 0 ? x->dim(i).number() : 1);
        }
        return builder_.Emit("Add",
                             {builder_.Constant(Random(DType::kFloat32, shape, random_())), x});
      }
      case 9:
        return builder_.Emit("Concat", {Partner(x, axis), x}, {{"axis", axis}});
      case 10:
        return builder_.Emit("Slice", {x, List({Pick<int64_t>({0, 0, 1, -2})}),
                                       List({Pick<int64_t>({2, 3, -1, INT64_MAX})}), List({axis}),
                                       List({Pick<int64_t>({1, 1, 1, 2})})});
      case 11:
        return builder_.Emit("ReduceSum", {x, List({axis})}, {{"keepdims", Below(2)}});
      case 12: {
        Ints pads(2 * x->rank(), 0);
        pads[Below(2 * x->rank())] = 1;
        return builder_.Emit("Pad", {x, List(pads)});
      }
      case 13: {
        if (Mod(size, 2) != 0) break;
        const Node& split =
            builder_.EmitNode("Split", {x}, {{"axis", axis}, {"num_outputs", 2}}, 2);
        values_.push_back(split.output(0));
        return split.output(1);
      }
      case 14:
        if (size.LowerBound() < 1) break;
        return builder_.Emit("Gather", {x, builder_.Constant(I64({}, {-Below(2)}))},
                             {{"axis", axis}});
      default:
        break;
    }
    return builder_.Emit("Softmax", {x}, {{"axis", axis}});
  }

  std::mt19937 random_;
  std::unique_ptr<Model> model_ = std::make_unique<Model>(Ops());
  GraphBuilder builder_;
  Values values_;
};

TEST_CASE("random graphs keep their results, for empty tensors too") {
  const PassManager manager = ManagerFor("onnx", 21);
  const std::vector<PassEntry> list = {{"shape_arithmetic_pass"},   {"reshape_chain_pass"},
                                       {"slice_concat_chain_pass"}, {"sibling_slices_pass"},
                                       {"transpose_sink_pass"},     {"reshape_sink_pass"}};
  size_t rewrites = 0;
  for (uint32_t seed = 0; seed < 500; ++seed) {
    RandomGraph graph(seed);
    Model& model = graph.model();
    const std::unique_ptr<Model> original = model.Clone();
    INFO("seed ", seed, "\n", Print(*original), "became\n", Print(model));
    for (const PassEntry& entry : list) {
      const std::vector<PassEntry> twice = {entry, entry};
      const Report report = manager.Run(twice, model);
      rewrites += report.passes[0].rewrites;
      REQUIRE_MESSAGE(report.passes[1].rewrites == 0, entry.name);
      Verify(model);
    }
    for (const Sizes& sizes : {Sizes{{"N", 2}, {"T", 5}}, {{"N", 1}, {"T", 0}}, {{"N", 0}}}) {
      const std::vector<Datum> inputs = SeededInputs(model, sizes);
      const std::vector<Datum> expected = Reference()->Run(original->graph(), inputs);
      const std::vector<Datum> actual = Reference()->Run(model.graph(), inputs);
      for (size_t i = 0; i < expected.size(); ++i) REQUIRE(Mismatch(actual[i], expected[i]) == "");
    }
  }
  CHECK(rewrites > 1000);
}

}  // namespace
}  // namespace tenon::testing
