#include "backends/accelerator/qdq.h"

#include <llvm/ADT/STLExtras.h>

#include <functional>
#include <utility>

#include "backends/accelerator/judge.h"
#include "ops/fused/quantization.h"
#include "ops/interfaces.h"
#include "ops/op_def.h"
#include "rewrite/conditions.h"

namespace tenon::accelerator {
namespace {

// The node that takes all the floats of `node`, unrounded; else null.
const Node* NextInChain(const Node& node) {
  const Value& result = *node.output();
  if (IsQdq(node) || !IsFloat(result.dtype()) || result.use_count() == 0 ||
      llvm::any_of(llvm::drop_begin(node.outputs()), std::mem_fn(&Value::use_count)))
    return nullptr;
  const Node& reader = result.uses().begin()->user();
  if (reader.IsReturn() || IsQdq(reader) || &reader.graph() != &node.graph()) return nullptr;
  for (const Use& use : result.uses()) {
    if (&use.user() != &reader || !IsRealOperand(reader, use.index())) return nullptr;
  }
  return &reader;
}

// Of several, the first: so two chains that join are one chain and a stray operand.
const Node* PreviousInChain(const Node& node) {
  for (const Value* input : node.inputs()) {
    if (input && input->producer() && NextInChain(*input->producer()) == &node)
      return input->producer();
  }
  return nullptr;
}

std::vector<const Node*> ChainThrough(const Node& node) {
  std::vector<const Node*> chain = {&node};
  while (chain.size() < kMaxFusedOperators) {
    const Node* previous = PreviousInChain(*chain.front());
    if (!previous) break;
    chain.insert(chain.begin(), previous);
  }
  while (chain.size() < kMaxFusedOperators) {
    const Node* next = NextInChain(*chain.back());
    if (!next) break;
    chain.push_back(next);
  }
  return chain;
}

void NoteUnquantized(const Value& value, QdqGroup& group) {
  if (!group.unquantized) group.unquantized = &value;
}

void AddOperands(const Node& node, const Node* previous, QdqGroup& group) {
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    if (!IsRealOperand(node, index)) continue;
    const Value& operand = *node.input(index);
    const Node* source = DequantizerOf(&operand);
    if (source && &source->graph() == &node.graph()) {
      if (!llvm::is_contained(group.dequantizes, source)) group.dequantizes.push_back(source);
    } else if ((!previous || operand.producer() != previous) && !IsFloatBias(node, index)) {
      NoteUnquantized(operand, group);
    }
  }
}

}  // namespace

Value& LevelsOf(const Node& qdq) { return qdq.Is(kQuantize) ? *qdq.output() : *qdq.input(0); }

bool HasConstantScale(const Node& qdq) {
  return qdq.input(1)->constant() && (!qdq.input(2) || qdq.input(2)->constant());
}

bool IsPerTensor(const Node& qdq) { return qdq.input(1)->type().ElementCount() == 1; }

int64_t MiddleLevel(DType dtype) {
  const bool is_unsigned =
      dtype == DType::kUInt4 || dtype == DType::kUInt8 || dtype == DType::kUInt16;
  return is_unsigned ? int64_t{1} << (BitWidth(dtype) - 1) : 0;
}

DType WithOtherSign(DType dtype) {
  for (const auto& [with, without] :
       {std::pair(DType::kInt8, DType::kUInt8), std::pair(DType::kInt16, DType::kUInt16)}) {
    if (dtype == with) return without;
    if (dtype == without) return with;
  }
  return DType::kUnknown;
}

bool IsSymmetric(const Node& qdq) {
  const auto middle = static_cast<double>(MiddleLevel(LevelsOf(qdq).dtype()));
  if (!qdq.input(2)) return middle == 0;
  const Tensor* zeros = qdq.input(2)->constant();
  return zeros && llvm::all_of(zeros->ToDoubles(), [&](double zero) { return zero == middle; });
}

std::optional<Grid> GridOf(const Node* qdq) {
  if (!qdq || !IsQdq(*qdq) || !HasConstantScale(*qdq) || !IsPerTensor(*qdq)) return std::nullopt;
  const DType dtype = LevelsOf(*qdq).dtype();
  const Value& reals = qdq->Is(kQuantize) ? *qdq->input(0) : *qdq->output();
  if (!IsInteger(dtype) || BitWidth(dtype) > 16 || reals.dtype() != DType::kFloat32 ||
      qdq->input(1)->dtype() != DType::kFloat32 || qdq->IntOr("precision", 0) != 0)
    return std::nullopt;
  const Grid grid = {dtype, *qdq->input(1)->constant()->data<float>(),
                     qdq->input(2) ? qdq->input(2)->constant()->IntAt(0) : 0};
  return IsOrdinaryScale(grid.scale) ? std::optional(grid) : std::nullopt;
}

