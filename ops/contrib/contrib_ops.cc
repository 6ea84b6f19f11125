#include "ops/contrib/contrib_ops.h"

#include "ops/interfaces.h"
#include "support/make_error.h"

namespace tenon {

OpDef& contrib::Define(OpRegistry& ops, std::string_view name) {
  return ops.Add(Format("{}.{}", ContribOp::kDomain, name)).Implements(ContribOp{});
}

void AddContribOps(OpRegistry& ops) { contrib::AddGroupQueryAttention(ops); }

}  // namespace tenon
