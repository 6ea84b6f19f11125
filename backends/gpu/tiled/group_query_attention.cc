// com.microsoft.GroupQueryAttention. One launch copies the past to the presents, unless they have
// grown in place. The next normalises and turns the new tokens, and puts their keys and values in
// the presents. The queries then attend to those where they lie.

#include "ops/contrib/group_query_attention.h"

#include <algorithm>
#include <span>

#include "backends/gpu/tiled/tiled_attention.h"
#include "backends/gpu/tiled/tiled_kernels.h"
#include "ops/contrib/heads.h"
#include "ops/interfaces.h"

namespace tenon::gpu {
namespace {

// Of the results; the axis along which the cache grows.
constexpr size_t kPresentKey = 1, kPresentValue = 2;
constexpr int64_t kRowAxis = 2;

size_t PresentOf(size_t past) { return past - gqa::kPastKey + kPresentKey; }

// Throws Unimplemented unless the operand has `rank` axes, of which the first broadcast to `sizes`.
void ExpectBroadcast(const TensorSpec& operand, int64_t rank, const Sizes& sizes) {
  const auto fits = [](int64_t own, const Size& size) { return own == 1 || own == size.value(); };
  if (operand.rank() != rank ||
      !std::ranges::equal(std::span(operand.shape).first(sizes.size()), sizes, fits)) {
    throw Unimplemented("an operand does not broadcast");
  }
}

class GroupQueryWriter {
 public:
  explicit GroupQueryWriter(const KernelRequest& request)
      : request_(request),
        node_(request.node),
        batch_(SizeOf(request.outputs[0], 0)),
        queries_(SizeOf(request.outputs[0], 1)),
        keys_(SizeOf(request.outputs[kPresentKey], kRowAxis)),
        heads_(node_.Int("num_heads")),
        kv_heads_(node_.Int("kv_num_heads")),
        depth_(request.outputs[kPresentKey].shape.back()),
        turns_(node_.Int("do_rotary") == 1) {
    if (request.outputs[0].size() == 0) throw Unimplemented("there are no queries");
    if (Has(gqa::kPastKey) && In(gqa::kPastKey).shape != In(gqa::kPastValue).shape)
      throw Unimplemented("the past keys and values differ in number");
    for (const size_t role : {gqa::kKey, gqa::kValue}) {
      if (Has(role) && In(role).shape[1] != queries_.value())
        throw Unimplemented("the keys are not one for each query");
    }
    for (const size_t scale : {gqa::kQueryNorm, gqa::kKeyNorm}) {
      if (Has(scale) && In(scale).shape != Ints{depth_})
        throw Unimplemented("a norm's scale is not one row");
    }
    if (Has(gqa::kQueryCounts) && In(gqa::kQueryCounts).size() != batch_.value())
      throw Unimplemented("query_seqlens has not one count for each entry");
    if (Has(gqa::kBias)) ExpectBroadcast(In(gqa::kBias), 4, {batch_, heads_, queries_});
    if (turns_ && Has(gqa::kPositions)) ExpectBroadcast(In(gqa::kPositions), 2, {batch_, queries_});
  }

  GeneratedKernel Generate() const {
    GeneratedKernel kernel = {.scratch_bytes = request_.outputs[0].size() * sizeof(float),
                              .appends = Appends()};
    kernel.launches.push_back(CarryOver());
    kernel.launches.back().carries_over = !kernel.appends.empty();
    KernelWriter writer("append_tokens", request_);
    kernel.launches.push_back(AppendTokens(writer));
    kernel.faults = writer.faults();
    AddAttention(kernel, request_, Attention());
    return kernel;
  }

 private:
  // Names of i64s: how many tokens an entry of the batch has, and how many of them are past ones.
  struct Lengths {
    std::string tokens;
    std::string past;
  };

  bool Has(size_t operand) const { return request_.Has(operand); }
  const TensorSpec& In(size_t operand) const { return request_.inputs[operand]; }
  Size PastRows() const { return Has(gqa::kPastKey) ? SizeOf(In(gqa::kPastKey), kRowAxis) : 0; }

