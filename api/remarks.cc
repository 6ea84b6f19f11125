#include "api/remarks.h"

#include <map>

#include "ir/walk.h"

namespace tenon {
namespace {

// Without quoted names, bracketed sizes or digits.
std::string Gist(const std::string& detail) {
  std::string gist;
  char closer = 0;
  for (size_t i = 0; i < detail.size(); ++i) {
    const char c = detail[i];
    if (closer != 0) {
      if (c == closer) closer = 0;
    } else if (c == '[') {
      closer = ']';
    } else if (c == '\'' && (i == 0 || detail[i - 1] == ' ' || detail[i - 1] == '(')) {
      closer = c;
    } else if (c < '0' || c > '9') {
      gist += c;
    }
  }
  return gist;
}

}  // namespace

NodeKeys KeysOf(const Model& model) {
  NodeKeys keys;
  for (const Node* node : AllNodes(model.graph())) keys.emplace(node->source_name(), node->op().id);
  return keys;
}

std::vector<Remark> FinalRemarks(const Report& report, const NodeKeys& remaining) {
  // Backwards, so that a pass's last word on a node is met first.
  std::map<std::vector<std::string>, const PassRecord*> last_word;
  std::set<std::vector<std::string>> seen;
  std::vector<Remark> kept;
  for (auto record = report.passes.rbegin(); record != report.passes.rend(); ++record) {
    for (auto remark = record->remarks.rbegin(); remark != record->remarks.rend(); ++remark) {
      const PassRecord*& latest =
          last_word.try_emplace({remark->pass, remark->node, remark->op}, &*record).first->second;
      if (remark->applied) latest = nullptr;
      if (remark->applied ||
          (latest == &*record && remaining.contains({remark->node, remark->op}) &&
           seen.insert({remark->pass, remark->node, remark->condition, remark->detail}).second)) {
        kept.push_back(*remark);
      }
    }
  }
  return {kept.rbegin(), kept.rend()};
}

std::vector<RemarkGroup> GroupRemarks(const std::vector<Remark>& remarks) {
  std::map<std::vector<std::string>, size_t> index;
  std::vector<RemarkGroup> groups;
  for (const Remark& remark : remarks) {
    const auto [entry, is_new] =
        index.try_emplace({remark.pass, remark.condition, Gist(remark.detail)}, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&remark);
  }
  return groups;
}

}  // namespace tenon
