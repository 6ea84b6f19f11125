// The steps that every scheme takes: list the layers, round their weights, and write them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "passes/precision/keep_list.h"
#include "passes/precision/ledger.h"
#include "passes/quantize/form.h"
#include "passes/quantize/statistics.h"

namespace tenon::quantize {

using precision::NodeIds;

const QuantizedForm& FormOf(const Target& target);

// Edits one model: the pass's own, or a copy on trial.
class Writer {
 public:
  explicit Writer(Rewriter& rewriter) : rewriter_(rewriter) {}

  Rewriter& rewriter() const { return rewriter_; }
  // Equal tensors become one constant.
  Value* Constant(const Tensor& tensor, const std::string& name);
  Value* FloatList(const std::vector<double>& numbers, const std::string& name);
  // A float32 list that is stored in float16, if there are tolerances and no number moves by more
  // than its own. Runtimes widen it when they load the model.
  Value* CompactList(const std::vector<double>& numbers, const std::vector<double>& tolerances,
                     const std::string& name);
  // `product` plus the layer's addend, if it has one.
  Value* WithAddend(const Layer& layer, Value* product);
  // `product` plus what the layer itself adds. The bias, there or in the Add that follows a MatMul,
  // gains `lost` and becomes a CompactList.
  Value* WithBias(const Layer& layer, Value* product, const std::vector<double>& lost,
                  const std::vector<double>& tolerances = {});

 private:
  Rewriter& rewriter_;
  std::map<uint64_t, Value*> constants_;
};

class Quantizer {
 public:
  using Lowering = std::function<void(Writer&, const NodeIds& layers)>;

  // Those that this class requires, followed by `more`.
  static std::vector<std::string> Conditions(const std::vector<std::string>& more = {});

  // Lists the layers and tables, and refuses those that cannot be quantised or that the target has
  // no kernel for.
  Quantizer(PassContext& context, std::string precision,
            const std::function<Verdict(const Layer&)>& has_kernel);

  const precision::KeepList& keep_list() const { return keep_list_; }
  // Those that have not been refused, in order.
  std::vector<Layer> Layers() const;
  bool Require(const Layer& layer, const char* condition, const Verdict& verdict) {
    return ledger_.Require(layer.node(), condition, verdict);
  }
  // For these layers, and empty without calibration data.
  Statistics Calibrate(std::span<Value* const> binned = {}) const;

  // Lowers the tables itself and the layers by `lowering`, within the budget.
  void Lower(const Lowering& lowering);
  // For a lowering. A node's weights are rounded once, however many trials there are.
  const RoundedWeights& Rounded(const Node& node, const std::function<RoundedWeights()>& round);

 private:
  void LowerTable(Writer& writer, Node& gather);
  void ReportNoChange() const;

  PassContext& context_;
  std::string precision_;
  precision::KeepList keep_list_;
  precision::Ledger ledger_;
  std::map<uint64_t, RoundedWeights> rounded_;
};

// The layers among `ids`, in order.
std::vector<Layer> LayersAmong(const Model& model, const NodeIds& ids);

}  // namespace tenon::quantize
