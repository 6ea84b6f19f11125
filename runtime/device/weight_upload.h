#pragma once

#include "ir/model.h"
#include "runtime/backend.h"

namespace tenon {

// Puts on `backend`'s device the constants that its kernels will read, in the forms that they will
// read. What cannot be foreseen without sizes is left for the first run.
void UploadWeights(const Model& model, const Backend& backend, WeightCache& weights);

}  // namespace tenon
