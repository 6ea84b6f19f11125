#include "passes/cleanup/queries.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "ir/walk.h"
#include "rewrite/conditions.h"

namespace tenon::cleanup {
namespace {

// Keeps a query from walking the length of the graph.
constexpr int kMaxFillDepth = 8;

Dim WholeNumber(std::optional<double> number) {
  const bool whole = number && std::abs(*number) < 0x1p31 && std::trunc(*number) == *number;
  return whole ? Dim(static_cast<int64_t>(*number)) : Dim();
}

bool IsIndexType(DType dtype) { return dtype == DType::kInt32 || dtype == DType::kInt64; }

Dim WholeFillWithin(const Value& value, int depth) {
  if (value.constant()) return WholeNumber(SplatValue(&value));
  if (const std::optional<Dims>& elements = value.type().elements; elements && !elements->empty()) {
    return *elements == Dims(elements->size(), elements->front()) ? elements->front() : Dim();
  }
  const Node* node = value.producer();
  if (!node || depth == 0 || !IsComputable(value.dtype())) return {};
  if (node->Is("ConstantOfShape")) {
    const Attribute* fill = node->FindAttr("value");
    if (!fill) return 0;
    return fill->AsTensor().size() == 1 ? WholeNumber(fill->AsTensor().DoubleAt(0)) : Dim();
  }
  if (node->Is("Cast")) {
    const Dim fill = WholeFillWithin(*node->input(0), depth - 1);
    return fill == 0 || fill == 1 || IsIndexType(value.dtype()) ? fill : Dim();
  }
  const bool moves = Has(*node, Trait::kReshapes) ||
                     node->IsOneOf({"Expand", "Gather", "Slice", "Split", "Tile", "Transpose"});
  return moves ? WholeFillWithin(*node->input(0), depth - 1) : Dim();
}

}  // namespace

bool IsListed(const Node& node, const std::vector<std::string>& ops) {
  return std::any_of(ops.begin(), ops.end(),
                     [&](const std::string& op) { return node.Is(op) || node.op().name == op; });
}

bool MustRun(const Node& node) {
  return !IsDeterministic(node) ||
         AnyWithin(node, [](const Node& part) { return Has(part, Trait::kQuantization); });
}

bool HasOnlyConstantOperands(const Node& node) {
  return std::all_of(node.inputs().begin(), node.inputs().end(),
                     [](const Value* input) { return !input || input->constant(); });
}

Dim WholeFill(const Value* value) { return value ? WholeFillWithin(*value, kMaxFillDepth) : Dim(); }

bool KeepsShapeOf(const Node& node, const Value& x) {
  return SameShape(node.output()->type(), x.type()) ||
         std::all_of(node.inputs().begin(), node.inputs().end(), [&](const Value* input) {
           return !input || input == &x || BroadcastsInto(input->type(), x.type());
         });
}

}  // namespace tenon::cleanup
