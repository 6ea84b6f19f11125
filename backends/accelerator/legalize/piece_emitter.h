// What a legalising rewrite is written with.
//
// A rewrite is one function that builds a node's results. It is first tried on a copy of the node,
// where it may refuse at any point with `Need`, and what it built there is checked against the
// profile. Only then is it run on the model.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "eval/evaluator.h"
#include "facts/ranges.h"
#include "formats/profile/profile.h"
#include "ops/expr.h"
#include "rewrite/rehearsal.h"

namespace tenon::legalize {

// The smallest normal float16. Below it digits are lost, and some chips see zero.
inline constexpr double kSmallestHalf = 0x1p-14;

// Throws a Refusal unless the condition holds.
void Need(const char* condition, bool holds, std::string_view reason);

// A size, or all of a value's, as positive numbers. These need "fixed_sizes".
int64_t Fixed(const Dim& size);
Ints FixedShape(const Value* value);
inline Ints FixedShape(Expr x) { return FixedShape(x.value()); }
// Also needs "fixed_sizes".
const Dims& ShapeOf(const Value* value);
inline const Dims& ShapeOf(Expr x) { return ShapeOf(x.value()); }
// Comes before a list or constant of these sizes is made, since a declared size costs a file
// nothing. It needs "fixed_sizes".
void NeedSmallTable(const Ints& sizes);

// These need "constant_operands" too.
// The axes of a Reduce* node, ascending.
Ints ReducedAxes(const Node& reduction);
// What a Slice takes along each axis that it does not take whole.
std::map<int64_t, Ints> SlicedPositions(const Node& slice);

// No node where the factor is 1.
inline Expr Scaled(Expr x, double factor) { return factor == 1 ? x : x * factor; }
inline Expr Clipped(Expr x, const Interval& to) { return x.Apply("Clip", {to.low, to.high}); }
Values ValuesOf(const Exprs& exprs);

// Builds the replacement of one node. A piece whose operands are all constants is worked out.
class PieceEmitter : public Emitter {
 public:
  struct Setting {
    const Profile& profile;
    const Evaluator& evaluator;
    const Ranges& ranges;
    // The node that `ranges` knows, of which the one that is legalised may be a copy.
    const Node& original;
  };

  PieceEmitter(GraphBuilder& builder, const Node& node, const Setting& setting)
      : Emitter(builder), node_(node), setting_(setting) {}

  const Node& node() const { return node_; }
  Expr input(size_t index = 0) { return Use(node_.input(index)); }
  Exprs inputs() { return UseAll(node_.inputs()); }
  const Profile& profile() const { return setting_.profile; }
  const Ranges& ranges() const { return setting_.ranges; }
  // For questions to `ranges`.
  const Node& original() const { return setting_.original; }
  // Whether the node's floats will be float16, so that no square may be taken unscaled.
  bool InHalfPrecision() const;

  Exprs UseAll(const Values& values);
  Expr Named(const Tensor& tensor, const char* name) {
    return Use(builder().Constant(tensor, name));
  }
  // The node's results on other operands.
  Exprs Redo(const Exprs& inputs, const Attributes& changes = {});

  // `x`, with the statement that the rewrite relies on its elements being in `range`: all of them,
  // or those at which the magnitude of `where` is in `magnitude`, less its upper end.
  Expr Assume(Expr x, const Interval& range, const char* reason, Expr where = {},
              const Interval& magnitude = {});

  // These emit nothing where they would change nothing.
  // At most one size may be other than a number.
  Expr Reshape(Expr x, const Dims& shape);
  Expr Transpose(Expr x, const Ints& permutation);
  Expr SwapAxes(Expr x, int64_t a, int64_t b);
  // Without `front` elements at the start of `axis`, and `back` at its end.
  Expr Crop(Expr x, int64_t axis, int64_t front, int64_t back);
  // Zeros around the last axes; a negative amount crops.
  Expr PadOrCrop(Expr x, const Ints& before, const Ints& after);
  // The elements at `positions` along `axis`: a few slices, or else a Gather.
  Expr Take(Expr x, int64_t axis, const Ints& positions);

  // A list with a number per channel, shaped to broadcast along axis 1 of a tensor of `rank`.
  Expr PerChannel(Expr list, int64_t rank);
  // Multiplies each line of `x` along `axis` by `matrix`, which is [old size, new size].
  Expr MultiplyAlong(Expr x, int64_t axis, const Tensor& matrix);

 private:
  Value* OnResult(Value* result) override;

  const Node& node_;
  const Setting& setting_;
};

// A [rows, columns] matrix for MultiplyAlong. It needs "small_matrix".
Tensor Matrix(DType dtype, int64_t rows, int64_t columns,
              const std::function<double(int64_t row, int64_t column)>& at);

}  // namespace tenon::legalize
