// Whether 8 bits save more time than they cost.
#pragma once

#include "passes/quantize/layer.h"
#include "support/make_error.h"

namespace tenon::quantize {

// An 8-bit kernel beside the float one. Like all times here, these are rough nanoseconds on one
// core with vector instructions.
struct KernelSpeed {
  double saved_per_product = 0.012;
  // For each row, or each place in an image.
  double spent_per_use = 0;
};

class SpeedBalance {
 public:
  // Each weight is used `uses` times: once for each row, or each place in an image.
  void AddLayer(const Layer& layer, double uses, KernelSpeed kernel = {}) {
    const auto weights = static_cast<double>(layer.outputs() * layer.depth());
    loss_ +=
        uses * kernel.spent_per_use - weights * (kSavedPerWeight + uses * kernel.saved_per_product);
  }
  // Negative for a conversion that is spared.
  void AddConversion(double elements) { loss_ += elements * kSpentPerConversion; }

  Verdict Pays() const {
    if (loss_ <= kNegligible) return true;
    return Verdict::No(Format("int8 would make each run about {:.2g} ms slower", loss_ / 1e6));
  }

 private:
  static constexpr double kSavedPerWeight = 0.05, kSpentPerConversion = 0.3;
  // A loss of less is worth the smaller weights.
  static constexpr double kNegligible = 5000;

  double loss_ = 0;
};

}  // namespace tenon::quantize
