// One limit against one node. Each function adds what it finds to `judgement`.
#pragma once

#include "backends/accelerator/judge.h"
#include "support/verdict.h"

namespace tenon::accelerator {

// For a limit of kind form, other than kEither.
void JudgeForm(const Limit& limit, const Node& node, Judgement& judgement);

// For kSymmetric, kPerTensor and kSameScale.
void JudgeScales(const Limit& limit, const Node& node, Judgement& judgement);
// The first two of those, for one QuantizeLinear or DequantizeLinear.
Verdict JudgeScale(Aspect aspect, const Node& qdq);

// All that a chip with a QuantizedScheme asks of the node's QDQ group.
void JudgeInGroup(const Profile& profile, const Node& node, const Evidence& evidence,
                  Judgement& judgement);

// For a limit of kind range or data.
void JudgeValues(const Limit& limit, const Node& node, const Evidence& evidence,
                 Judgement& judgement);

}  // namespace tenon::accelerator
