// A node of the source that its operator's rules reject. Another runtime may accept more than they
// do, so the node is kept as it came, under an opaque definition of its own that holds the cause.
#pragma once

#include "ops/op_def.h"
#include "support/error.h"

namespace tenon {

// Makes `def` opaque, as the definition of the one node that `cause` names.
OpDef& Reject(OpDef& def, Error cause);

// Why the node was rejected; null if it was not.
const Error* RejectionOf(const Node& node);

}  // namespace tenon
