// The first and second moments of the *patches* that a layer multiplies by its rows: a product's
// input rows, or what a convolution's window sees.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/tensor.h"

namespace tenon::quantize {

// Where a convolution's windows lie. Each list has an entry per spatial axis.
struct Windows {
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads_begin;
  Ints output;
};

// A *place* is an index into a row of weights, whose order WeightRows gives. Products are kept only
// within blocks of neighbouring places, so memory and time are linear in a row's length.
class InputMoments {
 public:
  struct Block {
    Ints places;
    // The mean products of the elements at those places, as a full square.
    std::vector<double> products;
  };

  // Each takes some of the tensor's patches: the more it has seen, the fewer.
  void AddRows(const Tensor& input);
  void AddWindows(const Tensor& input, const Windows& windows, int64_t groups);

  // Of the patches that were taken.
  int64_t count() const { return count_; }
  // These two are by place.
  std::vector<double> Means(int64_t group) const;
  std::vector<double> Powers(int64_t group) const;
  int64_t block_count() const;
  Block BlockAt(int64_t group, int64_t index) const;

 private:
  // The numbers of the patches to take, of so many.
  Ints Choose(int64_t patches);
  // Each patch has its channels in turn, each with its taps.
  void Add(std::span<const float> patches);
  int64_t depth() const { return channels_ * taps_; }
  int64_t PlaceOf(int64_t element) const { return element % taps_ * channels_ + element / taps_; }

  int64_t groups_ = 1;
  int64_t channels_ = 0;
  int64_t taps_ = 1;
  int64_t block_ = 1;
  int64_t runs_ = 0;
  int64_t count_ = 0;
  std::vector<double> sums_;
  // For each element of a patch, its products with those of its block, up to itself.
  std::vector<float> products_;
};

}  // namespace tenon::quantize
