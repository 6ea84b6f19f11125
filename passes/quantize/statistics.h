// What the calibration data shows of the values that are to be quantised.
#pragma once

#include <cstdint>
#include <map>
#include <span>

#include "facts/calibration.h"
#include "passes/quantize/histogram.h"
#include "passes/quantize/layer.h"

namespace tenon::quantize {

// Throws InvalidArgument unless the tensor, which a layer reads as `input`, is finite.
void ExpectFinite(const Value& input, const Tensor& tensor);

// Its memory does not grow with the data. It also answers for copies of the model.
class Statistics {
 public:
  // Of no data.
  Statistics() = default;
  // Runs the model once on each sample, for the moments of the layers' inputs and the histograms
  // of `values`. Throws InvalidArgument if a layer's input is not finite.
  Statistics(const Model& model, const Calibration& calibration, const ModelRunner& runner,
             std::span<const Layer> layers, std::span<Value* const> values = {});

  // These are null for a value that was always empty, or lies in a nested graph. The first is also
  // null for a ConvTranspose, and for weights that other inputs meet too.
  const InputMoments* InputOf(const Layer& layer) const;
  const Histogram* HistogramOf(const Value& value) const;
  // Of any value of the main graph, in a typical run.
  double ElementsOf(const Value& value) const;

 private:
  struct Size {
    int64_t elements = 0;
    int64_t runs = 0;
  };

  // A convolution's own, by its id; or those of all the products that read one value.
  std::map<uint64_t, InputMoments> windows_;
  std::map<ValueKey, InputMoments> rows_;
  std::map<ValueKey, Histogram> histograms_;
  std::map<ValueKey, Size> sizes_;
};

}  // namespace tenon::quantize
