// A group takes some queries through the keys, a block at a time. For each query it keeps the
// largest score so far, m, and sums that are relative to it:
//
//   total = sum exp(score - m)        sums = sum exp(score - m) * value
//
// When m rises, both are scaled by exp(old m - m). The result is sums / total. The depths are also
// taken a block at a time, so heads of any size fit. The queries of heads that share their keys
// are the rows of one tile, so the keys are read once.
//
// A decoder's few queries would leave most of the device idle. Its keys are therefore split among
// groups, each of which leaves its m, total and sums, and a second launch merges those.
#include "backends/gpu/tiled/tiled_attention.h"

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/gpu/tiled/tiles.h"

namespace tenon::gpu {
namespace {

// The threads that share a query. Each has kLanes of a block's keys, and of its values' columns.
constexpr int64_t kThreadsAcross = 16, kBlockSide = kThreadsAcross * kLanes;
constexpr int64_t kThreadsDown = 8;
// Deeper values are shared out among groups, each of which computes the scores for itself.
constexpr int64_t kMostValueBlocks = 2;

// Elements and a scale that are no larger give scores below kHugeScore, which the lowest float
// swamps. Beyond them, and for a NaN, a mask does not decide the result.
constexpr float kLargestElement = 1e7F, kLargestScale = 1e2F, kHugeScore = 1e25F;

// How the work is cut among groups.
struct Tiling {
  Tiling(const TiledAttention& a, int64_t multiprocessors)
      : rows(a.queries * a.group),
        value_blocks(std::min(kMostValueBlocks, CeilDiv(a.value_depth.value(), kBlockSide))) {
    constexpr int64_t kMostDecoded = 8, kUsualRows = 512;
    constexpr int64_t kMostSplits = 64, kGroupsPerMultiprocessor = 4;
    const bool decodes = a.keys != a.queries && a.queries.value() <= kMostDecoded;
    const int64_t usual_rows = rows.Or(decodes ? a.group : kUsualRows);
    const int64_t usual_heads = a.batch.Or(1) * a.heads.Or(a.group) / a.group;
    const auto is_too_tall = [&] {
      return usual_rows <= tile_rows() / 2 ||
             (!decodes && usual_heads * CeilDiv(usual_rows, tile_rows()) < multiprocessors);
    };
    while (thread_rows > 1 && is_too_tall()) thread_rows /= 2;
    tiles = {a.batch, a.heads / a.group, CeilDiv(rows, tile_rows()),
             CeilDiv(a.value_depth, value_blocks * kBlockSide)};
    if (!decodes || a.wanted || a.keys.IsAtMost(2 * kBlockSide)) return;

    const Size groups = tiles.product();
    most_splits =
        std::min(kMostSplits, CeilDiv(kGroupsPerMultiprocessor * multiprocessors, groups.value()));
    const int64_t count = std::min(most_splits, CeilDiv(a.keys.value(), kBlockSide));
    splits = groups.fixed() && a.keys.fixed() ? Size(count) : Size::Varying("splits", count);
  }

  int64_t tile_rows() const { return thread_rows * kThreadsDown; }
  bool is_split() const { return splits != 1; }

  // Of one head of keys: its queries, each for all the heads that share it.
  Size rows;
  int64_t thread_rows = kLanes;
  // How many blocks of the values' columns a group has.
  int64_t value_blocks;
  // Batch entries, by heads of keys, by rows, by the values' columns.
  Sizes tiles;
  Size splits = 1;
  // At any number of keys.
  int64_t most_splits = 1;
};

// What the splits leave in the scratch space, for each query and split.
class SplitSums {
 public:
  SplitSums(const TiledAttention& a, const Tiling& tiling, size_t first_byte)
      : shape_({a.batch, a.heads, a.queries, tiling.splits}),
        value_depth_(a.value_depth),
        count_((a.batch * a.heads * a.queries).value() * tiling.most_splits),
        first_byte_(llvm::alignTo(first_byte, kLanes * sizeof(float))) {}

  Pointer sums(KernelWriter& writer) const { return Part(writer, "split_sums", 0); }
  Pointer largest(KernelWriter& writer) const {
    return Part(writer, "split_largest", value_depth_.value());
  }
  Pointer total(KernelWriter& writer) const {
    return Part(writer, "split_total", value_depth_.value() + 1);
  }
  size_t end_byte() const { return ByteAfter(value_depth_.value() + 2); }

  Index Offset(const HeadRow& query, const Index& split) const {
    return Flatten({query.batch, query.head, query.row, split}, shape_);
  }
  Index Offset(const HeadRow& query, const Index& split, const Index& column) const {
    return Offset(query, split) * value_depth_ + column;
  }

