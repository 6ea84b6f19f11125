// com.microsoft.GroupQueryAttention: the new keys and values go to the cache, and the queries
// attend to that where it lies.

#include "ops/contrib/group_query_attention.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/kernels/attention_core.h"
#include "backends/cpu/kernels/float16_adaptor.h"
#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/narrow_floats.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/pointwise.h"
#include "backends/cpu/simd/rows.h"
#include "eval/indexing.h"
#include "ops/contrib/heads.h"
#include "ops/interfaces.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

// Of the results; the axis along which the cache grows.
constexpr size_t kPresentKey = 1, kPresentValue = 2;
constexpr int64_t kRowAxis = 2;

HeadMatrices WithStrides(const Ints& strides, int64_t repeats = 1) {
  return {{strides[0], strides[1], strides[2], strides[3]}, 0, repeats};
}

// Throws Unimplemented unless the operand broadcasts to `shape`.
Ints BroadcastingStrides(const TensorSpec& operand, const Ints& shape) {
  const auto fits = [](int64_t own, int64_t size) { return own == 1 || own == size; };
  if (!std::ranges::equal(operand.shape, shape, fits))
    throw Unimplemented("an operand does not broadcast");
  return BroadcastStrides(operand.shape, shape);
}

// The queries, the keys or the values of the new tokens.
struct Tokens {
  size_t input = 0;
  HeadMatrices heads = {};
  // Of the scale of their normalisation; 0 for none.
  size_t norm_input = 0;
  float epsilon = 0;
  bool turns = false;
};

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(const KernelRequest& request)
      : cache_shape_(request.outputs[kPresentKey].shape),
        past_shape_(request.Has(gqa::kPastKey) ? request.inputs[gqa::kPastKey].shape : Ints(4)),
        sizes_{.batch = cache_shape_[0],
               .heads = request.node.Int("num_heads"),
               .queries = request.outputs[0].shape[1],
               .keys = cache_shape_[kRowAxis],
               .depth = cache_shape_[3],
               .value_depth = cache_shape_[3],
               .group = request.node.Int("num_heads") / cache_shape_[1],
               .is_float16 = request.outputs[kPresentKey].dtype == DType::kFloat16},
        element_bytes_(ByteWidth(request.outputs[kPresentKey].dtype)),
        core_(sizes_, static_cast<float>(contrib::ScaleOf(request.node, sizes_.depth)),
              AttentionCore::Zeroed::kNone, request.threads),
        threads_(request.threads),
        is_causal_(request.node.Int("causal") != 0),
        window_(request.node.Int("local_window_size")),
        softcap_(request.node.Float("softcap")),
        zero_sinks_(request.node.Int("smooth_softmax") == 1 ? sizes_.heads : 0),
        q_(TokensOf(request, gqa::kQuery)),
        k_(TokensOf(request, gqa::kKey)),
        v_(TokensOf(request, gqa::kValue)) {
    if (request.Has(gqa::kPastKey) && request.inputs[gqa::kPastValue].shape != past_shape_)
      throw Unimplemented("the past keys and values differ in number");
    if (q_.turns) {
      const Ints &cos = request.inputs[gqa::kCos].shape, &sin = request.inputs[gqa::kSin].shape;
      rotation_ = {.pairs = cos[1], .interleaved = request.node.Int("rotary_interleaved") == 1};
      table_rows_ = std::min(cos[0], sin[0]);
    }
    if (q_.turns && request.Has(gqa::kPositions)) {
      const TensorSpec& positions = request.inputs[gqa::kPositions];
      if (positions.dtype != DType::kInt64) throw Unimplemented("the positions are not int64");
      position_strides_ = BroadcastingStrides(positions, {sizes_.batch, sizes_.queries});
    }
    if (request.Has(gqa::kBias)) {
      const TensorSpec& bias = request.inputs[gqa::kBias];
      bias_keys_ = bias.rank() > 0 ? bias.shape.back() : 0;
      bias_ = WithStrides(
          BroadcastingStrides(bias, {sizes_.batch, sizes_.heads, sizes_.queries, bias_keys_}));
    }
    core_scratch_ = scratch_.Bytes(core_.scratch_bytes());
    queries_ = scratch_.Floats(request.outputs[0].size());
  }

  size_t scratch_bytes() const { return scratch_.byte_size(); }

  void operator()(const Buffers& buffers) const {
    const int64_t queries = sizes_.queries, depth = sizes_.depth, width = sizes_.heads * depth;
    for (int64_t batch = 0; batch < sizes_.batch; ++batch) CheckLength(buffers, batch);
    const HeadMatrices keys = Cache(buffers, kPresentKey), values = Cache(buffers, kPresentValue);
    CarryOver(buffers, gqa::kPastKey, kPresentKey, keys);
    CarryOver(buffers, gqa::kPastValue, kPresentValue, values);

    const HeadMatrices by_token = {{queries * width, depth, width, 1}};
    ParallelFor(threads_, sizes_.batch * queries, 4 * width, [&](int64_t first, int64_t end) {
      for (int64_t token = first; token < end; ++token) {
        const int64_t batch = token / queries, query = token % queries;
        const int64_t place = PastCount(buffers, batch, queries) + query;
        const int64_t position = q_.turns ? Position(buffers, batch, query, place) : 0;
        const auto prepare = [&](const Tokens& tokens, int64_t head, float* to) {
          Prepare(buffers, tokens, tokens.heads.Offset(batch, head, query), position, to);
        };
        for (int64_t head = 0; head < sizes_.heads; ++head) {
          float* row = queries_.In(buffers) + by_token.Offset(batch, head, query);
          // The query's row is free for these until the query is put there.
          if (head % sizes_.group == 0) {
            prepare(k_, head, row);
            Store(row, buffers.outputs[kPresentKey], keys.Offset(batch, head, place));
            prepare(v_, head, row);
            Store(row, buffers.outputs[kPresentValue], values.Offset(batch, head, place));
          }
          prepare(q_, head, row);
        }
      }
    });

    const auto adjust = [&](const ScoreTile& tile) { Adjust(buffers, tile); };
    const auto visible = [&](int64_t batch, IndexRange rows) {
      const int64_t end = std::max<int64_t>(Visible(buffers, batch, rows.end - 1).end, 1);
      return IndexRange{std::min(Visible(buffers, batch, rows.first).first, end - 1), end};
    };
    const float* sinks = buffers.In(gqa::kHeadSink);
    core_.Run({queries_.In(buffers), buffers.outputs[kPresentKey], buffers.outputs[kPresentValue],
               buffers.Out(), by_token, keys, values, by_token, adjust, visible,
               sinks || zero_sinks_.empty() ? sinks : zero_sinks_.data()},
              core_scratch_.In(buffers));
  }

  // Of the tokens that the cache has already.
  static int64_t PastCount(const Buffers& buffers, int64_t batch, int64_t queries) {
    return std::max<int64_t>(TokenCount(buffers, batch) - queries, 0);
  }

 private:
  static int64_t TokenCount(const Buffers& buffers, int64_t batch) {
    return int64_t{buffers.In<int32_t>(gqa::kLastTokens)[batch]} + 1;
  }

  Tokens TokensOf(const KernelRequest& request, size_t role) const {
    const Node& node = request.node;
    const int64_t depth = sizes_.depth, kv_heads = cache_shape_[1];
    Tokens tokens = {.input = request.Has(role) ? role : gqa::kQuery,
                     .turns = role != gqa::kValue && node.Int("do_rotary") == 1};
    const Ints& shape = request.inputs[tokens.input].shape;
    if (shape[1] != sizes_.queries) throw Unimplemented("the keys are not one for each query");
    const int64_t heads_before = sizes_.heads + (role == gqa::kValue ? kv_heads : 0);
    tokens.heads = {{shape[1] * shape[2], depth, shape[2], 1},
                    tokens.input == role ? 0 : heads_before * depth,
                    role == gqa::kQuery ? 1 : sizes_.group};
    if (role == gqa::kValue || !request.Has(gqa::kQueryNorm)) return tokens;
    tokens.norm_input = role == gqa::kQuery ? gqa::kQueryNorm : gqa::kKeyNorm;
    if (request.inputs[tokens.norm_input].shape != Ints{depth})
      throw Unimplemented("a norm's scale is not one row");
    const char* own = role == gqa::kQuery ? "q_norm_epsilon" : "k_norm_epsilon";
    tokens.epsilon = node.Float(node.FindAttr(own) ? own : "qk_norm_epsilon");
    return tokens;
  }

  void CheckLength(const Buffers& buffers, int64_t batch) const {
    const int64_t tokens = TokenCount(buffers, batch);
    if (tokens < 0 || tokens > sizes_.keys) {
      throw OutOfRange("seqlens_k gives entry {} of the batch {} tokens, but there is room for {}",
                       batch, tokens, sizes_.keys);
    }
    const int64_t past = PastCount(buffers, batch, sizes_.queries);
    if (past_shape_[0] > 0 && past > past_shape_[kRowAxis]) {
      throw OutOfRange("seqlens_k gives entry {} of the batch {} past tokens, but the past has {}",
                       batch, past, past_shape_[kRowAxis]);
    }
  }

  HeadMatrices Cache(const Buffers& buffers, size_t present) const {
    return WithStrides(buffers.output_rooms[present].Strides(cache_shape_), sizes_.group);
  }

  // Fills a present with the past's rows and then zeros, unless it has grown in place.
  void CarryOver(const Buffers& buffers, size_t past, size_t present,
                 const HeadMatrices& to) const {
    const auto* from = buffers.In<std::byte>(past);
    const size_t width = element_bytes_;
    const int64_t depth = sizes_.depth, kv_heads = cache_shape_[1];
    if (from == buffers.outputs[present]) return;
    const Ints old = buffers.input_rooms[past].Strides(past_shape_);
    for (int64_t batch = 0; batch < sizes_.batch; ++batch) {
      const int64_t kept = from ? PastCount(buffers, batch, sizes_.queries) : 0;
      if (kept > 0) {
        LoopNest::Copy({kv_heads, kept, depth},
                       {{to.strides.begin() + 1, to.strides.end()}, width, to.Offset(batch, 0)},
                       {{old.begin() + 1, old.end()}, width, batch * old[0]})
            .Run(threads_, buffers.outputs[present], {from});
      }
      for (int64_t head = 0; head < sizes_.heads; head += sizes_.group) {
        std::fill_n(buffers.outputs[present] + to.Offset(batch, head, kept) * width,
                    (sizes_.keys - kept) * depth * width, std::byte{0});
      }
    }
  }

  void Store(const float* row, std::byte* cache, int64_t offset) const {
    std::byte* to = cache + offset * element_bytes_;
    if (sizes_.is_float16) return NarrowToFloat16(row, sizes_.depth, to);
    std::copy_n(row, sizes_.depth, reinterpret_cast<float*>(to));
  }

  int64_t Position(const Buffers& buffers, int64_t batch, int64_t query, int64_t place) const {
    int64_t position = place;
    if (const auto* given = buffers.In<int64_t>(gqa::kPositions)) {
      const bool is_first_prompt = *buffers.In<int32_t>(gqa::kTotalLength) == sizes_.queries;
      position = is_first_prompt
                     ? std::min(*given, table_rows_) + query
                     : given[batch * position_strides_[0] + query * position_strides_[1]];
    }
    if (position >= 0 && position < table_rows_) return position;
    throw OutOfRange("position {} is outside cos_cache, which has {} rows", position, table_rows_);
  }

  // Normalises and turns one head of one token.
  void Prepare(const Buffers& buffers, const Tokens& tokens, int64_t offset, int64_t position,
               float* to) const {
    const float* from = buffers.In(tokens.input) + offset;
    if (tokens.norm_input == 0) {
      std::copy_n(from, sizes_.depth, to);
    } else {
      Rows().normalize({.size = sizes_.depth, .epsilon = tokens.epsilon, .centres = false}, from,
                       buffers.In(tokens.norm_input), nullptr, to);
    }
    if (!tokens.turns) return;
    const int64_t row = position * rotation_.pairs;
    Rows().rotate(rotation_, to, buffers.In(gqa::kCos) + row, buffers.In(gqa::kSin) + row, to);
  }

  // Neither end goes down from one query to the next.
  IndexRange Visible(const Buffers& buffers, int64_t batch, int64_t query) const {
    const int64_t tokens = TokenCount(buffers, batch);
    if (!is_causal_) return {0, tokens};
    const int64_t end = std::min(PastCount(buffers, batch, sizes_.queries) + query + 1, tokens);
    return {window_ < 0 ? 0 : std::max<int64_t>(end - window_, 0), end};
  }

  void Adjust(const Buffers& buffers, const ScoreTile& tile) const {
    static const PlaneRoutine kAdd = FloatRoutine("Add"), kMul = FloatRoutine("Mul"),
                              kDiv = FloatRoutine("Div"), kTanh = FloatRoutine("Tanh");
    const int64_t rows = tile.queries.size(), count = tile.keys.size();
    if (softcap_ > 0) {
      float cap = softcap_;
      for (const PlaneRoutine step : {kDiv, kTanh, kMul})
        step({rows, count, {tile.scores, tile.scores, {&cap}}});
    }
    if (const int64_t biased = std::min(count, bias_keys_ - tile.keys.first); biased > 0) {
      const float* bias = buffers.In(gqa::kBias) + tile.keys.first +
                          bias_.Offset(tile.batch, tile.head, tile.queries.first);
      kAdd({rows,
            biased,
            {tile.scores, tile.scores, {const_cast<float*>(bias), bias_.row_step(), 1}}});
    }
    for (int64_t row = 0; row < rows; ++row) {
      const IndexRange seen = Visible(buffers, tile.batch, tile.queries.first + row);
      float* scores = tile.scores.Row<float>(row);
      const auto at = [&](int64_t key) {
        return scores + std::clamp<int64_t>(key - tile.keys.first, 0, count);
      };
      std::fill(scores, at(seen.first), static_cast<float>(contrib::kHidden));
      std::fill(at(seen.end), scores + count, static_cast<float>(contrib::kHidden));
    }
  }

  // The second is all zeros if there is no past.
  Ints cache_shape_, past_shape_;
  AttentionCore::Sizes sizes_;
  // Of the cache.
  size_t element_bytes_;
  AttentionCore core_;
  int threads_;
  bool is_causal_;
  int64_t window_;
  float softcap_;
  std::vector<float> zero_sinks_;
  Tokens q_, k_, v_;
  Rotation rotation_;
  int64_t table_rows_ = 0;
  Ints position_strides_;
  HeadMatrices bias_;
  int64_t bias_keys_ = 0;
  ScratchPlan scratch_;
  ScratchPlan::Part core_scratch_, queries_;
};

