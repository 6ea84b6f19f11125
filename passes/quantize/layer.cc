#include "passes/quantize/layer.h"

#include <llvm/ADT/STLExtras.h>

#include "eval/indexing.h"
#include "passes/quantize/rescale_factors.h"
#include "support/make_error.h"

namespace tenon::quantize {

const Value* ConstantBehind(const Value& value) {
  if (value.constant()) return &value;
  const Node* transpose = value.ProducedBy("Transpose");
  const bool flips = transpose && value.rank() == 2 && transpose->input(0)->constant() &&
                     transpose->IntsOr("perm", {1, 0}) == Ints{1, 0};
  return flips ? transpose->input(0) : nullptr;
}

Tensor ContentsOf(const Value& value) {
  return value.constant() ? *value.constant()
                          : Transposed(*ConstantBehind(value)->constant(), {1, 0});
}

bool IsTable(const Node& node) {
  // A smaller one would save little, and a shorter row not pay for its scale.
  constexpr int64_t kLeastSize = 16384, kShortestRow = 16;
  if (!node.Is("Gather") || !ConstantBehind(*node.input(0))) return false;
  const Value& table = *node.input(0);
  return table.dtype() == DType::kFloat32 && table.rank() == 2 && node.Int("axis") % 2 == 0 &&
         table.type().ElementCount().number() >= kLeastSize &&
         table.dim(1).number() >= kShortestRow;
}

Verdict Layer::Suits(const Node& node) {
  if (!node.IsOneOf({"Conv", "ConvTranspose", "Gemm", "MatMul"}))
    return Verdict::No(Format("{} has no quantised form", node.op().id));
  const Value& weights = *node.input(1);
  if (!ConstantBehind(weights)) {
    if (ConstantBehind(*node.input(0))) return Verdict::No("its weights are its first operand");
    return Verdict::No(
        Format("its weights are no constant{}", weights.IsInput() ? "; see --const-defaults" : ""));
  }
  if (weights.dtype() != DType::kFloat32) {
    return Verdict::No(
        Format("its weights are {}, and only float32 is quantised; start from the float32 model",
               ToString(weights.dtype())));
  }
  const bool product = node.IsOneOf({"Gemm", "MatMul"});
  if ((product ? weights.rank() != 2 : weights.rank() < 3) || weights.type().ElementCount() == 0)
    return Verdict::No(Format("its weights are {}", ToString(weights.type())));
  if (node.Is("Gemm") && node.Int("transA") != 0) return Verdict::No("it has transA");
  if (node.Is("ConvTranspose") && node.Int("group") != 1) return Verdict::No("it has groups");
  if (!product && node.input(2) && !node.input(2)->constant())
    return Verdict::No("its bias is no constant");
  return true;
}

Layer::Layer(Node& node)
    : node_(&node), shape_(ConstantBehind(*node.input(1))->constant()->shape()) {
  if (!node.input(1)->constant()) std::swap(shape_[0], shape_[1]);
  const int64_t outputs = node.Is("Conv") || node.IntOr("transB", 0) != 0 ? 0 : 1;
  to_rows_ = {outputs};
  for (int64_t axis = 2; axis < std::ssize(shape_); ++axis) to_rows_.push_back(axis);
  to_rows_.push_back(1 - outputs);
}

bool Layer::SharesWeights() const {
  const Value& weights = *node_->input(1);
  const auto multiplies = [](const Use& use) {
    const Node* reader = use.user().Is("Transpose") ? use.user().output()->OnlyUser() : &use.user();
    return !reader || !reader->Is("Gather");
  };
  return weights.use_count() > 1 || llvm::count_if(ConstantBehind(weights)->uses(), multiplies) > 1;
}

WeightRows Layer::Rows() const {
  const Value& weights = *node_->input(1);
  const Tensor& stored = *ConstantBehind(weights)->constant();
  const Ints order = weights.constant() ? to_rows_ : Ints{to_rows_[1], to_rows_[0]};
  Tensor rows = llvm::is_sorted(order) ? stored : Transposed(stored, order);
  if (alpha() != 1) rows = ScaledAlong(rows, 0, std::vector<float>(outputs(), alpha()));
  return {rows.Reshaped({outputs(), depth()}), shape_[input_axis()], groups()};
}

Tensor Layer::AsOperand(const Tensor& rows) const {
  Ints sizes, back(to_rows_.size());
  for (const auto& [place, axis] : llvm::enumerate(to_rows_)) {
    sizes.push_back(shape_[axis]);
    back[axis] = static_cast<int64_t>(place);
  }
  return Transposed(rows.Reshaped(sizes), back);
}

const Use* Layer::BiasUse() const {
  const Node* holder = node_;
  size_t index = 2;
  if (node_->Is("MatMul")) {
    holder = node_->output()->OnlyUser();
    if (!holder || !holder->Is("Add")) return nullptr;
    index = holder->input(0) == node_->output() ? 1 : 0;
  }
  const Value* bias = holder->input(index);
  const Tensor* numbers = bias ? bias->constant() : nullptr;
  if (!numbers) return nullptr;
  const bool is_list = numbers->rank() > 0 && numbers->dim(-1) == outputs();
  if (numbers->size() != (is_list ? outputs() : 1)) return nullptr;
  // Such an Add would give the result more axes.
  if (holder != node_ && numbers->rank() > 1) return nullptr;
  return &*llvm::find_if(
      bias->uses(), [&](const Use& use) { return &use.user() == holder && use.index() == index; });
}

std::vector<double> Layer::Bias(const std::vector<double>& lost) const {
  std::vector<double> bias = lost;
  bias.resize(outputs());
  if (const Use* use = BiasUse()) {
    const std::vector<double> own = use->user().input(use->index())->constant()->ToDoubles();
    for (size_t output = 0; output < bias.size(); ++output)
      bias[output] += beta() * own[output % own.size()];
  }
  return bias;
}

}  // namespace tenon::quantize
