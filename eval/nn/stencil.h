#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace tenon::nn {

// The pixels of one channel that an interpolated sample reads, with their weights.
class Stencil {
 public:
  struct Term {
    int64_t pixel;
    double weight;
  };

  // Starts a new sample, with no axes yet.
  void Reset() { terms_.assign(1, {0, 1}); }

  // Takes in the next axis, which has `size` pixels. Terms that lie outside it read zero.
  void AddAxis(int64_t size, std::span<const Term> along) {
    outer_.swap(terms_);
    terms_.clear();
    for (const Term& outer : outer_) {
      const auto first = std::ssize(terms_);
      for (const Term& inner : along) {
        if (inner.pixel < 0 || inner.pixel >= size) continue;
        // Terms on one pixel are merged, so that there are never more terms than pixels.
        const int64_t pixel = outer.pixel * size + inner.pixel;
        auto term = std::find_if(terms_.begin() + first, terms_.end(),
                                 [&](const Term& other) { return other.pixel == pixel; });
        if (term == terms_.end()) term = terms_.insert(term, {pixel, 0});
        term->weight += outer.weight * inner.weight;
      }
    }
  }

  double Sample(const double* channel) const {
    double sum = 0;
    for (const Term& term : terms_) sum += term.weight * channel[term.pixel];
    return sum;
  }

 private:
  std::vector<Term> terms_;
  std::vector<Term> outer_;
};

}  // namespace tenon::nn