Verdict SupportsGroupQueryAttention(const Node& node) {
  if (!Def(node).Find<ContribOp>()) return Verdict::No("a plugin defines it");
  if (node.outputs().size() != 3) return Verdict::No("its results are not y and the two presents");
  const DType dtype = node.output()->dtype();
  if (dtype != DType::kFloat32 && dtype != DType::kFloat16)
    return Verdict::No("it is not in float32");
  for (const Value* result : node.outputs()) {
    if (result->dtype() != dtype) return Verdict::No("its cache is quantised");
  }
  if (node.Int("sliding_window_cache") == 1) return Verdict::No("its cache evicts");
  return node.input(gqa::kQueryCounts) ? Verdict::No("its queries are counted") : true;
}

Kernel AttentionInFloat32(const KernelRequest& request) {
  if (request.outputs[0].size() == 0) throw Unimplemented("there are no queries");
  const GroupQueryAttention attention(request);
  Kernel kernel = Kernel::Running(attention, attention.scratch_bytes());
  if (!request.Has(gqa::kPastKey)) return kernel;

  const Ints& past = request.inputs[gqa::kPastKey].shape;
  const int64_t queries = request.outputs[0].shape[1];
  // A longer present ends in zeros. In a batch that is padded on the right, a short entry's new
  // rows replace some of the past's.
  const auto only_appends =
      [entries = past[0], rows = past[kRowAxis], queries,
       total = request.outputs[kPresentKey].shape[kRowAxis]](const Buffers& buffers) {
        if (total != rows + queries) return false;
        for (int64_t batch = 0; batch < entries; ++batch) {
          if (GroupQueryAttention::PastCount(buffers, batch, queries) != rows) return false;
        }
        return true;
      };
  kernel.strided_inputs = {gqa::kPastKey, gqa::kPastValue};
  kernel.appends = {{gqa::kPastKey, kPresentKey, kRowAxis, only_appends},
                    {gqa::kPastValue, kPresentValue, kRowAxis, only_appends}};
  return kernel;
}

Kernel MakeGroupQueryAttention(const KernelRequest& request) {
  return AdaptToFloat16(request, {gqa::kPastKey, gqa::kPastValue}, AttentionInFloat32);
}

}  // namespace

void AddGroupQueryAttentionKernel(KernelTable& table) {
  table[std::string(gqa::kOp)] = {.make = MakeGroupQueryAttention,
                                  .supports = SupportsGroupQueryAttention,
                                  .takes_empty_operands = true};
}

}  // namespace tenon::cpu
