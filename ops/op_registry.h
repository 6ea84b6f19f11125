#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ops/op_def.h"

namespace tenon {

// Operator definitions by id. An importer lays a registry for its model's own operators (local
// functions, opaque ones) over the standard one.
class OpRegistry {
 public:
  explicit OpRegistry(std::shared_ptr<const OpRegistry> base = nullptr);

  // Returns the new definition, to be filled in. It hides one of the same id in the base.
  // Throws AlreadyExists if this registry has one, unless that is a ContribOp, which it replaces.
  OpDef& Add(std::string_view id);
  // A definition that was added to this very registry, to be filled in further.
  OpDef& Edit(std::string_view id);

  const OpDef* Find(std::string_view id) const;
  // Throws NotFound, with the nearest id.
  const OpDef& Get(std::string_view id) const;
  // In order of id.
  std::vector<const OpDef*> All() const;

 private:
  std::shared_ptr<const OpRegistry> base_;
  std::map<std::string, std::unique_ptr<OpDef>, std::less<>> defs_;
};

}  // namespace tenon
