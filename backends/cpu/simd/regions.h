// Vector routines for sampling images and comparing boxes. Each runs on the calling thread.
#pragma once

#include <cstdint>
#include <span>

namespace tenon::cpu {

// A pixel of an image whose channels are last, and its share in a sample.
struct PixelTerm {
  // In floats.
  int64_t offset;
  float weight;
};

// A box, or many with an array for each number.
template <typename T>
struct BoxNumbers {
  T top, left, bottom, right, area;
};

struct RegionRoutines {
  // y[c] = the sum over the terms of weight * image[offset + c].
  void (*blend)(const float* image, std::span<const PixelTerm> terms, int64_t channels, float* y);
  // The largest of those products and `least`. A NaN is passed over.
  void (*largest)(const float* image, std::span<const PixelTerm> terms, int64_t channels,
                  float least, float* y);
  // Whether the intersection over union of `box` with one of `count` others exceeds `limit`.
  bool (*overlaps_any)(const BoxNumbers<float>& box, const BoxNumbers<float*>& others,
                       int64_t count, float limit);
};

const RegionRoutines& Regions();

}  // namespace tenon::cpu
