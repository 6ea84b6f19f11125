#include "pass_builder/pass_builder.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "pass_builder/paddle_names.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

using List = std::vector<PassEntry>;
using Kind = ListEdit::Kind;

constexpr const char* kGraphViz = "graph_viz_pass";
constexpr const char* kLastStage = "ir_graph_to_program_pass";

std::string Spelling(const PassEntry& entry) {
  if (!entry.IsGroup()) return entry.name;
  std::vector<std::string> members;
  for (const PassEntry& member : entry.group) members.push_back(Spelling(member));
  return Format("repeat({})", Join(members, "+"));
}

bool Holds(const PassEntry& entry, const std::string& pass) {
  return Spelling(entry) == pass ||
         std::any_of(entry.group.begin(), entry.group.end(),
                     [&](const PassEntry& member) { return Holds(member, pass); });
}

void ForEachPass(List& list, const std::function<void(PassEntry&)>& visit) {
  for (PassEntry& entry : list) entry.IsGroup() ? ForEachPass(entry.group, visit) : visit(entry);
}

std::vector<std::string> PassNames(List list) {
  std::vector<std::string> names;
  ForEachPass(list, [&](const PassEntry& entry) { names.push_back(entry.name); });
  return names;
}

void EraseEvery(List& list, const std::string& pass) {
  for (PassEntry& entry : list) {
    if (Spelling(entry) != pass) EraseEvery(entry.group, pass);
  }
  std::erase_if(list, [&](const PassEntry& entry) {
    return Spelling(entry) == pass || (entry.IsGroup() && entry.group.empty());
  });
}

void DrawAfterEach(List& list) {
  for (auto entry = list.begin(); entry != list.end(); ++entry) {
    if (entry->IsGroup()) {
      DrawAfterEach(entry->group);
    } else if (entry->name != kGraphViz &&
               (entry + 1 == list.end() || (entry + 1)->name != kGraphViz)) {
      entry = list.insert(entry + 1, {kGraphViz});
    }
  }
}

// A name of Paddle's stands for the matching pass here, unless the list has it as it is.
std::string Meant(const List& list, const std::string& pass) {
  const auto holds = [&](const PassEntry& entry) { return Holds(entry, pass); };
  const std::string_view ours = PassForPaddles(pass).value_or("");
  return ours.empty() || std::any_of(list.begin(), list.end(), holds) ? pass : std::string(ours);
}

// At the end, if the list lacks the pass.
void PutBeside(List& list, const std::string& pass, const PassEntry& entry, bool after) {
  const auto place = std::find_if(list.begin(), list.end(),
                                  [&](const PassEntry& other) { return Holds(other, pass); });
  if (place != list.end() && Spelling(*place) != pass)
    return PutBeside(place->group, pass, entry, after);
  list.insert(place != list.end() && after ? place + 1 : place, entry);
}

struct Slot {
  List* list;
  List::iterator at;
};

// Something that an index can mean: a pass, or at the top level a group too.
struct Item {
  std::string name;
  // Where to put an entry that is to come just before it: outside each group that it opens.
  Slot front;
  // What to erase to be rid of it: each group that holds nothing else goes with it.
  Slot whole;
};

std::vector<Item> Items(List& list, bool top_level) {
  std::vector<Item> items;
  for (auto entry = list.begin(); entry != list.end(); ++entry) {
    const Slot here = {&list, entry};
    if (top_level || !entry->IsGroup()) {
      items.push_back({Spelling(*entry), here, here});
      continue;
    }
    std::vector<Item> members = Items(entry->group, top_level);
    if (!members.empty()) members.front().front = here;
    if (members.size() == 1) members.front().whole = here;
    items.insert(items.end(), members.begin(), members.end());
  }
  return items;
}

// An index carries over to another list as "the second fc_fuse_pass".
ListEdit EditAt(Kind kind, const std::vector<Item>& items, size_t index, bool top_level) {
  const std::string& name = items[index].name;
  const size_t occurrence = std::ranges::count(std::span(items).first(index), name, &Item::name);
  return {kind, {}, name, occurrence, index, top_level};
}

