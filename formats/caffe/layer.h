// What the translation of one layer sees, and the table of translations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/caffe/files.h"
#include "formats/caffe/weights.h"
#include "ops/expr.h"

namespace tenon::caffe {

// The most entries in a table that a layer makes from its parameters alone.
inline constexpr int64_t kMaxTable = 1 << 16;

// What Apollo's layers tell those that follow them.
struct RegionState {
  // A value with one entry per image along axis 0, once regions have been proposed.
  Value* images = nullptr;
  bool aligned = false;
};

// Emits the nodes of one layer, which all bear its name. Every result has a known rank.
class Layer : public Emitter {
 public:
  Layer(GraphBuilder& builder, const LayerSpec& spec, const Values& bottoms, Weights& weights,
        RegionState& regions);

  const LayerSpec& spec() const { return spec_; }
  Fields Param(std::string_view name) const { return spec_.fields.Message(name); }
  RegionState& regions() const { return regions_; }

  const Exprs& bottoms() const { return bottoms_; }
  const Expr& Bottom(size_t index = 0) const { return bottoms_[index]; }
  // These throw InvalidArgument unless the bottom has four axes, or at least `rank`.
  const Expr& Image(size_t index = 0) const;
  const Expr& BottomOfRank(int64_t rank, size_t index = 0) const;
  size_t top_count() const { return spec_.tops.size(); }

  Expr Weight(const WeightRequest& request);
  bool WeightsAreInputs() const { return weights_.AreInputs(spec_); }
  size_t weights_taken() const { return weights_taken_; }

  Expr Floats(const std::vector<double>& values) { return RealList(DType::kFloat32, values); }
  Expr Floats(const std::vector<double>& values, Ints shape);
  Expr Filled(const Dims& shape, double value);
  // 0, 1, ... as `count` floats.
  Expr Positions(const Dim& count);
  Expr Size(const Dim& size) { return Sizes({size}); }
  Expr FloatSize(const Dim& size);

 protected:
  // It is read off a value that the layer has met.
  Expr SymbolicSize(const Dim& size) override;
  Value* OnResult(Value* result) override;

 private:
  Values met_;
  const LayerSpec& spec_;
  Exprs bottoms_;
  Weights& weights_;
  RegionState& regions_;
  size_t weights_taken_ = 0;
};

// [first, last).
Ints AxisRange(int64_t first, int64_t last);
Dims Joined(Dims front, const Dims& back);
// `axis` of `x` counted from the front. Throws InvalidArgument if there is no such axis.
int64_t AxisOf(const Expr& x, int64_t axis);
// Throws InvalidArgument, saying that `what` cannot be symbolic.
int64_t Fixed(const Dim& size, std::string_view what);
// Throws InvalidArgument if the two cannot be equal.
void ExpectShape(const Dims& shape, const Dims& wanted, std::string_view what);
// Caffe's own: at most 32 axes and 2^31 - 1 elements. Throws ResourceExhausted.
void CheckBlobLimits(const Dims& shape);

struct Arity {
  static constexpr size_t kAny = std::numeric_limits<size_t>::max();
  size_t min = 1;
  size_t max = min;
};

struct LayerType {
  // Returns one value per top.
  Exprs (*translate)(Layer&);
  Arity bottoms = {};
  Arity tops = {};
};

// By the `type` that a prototxt gives.
using LayerTypes = std::map<std::string, LayerType>;

LayerTypes NormLayers();
LayerTypes PointwiseLayers();
LayerTypes ProductLayers();
LayerTypes ProposalLayers();
LayerTypes RoiAlignLayers();
LayerTypes SamplingLayers();
LayerTypes ShapeLayers();
LayerTypes SsdLayers();

}  // namespace tenon::caffe
