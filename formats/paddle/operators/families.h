// Paddle's operators, by family. To add one, add an entry to its family's list.
#pragma once

#include <vector>

#include "formats/paddle/call.h"

namespace tenon::paddle {

using Translations = std::vector<Translation>;

Translations Activations();
Translations Arithmetic();
Translations ControlFlow();
Translations Convolutions();
Translations Creation();
Translations Detection();
Translations Indexing();
Translations Normalization();
Translations Pooling();
Translations Proposals();
Translations Quantization();
Translations Recurrent();
Translations Reductions();
Translations Resampling();
Translations Shaping();
Translations Suppression();

// The tensor whose elements the operation lists in an attribute.
Expr Literal(const Call& op, DType dtype, const Ints& shape);

}  // namespace tenon::paddle
