// tenon.MultiHeadAttention. A group takes some queries of one head through the keys, a block at a
// time. For each query it keeps the largest score so far, m, and sums that are relative to it:
//
//   total = sum exp(score - m)        sums = sum exp(score - m) * value
//
// When m rises, both are scaled by exp(old m - m). The result is sums / total. The depths are also
// taken a block at a time, so heads of any size fit.

#include "backends/gpu/problems/attention.h"

#include <algorithm>
#include <map>
#include <vector>

#include "backends/gpu/tiled/tiled_kernels.h"
#include "backends/gpu/tiled/tiles.h"

namespace tenon::gpu {
namespace {

// The threads that share a query. Each has kLanes of a block's keys, and of its values' columns.
constexpr int64_t kThreadsAcross = 16, kBlockSide = kThreadsAcross * kLanes;
constexpr int64_t kThreadsDown = 8;
// Deeper values are shared out among groups, each of which computes the scores for itself.
constexpr int64_t kMostValueBlocks = 2;

int64_t QueriesPerThread(const AttentionProblem& problem) {
  int64_t rows = kLanes;
  const auto groups = [&] {
    return problem.batch * problem.heads * CeilDiv(problem.queries, rows * kThreadsDown);
  };
  while (rows > 1 && (groups() < kMultiprocessors || problem.queries <= rows * kThreadsDown / 2)) {
    rows /= 2;
  }
  return rows;
}

// Shared memory has three parts: queries and then weights; keys and then values; and a float for
// each thread and query. A barrier lies between every write to a part and the reads on either side.
class AttentionWriter {
 public:
  AttentionWriter(const KernelRequest& request, const Epilogue& epilogue)
      : problem_(ReadAttention(request)),
        y_(request.outputs[0]),
        epilogue_(epilogue),
        writer_("attention", request),
        rows_(QueriesPerThread(problem_)),
        value_blocks_(std::min(kMostValueBlocks, CeilDiv(problem_.value_depth, kBlockSide))),
        tiles_({problem_.batch * problem_.heads, CeilDiv(problem_.queries, rows_ * kThreadsDown),
                CeilDiv(problem_.value_depth, value_blocks_ * kBlockSide)}),
        grid_(writer_, ElementCount(tiles_), kThreadsDown * kThreadsAcross),
        weights_{0, rows_ * kThreadsDown, kBlockSide},
        values_{weights_.end(), kBlockSide, kBlockSide},
        partials_{values_.end(), kThreadsAcross, weights_.outer} {
    const Indices group = Unflatten(grid_.group, tiles_);
    head_ = group[0];
    first_query_ = group[1] * weights_.outer;
    first_column_ = group[2] * (value_blocks_ * kBlockSide);
    first_row_ = grid_.thread / kThreadsAcross * rows_;
    across_ = grid_.thread % kThreadsAcross;
  }

  KernelSource Write() {
    writer_.Shared("float", kSharedArray, partials_.end());
    writer_.Line("float largest[{0}], total[{0}];", rows_);
    ForEachRow([&](const Index& row) {
      writer_.Line("largest[{0}] = -INFINITY, total[{0}] = 0.0f;", row.text());
    });
    for (int64_t block = 0; block < value_blocks_; ++block) sums_.emplace_back(writer_, rows_, 1);
    Loop(writer_, CeilDiv(problem_.keys, kBlockSide), 1,
         [&](const Index& block) { TakeKeys(block * kBlockSide); });
    ForEachRow([&](const Index& row) { SetPartial(row, Format("total[{}]", row.text())); });
    writer_.Line("BARRIER();");
    ForEachRow([&](const Index& row) { Finish(row); });
    return grid_.Finish(writer_);
  }

 private:
  void ForEachRow(const std::function<void(const Index&)>& body) {
    Loop(writer_, rows_, kWholly, body);
  }