// Null if there is none.
const Item* FindItem(const std::vector<Item>& items, const ListEdit& edit) {
  size_t seen = 0;
  for (const Item& item : items) {
    if (item.name == edit.pass && seen++ == edit.occurrence) return &item;
  }
  return nullptr;
}

void PutAt(List& list, const ListEdit& edit) {
  const std::vector<Item> items = Items(list, edit.top_level);
  const Item* next = FindItem(items, edit);
  // Where the list lacks the pass that was there, the index is the best guide left.
  if (!next && edit.index < items.size()) next = &items[edit.index];
  const Slot slot = next ? next->front : Slot{&list, list.end()};
  slot.list->insert(slot.at, edit.entries.at(0));
}

void EraseAt(List& list, const ListEdit& edit) {
  const std::vector<Item> items = Items(list, edit.top_level);
  if (const Item* same = FindItem(items, edit)) same->whole.list->erase(same->whole.at);
}

void Configure(List& list, const std::string& pass, const Options& options) {
  ForEachPass(list, [&](PassEntry& entry) {
    if (entry.name != pass) return;
    for (const auto& [name, value] : options.values()) entry.options.Set(name, value);
  });
}

void Edit(List& list, const ListEdit& edit) {
  switch (edit.kind) {
    case Kind::kSet:
      list = edit.entries;
      return;
    case Kind::kAppend:
      return list.push_back(edit.entries.at(0));
    case Kind::kInsertAt:
      return PutAt(list, edit);
    case Kind::kInsertBefore:
    case Kind::kInsertAfter:
      return PutBeside(list, Meant(list, edit.pass), edit.entries.at(0),
                       edit.kind == Kind::kInsertAfter);
    case Kind::kDelete:
      return EraseEvery(list, Meant(list, edit.pass));
    case Kind::kDeleteAt:
      return EraseAt(list, edit);
    case Kind::kConfigure:
      return Configure(list, Meant(list, edit.pass), edit.entries.at(0).options);
    case Kind::kDrawAfterEach:
      return DrawAfterEach(list);
  }
}

// The number of passes before the first entry, at any depth, that is spelt `pass`. One must be.
size_t PassesBefore(const List& list, const std::string& pass) {
  const auto holder =
      std::ranges::find_if(list, [&](const PassEntry& entry) { return Holds(entry, pass); });
  return PassNames({list.begin(), holder}).size() +
         (Spelling(*holder) == pass ? 0 : PassesBefore(holder->group, pass));
}

}  // namespace

PassEntry ParsePassEntry(const std::string& name) {
  constexpr std::string_view kOpening = "repeat(";
  if (!name.starts_with(kOpening) || !name.ends_with(')')) return {name};
  List members;
  int depth = 0;
  for (size_t start = kOpening.size(), end = start; end < name.size(); ++end) {
    if (depth == 0 && (name[end] == '+' || end + 1 == name.size())) {
      members.push_back(ParsePassEntry(name.substr(start, end - start)));
      start = end + 1;
    }
    depth += name[end] == '(' ? 1 : name[end] == ')' ? -1 : 0;
  }
  return PassEntry::Repeat(std::move(members));
}

PassBuilder::PassBuilder(const std::vector<std::string>& passes)
    : analysis_passes_{"ir_graph_build_pass", "ir_graph_clean_pass", "ir_analysis_pass"} {
  for (const std::string& pass : passes) entries_.push_back(ParsePassEntry(pass));
  names_ = PassNames(entries_);
}

void PassBuilder::Apply(ListEdit edit) {
  Edit(entries_, edit);
  if (edit.kind == Kind::kDelete) deleted_.insert(edit.pass);
  edits_.push_back(std::move(edit));
  names_ = PassNames(entries_);
}

void PassBuilder::Rebase(std::vector<PassEntry> defaults) {
  entries_ = std::move(defaults);
  for (const ListEdit& edit : edits_) Edit(entries_, edit);
  names_ = PassNames(entries_);
}

void PassBuilder::SetPasses(std::initializer_list<std::string> passes) {
  SetEntries(PassBuilder(passes).entries_);
}

void PassBuilder::SetEntries(const std::vector<PassEntry>& entries) {
  Apply({Kind::kSet, entries});
}

void PassBuilder::ClearPasses() { SetEntries({}); }

