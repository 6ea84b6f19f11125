#include "support/line_diff.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <vector>

namespace tenon {
namespace {

constexpr size_t kContext = 2;
constexpr size_t kNone = ~size_t{0};

using Lines = llvm::SmallVector<llvm::StringRef, 0>;

Lines SplitLines(llvm::StringRef text) {
  Lines lines;
  text.consume_back("\n");
  if (!text.empty()) text.split(lines, '\n');
  return lines;
}

// For each line of `after`, its twin in `before` or kNone. The n-th copy of a line is paired with
// its n-th copy, and the longest run of pairs in rising order is kept: O(n log n) on any input.
std::vector<size_t> PairLines(const Lines& before, const Lines& after) {
  llvm::DenseMap<llvm::StringRef, llvm::SmallVector<size_t, 1>> places;
  for (size_t i = before.size(); i-- > 0;) places[before[i]].push_back(i);

  std::vector<size_t> twin(after.size(), kNone);
  std::vector<size_t> predecessor(after.size(), kNone);
  std::vector<size_t> run_ends;
  for (size_t j = 0; j < after.size(); ++j) {
    const auto found = places.find(after[j]);
    if (found == places.end() || found->second.empty()) continue;
    twin[j] = found->second.pop_back_val();
    const size_t length = std::partition_point(run_ends.begin(), run_ends.end(),
                                               [&](size_t end) { return twin[end] < twin[j]; }) -
                          run_ends.begin();
    if (length > 0) predecessor[j] = run_ends[length - 1];
    run_ends.resize(std::max(run_ends.size(), length + 1));
    run_ends[length] = j;
  }
  std::vector<size_t> kept(after.size(), kNone);
  for (size_t j = run_ends.empty() ? kNone : run_ends.back(); j != kNone; j = predecessor[j])
    kept[j] = twin[j];
  return kept;
}

}  // namespace

std::string LineDiff(std::string_view before_text, std::string_view after_text) {
  const Lines before = SplitLines(before_text);
  const Lines after = SplitLines(after_text);
  const std::vector<size_t> twin = PairLines(before, after);

  std::vector<std::string> rows;
  for (size_t i = 0, j = 0; i < before.size() || j < after.size();) {
    size_t next = j;
    while (next < after.size() && twin[next] == kNone) ++next;
    for (; i < (next < after.size() ? twin[next] : before.size()); ++i)
      rows.push_back("- " + before[i].str());
    for (; j < next; ++j) rows.push_back("+ " + after[j].str());
    if (j < after.size()) rows.push_back("  " + after[j].str());
    ++i;
    ++j;
  }

  std::string text;
  bool skipped = false;
  for (size_t row = 0; row < rows.size(); ++row) {
    bool near_change = false;
    for (size_t other = row - std::min(row, kContext);
         other <= row + kContext && other < rows.size(); ++other) {
      near_change |= rows[other][0] != ' ';
    }
    if (near_change) text += (skipped ? "  ...\n" : "") + rows[row] + "\n";
    skipped = !near_change;
  }
  return text;
}

}  // namespace tenon
