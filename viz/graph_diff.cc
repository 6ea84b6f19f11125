#include "viz/graph_diff.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <map>
#include <vector>

#include "support/line_diff.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

using Lines = llvm::ArrayRef<llvm::StringRef>;

// The row that LineDiff puts for equal lines that it leaves out.
constexpr llvm::StringLiteral kGap = "  ...";

llvm::SmallVector<llvm::StringRef, 0> Split(llvm::StringRef text) {
  llvm::SmallVector<llvm::StringRef, 0> lines;
  text.consume_back("\n");
  if (!text.empty()) text.split(lines, '\n');
  return lines;
}

bool IsConstant(llvm::StringRef line) { return line.ltrim().starts_with("const "); }

// Those of the first graph in the text.
void CountOperators(Lines lines, int sign, std::map<std::string, int>& counts) {
  for (const llvm::StringRef line : lines) {
    if (line == "}") return;
    if (!line.starts_with(" ") || IsConstant(line) || !line.contains(" = ")) continue;
    llvm::StringRef call = line.split(" = ").second;
    // A result's type may list its elements, as in "int64[1] = [3]".
    while (call.starts_with("[")) call = call.split(" = ").second;
    if (!call.empty()) counts[call.substr(0, call.find_first_of("<(")).str()] += sign;
  }
}

std::string Summary(Lines rows, Lines before, Lines after) {
  size_t removed = 0, added = 0;
  bool only_constants = true;
  for (const llvm::StringRef row : rows) {
    removed += row[0] == '-';
    added += row[0] == '+';
    only_constants &= row[0] == ' ' || IsConstant(row.drop_front());
  }
  std::map<std::string, int> counts;
  CountOperators(before, -1, counts);
  CountOperators(after, 1, counts);
  std::vector<std::string> changes;
  for (const auto& [op, count] : counts) {
    if (count != 0) changes.push_back(Format("{:+} {}", count, op));
  }
  return Format("{} line{} removed and {} added. {}.\n", removed, removed == 1 ? "" : "s", added,
                only_constants    ? "Only constants differ"
                : changes.empty() ? "The operators are the same"
                                  : "Operators: " + Join(changes));
}

// Whether the rows up to the next gap lie at the start of both texts.
bool StartsBoth(Lines rows, Lines before, Lines after) {
  const auto consume = [](Lines& lines, llvm::StringRef row) {
    if (lines.empty() || lines.front() != row.drop_front(2)) return false;
    lines = lines.drop_front();
    return true;
  };
  for (const llvm::StringRef row : rows) {
    if (row == kGap) break;
    if ((row[0] != '+' && !consume(before, row)) || (row[0] != '-' && !consume(after, row)))
      return false;
  }
  return true;
}

}  // namespace

std::string GraphDiff(std::string_view before_text, std::string_view after_text) {
  const std::string diff = LineDiff(before_text, after_text);
  if (diff.empty()) return "";
  const auto rows = Split(diff), before = Split(before_text), after = Split(after_text);
  const size_t width = std::to_string(std::max(before.size(), after.size())).size();
  std::string text = Summary(rows, before, after);
  size_t i = 0, j = 0;
  for (size_t at = 0; at < rows.size(); ++at) {
    const llvm::StringRef row = rows[at];
    const std::string left = row == kGap || row[0] == '+' ? "" : std::to_string(++i);
    const std::string right = row == kGap || row[0] == '-' ? "" : std::to_string(++j);
    text += Format("{0:>{2}} {1:>{2}} {3}\n", left, right, width, row.str());
    while (row == kGap && i < before.size() && j < after.size() &&
           !StartsBoth(Lines(rows).drop_front(at + 1), Lines(before).drop_front(i),
                       Lines(after).drop_front(j))) {
      ++i;
      ++j;
    }
  }
  return text;
}

}  // namespace tenon
