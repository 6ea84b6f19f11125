// The rules of multihead_matmul_fuse_pass. The first two make a tenon.MultiHeadAttention; each of
// the others takes something that surrounds one into it.
#pragma once

#include "rewrite/rule.h"

namespace tenon::transformer {

Rule AttentionCore();
Rule FromStandardAttention();
Rule MergeProjections();

}  // namespace tenon::transformer
