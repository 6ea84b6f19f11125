// What products and attention are made of: blocks in shared memory, and sums in registers.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "backends/gpu/tiled/ranges.h"

namespace tenon::gpu {

// One side of a product: a batch of matrices that may be computed as they are read. The outer axis
// is the rows of the left factor, or the columns of the right one.
struct Factor {
  // Gives the name of an element that is in range. It is called in ForLanes.
  std::function<std::string(const Index& batch, const Index& outer, const Index& depth)> read;
  Size outer;
  Size depth;
  // Along which axis neighbours lie side by side in memory, and how many to read at once.
  bool along_depth;
  int64_t lanes;

  // The element `lane` places along that axis from the one given; 0 if it is out of range.
  std::string ReadOrZero(KernelWriter& writer, const Index& batch, const Index& first_outer,
                         const Index& first_depth, const Index& lane) const;
};

// The group's one array of floats, which the steps of a kernel use in turn.
inline constexpr const char* kSharedArray = "shared";

std::string SharedAt(const Index& offset);

// A part of that array that holds [depth, outer]. Each row is a vector longer than it needs to be,
// so that a column lies in many banks.
struct Block {
  int64_t first;
  int64_t outer;
  int64_t depth;

  int64_t end() const { return first + depth * (outer + kLanes); }
  Index Offset(const Index& at_outer, const Index& at_depth) const {
    return at_depth * (outer + kLanes) + at_outer + first;
  }
};

// Brings a block of a factor into shared memory. The two halves are apart so that other work can
// hide the wait for memory. Both sizes of the block are powers of two, and kLanes at least.
class Stage {
 public:
  // Declares the registers.
  Stage(KernelWriter& writer, const Grid& grid, Factor factor, const Block& block);

  // From memory to registers.
  void Fetch(const Index& batch, const Index& first_outer, const Index& first_depth) const;
  // From registers to the block. A barrier must come before it and after it.
  void Publish() const;

 private:
  // For each run of lanes that the thread moves: its first register, and its place in the block.
  void ForEachRun(const std::function<void(const Index& slot, const Index& outer,
                                           const Index& depth)>& body) const;

  KernelWriter& writer_;
  const Grid& grid_;
  Factor factor_;
  Block block_;
  int64_t runs_;
  std::string registers_;
};

// A thread's part of a result: `rows` by `vectors` float4s in registers, which start at 0.
class Sums {
 public:
  Sums(KernelWriter& writer, int64_t rows, int64_t vectors);

  std::string At(const Index& row, const Index& vector = 0) const;
  // Adds the outer product of a float for each row and a float4 for each vector.
  void AddProduct(const std::function<std::string(const Index& row)>& left,
                  const std::function<std::string(const Index& vector)>& right) const;
  // The same for one depth of two blocks, given where in them each row and vector lies.
  void AddProduct(const Block& left, const std::function<Index(const Index&)>& row_place,
                  const Block& right, const std::function<Index(const Index&)>& vector_place,
                  const Index& depth) const;

 private:
  KernelWriter& writer_;
  int64_t rows_;
  int64_t vectors_;
  std::string name_;
};

}  // namespace tenon::gpu
