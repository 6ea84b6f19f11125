#include "analysis/registry.h"

#include <llvm/ADT/STLExtras.h>

#include <utility>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {

Registry::Registry(std::shared_ptr<OpRegistry> ops, std::shared_ptr<KernelRegistry> kernels,
                   PassRegistry passes)
    : ops_(std::move(ops)), kernels_(std::move(kernels)), passes_(std::move(passes)) {}

void Registry::AddAnalysisPass(AnalysisPass pass) {
  const std::string name = pass.name;
  if (!analysis_passes_.emplace(name, std::move(pass)).second)
    throw AlreadyExists("there is already an analysis pass '{}'", name);
}

const AnalysisPass& Registry::GetAnalysisPass(const std::string& name) const {
  if (const auto entry = analysis_passes_.find(name); entry != analysis_passes_.end())
    return entry->second;
  std::vector<std::string> names;
  for (const auto& [known, pass] : analysis_passes_) names.push_back(known);
  throw NotFound("there is no analysis pass '{}'", name)
      .WithHint(passes_.Find(name) ? "That is an IR pass, and belongs in the other list."
                                   : DidYouMean(name, names));
}

void Registry::AddTarget(const TargetDef& target) {
  AddTargets({{target.name()}, [target](const std::string& name) {
                return name == target.name() ? std::optional(target) : std::nullopt;
              }});
}

void Registry::AddTargets(TargetFamily family) {
  for (const std::string& name : TargetNames()) {
    if (llvm::is_contained(family.names, name))
      throw AlreadyExists("there is already a target '{}'", name);
  }
  targets_.push_back(std::move(family));
}

std::vector<std::string> Registry::TargetNames() const {
  std::vector<std::string> names;
  for (const TargetFamily& family : targets_) llvm::append_range(names, family.names);
  return names;
}

TargetDef Registry::GetTarget(const std::string& name) const {
  for (const TargetFamily& family : llvm::reverse(targets_)) {
    if (std::optional<TargetDef> target = family.define(name)) return std::move(*target);
  }
  throw NotFound("there is no target '{}'", name).WithHint(DidYouMean(name, TargetNames()));
}

}  // namespace tenon
