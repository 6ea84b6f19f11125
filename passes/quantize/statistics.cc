#include "passes/quantize/statistics.h"

#include <llvm/ADT/STLExtras.h>

#include <functional>
#include <set>

#include "ops/nn/window.h"
#include "passes/quantize/channel_statistics.h"
#include "support/make_error.h"

namespace tenon::quantize {
namespace {

bool IsInMainGraph(const Value& value) { return value.graph() && !value.graph()->parent(); }

Ints Numbers(const Dims& sizes) {
  Ints numbers;
  for (const Dim& size : sizes) numbers.push_back(size.number());
  return numbers;
}

Windows WindowsOn(const Tensor& input, const Node& conv) {
  const Window window = ConvWindow(conv, Dims(input.shape().begin(), input.shape().end()),
                                   *conv.input(1)->type().shape);
  return {window.kernel, window.strides, window.dilations, Numbers(window.pads_begin),
          Numbers(window.output)};
}

}  // namespace

void ExpectFinite(const Value& input, const Tensor& tensor) {
  if (!IsFinite(tensor))
    throw InvalidArgument("it makes an infinity or a NaN of {}", Describe(input));
}

Statistics::Statistics(const Model& model, const Calibration& calibration,
                       const ModelRunner& runner, std::span<const Layer> layers,
                       std::span<Value* const> values) {
  std::map<const Value*, std::vector<Layer>> readers;
  for (const Layer& layer : layers) readers[&layer.input()].push_back(layer);
  const std::set<const Value*> binned(values.begin(), values.end());

  calibration.Watch(model, runner, [&](const Value& value, const Tensor& tensor) {
    const ValueKey key = KeyOf(value);
    sizes_[key].elements += tensor.size();
    ++sizes_[key].runs;
    if (binned.contains(&value)) histograms_[key].Add(tensor);
    if (!readers.contains(&value)) return;
    ExpectFinite(value, tensor);
    if (llvm::any_of(readers.at(&value), std::mem_fn(&Layer::IsProduct)))
      rows_[key].AddRows(tensor);
    for (const Layer& layer : readers.at(&value)) {
      const Node& node = layer.node();
      if (node.Is("Conv") && !node.graph().parent())
        windows_[node.id()].AddWindows(tensor, WindowsOn(tensor, node), layer.groups());
    }
  });
}

const InputMoments* Statistics::InputOf(const Layer& layer) const {
  if (!IsInMainGraph(layer.input()) || layer.SharesWeights()) return nullptr;
  const auto find = [](const auto& moments, const auto& key) -> const InputMoments* {
    const auto found = moments.find(key);
    return found == moments.end() || found->second.count() == 0 ? nullptr : &found->second;
  };
  return layer.IsProduct() ? find(rows_, KeyOf(layer.input())) : find(windows_, layer.node().id());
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
