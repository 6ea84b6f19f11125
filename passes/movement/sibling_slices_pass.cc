// Slices that between them take each position of an axis once are one Split. So are Gathers of
// single positions, but each then needs a Squeeze, which is free only before another reshape.
#include <algorithm>
#include <tuple>

#include "passes/movement/axis_operators.h"
#include "passes/movement/passes.h"
#include "passes/movement/rearrangement.h"
#include "support/make_error.h"

namespace tenon::movement {
namespace {

struct Part {
  Node* node;
  Span span;
};

using Parts = std::vector<Part>;

// Lines up parts of one axis, which are sorted, into rows that start at position 0.
std::vector<Parts> Rows(const Parts& parts) {
  std::vector<Parts> rows;
  std::multimap<int64_t, size_t> by_end;
  for (const Part& part : parts) {
    size_t row = rows.size();
    if (part.span.start == 0) {
      rows.emplace_back();
    } else if (const auto open = by_end.lower_bound(part.span.start);
               open != by_end.end() && open->first == part.span.start) {
      row = by_end.extract(open).mapped();
    } else {
      continue;
    }
    rows[row].push_back(part);
    by_end.emplace(part.span.end, row);
  }
  return rows;
}

// Whether the part's reader could do the Squeeze as well.
bool ReaderAbsorbsSqueeze(const Part& part) {
  const Value& result = *part.node->output();
  const Node* reader = result.OnlyUser();
  if (!reader || !IsReshaping(*reader) || result.rank() < 0) return false;
  Dims shape = *result.type().shape;
  shape.insert(shape.begin() + part.span.axis, 1);
  Rearrangement both(shape);
  both.Reshape(*result.type().shape);
  return both.Append(*reader) && both.Plan();
}

bool SavesNodes(const Parts& parts) {
  return std::count_if(parts.begin(), parts.end(), [](const Part& part) {
           return !part.span.drops_axis || ReaderAbsorbsSqueeze(part);
         }) > 1;
}

Node& FirstNode(const Parts& parts) {
  return *std::min_element(parts.begin(), parts.end(), [](const Part& a, const Part& b) {
            return a.node->IsBefore(*b.node);
          })->node;
}

void SplitOnce(const Parts& row, Rewriter& rw) {
  const Span& first = row[0].span;
  rw.Rewrite(FirstNode(row), [&] {
    Ints sizes;
    for (const Part& part : row) sizes.push_back(part.span.end - part.span.start);
    const Node& split =
        rw.EmitNode("Split", {first.source, rw.IntList(sizes)}, {{"axis", first.axis}}, row.size());
    for (size_t i = 0; i < row.size(); ++i) {
      Value* part = split.output(i);
      if (row[i].span.drops_axis) part = rw.Emit("Squeeze", {part, rw.IntList({first.axis})});
      rw.ReplaceAllUses(*row[i].node->output(), *part);
    }
  });
}

// Adds the rows that stop short of the axis's end to `short_rows`.
void SplitReaders(const Value& source, Rewriter& rewriter, std::vector<Parts>& short_rows) {
  // Runtimes have Split for few other types, and sizes are best left to shape_arithmetic_pass.
  const bool splits = source.dtype() == DType::kFloat32 || source.dtype() == DType::kFloat16;
  if (source.use_count() < 2 || !splits) return;
  std::map<int64_t, Parts> by_axis;
  for (const Use& use : source.uses()) {
    Node& reader = use.user();
    if (use.index() != 0 || &reader.graph() != source.graph()) continue;
    const std::optional<Span> span = SpanOf(reader);
    if (span && span->start < span->end) by_axis[span->axis].push_back({&reader, *span});
  }
  for (auto& [axis, parts] : by_axis) {
    std::sort(parts.begin(), parts.end(), [](const Part& a, const Part& b) {
      return std::tuple(a.span.start, a.span.end, a.node->id()) <
             std::tuple(b.span.start, b.span.end, b.node->id());
    });
    for (Parts& row : Rows(parts)) {
      if (!SavesNodes(row)) continue;
      if (source.dim(axis) == row.back().span.end) {
        SplitOnce(row, rewriter);
      } else {
        short_rows.push_back(std::move(row));
      }
    }
  }
}

void Run(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  std::vector<Parts> short_rows;
  const auto visit = [&](const Values& values) {
    for (const Value* value : values) SplitReaders(*value, rewriter, short_rows);
  };
  for (uint64_t settled = UINT64_MAX; settled != rewriter.count();) {
    settled = rewriter.count();
    short_rows.clear();
    visit(context.model().graph().inputs());
    rewriter.ForEachNode([&](Node& node) {
      visit(node.outputs());
      for (const std::unique_ptr<Graph>& body : node.bodies()) visit(body->inputs());
    });
  }
  for (const Parts& row : short_rows) {
    const Span& last = row.back().span;
    context.Require(*row.back().node, "whole_axis",
                    Verdict::No(Format("no part of '{}' starts at position {} of axis {}",
                                       last.source->name(), last.end, last.axis)));
  }
}

}  // namespace

PassDef SiblingSlicesPass() {
  return PassDef("sibling_slices_pass",
                 "Makes one Split of the Slices or Gathers that share out an axis among them.")
      .Example("a = Slice(x, [0], [2]); b = Slice(x, [2], [5])", "a, b = Split(x, [2, 3])")
      .Runs(Numerics::kExact, {"whole_axis"}, Run);
}

}  // namespace tenon::movement
