#include "ops/transformer/sum_norms.h"

#include <optional>

#include "ops/graph_builder.h"
#include "ops/transformer/transformer_ops.h"
#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// Sets both results from the shape of the sum, whose element type is that of operand `like`.
void SetNormalized(TypeContext& context, std::optional<Dims> sum, size_t like) {
  if (sum && sum->empty()) throw InvalidArgument("a scalar has no rows to normalise");
  for (const size_t input : {kNormScale, kNormBias}) {
    if (!context.Has(input)) continue;
    const Type& parameter = context.In(input);
    if (parameter.HasRank() && parameter.rank() != 1) {
      throw InvalidArgument("the scale and the bias must be lists, not {}", ToString(parameter));
    }
    if (sum) sum->back() = MergeDims(sum->back(), parameter.dim(0), "the lengths of row and scale");
  }
  const DType dtype = CommonDType(context, {kNormScale, kNormBias, like});
  context.SetTensor(0, dtype, sum);
  context.SetTensor(1, dtype, sum);
}

Values EmitNorm(GraphBuilder& builder, const Node& node, Value* sum) {
  const bool centres = node.Int("centres") != 0;
  Value* bias = node.input(kNormBias);
  Values inputs = {sum, node.input(kNormScale)};
  if (centres && bias) inputs.push_back(bias);
  Value* y = builder.Emit(centres ? "LayerNormalization" : "RMSNormalization", inputs,
                          {{"epsilon", node.Float("epsilon")}});
  if (!centres && bias) y = builder.Emit("Add", {y, bias});
  return node.output(1) ? Values{y, sum} : Values{y};
}

// The operand after the last table and its ids.
size_t EndOfLookups(const Node& node) {
  const int64_t lookups = node.IntOr("lookups", 0);
  if (lookups < 0 || static_cast<size_t>(lookups) > (node.inputs().size() - kFirstSummand) / 2) {
    throw InvalidArgument("{} operands do not make {} lookups", node.inputs().size(), lookups);
  }
  return kFirstSummand + 2 * lookups;
}

void NeedsTwoSummands(const Node& node) {
  if (node.inputs().size() < kFirstSummand + 2) throw InvalidArgument("it has nothing to add up");
}

void SumOfTermsRule(TypeContext& context) {
  const size_t end_of_lookups = EndOfLookups(context.node());
  std::optional<Dims> sum = Dims{};
  for (size_t input = kFirstSummand; input < context.input_count(); ++input) {
    CommonDType(context, {kNormScale, input});
    std::optional<Dims> term = context.In(input).shape;
    if (input < end_of_lookups) {
      const Type& table = context.In(input);
      const Type& ids = context.In(++input);
      if ((table.HasRank() && table.rank() != 2) ||
          (ids.dtype != DType::kInt64 && ids.dtype != DType::kInt32 &&
           ids.dtype != DType::kUnknown)) {
        throw InvalidArgument("a {} cannot be looked up in a {}", ToString(ids), ToString(table));
      }
      term = ids.shape;
      if (term) term->push_back(table.dim(1));
    }
    sum = BroadcastShapes(sum, term);
  }
  SetNormalized(context, sum, kFirstSummand);
}

Values DecomposeSumOfTerms(GraphBuilder& builder, const Node& node) {
  const size_t end_of_lookups = EndOfLookups(node);
  Value* sum = nullptr;
  for (size_t input = kFirstSummand; input < node.inputs().size(); ++input) {
    Value* term = node.input(input);
    if (input < end_of_lookups) term = builder.Emit("Gather", {term, node.input(++input)});
    sum = sum ? builder.Emit("Add", {sum, term}) : term;
  }
  return EmitNorm(builder, node, sum);
}

// The operands of tenon.FullyConnected follow the scale and the bias.
void FullyConnectedNormRule(TypeContext& context) {
  const Type& x = context.In(kFirstSummand);
  const Type& w = context.In(kFirstSummand + 1);
  const Type& residual = context.In(kFirstSummand + 3);
  if (x.rank() == 0 || (w.HasRank() && w.rank() != 2)) {
    throw InvalidArgument("a {} cannot be multiplied by a {}", ToString(x), ToString(w));
  }
  MergeDims(x.dim(-1), w.dim(0), "the input's last size and the weights' first");
  Type sum = Type::OfTensor(x.dtype, x.shape);
  if (sum.shape) sum.shape->back() = w.dim(1);
  if (!Compatible(sum, residual)) {
    throw InvalidArgument("the residual is {}, but the product is {}", ToString(residual),
                          ToString(sum));
  }
  SetNormalized(context, sum.shape, kFirstSummand);
}

Values DecomposeFullyConnectedNorm(GraphBuilder& builder, const Node& node) {
  const Values operands(node.inputs().begin() + kFirstSummand, node.inputs().end());
  return EmitNorm(builder, node, builder.Emit("tenon.FullyConnected", operands));
}

// Without `centres` no mean is taken off, which makes it RMS normalisation.
OpDef& AddSumNorm(OpRegistry& ops, const char* name) {
  return ops.Add(name)
      .Outputs(1, 2)
      .Form(NeedsTwoSummands)
      .Attr("epsilon", 1e-5)
      .Attr("centres", 1);
}

}  // namespace

void AddSumNorms(OpRegistry& ops) {
  AddSumNorm(ops, "tenon.SkipLayerNorm")
      .Inputs(1, 4)
      .Types(SumOfTermsRule)
      .Decomposes(DecomposeSumOfTerms)
      .Doc("Of (scale, bias, x, skip): x + skip, normalised along its last axis; then that sum.");
  AddSumNorm(ops, "tenon.EmbeddingLayerNorm")
      .Inputs(1, kVariadic)
      .RequiredAttr("lookups", Attribute::Kind::kInt)
      .Types(SumOfTermsRule)
      .Decomposes(DecomposeSumOfTerms)
      .Doc(
          "Of (scale, bias, table, ids, table, ids, ..., term, ...): the rows of `lookups` tables "
          "plus any further terms, normalised along the last axis; then that sum.");
  AddSumNorm(ops, "tenon.FullyConnectedLayerNorm")
      .Inputs(1, 6)
      .Types(FullyConnectedNormRule)
      .Decomposes(DecomposeFullyConnectedNorm)
      .Doc(
          "Of (scale, bias, x, w, b, residual): x w + b + residual, normalised along its last "
          "axis; then that sum.");
}

}  // namespace tenon