  std::string Read(KernelWriter& writer, size_t operand, const Indices& at) const {
    return writer.Read(writer.Input(operand),
                       OffsetOf(In(operand), BroadcastTo(SizesOf(In(operand)), at)));
  }

  Index PresentOffset(KernelWriter& writer, size_t present, const Indices& at) const {
    return writer.OffsetInRoom(writer.Output(present), request_.outputs[present], kRowAxis, at);
  }

  // Normalised and turned.
  static Pointer Queries(KernelWriter& writer) {
    return writer.Scratch("queries", DType::kFloat32, 0);
  }
  Index QueryOffset(const HeadRow& query, const Index& column) const {
    return Flatten({query.batch, query.row, query.head, column},
                   {batch_, queries_, heads_, depth_});
  }

  // As the operands give them, in range or not.
  Lengths GivenLengths(KernelWriter& writer, const Index& batch) const {
    const std::string tokens = writer.Let(
        "i64", Format("(i64){} + 1", writer.Read(writer.Input(gqa::kLastTokens), batch)));
    const std::string past =
        Has(gqa::kQueryCounts)
            ? Format("{} - {}", tokens, writer.Read(writer.Input(gqa::kQueryCounts), batch))
            : Format("max({} - {}, (i64)0)", tokens, queries_.signed_text());
    return {tokens, writer.Let("i64", past)};
  }

  // Neither is beyond the presents.
  Lengths LengthsOf(KernelWriter& writer, const Index& batch) const {
    const auto clamped = [&](const std::string& length) {
      return writer.Let("i64",
                        Format("min(max({}, (i64)0), (i64){})", length, keys_.signed_text()));
    };
    const auto [tokens, past] = GivenLengths(writer, batch);
    return {clamped(tokens), clamped(past)};
  }

  void CheckLengths(KernelWriter& writer, const Index& batch) const {
    const auto [tokens, past] = GivenLengths(writer, batch);
    if (Has(gqa::kPastKey)) {
      writer.FaultIf(Format("{} > {}", past, PastRows().signed_text()),
                     OutOfRange("seqlens_k gives an entry of the batch more past tokens than the "
                                "{} that the past has",
                                PastRows().value()));
    }
    if (Has(gqa::kQueryCounts)) {
      writer.FaultIf(Format("{0} < 0 || {0} > {1}", past, tokens),
                     OutOfRange("query_seqlens is negative, or more than the entry's tokens"));
    }
    writer.FaultIf(Format("{0} < 0 || {0} > {1}", tokens, keys_.signed_text()),
                   OutOfRange("seqlens_k is outside the presents, which have room for {} tokens",
                              keys_.value()));
  }

  // A longer present ends in zeros. In a batch that is padded on the right, a short entry's new
  // rows replace some of the past's.
  std::vector<Append> Appends() const {
    if (!Has(gqa::kPastKey) || Has(gqa::kQueryCounts)) return {};
    const auto only_appends = [entries = static_cast<size_t>(batch_.value()), total = keys_.value(),
                               filled = (PastRows() + queries_).value()](const Buffers& buffers) {
      return total == filled &&
             std::ranges::all_of(std::span(buffers.In<int32_t>(gqa::kLastTokens), entries),
                                 [&](int32_t last) { return last == total - 1; });
    };
    return {{gqa::kPastKey, kPresentKey, kRowAxis, only_appends, gqa::kLastTokens},
            {gqa::kPastValue, kPresentValue, kRowAxis, only_appends, gqa::kLastTokens}};
  }

