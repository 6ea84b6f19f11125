// Changing the number of samples that a model takes.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "passes/surgery/batch_layout.h"
#include "passes/surgery/surgery.h"

namespace tenon::surgery {

// By output. One that has no entry is the same for every batch.
using OutputPlaces = std::map<std::string, Place>;

// The rewriter's model is a clone of `source` but for its inputs, which have a symbol for the
// batch. Makes it give for each sample what `source` does, or throws, naming the node that is in
// the way.
OutputPlaces Rebatch(Rewriter& rewriter, const Model& source, const Batch& batch,
                     const Surgery& surgery, const Evaluator& evaluator);

// Throws unless `model`, on a batch of made-up samples, gives what `source` does for each.
void ExpectSameSamples(const Model& source, const Model& model, const Batch& batch,
                       const OutputPlaces& places, const ModelRunner& runner);

}  // namespace tenon::surgery
