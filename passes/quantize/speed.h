// Whether 8 bits save more time than the conversions to and from them take.
#pragma once

#include "passes/quantize/layer.h"
#include "support/make_error.h"

namespace tenon::quantize {

// Rough times on one core with vector instructions; only their ratios matter much.
class SpeedBalance {
 public:
  // Each weight is used `uses` times: once for each row, or each place in an image.
  void AddLayer(const Layer& layer, double uses) {
    const auto weights = static_cast<double>(layer.outputs() * layer.depth());
    saved_ns_ += weights * (kSavedPerWeight + uses * kSavedPerProduct);
  }
  void AddConversion(double elements) { spent_ns_ += elements * kSpentPerConversion; }

  Verdict Pays() const {
    if (spent_ns_ <= saved_ns_ + kNegligible) return true;
    return Verdict::No(Format("converting to and from int8 would take {:.1f} times what int8 saves",
                              spent_ns_ / saved_ns_));
  }

 private:
  static constexpr double kSavedPerProduct = 0.012, kSavedPerWeight = 0.05;
  static constexpr double kSpentPerConversion = 0.3;
  // A loss of less is worth the smaller weights.
  static constexpr double kNegligible = 5000;

  double saved_ns_ = 0;
  double spent_ns_ = 0;
};

}  // namespace tenon::quantize