 private:
  size_t ByteAfter(int64_t floats) const { return first_byte_ + floats * count_ * sizeof(float); }
  Pointer Part(KernelWriter& writer, const char* name, int64_t floats_before) const {
    return writer.Scratch(name, DType::kFloat32, ByteAfter(floats_before));
  }

  Sizes shape_;
  Size value_depth_;
  int64_t count_;
  size_t first_byte_;
};

// Disposes of `sum` over the kernel's variable `whole`.
void WriteQuotient(KernelWriter& writer, const TiledAttention& a, const HeadRow& query,
                   const Index& column, const std::string& sum) {
  const std::string y =
      a.nans_to_zero ? Format("whole {} 0.0f ? {} / whole : 0.0f", a.keeps_nans ? "!=" : ">", sum)
                     : Format("{} / whole", sum);
  a.write(writer, query, column, writer.Define("float", y));
}

// Shared memory has three parts: queries and then weights; keys and then values; and a float for
// each thread and query. A barrier lies between every write to a part and the reads on either side.
//
// Blocks that no query of the tile sees are never visited. Those that a mask hides are still read,
// since a NaN among them must reach the result, but are multiplied only if they can change it.
class AttentionWriter {
 public:
  AttentionWriter(const KernelRequest& request, const TiledAttention& attention,
                  const Tiling& tiling, const SplitSums& split_sums)
      : a_(attention),
        tiling_(tiling),
        split_sums_(split_sums),
        writer_("attention", request),
        rows_(tiling.thread_rows),
        skips_masked_(a_.has_mask && !tiling.is_split() && std::abs(a_.scale) <= kLargestScale &&
                      !a_.keys.IsAtMost(kBlockSide)),
        grid_(writer_, tiling.tiles.product() * tiling.splits, kThreadsDown * kThreadsAcross),
        weights_{0, tiling.tile_rows(), kBlockSide},
        values_{weights_.end(), kBlockSide, kBlockSide},
        partials_{values_.end(), kThreadsAcross, weights_.outer} {
    Sizes shape = tiling.tiles;
    shape.push_back(tiling.splits);
    Indices at = Unflatten(grid_.group, shape);
    for (size_t axis = 0; axis < at.size(); ++axis)
      at[axis] = writer_.LetIndex(at[axis].text(), shape[axis]);
    batch_ = at[0];
    first_head_ = at[1] * a_.group;
    // Causal queries take longer the later they are, so those start first.
    tile_row_ = writer_.LetIndex((Index(shape[2] - 1) - at[2]).text(), shape[2]) * weights_.outer;
    first_column_ = at[3] * (tiling.value_blocks * kBlockSide);
    split_ = at[4];
    first_row_ = grid_.thread / kThreadsAcross * rows_;
    across_ = grid_.thread % kThreadsAcross;
  }

  KernelSource Write() {
    writer_.Shared("float", kSharedArray, partials_.end() + 1);
    if (a_.wanted) ReturnUnlessWanted();
    if (skips_masked_) {
      writer_.Line("bool wild = false;");
      writer_.Line("if ({} == 0) {} = 0.0f;", grid_.thread.text(), Ballot());
    }
    writer_.Line("float largest[{0}], total[{0}];", rows_);
    ForEachRow([&](const Index& row) { Start(row); });
    for (int64_t block = 0; block < tiling_.value_blocks; ++block)
      sums_.emplace_back(writer_, rows_, 1);
    ForEachKeyBlock([&](const Index& block) { TakeKeys(block); });
    ForEachRow([&](const Index& row) { SetPartial(row, Format("total[{}]", row.text())); });
    writer_.Line("BARRIER();");
    ForEachRow([&](const Index& row) { Finish(row); });
    return grid_.Finish(writer_);
  }

 private:
  void ForEachRow(const std::function<void(const Index&)>& body) {
    Loop(writer_, rows_, kWholly, body);
  }

  HeadRow QueryOf(const Index& row) const {
    return {batch_, first_head_ + row % a_.group, row / a_.group};
  }

  // Of one of the thread's rows.
  HeadRow Query(Bounds& bounds, const Index& row) const {
    return QueryOf(bounds.Inside(tile_row_ + first_row_ + row, tiling_.rows));
  }

  void ReturnUnlessWanted() {
    writer_.Line("bool wanted = false;");
    Loop(writer_, weights_.outer, kThreadsDown, [&](const Index& row) {
      Bounds bounds(writer_);
      const HeadRow query = QueryOf(bounds.Inside(tile_row_ + row, tiling_.rows));
      bounds.If([&] { writer_.Line("wanted |= {};", a_.wanted(writer_, query)); });
    });
    writer_.Line("if (!wanted) return;");
  }

