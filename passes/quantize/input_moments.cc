#include "passes/quantize/input_moments.h"

#include <algorithm>
#include <numeric>

#include "eval/indexing.h"

namespace tenon::quantize {
namespace {

constexpr int64_t kLargestBlock = 256;
// From the first run. Later ones give fewer, down to the least.
constexpr int64_t kMostPatches = 1024, kFewestPatches = 64;
// So many patches are added at a time; the last ones are filled up with zeros.
constexpr int64_t kAtOnce = 4;

int64_t CeilDivide(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace

// A stride near the golden section of the count, and prime to it, favours no row or column.
Ints InputMoments::Choose(int64_t patches) {
  const int64_t wanted = std::min(patches, std::max(kFewestPatches, kMostPatches / ++runs_));
  int64_t stride = patches * 618 / 1000 + 1;
  while (std::gcd(stride, patches) != 1) ++stride;
  Ints numbers;
  for (int64_t taken = 0; taken < wanted; ++taken)
    numbers.push_back((runs_ + taken * stride) % patches);
  count_ += wanted;
  return numbers;
}

void InputMoments::AddRows(const Tensor& input) {
  channels_ = input.dim(-1);
  std::vector<float> patches;
  for (const int64_t row : Choose(input.size() / channels_)) {
    const float* first = input.data<float>() + row * channels_;
    patches.insert(patches.end(), first, first + channels_);
  }
  patches.resize(CeilDivide(std::ssize(patches), kAtOnce * channels_) * kAtOnce * channels_);
  Add(patches);
}

void InputMoments::AddWindows(const Tensor& input, const Windows& windows, int64_t groups) {
  groups_ = groups;
  channels_ = input.dim(1) / groups;
  taps_ = ElementCount(windows.kernel);
  const int64_t places = ElementCount(windows.output), width = groups * depth();
  if (places == 0) return;
  const int64_t plane = SizeBetween(input.shape(), 2, input.rank());
  const Ints numbers = Choose(input.dim(0) * places), steps = RowMajorStrides(windows.output);

  std::vector<float> patches(CeilDivide(std::ssize(numbers), kAtOnce) * kAtOnce * width);
  float* patch = patches.data();
  for (const int64_t number : numbers) {
    const float* image = input.data<float>() + number / places * input.dim(1) * plane;
    Ints tap(windows.kernel.size());
    for (int64_t index = 0; index < taps_; ++index, NextIndex(tap, windows.kernel)) {
      int64_t pixel = 0;
      bool inside = true;
      for (int64_t axis = 0; axis < std::ssize(tap); ++axis) {
        const int64_t at = number / steps[axis] % windows.output[axis] * windows.strides[axis] +
                           tap[axis] * windows.dilations[axis] - windows.pads_begin[axis];
        inside &= at >= 0 && at < input.dim(2 + axis);
        pixel = pixel * input.dim(2 + axis) + at;
      }
      for (int64_t channel = 0; inside && channel < groups * channels_; ++channel)
        patch[channel * taps_ + index] = image[channel * plane + pixel];
    }
    patch += width;
  }
  Add(patches);
}

void InputMoments::Add(std::span<const float> patches) {
  const int64_t width = groups_ * depth(), count = std::ssize(patches) / width;
  block_ = CeilDivide(depth(), CeilDivide(depth(), kLargestBlock));
  sums_.resize(width);
  products_.resize(width * block_);
  for (int64_t patch = 0; patch < count; ++patch) {
    for (int64_t element = 0; element < width; ++element)
      sums_[element] += patches[patch * width + element];
  }
  for (int64_t first = 0, size = 0; first < width; first += size) {
    size = std::min(block_, depth() - first % depth());
    for (int64_t patch = 0; patch < count; patch += kAtOnce) {
      const float *a = &patches[patch * width + first], *b = a + width, *c = b + width,
                  *d = c + width;
      for (int64_t i = 0; i < size; ++i) {
        float* products = &products_[(first + i) * block_];
        const float ai = a[i], bi = b[i], ci = c[i], di = d[i];
#pragma omp simd
        for (int64_t j = 0; j <= i; ++j)
          products[j] += (ai * a[j] + bi * b[j]) + (ci * c[j] + di * d[j]);
      }
    }
  }
}

std::vector<double> InputMoments::Means(int64_t group) const {
  std::vector<double> means(depth());
  for (int64_t element = 0; element < depth(); ++element)
    means[PlaceOf(element)] = sums_[group * depth() + element] / static_cast<double>(count_);
  return means;
}

std::vector<double> InputMoments::Powers(int64_t group) const {
  std::vector<double> powers(depth());
  for (int64_t element = 0; element < depth(); ++element) {
    powers[PlaceOf(element)] = products_[(group * depth() + element) * block_ + element % block_] /
                               static_cast<double>(count_);
  }
  return powers;
}

int64_t InputMoments::block_count() const { return CeilDivide(depth(), block_); }

InputMoments::Block InputMoments::BlockAt(int64_t group, int64_t index) const {
  const int64_t first = index * block_, size = std::min(block_, depth() - first);
  Block block = {{}, std::vector<double>(size * size)};
  for (int64_t i = 0; i < size; ++i) {
    block.places.push_back(PlaceOf(first + i));
    for (int64_t j = 0; j <= i; ++j) {
      block.products[i * size + j] = block.products[j * size + i] =
          products_[(group * depth() + first + i) * block_ + j] / static_cast<double>(count_);
    }
  }
  return block;
}

}  // namespace tenon::quantize
