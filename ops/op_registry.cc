#include "ops/op_registry.h"

#include <algorithm>
#include <utility>

#include "ops/interfaces.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {

OpRegistry::OpRegistry(std::shared_ptr<const OpRegistry> base) : base_(std::move(base)) {}

OpDef& OpRegistry::Add(std::string_view id) {
  std::unique_ptr<OpDef>& def = defs_[std::string(id)];
  if (def && !def->Find<ContribOp>()) throw AlreadyExists("operator '{}' is defined twice", id);
  def = std::make_unique<OpDef>(id);
  return *def;
}

OpDef& OpRegistry::Edit(std::string_view id) {
  const auto entry = defs_.find(id);
  if (entry == defs_.end()) throw NotFound("there is no operator '{}'", id);
  return *entry->second;
}

const OpDef* OpRegistry::Find(std::string_view id) const {
  if (const auto entry = defs_.find(id); entry != defs_.end()) return entry->second.get();
  return base_ ? base_->Find(id) : nullptr;
}

const OpDef& OpRegistry::Get(std::string_view id) const {
  if (const OpDef* def = Find(id)) return *def;
  std::vector<std::string> ids;
  for (const OpDef* def : All()) ids.push_back(def->id);
  throw NotFound("there is no operator '{}'", id).WithHint(DidYouMean(id, ids));
}

std::vector<const OpDef*> OpRegistry::All() const {
  std::vector<const OpDef*> all = base_ ? base_->All() : std::vector<const OpDef*>();
  std::erase_if(all, [&](const OpDef* def) { return defs_.contains(def->id); });
  for (const auto& [id, def] : defs_) all.push_back(def.get());
  std::sort(all.begin(), all.end(), [](const OpDef* a, const OpDef* b) { return a->id < b->id; });
  return all;
}

}  // namespace tenon
