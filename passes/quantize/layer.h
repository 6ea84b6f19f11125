// The nodes whose weights can be quantised.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "passes/quantize/weight_rounding.h"
#include "support/verdict.h"

namespace tenon::quantize {

// A convolution or a matrix product with constant float32 weights.
class Layer {
 public:
  // Whether a Layer can be made of the node.
  static Verdict Suits(const Node& node);
  explicit Layer(Node& node);

  Node& node() const { return *node_; }
  Value& input() const { return *node_->input(0); }
  bool IsProduct() const { return node_->IsOneOf({"Gemm", "MatMul"}); }
  // Of its input and its result.
  int64_t channel_axis() const { return IsProduct() ? -1 : 1; }
  int64_t outputs() const { return shape_[output_axis()]; }
  // The terms in each sum.
  int64_t depth() const { return ElementCount(shape_) / outputs(); }
  int64_t groups() const { return node_->IntOr("group", 1); }
  // A Gemm's factors, which Rows and Bias include. They are 1 for other layers.
  float alpha() const { return node_->Is("Gemm") ? static_cast<float>(node_->Float("alpha")) : 1; }
  float beta() const { return node_->Is("Gemm") ? static_cast<float>(node_->Float("beta")) : 1; }
  // Of operand 1.
  int64_t output_axis() const { return to_rows_.front(); }
  int64_t input_axis() const { return to_rows_.back(); }
  // Whether another node multiplies by the same weights.
  bool SharesWeights() const;

  WeightRows Rows() const;
  // From the layout of Rows to that of operand 1.
  Tensor AsOperand(const Tensor& rows) const;

  // What is added to each output: operand 2, or a constant that a MatMul's only reader adds. Null
  // unless that is a constant with one number, or one for each output.
  const Use* BiasUse() const;
  // Its numbers plus `lost`, which may be empty. Zeros stand in for a bias that is not there.
  std::vector<double> Bias(const std::vector<double>& lost = {}) const;
  // Operand 2, if it is no such bias.
  Value* Addend() const { return BiasUse() ? nullptr : node_->input(2); }

 private:
  Node* node_;
  Ints shape_;
  Ints to_rows_;
};

// The constant that is the value, or of which it is the transposed matrix; else null.
const Value* ConstantBehind(const Value& value);
// Of a value that has such a constant.
Tensor ContentsOf(const Value& value);

// Whether the node looks up rows in a large constant matrix of float32.
bool IsTable(const Node& node);

}  // namespace tenon::quantize
