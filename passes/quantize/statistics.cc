#include "passes/quantize/statistics.h"

#include <set>

#include "support/make_error.h"

namespace tenon::quantize {
namespace {

bool IsInMainGraph(const Value& value) { return value.graph() && !value.graph()->parent(); }

}  // namespace

Statistics::Statistics(const Model& model, const Calibration& calibration,
                       const ModelRunner& runner, std::span<const Layer> layers,
                       std::span<Value* const> values) {
  std::map<const Value*, std::set<int64_t>> axes;
  for (const Layer& layer : layers) axes[&layer.input()].insert(layer.channel_axis());
  const std::set<const Value*> binned(values.begin(), values.end());

  calibration.Watch(model, runner, [&](const Value& value, const Tensor& tensor) {
    const ValueKey key = KeyOf(value);
    sizes_[key].elements += tensor.size();
    ++sizes_[key].runs;
    if (binned.contains(&value)) histograms_[key].Add(tensor);
    if (!axes.contains(&value)) return;
    if (!IsFinite(tensor))
      throw InvalidArgument("it makes an infinity or a NaN of {}", Describe(value));
    for (const int64_t axis : axes.at(&value)) channels_[{key, axis}].Add(tensor, axis);
  });
}

const ChannelStatistics* Statistics::InputOf(const Layer& layer) const {
  const auto found = channels_.find({KeyOf(layer.input()), layer.channel_axis()});
  return IsInMainGraph(layer.input()) && found != channels_.end() ? &found->second : nullptr;
}

const Histogram* Statistics::HistogramOf(const Value& value) const {
  const auto found = histograms_.find(KeyOf(value));
  return IsInMainGraph(value) && found != histograms_.end() ? &found->second : nullptr;
}

double Statistics::ElementsOf(const Value& value) const {
  const auto found = sizes_.find(KeyOf(value));
  if (!IsInMainGraph(value) || found == sizes_.end()) return 0;
  return static_cast<double>(found->second.elements) / static_cast<double>(found->second.runs);
}

}  // namespace tenon::quantize
