#include "pass_manager/pass_registry.h"

#include <utility>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {

void PassRegistry::Add(PassDef pass) {
  std::string name = pass.name();
  if (Find(name) || name == PassEntry::kRepeat)
    throw AlreadyExists("there is already a pass '{}'", name);
  passes_.emplace(std::move(name), std::move(pass));
}

const PassDef* PassRegistry::Find(std::string_view name) const {
  const auto entry = passes_.find(name);
  return entry == passes_.end() ? nullptr : &entry->second;
}

const PassDef& PassRegistry::Get(std::string_view name) const {
  if (const PassDef* pass = Find(name)) return *pass;
  std::vector<std::string> names;
  for (const auto& [known, pass] : passes_) names.push_back(known);
  throw NotFound("there is no pass '{}'", name).WithHint(DidYouMean(name, names));
}

std::vector<const PassDef*> PassRegistry::All() const {
  std::vector<const PassDef*> all;
  for (const auto& [name, pass] : passes_) all.push_back(&pass);
  return all;
}

}  // namespace tenon