  Index OffsetIn(const HeadTensor& tensor, const Index& row, const Index& column) const {
    return head_ / problem_.heads * tensor.strides[0] +
           head_ % problem_.heads / tensor.repeats * tensor.strides[1] + row * tensor.strides[2] +
           column * tensor.strides[3] + tensor.first;
  }

  std::string Read(const HeadTensor& tensor, const Index& row, const Index& column) {
    return writer_.Read(writer_.Input(tensor.index), OffsetIn(tensor, row, column));
  }

  // Queries and keys are summed along their columns, and values along their rows.
  Factor FactorOf(const HeadTensor& tensor, int64_t rows, bool sums_rows) {
    const int64_t columns = tensor.sizes[3];
    const bool along_columns = tensor.strides[3] == 1;
    const auto read = [this, &tensor, sums_rows](const Index&, const Index& outer,
                                                 const Index& depth) {
      return sums_rows ? Read(tensor, depth, outer) : Read(tensor, outer, depth);
    };
    return {read, sums_rows ? columns : rows, sums_rows ? rows : columns,
            along_columns != sums_rows, LanesFor(along_columns ? columns : rows)};
  }

  void Multiply(const Sums& sums, const Block& left, const Block& right) {
    Loop(writer_, left.depth, 8, [&](const Index& depth) {
      sums.AddProduct(
          left, [&](const Index& row) { return first_row_ + row; }, right,
          [&](const Index&) { return across_ * kLanes; }, depth);
    });
  }

  void TakeKeys(const Index& first_key) {
    const Sums scores(writer_, rows_, 1);
    const int64_t depth = std::clamp(PowerOfTwoFor(problem_.depth), kLanes, kBlockSide);
    const Block queries = {weights_.first, weights_.outer, depth};
    const Block keys = {values_.first, kBlockSide, depth};
    Loop(writer_, CeilDiv(problem_.depth, depth), 1, [&](const Index& step) {
      const Stage q(writer_, grid_, FactorOf(problem_.q, problem_.queries, false), queries);
      const Stage k(writer_, grid_, FactorOf(problem_.k, problem_.keys, false), keys);
      q.Fetch(head_, first_query_, step * depth);
      k.Fetch(head_, first_key, step * depth);
      writer_.Line("BARRIER();");
      q.Publish();
      k.Publish();
      writer_.Line("BARRIER();");
      Multiply(scores, queries, keys);
    });

    writer_.Line("float scores[{}][{}];", rows_, kLanes);
    ForEachRow([&](const Index& row) { ApplySteps(scores.At(row), row, first_key); });
    const Stage v(writer_, grid_, FactorOf(problem_.v, problem_.keys, true), values_);
    for (int64_t block = 0; block < value_blocks_; ++block) {
      v.Fetch(head_, first_column_ + block * kBlockSide, first_key);
      writer_.Line("BARRIER();");
      if (block == 0) ForEachRow([&](const Index& row) { Weigh(row); });
      v.Publish();
      writer_.Line("BARRIER();");
      Multiply(sums_[block], weights_, values_);
    }
  }

  std::string Step(const AttentionProblem::Step& step, const std::string& score, const Index& query,
                   const Index& key) {
    // In {0} = the score, and the step's operands.
    static const std::map<std::string_view, std::string_view> kFormulas = {
        {"Add", "{0} + {1}"},  {"Sub", "{0} - {1}"},         {"Mul", "{0} * {1}"},
        {"Div", "{0} / {1}"},  {"Max", "max_nan({0}, {1})"}, {"Min", "min_nan({0}, {1})"},
        {"Tanh", "tanh({0})"}, {"Keep", "{1} ? {0} : {2}"},  {"Drop", "{1} ? {2} : {0}"}};
    std::array<std::string, 2> operands;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      operands[i] = Read(step.operands[i], query, key);
    }
    std::string result = writer_.Define(
        "float", Format(fmt::runtime(kFormulas.at(step.op)), score, operands[0], operands[1]));
    if (problem_.dtype != DType::kFloat16) return result;
    // The lowest float16 is a mask that swamps the score. It must do so in float32 too, so that a
    // row that is wholly masked has equal weights.
    return writer_.Define("float", Format("{0} < -32768.0f ? round_f16({0}) : {0}", result));
  }

