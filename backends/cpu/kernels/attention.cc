// tenon.MultiHeadAttention.

#include "ops/transformer/attention.h"

#include <numeric>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/attention_core.h"
#include "backends/cpu/kernels/float16_adaptor.h"
#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/simd/pointwise.h"
#include "backends/cpu/simd/rows.h"

namespace tenon::cpu {
namespace {

AttentionCore::Zeroed ZeroedQueries(const Node& node) {
  using enum AttentionCore::Zeroed;
  if (node.Int("nans_to_zero") == 0) return kNone;
  return node.IntOr("keeps_nans", 0) != 0 ? kWhollyMasked : kAll;
}

// Where the heads lie in an operand or the result.
class Heads {
 public:
  Heads(HeadLayout layout, const TensorSpec& spec)
      : layout_(std::move(layout)), shape_(spec.shape), dense_(Laid({})) {}

  // Of the batch, the heads, the rows and the columns.
  Ints Sizes() const {
    return Numbers(HeadShape(layout_, Type::OfTensor(DType::kFloat32, ToDims(shape_))));
  }
  bool has_plain_rows() const { return layout_.axes.back() == 'd'; }
  HeadMatrices In(const Room& room = {}) const { return room.capacity > 0 ? Laid(room) : dense_; }

 private:
  // An axis of size 1 has a stride of 0.
  HeadMatrices Laid(const Room& room) const {
    HeadMatrices matrices = {.first = layout_.columns.first, .repeats = layout_.repeats};
    const Ints own = room.Strides(shape_);
    for (size_t axis = 0; axis < own.size(); ++axis)
      matrices.strides[kHeadAxes.find(layout_.axes[axis])] = shape_[axis] == 1 ? 0 : own[axis];
    if (layout_.columns.heads > 1) matrices.strides[1] = layout_.columns.step;
    return matrices;
  }

  HeadLayout layout_;
  Ints shape_;
  HeadMatrices dense_;
};

// One of the node's steps.
class Step {
 public:
  Step(const ScoreStep& step, const KernelRequest& request)
      : routine_(FloatRoutine(step.op)),
        hides_(step.op == "Drop"),
        first_operand_(step.first_operand) {
    for (size_t i = 0; i < step.operand_count; ++i) {
      TensorSpec spec = request.inputs[step.first_operand + i];
      spec.shape.insert(spec.shape.begin(), kHeadAxes.size() - spec.shape.size(), 1);
      operands_.push_back(Heads({std::string(kHeadAxes)}, spec).In());
    }
  }

  void Apply(const Buffers& buffers, const ScoreTile& tile) const {
    const int64_t rows = tile.queries.size(), keys = tile.keys.size();
    const Plane::Operand other =
        operands_.empty() ? Plane::Operand{} : Part<float>(buffers, tile, operands_.size() - 1);
    if (routine_) return routine_({rows, keys, {tile.scores, tile.scores, other}});
    const Plane::Operand flags = Part<uint8_t>(buffers, tile, 0);
    for (int64_t row = 0; row < rows; ++row) {
      Rows().mask(flags.Row<uint8_t>(row), flags.column_step, hides_, other.Row<float>(row),
                  other.column_step, tile.scores.Row<float>(row), keys);
    }
  }

 private:
  template <typename T>
  Plane::Operand Part(const Buffers& buffers, const ScoreTile& tile, size_t operand) const {
    const HeadMatrices& matrices = operands_[operand];
    const T* data = buffers.In<T>(first_operand_ + operand) +
                    matrices.Offset(tile.batch, tile.head, tile.queries.first) +
                    tile.keys.first * matrices.column_step();
    return {const_cast<T*>(data), matrices.row_step(), matrices.column_step()};
  }

  // Null for Keep and Drop.
  PlaneRoutine routine_;
  bool hides_;
  size_t first_operand_;
  std::vector<HeadMatrices> operands_;
};

class Attention {
 public:
  explicit Attention(const KernelRequest& request)
      : q_(LayoutOfOperand(request.node, kQueries), request.inputs[kQueries]),
        k_(LayoutOfOperand(request.node, kKeys), request.inputs[kKeys]),
        v_(LayoutOfOperand(request.node, kValues), request.inputs[kValues]),
        y_(ResultLayout(request, v_.Sizes()[3]), request.outputs[0]),
        core_(Sizes(request), request.node.Float("scale"), ZeroedQueries(request.node),
              request.threads) {
    for (const ScoreStep& step : ScoreSteps(request.node)) steps_.emplace_back(step, request);
  }

  size_t scratch_bytes() const { return core_.scratch_bytes(); }

  void operator()(const Buffers& buffers) const {
    const auto adjust = [&](const ScoreTile& tile) {
      for (const Step& step : steps_) step.Apply(buffers, tile);
    };
    core_.Run({buffers.In(kQueries), buffers.inputs[kKeys], buffers.inputs[kValues], buffers.Out(),
               q_.In(), k_.In(buffers.input_rooms[kKeys]), v_.In(buffers.input_rooms[kValues]),
               y_.In(), adjust},
              buffers.Scratch());
  }

 private:
  static HeadLayout ResultLayout(const KernelRequest& request, int64_t depth) {
    HeadLayout layout = {ResultAxes(request.node)};
    if (layout.axes.find('h') == std::string::npos) {
      layout.columns = {0, depth, request.outputs[0].shape.back() / depth, depth};
    }
    return layout;
  }

  AttentionCore::Sizes Sizes(const KernelRequest& request) const {
    const Ints y = y_.Sizes();
    return {.batch = y[0],
            .heads = y[1],
            .queries = y[2],
            .keys = v_.Sizes()[2],
            .depth = q_.Sizes()[3],
            .value_depth = y[3],
            .group = std::gcd(y[1], std::gcd(k_.In().repeats, v_.In().repeats)),
            .has_plain_keys = k_.has_plain_rows(),
            .has_plain_values = v_.has_plain_rows(),
            .is_float16 = request.inputs[kKeys].dtype == DType::kFloat16};
  }

  Heads q_, k_, v_, y_;
  AttentionCore core_;
  std::vector<Step> steps_;
};

Verdict SupportsAttention(const Node& node) {
  const auto is_plain = [&](size_t operand) {
    return LayoutOfOperand(node, operand).axes.back() == 'd';
  };
  const DType dtype = node.output()->dtype();
  if (dtype != DType::kFloat32 &&
      (dtype != DType::kFloat16 || !is_plain(kKeys) || !is_plain(kValues)))
    return Verdict::No("it is not in float32");
  return is_plain(kQueries) ? Verdict(true) : Verdict::No("its queries are not contiguous");
}

Kernel AttentionInFloat32(const KernelRequest& request) {
  const Attention attention(request);
  Kernel kernel = Kernel::Running(attention, attention.scratch_bytes());
  kernel.strided_inputs = {kKeys, kValues};
  return kernel;
}

Kernel MakeAttention(const KernelRequest& request) {
  return AdaptToFloat16(request, {kKeys, kValues}, AttentionInFloat32);
}

}  // namespace

void AddAttentionKernel(KernelTable& table) {
  table[std::string(kMultiHeadAttention)] = {MakeAttention, SupportsAttention};
}

}  // namespace tenon::cpu
