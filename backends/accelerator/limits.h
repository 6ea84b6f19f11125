// One limit against one node. Each function adds what it finds to `judgement`.
#pragma once

#include "backends/accelerator/judge.h"

namespace tenon::accelerator {

// For a limit of kind form, other than kEither.
void JudgeForm(const Limit& limit, const Node& node, Judgement& judgement);

// For a limit of kind range or data.
void JudgeValues(const Limit& limit, const Node& node, const Evidence& evidence,
                 Judgement& judgement);

}  // namespace tenon::accelerator
