// Lets a layer be written as its formula: `Op("Sqrt", {x * x + eps})` appends three nodes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ops/graph_builder.h"

namespace tenon::caffe {

class Emitter;

// A value of the graph, whose rank is known; or a number, which takes the element type of the
// operands it meets; or an operand that is left out.
class Term {
 public:
  Term() = default;
  Term(double number) : number_(number), is_number_(true) {}  // NOLINT(google-explicit-constructor)

  Value* value() const { return value_; }
  Emitter& emitter() const { return *emitter_; }
  bool Is(double number) const { return is_number_ && number_ == number; }

  int64_t rank() const { return value_->rank(); }
  Dim dim(int64_t axis) const { return value_->dim(axis); }
  const Dims& dims() const { return *value_->type().shape; }
  // Those of the axes [first, last).
  Dims dims(int64_t first, int64_t last) const;

  // One size may be -1. An unknown one is copied from the same axis.
  Term Reshape(const Dims& shape) const;
  // With a new axis of size 1 at `axis` of the result.
  Term Unsqueeze(int64_t axis) const;
  Term Transpose(const Ints& order) const;
  Term Slice(int64_t axis, int64_t first, int64_t last) const;
  Term Expand(const Dims& shape) const;
  Term Cast(DType dtype) const;
  // `op` is ReduceSum or the like. With no axes, nothing is reduced.
  Term Reduce(std::string_view op, const Ints& axes, bool keep_axes = true) const;

 private:
  friend class Emitter;
  Term(Emitter& emitter, Value* value) : emitter_(&emitter), value_(value) {}

  Emitter* emitter_ = nullptr;
  Value* value_ = nullptr;
  double number_ = 0;
  bool is_number_ = false;
};

using Terms = std::vector<Term>;

// At least one operand must be a value.
Term Op(std::string_view op, const Terms& inputs, Attributes attributes = {});
Term Concat(const Terms& parts, int64_t axis);
Term Where(const Term& condition, const Term& then, const Term& otherwise);

// Adding 0 and multiplying by 1 add no node.
Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
Term operator/(const Term& a, const Term& b);
Term operator<(const Term& a, const Term& b);
Term operator>(const Term& a, const Term& b);
Term operator>=(const Term& a, const Term& b);
Term operator&(const Term& a, const Term& b);
Term operator|(const Term& a, const Term& b);

// [first, last).
Ints AxisRange(int64_t first, int64_t last);
Dims Joined(Dims front, const Dims& back);

// Appends the nodes of one layer, which all bear its name.
class Emitter {
 public:
  Emitter(GraphBuilder& builder, std::string name) : builder_(builder), name_(std::move(name)) {}

  GraphBuilder& builder() const { return builder_; }
  Term Use(Value* value);
  Terms Emit(std::string_view op, const Terms& inputs, Attributes attributes, size_t results);

  Term Scalar(double value);
  Term Floats(const std::vector<double>& values);
  Term Floats(const std::vector<double>& values, Ints shape);
  Term Integers(const Ints& values);
  Term Filled(const Dims& shape, double value);
  // 0, 1, ... as `count` floats.
  Term Positions(const Dim& count);

  // As a list of int64. A size that is not a number is read off a value that the layer has met.
  Term Sizes(const Dims& sizes);
  Term Size(const Dim& size) { return Sizes({size}); }
  Term FloatSize(const Dim& size);

 private:
  Term SymbolicSize(const Dim& size);

  GraphBuilder& builder_;
  std::string name_;
  Values met_;
};

}  // namespace tenon::caffe
