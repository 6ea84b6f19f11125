#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "ir/graph.h"

namespace tenon {

// A program's constants in the forms that its kernels read. Thread-safe.
class WeightCache {
 public:
  WeightCache();
  ~WeightCache();

  // Calls `pack` only the first time that it meets this constant and format.
  Tensor Get(const Value& constant, const std::string& format, const std::function<Tensor()>& pack);

  size_t byte_size() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon
