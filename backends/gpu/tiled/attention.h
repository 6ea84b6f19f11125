// tenon.MultiHeadAttention for only some of its queries, to mend a library's result.
#pragma once

#include <functional>
#include <string>

#include "backends/gpu/codegen/kernel_writer.h"

namespace tenon::gpu {

// Gives a bool expression. The head is `batch * heads + head`.
using QueryTest = std::function<std::string(KernelWriter&, const Index& head, const Index& query)>;

// One launch on dense operands, with no scratch space of its own. It writes the first result for
// the queries that are `wanted`, and for the others of their tiles.
KernelSource WriteAttentionWhere(const KernelRequest& request, const QueryTest& wanted);

}  // namespace tenon::gpu