  // Leaves a row's scores in `scores`, and the largest of them for the other threads.
  void ApplySteps(const std::string& products, const Index& row, const Index& first_key) {
    writer_.ForLanes(kLanes, [&](const Index& lane) {
      Bounds bounds(writer_);
      const Index query = bounds.Inside(first_query_ + first_row_ + row, problem_.queries);
      const Index key = bounds.Inside(first_key + across_ * kLanes, lane, problem_.keys);
      std::string score = writer_.Define(
          "float", Format("lane4({}, {}) * {}", products, lane.text(), Literal(problem_.scale)));
      for (const AttentionProblem::Step& step : problem_.steps) {
        score = bounds.Read([&] { return Step(step, score, query, key); });
      }
      writer_.Line("scores[{}][{}] = {} ? {} : -INFINITY;", row.text(), lane.text(),
                   bounds.condition(), score);
    });
    SetPartial(row, Format("fmax(fmax({0}[0], {0}[1]), fmax({0}[2], {0}[3]))",
                           Format("scores[{}]", row.text())));
  }

  // A NaN or +inf among the scores makes the total NaN; if all are -inf, it stays 0.
  void Weigh(const Index& row) {
    const std::string at = row.text();
    writer_.Line("float now = largest[{}];", at);
    ForEachPartial(row, [&](const std::string& x) { writer_.Line("now = fmax(now, {});", x); });
    writer_.Line("const float base = now == -INFINITY ? 0.0f : now;");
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
    const int64_t lanes = LanesFor(problem_.value_depth);
    for (int64_t block = 0; block < value_blocks_; ++block) {
      Loop(writer_, kLanes / lanes, 1, [&](const Index& run) {
        Bounds bounds(writer_);
        const Index query = bounds.Inside(first_query_ + first_row_ + row, problem_.queries);
        const Index column = bounds.Inside(
            first_column_ + block * kBlockSide + across_ * kLanes + run, 0, problem_.value_depth);
        bounds.If([&] {
          writer_.ForLanes(lanes, [&](const Index& lane) {
            std::string y =
                Format("lane4({}, {}) / whole", sums_[block].At(row), (run + lane).text());
            if (problem_.nans_to_zero) y = Format("whole > 0.0f ? {} : 0.0f", y);
            epilogue_(writer_, CoordinatesOf(y_, OffsetIn(problem_.y, query, column + lane)),
                      writer_.Define("float", y));
          });
        });
      });
    }
  }

  AttentionProblem problem_;
  const TensorSpec& y_;
  const Epilogue& epilogue_;
  KernelWriter writer_;
  // How many queries a thread has, and how many blocks of the values' columns a group has.
  int64_t rows_;
  int64_t value_blocks_;
  // The groups: heads of all batch entries, by queries, by the values' columns.
  Ints tiles_;
  Grid grid_;
  Block weights_, values_, partials_;
  // Where the group is in the problem, and the thread in the group.
  Index head_, first_query_, first_column_;
  Index first_row_, across_;
  std::vector<Sums> sums_;
};

GeneratedKernel GenerateAttention(const KernelRequest& request, const Epilogue& epilogue) {
  return {{AttentionWriter(request, epilogue).Write()}};
}

Verdict SupportsAttention(const Node& node) {
  if (!IsFloat(node.output()->dtype())) return Verdict::No("it is not on floats");
  return OnDeviceTypes(node);
}

}  // namespace

void AddAttentionKernel(GeneratorTable& table) {
  table[std::string(kMultiHeadAttention)] = {
      .generate = GenerateAttention, .supports = SupportsAttention, .takes_epilogue = true};
}

}  // namespace tenon::gpu