  // Fills the presents with the past's rows and then zeros.
  KernelSource CarryOver() const {
    KernelWriter writer("carry_cache", request_);
    const int64_t lanes = LanesFor(depth_);
    const Sizes shape = {batch_, kv_heads_, keys_, depth_ / lanes};
    const Grid grid = Grid::Covering(writer, shape.product());
    Bounds bounds(writer);
    const Indices run = Unflatten(bounds.Inside(grid.item(), shape.product()), shape);
    const auto carry = [&](size_t past, const Index& lane) {
      const Indices at = {run[0], run[1], run[kRowAxis], run[3] * lanes + lane};
      std::string value = "0.0f";
      if (PastRows().value() > 0) {
        const std::string kept = Format("{0} < {1} && (i64){0} < {2}", at[kRowAxis].text(),
                                        PastRows(), LengthsOf(writer, at[0]).past);
        value = writer.Guarded(writer.Let("bool", kept), [&] {
          const Pointer from = writer.Input(past);
          return writer.Read(from, writer.OffsetInRoom(from, In(past), kRowAxis, at));
        });
      }
      const size_t present = PresentOf(past);
      writer.Write(writer.Output(present), PresentOffset(writer, present, at), value);
    };
    bounds.If([&] {
      for (const size_t past : {gqa::kPastKey, gqa::kPastValue})
        writer.ForLanes(lanes, std::bind_front(carry, past));
    });
    return grid.Finish(writer);
  }

  // The row of the tables that turns a token.
  Index Position(KernelWriter& writer, const Index& batch, const Index& token) const {
    std::string position = Format("{} + {}", LengthsOf(writer, batch).past, token.text());
    if (Has(gqa::kPositions)) position = Read(writer, gqa::kPositions, {batch, token});
    if (Has(gqa::kPositions) && !Has(gqa::kQueryCounts)) {
      const Size total = Size::Varying("total", In(gqa::kTotalLength).contents.IntAt(0));
      position = Format("{} == {} ? (u64){} + {} : {}", total, queries_,
                        Read(writer, gqa::kPositions, {0, 0}), token.text(), position);
    }
    position = writer.Let("u64", position);
    const Size rows = Min(SizeOf(In(gqa::kCos), 0), SizeOf(In(gqa::kSin), 0));
    if (rows.value() == 0) throw Unimplemented("cos_cache is empty");
    writer.FaultIf(Format("{} >= {}", position, rows),
                   OutOfRange("a position is outside cos_cache, which has {} rows", rows.value()));
    return writer.LetIndex(Format("{0} < {1} ? {0} : 0", position, rows), rows);
  }

  // How many heads of a token come before those of `role`, if all lie side by side.
  int64_t HeadsBefore(size_t role) const {
    return role == gqa::kQuery ? 0 : heads_ + (role == gqa::kValue ? kv_heads_ : 0);
  }

  std::string Given(KernelWriter& writer, size_t role, const HeadRow& token,
                    const Index& column) const {
    const Index head = Has(role) ? token.head : token.head + HeadsBefore(role);
    return Read(writer, Has(role) ? role : gqa::kQuery,
                {token.batch, token.row, head * depth_ + column});
  }

  bool IsNormalized(size_t role) const { return role != gqa::kValue && Has(gqa::kQueryNorm); }

  // The kernel's variable `squares` is the sum of the head's.
  std::string Normalized(KernelWriter& writer, size_t role, const HeadRow& token,
                         const Index& column) const {
    std::string x = Given(writer, role, token, column);
    if (!IsNormalized(role)) return x;
    const char* own = role == gqa::kQuery ? "q_norm_epsilon" : "k_norm_epsilon";
    const float epsilon = node_.Float(node_.FindAttr(own) ? own : "qk_norm_epsilon");
    const std::string scale =
        Read(writer, role == gqa::kQuery ? gqa::kQueryNorm : gqa::kKeyNorm, {column});
    return writer.Let("float", Format("{} * rsqrt(squares / {}.0f + {}) * {}", x, depth_,
                                      Literal(epsilon), scale));
  }

