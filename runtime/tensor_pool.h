#pragma once

#include <memory>

#include "runtime/backend.h"

namespace tenon {

// Memory for the tensors that outlive a plan, the outputs among them. It comes back when the last
// copy of a tensor goes, on whatever thread, so a steady run allocates none. A tensor may outlive
// the pool.
class TensorPool {
 public:
  TensorPool();

  // Uninitialised.
  Tensor Take(const TensorSpec& spec);
  // Frees what came back before the previous call and has not been taken since.
  void Trim();

 private:
  struct Shelf;
  std::shared_ptr<Shelf> shelf_;
};

}  // namespace tenon