  void Start(const Index& row) {
    writer_.Line("largest[{0}] = -INFINITY, total[{0}] = 0.0f;", row.text());
    if (!a_.sink) return;
    writer_.Open("if ({} == 0)", split_.text());
    const std::string sink = a_.sink(writer_, QueryOf(tile_row_ + first_row_ + row).head);
    writer_.Line("largest[{0}] = {1}, total[{0}] = {2} == 0 ? 1.0f : 0.0f;", row.text(), sink,
                 across_.text());
    writer_.Close();
  }

  // Those of the group's split that any of its queries sees.
  void ForEachKeyBlock(const std::function<void(const Index&)>& body) {
    const Size blocks = CeilDiv(a_.keys, kBlockSide);
    if (!a_.visible && !tiling_.is_split()) return Loop(writer_, blocks, 1, body);
    const std::string& type = writer_.index_type();
    std::string first = "0", end = blocks.text();
    if (a_.visible) {
      const Index last_row =
          writer_.LetIndex(Format("min(({0}){1}, ({0}){2})", type,
                                  (tile_row_ + (weights_.outer - 1)).text(), tiling_.rows - 1),
                           tiling_.rows);
      const std::string from = a_.visible(writer_, batch_, tile_row_ / a_.group).first;
      const std::string to = a_.visible(writer_, batch_, last_row / a_.group).end;
      first = writer_.Let(type, Format("{} / {}", from, kBlockSide));
      end = writer_.Let(type, Format("({} + {}) / {}", to, kBlockSide - 1, kBlockSide));
    }
    if (tiling_.is_split()) {
      const std::string share =
          writer_.Let(type, Format("({0} - {1} + {2} - 1) / {2}", end, first, tiling_.splits));
      first = writer_.Let(type, Format("{} + {} * {}", first, split_.text(), share));
      end = writer_.Let(type, Format("min({} + {}, ({}){})", first, share, type, end));
    }
    writer_.Open("_Pragma(\"unroll 1\") for ({} block = {}; block < {}; ++block)", type, first,
                 end);
    body(Index::Variable("block", blocks));
    writer_.Close();
  }

  // Queries and keys are summed along their columns, and values along their rows.
  Factor FactorOf(const TiledAttention::Operand& operand) {
    const bool is_query = &operand == &a_.q, sums_rows = &operand == &a_.v;
    const Size rows = is_query ? tiling_.rows : a_.keys;
    const Size columns = sums_rows ? a_.value_depth : a_.depth;
    const auto read = [this, &operand, is_query, sums_rows](const Index&, const Index& outer,
                                                            const Index& depth) {
      const Index& row = sums_rows ? depth : outer;
      std::string x =
          operand.read(writer_, is_query ? QueryOf(row) : HeadRow{batch_, first_head_, row},
                       sums_rows ? outer : depth);
      if (skips_masked_) writer_.Line("wild |= !(fabs({}) <= {});", x, Literal(kLargestElement));
      return x;
    };
    return {read, sums_rows ? columns : rows, sums_rows ? rows : columns,
            operand.along_columns != sums_rows, LanesFor(operand.along_columns ? columns : rows)};
  }

  // Where a thread asks for a product, by storing its number.
  std::string Ballot() const { return SharedAt(partials_.end()); }

  // Ends the publishing of two blocks, and multiplies them. With a mask, the group does so only if
  // that `matters` to one of its threads, or one has read a `wild` element. The products have
  // different numbers, none of them 0, so the ballot is never cleared.
  void Multiply(const Sums& sums, const Block& left, const Block& right, const Index& number) {
    if (skips_masked_) writer_.Line("if (matters || wild) {} = {};", Ballot(), number.text());
    writer_.Line("BARRIER();");
    if (skips_masked_) {
      writer_.Open("if ({} == (float){})", Ballot(), number.text());
    } else {
      writer_.Open("if ({} < {})", (tile_row_ + first_row_).text(), tiling_.rows);
    }
    Loop(writer_, left.depth, 8, [&](const Index& depth) {
      sums.AddProduct(
          left, [&](const Index& row) { return first_row_ + row; }, right,
          [&](const Index&) { return across_ * kLanes; }, depth);
    });
    writer_.Close();
  }

