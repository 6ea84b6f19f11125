// What the passes that lower precision share: their options, and the account of their layers.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/MapVector.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "facts/calibration.h"
#include "pass_manager/pass.h"

namespace tenon::precision {

// Nodes by id, which a copy of the model keeps.
using NodeIds = llvm::DenseSet<uint64_t>;

// Lowers these layers of the rewriter's model, which is the pass's own or a copy of it.
using Lowering = std::function<void(Rewriter&, const NodeIds& layers)>;

// Adds the option that CalibrationOf reads.
PassDef WithCalibrationOption(PassDef pass);
// Adds that, and those that KeepList and Ledger read.
PassDef WithLayerOptions(PassDef pass);

// The job's data, unless the pass's option names other data. Null if there is none.
std::shared_ptr<Calibration> CalibrationOf(const PassContext& context);

// Whether some of its weights have 16 bits or fewer.
bool IsLoweredAlready(const Model& model);

// Fills the pass's record: which layers are lowered, what each costs, and why the others stay.
class Ledger {
 public:
  // Throws InvalidArgument if there is a budget, but no data to measure on.
  explicit Ledger(PassContext& context);

  // The layer is to compute in `precision`, unless a condition refuses it.
  void Add(const Node& layer, std::string precision);
  // As PassContext::Require. If the node is a layer, a refusal keeps it as it is.
  bool Require(const Node& node, const char* condition, const Verdict& verdict);
  NodeIds Lowered() const;
  // The first layer that stays, with the reason; empty if there is none.
  std::string FirstRefusal() const;

  // Refuses as "within_budget" the layers that `max_error` cannot afford, and lowers the rest.
  // Throws PreconditionNotMet if it can afford none, unless the model is lowered already.
  void Lower(const Lowering& lowering);

 private:
  void HoldBudget(const Lowering& lowering);

  PassContext& context_;
  // Negative if there is none.
  double budget_;
  std::shared_ptr<Calibration> calibration_;
  // The index of each one's record.
  llvm::MapVector<const Node*, size_t> layers_;
};

}  // namespace tenon::precision
