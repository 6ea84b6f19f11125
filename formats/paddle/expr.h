// Lets a translation read as its formula: `(x.Apply("Sigmoid") + grid) / width` emits three nodes.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ops/graph_builder.h"

namespace tenon::paddle {

class Emitter;
struct Arg;
using Args = std::vector<Arg>;

inline constexpr int64_t kToTheEnd = INT64_MAX;

// A value of the graph under construction, or none. A size is an int64 list of one.
class Expr {
 public:
  Expr() = default;
  Expr(Emitter& emitter, Value* value) : emitter_(&emitter), value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  Value* value() const { return value_; }
  Emitter& emitter() const { return *emitter_; }
  DType dtype() const { return value_->dtype(); }
  Dim dim(int64_t axis) const { return value_->dim(axis); }
  // These three throw if the answer is not known.
  int64_t rank() const;
  // `axis`, counted from the front.
  int64_t Axis(int64_t axis) const;
  int64_t FixedSize(int64_t axis) const;
  // The contents; undefined unless they are the same on every run.
  Tensor Known() const;

  // The operator `op` on this value and then `others`, whose numbers take this value's type.
  Expr Apply(std::string_view op, const Args& others, Attributes attributes = {}) const;
  Expr Apply(std::string_view op) const;

  Expr Size(int64_t axis) const;
  // The sizes of the axes from `first` up to `end`.
  Expr Sizes(int64_t first = 0, int64_t end = kToTheEnd) const;

  // These five keep a constant a constant, so that a weight or a setting is still seen to be one.
  Expr Cast(DType dtype) const;
  // To the sizes that Emitter::List makes of `sizes`; 0 and -1 are as in ONNX.
  Expr Reshape(const Args& sizes) const;
  Expr Unsqueeze(const Ints& axes) const;
  // Of a tensor with one element.
  Expr AsScalar() const;
  // With axes of size 1 added at the end, up to `rank`.
  Expr PadRank(int64_t rank) const;

  Expr Squeeze(const Ints& axes) const;
  Expr Transpose(const Ints& order) const;
  Expr MoveAxis(int64_t from, int64_t to) const;
  Expr Slice(int64_t axis, int64_t start, int64_t end, int64_t step = 1) const;
  // One entry along `axis`, without that axis.
  Expr At(int64_t axis, int64_t index) const;
  Expr Gather(int64_t axis, const Expr& indices) const;
  Expr Reduce(std::string_view op, const Ints& axes, bool keep = false) const;
  // Of a size: 0, 1, ... up to it.
  Expr Iota() const;

 private:
  Emitter* emitter_ = nullptr;
  Value* value_ = nullptr;
};

using Exprs = std::vector<Expr>;

// An operand that may be written as a number.
struct Arg {
  // NOLINTBEGIN(google-explicit-constructor)
  Arg(Expr expr) : expr(expr) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Arg(T number) : number(static_cast<double>(number)) {}
  // NOLINTEND(google-explicit-constructor)

  Expr expr;
  std::optional<double> number;
};

// One side must be an Expr.
Expr operator+(const Arg& a, const Arg& b);
Expr operator-(const Arg& a, const Arg& b);
Expr operator*(const Arg& a, const Arg& b);
Expr operator/(const Arg& a, const Arg& b);
Expr operator<(const Arg& a, const Arg& b);
Expr operator>(const Arg& a, const Arg& b);
Expr operator&(const Arg& a, const Arg& b);
Expr Where(const Expr& condition, const Arg& a, const Arg& b);

Expr Concat(const Exprs& parts, int64_t axis);
Expr Stack(const Exprs& parts, int64_t axis);
// The `count` largest or smallest along `axis`, in order, then their indices.
std::pair<Expr, Expr> TopK(const Expr& x, const Expr& count, int64_t axis, bool largest = true);

// Appends nodes to the graph in hand, each named after the source's operator.
class Emitter {
 public:
  explicit Emitter(Graph& graph) : graph_(&graph) {}

  Graph& graph() const { return *graph_; }
  // Returns the name that was in use.
  std::string NameNodes(std::string name);

  Exprs Emit(std::string_view op, const Exprs& inputs, Attributes attributes, size_t result_count,
             std::vector<std::unique_ptr<Graph>> bodies = {});
  Expr Constant(Tensor tensor);
  Expr Scalar(DType dtype, double value) { return Constant(Tensor::Scalar(dtype, value)); }
  Expr IntList(const Ints& values) { return Constant(Tensor::OfInts(values)); }
  Expr RealList(DType dtype, const std::vector<double>& values);
  // Numbers, integer scalars and integer lists, joined into one int64 list.
  Expr List(const Args& parts);
  // A tensor of `sizes` in which every element is the scalar `value`.
  Expr Fill(const Expr& sizes, const Expr& value);

  std::unique_ptr<Graph> NewBody(std::string role) const;
  // Nodes go into `body` while `build` runs.
  void Within(Graph& body, const std::function<void()>& build);
  Exprs If(const Expr& condition, std::unique_ptr<Graph> then_branch,
           std::unique_ptr<Graph> else_branch);
  Expr If(const Expr& condition, const std::function<Expr()>& if_true,
          const std::function<Expr()>& if_false);

 private:
  Graph* graph_;
  std::string name_;
};

void SetOutputs(Graph& body, const Exprs& outputs);

}  // namespace tenon::paddle
