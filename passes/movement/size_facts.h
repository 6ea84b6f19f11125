#pragma once

#include "rewrite/rewriter.h"

namespace tenon::movement {

// Records in the inputs' types what holds of their sizes on every run that has a result: which
// sizes of one name are equal, and which cannot be 0. One rewrite, if there is anything new.
void LearnSizeFacts(Rewriter& rewriter);

}  // namespace tenon::movement