  std::string Turned(KernelWriter& writer, size_t role, const HeadRow& token, const Index& position,
                     const Index& column) const {
    std::string x = Normalized(writer, role, token, column);
    const int64_t pairs = turns_ && role != gqa::kValue ? In(gqa::kCos).shape[1] : 0;
    if (pairs == 0) return x;
    Bounds bounds(writer);
    const Index turning = bounds.Inside(column, 2 * pairs);
    const bool interleaved = node_.Int("rotary_interleaved") == 1;
    const Index pair = interleaved ? turning / 2 : turning % pairs;
    const Index second = interleaved ? turning % 2 : turning / pairs;
    const Index partner =
        interleaved ? pair * 2 + (Index(1) - second) : pair + (Index(1) - second) * pairs;
    const std::string turned = bounds.Read([&] {
      const std::string other = Normalized(writer, role, token, partner);
      const std::string cos = Read(writer, gqa::kCos, {position, pair});
      const std::string sin = Read(writer, gqa::kSin, {position, pair});
      return Format("{0} * {1} + ({2} == 0 ? -{3} : {3}) * {4}", x, cos, second.text(), other, sin);
    });
    return writer.Let("float", Format("{} ? {} : {}", bounds.condition(), turned, x));
  }

  void Store(KernelWriter& writer, size_t role, const HeadRow& token, const Index& column,
             const std::string& value) const {
    if (role == gqa::kQuery)
      return writer.Write(Queries(writer), QueryOffset(token, column), value);
    const auto [tokens, past] = LengthsOf(writer, token.batch);
    const std::string row = writer.Let("i64", Format("{} + {}", past, token.row.text()));
    writer.Open("if ({} < {})", row, Has(gqa::kQueryCounts) ? tokens : keys_.signed_text());
    const size_t present = role == gqa::kKey ? kPresentKey : kPresentValue;
    const Indices at = {token.batch, token.head, writer.LetIndex(row, keys_), column};
    writer.Write(writer.Output(present), PresentOffset(writer, present, at), value);
    writer.Close();
  }

  // A warp for each head of each token's query, key and value.
  KernelSource AppendTokens(KernelWriter& writer) const {
    constexpr int64_t kWarp = 32;
    const Sizes shape = {batch_, queries_, heads_ + 2 * kv_heads_};
    const Grid grid = Grid::Covering(writer, shape.product() * kWarp);
    Bounds has_head(writer);
    const Indices at = Unflatten(has_head.Inside(grid.item() / kWarp, shape.product()), shape);
    using Visit = std::function<void(size_t role, const HeadRow& token, const Index& column)>;
    const auto for_each_element = [&](const Visit& visit) {
      for (const size_t role : {gqa::kQuery, gqa::kKey, gqa::kValue}) {
        Loop(writer, CeilDiv(depth_, kWarp), 2, [&](const Index& turn) {
          Bounds bounds(writer);
          const Index head =
              bounds.Inside(at[2] - HeadsBefore(role), role == gqa::kQuery ? heads_ : kv_heads_);
          const Index column = bounds.Inside(turn * kWarp + grid.thread % kWarp, depth_);
          bounds.If([&] { visit(role, {at[0], head, at[1]}, column); });
        });
      }
    };

    if (Has(gqa::kQueryNorm)) {
      writer.Line("float squares = 0.0f;");
      has_head.If([&] {
        for_each_element([&](size_t role, const HeadRow& token, const Index& column) {
          if (IsNormalized(role))
            writer.Line("squares += {0} * {0};", Given(writer, role, token, column));
        });
      });
      writer.Shared("float", "shared", grid.threads);
      writer.Line("squares = group_sum(squares, {}, shared);", kWarp);
    }
    has_head.If([&] {
      const Index position = turns_ ? Position(writer, at[0], at[1]) : 0;
      CheckLengths(writer, at[0]);
      for_each_element([&](size_t role, const HeadRow& token, const Index& column) {
        Store(writer, role, token, column, Turned(writer, role, token, position, column));
      });
    });
    return grid.Finish(writer);
  }

  TiledAttention::KeyRange Visible(KernelWriter& writer, const Index& batch,
                                   const Index& query) const {
    const std::string& type = writer.index_type();
    const auto [tokens, past] = LengthsOf(writer, batch);
    if (node_.Int("causal") == 0) return {"0", writer.Let(type, tokens)};
    const std::string end =
        writer.Let(type, Format("min({} + (i64){} + 1, {})", past, query.text(), tokens));
    const int64_t window = node_.Int("local_window_size");
    if (window < 0) return {"0", end};
    return {writer.Let(type, Format("{0} > {1} ? {0} - {1} : 0", end, window)), end};
  }

