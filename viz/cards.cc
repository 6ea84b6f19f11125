#include "viz/cards.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <map>
#include <utility>

#include "support/make_error.h"
#include "viz/dot.h"
#include "viz/graph_diff.h"
#include "viz/page.h"

namespace tenon {
namespace {

constexpr size_t kMaxDrawingsPerRun = 6;
constexpr size_t kMaxDrawings = 150;
constexpr size_t kMaxOpenDiffRows = 30;
constexpr size_t kMaxDiffRows = 1000;
constexpr size_t kMaxListedBytes = 4 << 20;

// The source's names for all that a change touched.
std::string NamesIn(const Change& change) {
  std::string names;
  for (const Node* node :
       change.before.changed.empty() ? change.after.changed : change.before.changed)
    names += (names.empty() ? "" : ", ") + node->source_name();
  return names;
}

// Changes with one summary, the commonest first.
std::vector<std::vector<Change>> GroupChanges(std::vector<Change> changes) {
  std::map<std::string, size_t> index;
  std::vector<std::vector<Change>> groups;
  for (Change& change : changes) {
    const auto [entry, is_new] = index.try_emplace(change.Summary(), groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(std::move(change));
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const auto& a, const auto& b) { return a.size() > b.size(); });
  return groups;
}

// A job that only writes DOT files goes on where Graphviz has no plugins.
std::string Pair(const Change& change) {
  try {
    return Format(R"(<div class="pair">{}{}</div>)",
                  HtmlFigure(ToDot(change, Side::kBefore), "before"),
                  HtmlFigure(ToDot(change, Side::kAfter), "after"));
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::kExternal) throw;
    return Format(R"(<p class="note">{}</p>)", EscapeMarkup(error.summary()));
  }
}

}  // namespace

std::string Plural(size_t count, std::string_view one, std::string_view many) {
  return Format("{} {}", count, count == 1 ? one : many);
}

std::string Cards::OfChanges(const Model& before, const Model& after) {
  const size_t limit = std::min(drawings_ + kMaxDrawingsPerRun, kMaxDrawings);
  std::string html;
  for (const std::vector<Change>& group : GroupChanges(FindChanges(before, after)))
    html += Card(group, /*drawn=*/drawings_ < limit);
  return html;
}

std::string Cards::OfText(std::string_view before, std::string_view after) {
  const std::string diff = GraphDiff(before, after);
  if (diff.empty()) return R"(<p class="note">The graph's text is the same.</p>)";
  const auto [summary, rows] = llvm::StringRef(diff).drop_back().split('\n');
  std::string html;
  size_t count = 0, left_out = 0;
  for (const llvm::StringRef row : llvm::split(rows, '\n')) {
    if (++count > kMaxDiffRows || listed_bytes_ >= kMaxListedBytes) {
      ++left_out;
      continue;
    }
    const llvm::StringRef marked = row.ltrim(" 0123456789");
    const char* tag = marked.starts_with("+ ") ? "ins" : marked.starts_with("- ") ? "del" : "span";
    html += Format("<{0}>{1}</{0}>", tag, EscapeMarkup(row));
    listed_bytes_ += row.size();
  }
  if (left_out > 0) html += Format("{} rows are left out, to keep this page small.", left_out);
  return Format(
      R"(<div class="item"><details{}><summary>{}</summary><pre>{}</pre></details></div>)",
      count <= kMaxOpenDiffRows ? " open" : "", EscapeMarkup(summary), html);
}

std::string Cards::List(const std::string& summary, const std::vector<std::string>& lines) {
  std::string html = Format("<details><summary>{}</summary><ul>", summary);
  size_t listed = 0;
  for (; listed < lines.size() && listed_bytes_ < kMaxListedBytes; ++listed) {
    const std::string line = EscapeMarkup(lines[listed]);
    html += "<li>" + line + "</li>";
    listed_bytes_ += line.size();
  }
  if (listed < lines.size())
    html += Format("<li>{} are left out, to keep this page small.</li>", lines.size() - listed);
  return html + "</ul></details>";
}

std::string Cards::Card(const std::vector<Change>& group, bool drawn) {
  const Change& first = group[0];
  std::string html = Format(R"(<div class="item"><h3>{} <small>{}{}</small></h3>)",
                            EscapeMarkup(first.Summary()), Plural(group.size(), "place", "places"),
                            !drawn             ? "; not drawn, to keep this page small"
                            : group.size() > 1 ? "; the first is drawn"
                                               : "");
  if (drawn) {
    ++drawings_;
    if (const std::string scope = EscapeMarkup(first.Scope()); !scope.empty())
      html += Format(R"(<p class="note">In <span class="scope">{}</span></p>)", scope);
    html += Pair(first);
  }
  std::vector<std::string> places;
  for (const Change& change : group) places.push_back(NamesIn(change));
  return html + List("The nodes", places) + "</div>\n";
}

}  // namespace tenon
