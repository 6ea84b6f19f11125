// The three parts of a step of a decoder with attention. Whatever a model does between them, such
// as masking the scores, stays in standard operators.
#pragma once

#include "ops/op_registry.h"

namespace tenon {

void AddDecoderOps(OpRegistry& ops);

}  // namespace tenon