  // A bias may have fewer keys than the presents have.
  std::string Adjusted(KernelWriter& writer, const HeadRow& query, const Index& key,
                       std::string score) const {
    if (const float cap = node_.Float("softcap"); cap > 0)
      score = writer.Define("float", Format("tanh({0} / {1}) * {1}", score, Literal(cap)));
    if (!Has(gqa::kBias) || In(gqa::kBias).size() == 0) return score;
    Bounds bounds(writer);
    const Indices at = {query.batch, query.head, query.row,
                        bounds.Inside(key, SizeOf(In(gqa::kBias), 3))};
    const std::string bias = bounds.Read([&] { return Read(writer, gqa::kBias, at); });
    return writer.Define("float", Format("{} + {}", score, bias));
  }

  TiledAttention Attention() const {
    const int64_t group = heads_ / kv_heads_;
    const auto cache = [=, this](size_t present) -> TiledAttention::Operand {
      return {[=, this](KernelWriter& writer, const HeadRow& key, const Index& column) {
        const Indices at = {key.batch, key.head / group, key.row, column};
        return writer.Read(writer.Output(present), PresentOffset(writer, present, at));
      }};
    };
    const auto read_query = [this](KernelWriter& writer, const HeadRow& query,
                                   const Index& column) {
      return writer.Read(Queries(writer), QueryOffset(query, column));
    };
    const auto write = [this](KernelWriter& writer, const HeadRow& query, const Index& column,
                              const std::string& y) {
      writer.Write(writer.Output(), QueryOffset(query, column), y);
    };
    TiledAttention attention = {.batch = batch_,
                                .heads = heads_,
                                .queries = queries_,
                                .keys = keys_,
                                .depth = depth_,
                                .value_depth = depth_,
                                .group = group,
                                .scale = static_cast<float>(contrib::ScaleOf(node_, depth_)),
                                .q = {read_query},
                                .k = cache(kPresentKey),
                                .v = cache(kPresentValue),
                                .write = write,
                                .adjust = std::bind_front(&GroupQueryWriter::Adjusted, this),
                                .visible = std::bind_front(&GroupQueryWriter::Visible, this)};
    if (Has(gqa::kHeadSink) || node_.Int("smooth_softmax") == 1) {
      attention.sink = [this](KernelWriter& writer, const Index& head) {
        return Has(gqa::kHeadSink) ? Read(writer, gqa::kHeadSink, {head}) : "0.0f";
      };
    }
    return attention;
  }

  const KernelRequest& request_;
  const Node& node_;
  // The last is the presents' rows.
  Size batch_, queries_, keys_;
  int64_t heads_, kv_heads_, depth_;
  bool turns_;
};

Verdict SupportsGroupQueryAttention(const Node& node) {
  if (!Def(node).Find<ContribOp>()) return Verdict::No("a plugin defines it");
  if (node.outputs().size() != 3 || node.Int("qk_output") != 0)
    return Verdict::No("its results are not y and the two presents");
  if (node.String("k_quant_type") != "NONE" || node.String("v_quant_type") != "NONE")
    return Verdict::No("its cache is quantised");
  if (node.Int("sliding_window_cache") == 1) return Verdict::No("its cache evicts");
  return OnDeviceTypes(node);
}

}  // namespace

void AddGroupQueryAttentionKernel(GeneratorTable& table) {
  table[std::string(gqa::kOp)] = {
      .generate = [](const KernelRequest& request,
                     const Epilogue&) { return GroupQueryWriter(request).Generate(); },
      .supports = SupportsGroupQueryAttention,
      .convention = [](const Node&,
                       Layout) { return Convention{.known_inputs = {gqa::kTotalLength}}; },
      .takes_empty_operands = true};
}

}  // namespace tenon::gpu
