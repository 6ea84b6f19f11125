#include "cli/layer_report.h"

#include <algorithm>
#include <map>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

// Without measurements, so many layers are listed for each reason to stay.
constexpr size_t kMostPerReason = 3;

std::string Count(const PassRecord& pass) {
  std::map<std::string, size_t> counts;
  for (const LayerRecord& layer : pass.layers) ++counts[layer.precision];
  std::vector<std::string> parts;
  for (const auto& [precision, count] : counts)
    parts.push_back(Format("{} in {}", count, precision));
  return Format("Layers: {}.\n", Join(parts));
}

std::string Stayed(const PassRecord& pass) {
  std::map<std::string, size_t> counts;
  std::string text;
  size_t left_out = 0;
  for (const LayerRecord& layer : pass.layers) {
    if (layer.reason.empty()) continue;
    if (++counts[layer.reason] > kMostPerReason) {
      ++left_out;
    } else {
      text += Printable(Format("{} '{}' stays: {}.", layer.op, layer.node, layer.reason)) + "\n";
    }
  }
  return left_out == 0 ? text : text + Format("So do {} more, which --json lists.\n", left_out);
}

std::string Measured(const PassRecord& pass) {
  std::string text = Table(LayerRows(pass), "lllrl");
  if (std::ranges::any_of(pass.layers, &LayerRecord::error_is_shared))
    text += "A layer with ~ was measured together with its neighbours.\n";
  for (const auto& [output, error] : pass.output_errors) {
    text +=
        Format("The error of '{}' on the calibration data is {:.3g}.\n", Printable(output), error);
  }
  return text;
}

}  // namespace

Rows LayerRows(const PassRecord& pass) {
  Rows rows = {{"layer", "operator", "type", "error", "why it stays"}};
  for (const LayerRecord& layer : pass.layers) {
    const std::string error =
        layer.error < 0 ? "" : Format("{}{:.2e}", layer.error_is_shared ? "~" : "", layer.error);
    rows.push_back({layer.node, layer.op, layer.precision, error, layer.reason});
  }
  return rows;
}

std::string LayersText(const Report& report) {
  std::string text;
  for (const PassRecord& pass : report.passes) {
    if (pass.layers.empty()) continue;
    text += "\n" + Count(pass) + (pass.output_errors.empty() ? Stayed(pass) : Measured(pass));
  }
  return text;
}

void AddLayersJson(const Report& report, Json& json) {
  for (const PassRecord& pass : report.passes) {
    for (const LayerRecord& layer : pass.layers) {
      Json& item = json["layers"].emplace_back(
          Json{{"node", layer.node}, {"op", layer.op}, {"precision", layer.precision}});
      if (layer.error >= 0) item["error"] = layer.error;
      if (layer.error_is_shared) item["error_is_shared"] = true;
      if (!layer.reason.empty()) item["reason"] = layer.reason;
    }
    for (const auto& [output, error] : pass.output_errors) json["output_errors"][output] = error;
  }
}

}  // namespace tenon::cli
