#include "passes/precision/keep_list.h"

#include "ir/walk.h"
#include "ops/op_registry.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::precision {
namespace {

// The source's names for all that the node stands for.
std::vector<std::string> NamesOf(const Node& node) {
  std::vector<std::string> names = node.origins();
  names.push_back(node.source_name());
  return names;
}

Names Chosen(const Options& options, const char* option, const char* what, const Names& known) {
  const std::vector<std::string>& chosen = options.Strings(option);
  for (const std::string& name : chosen) {
    if (known.contains(name)) continue;
    throw NotFound("option '{}': there is no {} '{}'", option, what, name)
        .WithHint(DidYouMean(name, std::vector(known.begin(), known.end())));
  }
  return {chosen.begin(), chosen.end()};
}

}  // namespace

KeepList::KeepList(const PassContext& context) {
  Names node_names, op_names;
  for (const OpDef* def : context.model().ops().All()) op_names.insert(def->id);
  if (!context.options().Strings("keep_nodes").empty()) {
    for (const Node* node : AllNodes(context.model().graph())) {
      for (std::string& name : NamesOf(*node)) node_names.insert(std::move(name));
    }
  }
  nodes_ = Chosen(context.options(), "keep_nodes", "node", node_names);
  ops_ = Chosen(context.options(), "keep_ops", "operator", op_names);
}

Verdict KeepList::Omits(const Node& node, const Names& ops) const {
  for (const std::string& name : NamesOf(node)) {
    if (nodes_.contains(name)) return Verdict::No(Format("keep_nodes lists '{}'", name));
  }
  for (const std::string& op : ops) {
    if (ops_.contains(op)) return Verdict::No(Format("keep_ops lists {}", op));
  }
  return true;
}

}  // namespace tenon::precision
