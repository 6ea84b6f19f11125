// A classifier ends in a ZipMap, which makes a map of each row of its scores. ONNX Runtime's C API
// gives out one map at a time and copies it twice, which takes longer than a small model does. So
// the engine is asked for the scores, and the maps are made here.
#pragma once

#include <span>
#include <vector>

#include "eval/datum.h"
#include "ir/model.h"

namespace tenon {

class ZipMaps {
 public:
  // Takes away each ZipMap that gives one of the part's outputs, so that its operand is the output.
  explicit ZipMaps(Model& part);

  // Makes those outputs what they were.
  void Apply(std::span<Datum> outputs) const;
  // Forgets the types that an engine has given for them.
  void Apply(std::span<Type> output_types) const;

 private:
  struct Output {
    size_t index;
    // In ascending order, as a map has them.
    Tensor keys;
    // The column of the scores that each key has.
    std::vector<size_t> columns;

    Datum Zip(const Tensor& scores) const;
  };

  std::vector<Output> outputs_;
};

}  // namespace tenon
