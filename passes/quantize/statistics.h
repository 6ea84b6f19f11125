// What the calibration data shows of the values that are to be quantised.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>

#include "facts/calibration.h"
#include "passes/quantize/histogram.h"
#include "passes/quantize/layer.h"

namespace tenon::quantize {

// Its memory does not grow with the data. It also answers for copies of the model.
class Statistics {
 public:
  // Of no data.
  Statistics() = default;
  // Runs the model once on each sample, for the channels of the layers' inputs and the histograms
  // of `values`. Throws InvalidArgument if a layer's input is not finite.
  Statistics(const Model& model, const Calibration& calibration, const ModelRunner& runner,
             std::span<const Layer> layers, std::span<Value* const> values = {});

  // These are null for a value that was always empty, or lies in a nested graph.
  const ChannelStatistics* InputOf(const Layer& layer) const;
  const Histogram* HistogramOf(const Value& value) const;
  // Of any value of the main graph, in a typical run.
  double ElementsOf(const Value& value) const;

 private:
  struct Size {
    int64_t elements = 0;
    int64_t runs = 0;
  };

  // By value and axis.
  std::map<std::pair<ValueKey, int64_t>, ChannelStatistics> channels_;
  std::map<ValueKey, Histogram> histograms_;
  std::map<ValueKey, Size> sizes_;
};

}  // namespace tenon::quantize