  void TakeKeys(const Index& key_block) {
    const Index first_key = key_block * kBlockSide;
    const Sums scores(writer_, rows_, 1);
    if (skips_masked_) JudgeScores(first_key);
    const int64_t depth = std::clamp(PowerOfTwoFor(a_.depth.Or(kBlockSide)), kLanes, kBlockSide);
    const Block queries = {weights_.first, weights_.outer, depth};
    const Block keys = {values_.first, kBlockSide, depth};
    Loop(writer_, CeilDiv(a_.depth, depth), 1, [&](const Index& step) {
      const Stage q(writer_, grid_, FactorOf(a_.q), queries);
      const Stage k(writer_, grid_, FactorOf(a_.k), keys);
      q.Fetch(0, tile_row_, step * depth);
      k.Fetch(0, first_key, step * depth);
      writer_.Line("BARRIER();");
      q.Publish();
      k.Publish();
      Multiply(scores, queries, keys, key_block * 2 + 1);
    });

    writer_.Line("float scores[{}][{}];", rows_, kLanes);
    ForEachRow([&](const Index& row) { KeepScores(scores.At(row), row, first_key); });
    if (skips_masked_) writer_.Line("matters = false;");
    const Stage v(writer_, grid_, FactorOf(a_.v), values_);
    for (int64_t block = 0; block < tiling_.value_blocks; ++block) {
      v.Fetch(0, first_column_ + block * kBlockSide, first_key);
      writer_.Line("BARRIER();");
      if (block == 0) ForEachRow([&](const Index& row) { Weigh(row); });
      v.Publish();
      Multiply(sums_[block], weights_, values_, key_block * 2 + 2);
    }
  }

  // What becomes of `scaled` as the score of one of the thread's rows and keys.
  std::string Score(const Index& row, const Index& first_key, const Index& lane,
                    const std::string& scaled) {
    Bounds bounds(writer_);
    const HeadRow query = Query(bounds, row);
    const Index key = bounds.Inside(first_key + across_ * kLanes, lane, a_.keys);
    std::string seen = bounds.condition(), score = writer_.Define("float", scaled);
    bounds.Read([&] {
      if (a_.adjust) score = a_.adjust(writer_, query, key, score);
      return score;
    });
    if (a_.visible) {
      const auto [first, end] = a_.visible(writer_, batch_, query.row);
      seen += Format(" && {0} >= {1} && {0} < {2}", key.text(), first, end);
    }
    return writer_.Define("float", Format("{} ? {} : -INFINITY", seen, score));
  }

  // A product does not matter if the largest and the smallest that there can be give one score.
  void JudgeScores(const Index& first_key) {
    writer_.Line("bool matters = false;");
    ForEachRow([&](const Index& row) {
      writer_.ForLanes(kLanes, [&](const Index& lane) {
        const std::string low = Score(row, first_key, lane, Literal(-kHugeScore));
        const std::string high = Score(row, first_key, lane, Literal(kHugeScore));
        writer_.Line("matters |= {} != {};", low, high);
      });
    });
  }

  // Leaves a row's scores in `scores`, and the largest of them for the other threads.
  void KeepScores(const std::string& products, const Index& row, const Index& first_key) {
    writer_.ForLanes(kLanes, [&](const Index& lane) {
      const std::string score =
          Score(row, first_key, lane,
                Format("lane4({}, {}) * {}", products, lane.text(), Literal(a_.scale)));
      writer_.Line("scores[{}][{}] = {};", row.text(), lane.text(), score);
    });
    SetPartial(row, Format("fmax(fmax({0}[0], {0}[1]), fmax({0}[2], {0}[3]))",
                           Format("scores[{}]", row.text())));
  }

  // A NaN or +inf among the scores makes the total NaN; if all are -inf, it stays 0.
  void Weigh(const Index& row) {
    const std::string at = row.text();
    writer_.Line("float peak = -INFINITY;");
    ForEachPartial(row, [&](const std::string& x) { writer_.Line("peak = fmax(peak, {});", x); });
    writer_.Line("const float now = fmax(largest[{}], peak);", at);
    writer_.Line("const float base = now == -INFINITY ? 0.0f : now;");
    if (skips_masked_) writer_.Line("matters |= exp(peak - base) > 0.0f;");
    writer_.Line("const float shrink = exp(largest[{}] - base);", at);
    writer_.Line("largest[{0}] = now, total[{0}] *= shrink;", at);
    for (const Sums& sums : sums_) writer_.Line("{} *= shrink;", sums.At(row));
    writer_.ForLanes(kLanes, [&](const Index& lane) {
      writer_.Line("const float weight = exp(scores[{}][{}] - base);", at, lane.text());
      writer_.Line("total[{}] += weight;", at);
      writer_.Line("{} = weight;",
                   SharedAt(weights_.Offset(first_row_ + row, across_ * kLanes + lane)));
    });
  }