void PassBuilder::AppendPass(const std::string& pass) { AppendEntry(ParsePassEntry(pass)); }

void PassBuilder::AppendEntry(const PassEntry& entry) { Apply({Kind::kAppend, {entry}}); }

void PassBuilder::InsertPass(size_t idx, const std::string& pass) {
  InsertEntry(idx, ParsePassEntry(pass));
}

void PassBuilder::InsertEntry(size_t idx, const PassEntry& entry) {
  InsertAt(idx, entry, /*top_level=*/false);
}

void PassBuilder::InsertAtTopLevel(size_t idx, const PassEntry& entry) {
  InsertAt(idx, entry, /*top_level=*/true);
}

void PassBuilder::InsertAt(size_t idx, const PassEntry& entry, bool top_level) {
  const std::vector<Item> now = Items(entries_, top_level);
  if (idx > now.size()) {
    throw OutOfRange("cannot insert '{}' at index {}: the list has {} entries", entry.name, idx,
                     now.size());
  }
  if (idx == now.size()) return AppendEntry(entry);
  ListEdit edit = EditAt(Kind::kInsertAt, now, idx, top_level);
  edit.entries = {entry};
  Apply(std::move(edit));
}

void PassBuilder::InsertBefore(const std::string& pass, const PassEntry& entry) {
  ExpectListed(pass);
  Apply({Kind::kInsertBefore, {entry}, pass});
}

void PassBuilder::InsertAfter(const std::string& pass, const PassEntry& entry) {
  ExpectListed(pass);
  Apply({Kind::kInsertAfter, {entry}, pass});
}

void PassBuilder::SetOption(const std::string& pass, const std::string& option,
                            const OptionValue& value) {
  ExpectListed(pass);
  const PassEntry configured = {pass, {{option, value}}};
  Apply({Kind::kConfigure, {configured}, pass});
}

void PassBuilder::ExpectListed(const std::string& pass) const {
  if (!Lists(pass)) {
    throw NotFound("'{}' is not in the list", pass).WithHint(DidYouMean(pass, PassNames(entries_)));
  }
}

void PassBuilder::DeletePass(size_t idx) { DeleteAt(idx, /*top_level=*/false); }

void PassBuilder::DeleteAtTopLevel(size_t idx) { DeleteAt(idx, /*top_level=*/true); }

void PassBuilder::DeleteAt(size_t idx, bool top_level) {
  const std::vector<Item> now = Items(entries_, top_level);
  if (idx >= now.size()) {
    throw OutOfRange("cannot delete the pass at index {}: the list has {} entries", idx,
                     now.size());
  }
  Apply(EditAt(Kind::kDeleteAt, now, idx, top_level));
}

void PassBuilder::DeletePass(const std::string& pass) {
  if (!Lists(pass)) {
    logger_.Warn(Format("'{}' is not in the list, so deleting it changes nothing.", pass));
  }
  Apply({Kind::kDelete, {}, pass});
}

bool PassBuilder::Lists(const std::string& pass) const {
  const std::string meant = Meant(entries_, pass);
  return std::ranges::any_of(entries_, [&](const PassEntry& entry) { return Holds(entry, meant); });
}

size_t PassBuilder::GetPassIndex(const std::string& pass) const {
  return Lists(pass) ? PassesBefore(entries_, Meant(entries_, pass)) : static_cast<size_t>(-1);
}

void PassBuilder::TurnOnDebug() { Apply({Kind::kDrawAfterEach}); }

std::string PassBuilder::DebugString() const {
  std::string text;
  for (const std::string& name : names_) text += Format("  - {}\n", name);
  return text;
}

void PassBuilder::AppendAnalysisPass(const std::string& pass) {
  if (pass != kLastStage) analysis_passes_.push_back(pass);
}

void PassBuilder::SetAnalysisPasses(std::vector<std::string> passes) {
  analysis_passes_ = std::move(passes);
  std::erase(analysis_passes_, kLastStage);
}

std::vector<std::string> PassBuilder::AnalysisPasses() const {
  std::vector<std::string> passes = analysis_passes_;
  passes.emplace_back(kLastStage);
  return passes;
}

}  // namespace tenon
