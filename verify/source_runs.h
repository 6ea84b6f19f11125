// Chooses the inputs on which a source is judged, and has the judge run it on them.
#pragma once

#include <string>
#include <vector>

#include "verify/oracle.h"
#include "verify/variations.h"

namespace tenon {

struct SourceRuns {
  // Their outputs are tenon's, or none if it has not run them.
  std::vector<Sample> samples;
  // By sample.
  std::vector<SampleKind> kinds = {};
  // By sample: the outsider's outputs, or none.
  std::vector<std::vector<Datum>> outside = {};
  // Why the outsider ran none of them.
  std::string refusal = {};
};

// Without `data`, inputs are made up, and then varied if `varies`. Both candidates run `model`;
// `outside` may be empty.
SourceRuns RunSource(const Model& model, std::vector<Sample> data, bool varies,
                     const Oracle::Candidate& by_tenon, const Oracle::Candidate& outside);

}  // namespace tenon