  void SetPartial(const Index& row, const std::string& value) {
    writer_.Line("{} = {};", SharedAt(partials_.Offset(across_, first_row_ + row)), value);
  }

  void ForEachPartial(const Index& row, const std::function<void(const std::string&)>& body) {
    Loop(writer_, kThreadsAcross, kWholly,
         [&](const Index& thread) { body(SharedAt(partials_.Offset(thread, first_row_ + row))); });
  }

  void Finish(const Index& row) {
    writer_.Line("float whole = 0.0f;");
    ForEachPartial(row, [&](const std::string& x) { writer_.Line("whole += {};", x); });
    Bounds has_query(writer_);
    const HeadRow query = Query(has_query, row);
    has_query.If([&] {
      if (tiling_.is_split()) {
        writer_.Open("if ({} == 0)", (first_column_ + across_).text());
        const Index offset = split_sums_.Offset(query, split_);
        writer_.Write(split_sums_.largest(writer_), offset, Format("largest[{}]", row.text()));
        writer_.Write(split_sums_.total(writer_), offset, "whole");
        writer_.Close();
      }
      for (int64_t block = 0; block < tiling_.value_blocks; ++block) {
        WriteSums(query, first_column_ + block * kBlockSide + across_ * kLanes,
                  sums_[block].At(row));
      }
    });
  }

  void WriteSums(const HeadRow& query, const Index& first_column, const std::string& sums) {
    const int64_t lanes = LanesFor(a_.value_depth);
    Loop(writer_, kLanes / lanes, 1, [&](const Index& run) {
      Bounds bounds(writer_);
      const Index column = bounds.Inside(first_column + run, 0, a_.value_depth);
      bounds.If([&] {
        writer_.ForLanes(lanes, [&](const Index& lane) {
          const std::string sum = Format("lane4({}, {})", sums, (run + lane).text());
          if (!tiling_.is_split()) return WriteQuotient(writer_, a_, query, column + lane, sum);
          writer_.Write(split_sums_.sums(writer_), split_sums_.Offset(query, split_, column + lane),
                        sum);
        });
      });
    });
  }

  const TiledAttention& a_;
  const Tiling& tiling_;
  const SplitSums& split_sums_;
  KernelWriter writer_;
  // Of a thread.
  int64_t rows_;
  bool skips_masked_;
  Grid grid_;
  Block weights_, values_, partials_;
  // Where the group is in the problem, and the thread in the group.
  Index batch_, first_head_, tile_row_, first_column_, split_;
  Index first_row_, across_;
  std::vector<Sums> sums_;
};

// A thread for each element of the result.
KernelSource Merge(const KernelRequest& request, const TiledAttention& a, const Size& splits,
                   const SplitSums& parts) {
  constexpr int64_t kInFlight = 8;
  KernelWriter writer("attention_merge", request);
  const Sizes shape = {a.batch, a.heads, a.queries, a.value_depth};
  const Grid grid = Grid::Covering(writer, shape.product());
  Bounds bounds(writer);
  const Indices at = Unflatten(bounds.Inside(grid.item(), shape.product()), shape);
  const HeadRow query = {at[0], at[1], at[2]};
  const auto read = [&](const Pointer& part, const Index& split) {
    return writer.Read(part, parts.Offset(query, split));
  };
  bounds.If([&] {
    writer.Line("float base = -INFINITY, whole = 0.0f, sum = 0.0f;");
    Loop(writer, splits, kInFlight, [&](const Index& split) {
      writer.Line("base = fmax(base, {});", read(parts.largest(writer), split));
    });
    writer.Line("if (base == -INFINITY) base = 0.0f;");
    Loop(writer, splits, kInFlight, [&](const Index& split) {
      writer.Line("const float weight = exp({} - base);", read(parts.largest(writer), split));
      writer.Line("whole += weight * {};", read(parts.total(writer), split));
      writer.Line("sum += weight * {};",
                  writer.Read(parts.sums(writer), parts.Offset(query, split, at[3])));
    });
    WriteQuotient(writer, a, query, at[3], "sum");
  });
  return grid.Finish(writer);
}

}  // namespace

void AddAttention(GeneratedKernel& kernel, const KernelRequest& request,
                  const TiledAttention& attention) {
  const Tiling tiling(attention, Multiprocessors(request));
  const SplitSums split_sums(attention, tiling, kernel.scratch_bytes);
  kernel.launches.push_back(AttentionWriter(request, attention, tiling, split_sums).Write());
  if (!tiling.is_split()) return;
  kernel.launches.push_back(Merge(request, attention, tiling.splits, split_sums));
  kernel.scratch_bytes = split_sums.end_byte();
}

}  // namespace tenon::gpu
