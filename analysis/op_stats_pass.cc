#include <map>

#include "analysis/analysis_passes.h"
#include "analysis/table.h"
#include "facts/cost.h"
#include "ir/walk.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr size_t kMaxColumnWidth = 30;

// A sum of which some terms may be unknown.
class Total {
 public:
  void Add(const Dim& term) {
    const Dim sum = known_ + term;
    partial_ |= !sum.IsKnown();
    if (sum.IsKnown()) known_ = sum;
  }

  bool partial() const { return partial_; }
  std::string Text() const {
    if (!partial_) return ToString(known_);
    return known_ == 0 ? "?" : ToString(known_) + " + ?";
  }

 private:
  Dim known_ = 0;
  bool partial_ = false;
};

struct Stats {
  size_t nodes = 0;
  Total flops;
  Total bytes;

  std::vector<std::string> Row(const std::string& name) const {
    return {name, Format("{}", nodes), flops.Text(), bytes.Text()};
  }
};

// Long expressions do not fit side by side, so FLOPs and bytes then get a table each.
std::string Tabulate(const Rows& rows) {
  Rows flops;
  Rows bytes;
  bool narrow = true;
  for (const std::vector<std::string>& row : rows) {
    flops.push_back({row[0], row[1], row[2]});
    bytes.push_back({row[0], row[1], row[3]});
    narrow = narrow && row[2].size() <= kMaxColumnWidth && row[3].size() <= kMaxColumnWidth;
  }
  return narrow ? Table(rows, "lrrr") : Table(flops, "lrl") + "\n" + Table(bytes, "lrl");
}

void PrintStats(Job& job) {
  const Model& model = job.RequireModel();
  std::map<std::string, Stats> by_op;
  Stats all;
  const std::vector<Node*> nodes = AllNodes(model.graph());
  for (const Node* node : nodes) {
    const Dim flops = Flops(*node);
    const Dim bytes = BytesMoved(*node);
    for (Stats* stats : {&by_op[node->op().id], &all}) {
      ++stats->nodes;
      stats->flops.Add(flops);
      stats->bytes.Add(bytes);
    }
  }
  Rows rows = {{"operator", "nodes", "FLOPs", "bytes moved"}};
  for (const auto& [op, stats] : by_op) rows.push_back(stats.Row(op));
  rows.push_back(all.Row("total"));

  size_t weight_bytes = 0;
  for (const Value* constant : model.Constants()) weight_bytes += constant->constant()->byte_size();
  std::string text = Tabulate(rows) + Format("weights: {}\n", FormatBytes(weight_bytes));
  if (all.flops.partial() || all.bytes.partial())
    text += "A ? is an unknown operator or size; --shape or --dim may settle it.\n";
  if (nodes.size() > model.graph().node_count())
    text += "Nodes in branches and loops are counted once each.\n";
  job.print(text + "\n");
}

}  // namespace

AnalysisPass OpStatsPass() {
  return {"op_stats_pass", "Prints each operator's count, FLOPs and bytes moved.", PrintStats};
}

}  // namespace tenon
