// Lets a graph be written as its formula: `(x.Apply("Sigmoid") + grid) / 2` emits three nodes.
//
// Nodes are emitted as C++ evaluates: from the left in a chain of calls or in braces, but in the
// compiler's own order in `a * b + c * d`. Where two operands both emit, name one of them first.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "ops/graph_builder.h"

namespace tenon {

class Emitter;
class Expr;
using Exprs = std::vector<Expr>;

// The operator `op` on `inputs`, of which at least one is a value.
Expr Apply(std::string_view op, const Exprs& inputs, Attributes attributes = {});

// A value of the graph under construction; or a number, which takes the element type of the first
// value among its fellow operands; or an operand that is left out. A size is an int64 list of one.
class Expr {
 public:
  Expr() = default;
  Expr(Emitter& emitter, Value* value) : emitter_(&emitter), value_(value) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Expr(T number) : number_(static_cast<double>(number)) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return value_ || number_; }
  std::optional<double> number() const { return number_; }
  Value* value() const { return value_; }
  Emitter& emitter() const { return *emitter_; }
  DType dtype() const { return value_->dtype(); }
  Dim dim(int64_t axis) const { return value_->dim(axis); }
  // These five throw if the answer is not known.
  int64_t rank() const;
  const Dims& dims() const;
  // Those of the axes from `first` up to `end`.
  Dims dims(int64_t first, int64_t end) const;
  // `axis`, counted from the front.
  int64_t Axis(int64_t axis) const;
  int64_t FixedSize(int64_t axis) const;
  // The contents; undefined unless they are the same on every run.
  Tensor Known() const;

  // The operator `op` on this value and then `others`.
  Expr Apply(std::string_view op, const Exprs& others, Attributes attributes = {}) const;
  Expr Apply(std::string_view op) const;

  Expr Size(int64_t axis) const;
  // The sizes of the axes from `first` up to `end`.
  Expr Sizes(int64_t first = 0, int64_t end = INT64_MAX) const;

  // These five heed Shortcuts::constants.
  Expr Cast(DType dtype) const;
  // To the sizes that Emitter::List makes of `sizes`; 0 and -1 are as in ONNX.
  Expr Reshape(const Exprs& sizes) const;
  Expr Unsqueeze(const Ints& axes) const;
  // Of a tensor with one element.
  Expr AsScalar() const;
  // With axes of size 1 added at the end, up to `rank`.
  Expr PadRank(int64_t rank) const;

  // These two emit nothing if the value has that shape. In the first, one size may be -1, and an
  // unknown one is copied from the same axis.
  Expr ReshapeTo(const Dims& shape) const;
  Expr ExpandTo(const Dims& shape) const;
  Expr Squeeze(const Ints& axes) const;
  Expr Transpose(const Ints& order) const;
  Expr MoveAxis(int64_t from, int64_t to) const;
  Expr Slice(int64_t axis, int64_t start, int64_t end, int64_t step = 1) const;
  // One entry along `axis`, without that axis.
  Expr At(int64_t axis, int64_t index) const;
  Expr Gather(int64_t axis, const Expr& indices) const;
  // `op` is ReduceSum or the like. With no axes, it reduces them all.
  Expr Reduce(std::string_view op, const Ints& axes, bool keep = false) const;
  // Of a size: 0, 1, ... up to it.
  Expr Iota() const;

  friend Expr operator+(const Expr& a, const Expr& b) { return a.Arithmetic("Add", b, 0); }
  friend Expr operator-(const Expr& a, const Expr& b) { return a.Arithmetic("Sub", b, 0); }
  friend Expr operator*(const Expr& a, const Expr& b) { return a.Arithmetic("Mul", b, 1); }
  friend Expr operator/(const Expr& a, const Expr& b) { return a.Arithmetic("Div", b, 1); }
  friend Expr operator<(const Expr& a, const Expr& b) { return a.Apply("Less", {b}); }
  friend Expr operator>(const Expr& a, const Expr& b) { return a.Apply("Greater", {b}); }
  friend Expr operator>=(const Expr& a, const Expr& b) { return a.Apply("GreaterOrEqual", {b}); }
  friend Expr operator&(const Expr& a, const Expr& b) { return a.Apply("And", {b}); }
  friend Expr operator|(const Expr& a, const Expr& b) { return a.Apply("Or", {b}); }

 private:
  Expr Arithmetic(std::string_view op, const Expr& other, double identity) const;

  Emitter* emitter_ = nullptr;
  Value* value_ = nullptr;
  std::optional<double> number_;
};

// A number takes the type of the other choice.
Expr Where(const Expr& condition, const Expr& a, const Expr& b);
Expr Concat(const Exprs& parts, int64_t axis);
Expr Stack(const Exprs& parts, int64_t axis);
// The `count` largest or smallest along `axis`, in order, then their indices.
std::pair<Expr, Expr> TopK(const Expr& x, const Expr& count, int64_t axis, bool largest = true);

// The nodes that an Emitter spares. Without these it emits what is written.
struct Shortcuts {
  // A constant that is reshaped, or is small and cast, stays a constant.
  bool constants = false;
  // x + 0, x - 0, x * 1 and x / 1 are x.
  bool identities = false;
};

// Makes Exprs, and emits their nodes through a GraphBuilder or a Rewriter. It must outlive them.
class Emitter {
 public:
  explicit Emitter(GraphBuilder& builder, Shortcuts shortcuts = {})
      : builder_(&builder), shortcuts_(shortcuts) {}
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  virtual ~Emitter() = default;

  GraphBuilder& builder() const { return *builder_; }
  Graph& graph() const { return builder_->graph(); }
  Shortcuts shortcuts() const { return shortcuts_; }
  Expr Use(Value* value) { return {*this, value}; }
  // Names the nodes that follow, and returns the name that was in use.
  std::string NameNodes(std::string name);

  Exprs Emit(std::string_view op, const Exprs& inputs, Attributes attributes, size_t result_count,
             std::vector<std::unique_ptr<Graph>> bodies = {});
  Expr Constant(Tensor tensor) { return Use(builder_->Constant(std::move(tensor))); }
  Expr Scalar(DType dtype, double value) { return Constant(Tensor::Scalar(dtype, value)); }
  Expr IntList(const Ints& values) { return Constant(Tensor::OfInts(values)); }
  Expr RealList(DType dtype, const std::vector<double>& values);
  // Numbers, integer scalars and integer lists, joined into one int64 list.
  Expr List(const Exprs& parts);
  // As an int64 list.
  Expr Sizes(const Dims& sizes);
  // A tensor of `sizes` in which every element is the scalar `value`.
  Expr Fill(const Expr& sizes, const Expr& value);

  std::unique_ptr<Graph> NewBody(std::string role) const;
  // Nodes go into `body` while `build` runs.
  void Within(Graph& body, const std::function<void()>& build);
  Exprs If(const Expr& condition, std::unique_ptr<Graph> then_branch,
           std::unique_ptr<Graph> else_branch);
  Expr If(const Expr& condition, const std::function<Expr()>& if_true,
          const std::function<Expr()>& if_false);

 protected:
  // Sees each result of a new node, and returns what is to stand for it.
  virtual Value* OnResult(Value* result) { return result; }
  // Reads a size that is not a number off some value. By default it throws Unimplemented.
  virtual Expr SymbolicSize(const Dim& size);

 private:
  GraphBuilder* builder_;
  Shortcuts shortcuts_;
  std::string name_;
};

void SetOutputs(Graph& body, const Exprs& outputs);

}  // namespace tenon
