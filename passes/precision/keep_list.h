// The nodes and operators that the user keeps in float32.
#pragma once

#include <set>
#include <string>

#include "pass_manager/pass.h"

namespace tenon::precision {

using Names = std::set<std::string>;

class KeepList {
 public:
  // From the options `keep_nodes` and `keep_ops`. Throws NotFound for a name that the model lacks.
  explicit KeepList(const PassContext& context);

  // `ops` are the operators that the node is made of.
  Verdict Omits(const Node& node, const Names& ops) const;

 private:
  Names nodes_;
  Names ops_;
};

}  // namespace tenon::precision