Node* QuantizerOf(const Value& value) {
  Node* reader = value.OnlyUser();
  const bool quantizes = reader && reader->Is(kQuantize) && reader->input(0) == &value &&
                         &reader->graph() == value.graph();
  return quantizes ? reader : nullptr;
}

bool IsRealOperand(const Node& node, size_t operand) {
  const Value* value = node.input(operand);
  if (!value || !IsFloat(value->dtype())) return false;
  const bool is_scale = node.op().name.starts_with("QLinear") || IsQdq(node);
  const bool is_setting = IsSetting(node, operand) || (operand > 0 && (is_scale || node.Is("Pad")));
  return !is_setting || !value->constant();
}

bool IsFloatBias(const Node& node, size_t operand) {
  if (!node.input(operand)->constant()) return false;
  if (node.IsOneOf({"Conv", "ConvTranspose", "Gemm"})) return operand == 2;
  return node.Is("Add") && node.input(1 - operand)->ProducedBy("MatMul");
}

bool IsConstantOrDequantized(const Value& value) {
  const Node* source = DequantizerOf(&value);
  return (source ? source->input(0) : &value)->constant() != nullptr;
}

bool IsBiasedMatMul(const Node& node) {
  const Node* reader = node.output()->OnlyUser();
  return node.Is("MatMul") && reader && reader->Is("Add") &&
         llvm::any_of(reader->inputs(),
                      [](const Value* term) { return IsConstantOrDequantized(*term); });
}

bool IsWeightOf(const Node& node, const Value& value) {
  return node.IsOneOf({"Conv", "ConvTranspose", "Gemm", "MatMul"}) && node.input(1) == &value;
}

bool Selects(const Node& node) {
  if (node.Is("Pad"))
    return node.String("mode") != "constant" || !node.input(2) || SplatValue(node.input(2)) == 0;
  if (node.Is("Resize")) {
    return node.String("mode") == "nearest" && !IsRealOperand(node, 1) && !IsRealOperand(node, 2) &&
           node.String("coordinate_transformation_mode") != "tf_crop_and_resize";
  }
  if (node.Is("MaxPool")) return !node.output(1) || node.output(1)->use_count() == 0;
  const auto* role = Def(node).Find<PrecisionRole>();
  return (role && *role == PrecisionRole::kMoves) || node.IsOneOf({"GlobalMaxPool", "Relu"});
}

std::vector<const Node*> QdqGroup::Nodes() const {
  std::vector<const Node*> nodes = dequantizes;
  llvm::append_range(nodes, body);
  llvm::append_range(nodes, quantizes);
  return nodes;
}

bool IsPatternOf(const Profile& profile, const QdqGroup& group) {
  const auto has = [&](const std::vector<std::string>& chain) {
    if (chain.size() == 1) return profile.Has(chain[0]);
    return profile.quantized && llvm::is_contained(profile.quantized->fused, chain);
  };
  std::vector<std::string> chain;
  for (const Node* node : group.body) chain.push_back(ListedName(*node));
  if (has(chain)) return true;
  if (chain.size() < 2 || !IsBiasedMatMul(*group.body[0]) || profile.Has("Gemm") ||
      !profile.Has("Add"))
    return false;
  chain.erase(chain.begin() + 1);
  return has(chain);
}

QdqGroup GroupOf(const Node& node) {
  QdqGroup group;
  if (node.Is(kQuantize)) {
    const Value& reals = *node.input(0);
    if (QuantizerOf(reals) == &node && reals.producer() && !IsQdq(*reals.producer()))
      return GroupOf(*reals.producer());
    group.quantizes = {&node};
    if (!IsFloat(reals.dtype())) NoteUnquantized(reals, group);
    AddOperands(node, nullptr, group);
    return group;
  }
  group.body = ChainThrough(node);
  for (size_t step = 0; step < group.body.size(); ++step)
    AddOperands(*group.body[step], step > 0 ? group.body[step - 1] : nullptr, group);
  for (const Value* result : group.body.back()->outputs()) {
    if (!IsFloat(result->dtype()) || result->use_count() == 0) continue;
    if (const Node* quantize = QuantizerOf(*result)) {
      group.quantizes.push_back(quantize);
    } else {
      NoteUnquantized(*result, group);
    }
  }
  return group;
}

}  // namespace tenon::accelerator
