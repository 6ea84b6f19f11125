// Everything that a job can name. The built-in targets, extensions and plugins all add to it alike.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/target_def.h"
#include "eval/kernel.h"
#include "ops/op_registry.h"
#include "pass_manager/pass_manager.h"

namespace tenon {

class Delegate;

// A stage of a job.
struct AnalysisPass {
  std::string name;
  std::string purpose;
  std::function<void(Job&)> run;
};

// Reads one format of model files.
struct Importer {
  // Judges by the job's `model_path` or `model_bytes`.
  std::function<bool(const Job&)> accepts;
  // The model's operators are those of `job.registry->ops()`.
  std::function<std::unique_ptr<Model>(Job&)> read;
};

// Targets that are defined only when they are asked for, as from a file.
struct TargetFamily {
  // Those that are known beforehand, to be listed.
  std::vector<std::string> names;
  // Empty for a name that is not of this family.
  std::function<std::optional<TargetDef>(const std::string& name)> define;
};

class Registry {
 public:
  // Called each time that a job's IR list runs. It may return null.
  using ObserverMaker = std::function<std::unique_ptr<PassObserver>(const Job&)>;
  // Called each time that a job makes a program. It may return null.
  using DelegateMaker = std::function<std::shared_ptr<const Delegate>(const Job&)>;

  Registry(std::shared_ptr<OpRegistry> ops, std::shared_ptr<KernelRegistry> kernels,
           PassRegistry passes);

  // Each throws AlreadyExists.
  void AddPass(PassDef pass) { passes_.Add(std::move(pass)); }
  void AddAnalysisPass(AnalysisPass pass);
  // The operator runs through its decomposition, unless it is given a kernel.
  OpDef& AddOperator(std::string_view id) { return ops_->Add(id); }
  void AddKernel(std::string op, ReferenceKernel kernel) {
    kernels_->AddPreferred(std::move(op), std::move(kernel));
  }
  void AddTarget(const TargetDef& target);
  void AddTargets(TargetFamily family);

  // The last one to be added is asked first.
  void AddImporter(Importer importer) { importers_.push_back(std::move(importer)); }
  void AddObserver(ObserverMaker make) { observers_.push_back(std::move(make)); }
  // The last one to be added is asked first.
  void AddDelegate(DelegateMaker make) { delegates_.push_back(std::move(make)); }

  OpRegistry& mutable_ops() { return *ops_; }
  std::shared_ptr<const OpRegistry> ops() const { return ops_; }
  std::shared_ptr<const KernelRegistry> kernels() const { return kernels_; }
  const PassRegistry& passes() const { return passes_; }
  const std::map<std::string, AnalysisPass>& analysis_passes() const { return analysis_passes_; }
  const std::vector<Importer>& importers() const { return importers_; }
  const std::vector<ObserverMaker>& observers() const { return observers_; }
  const std::vector<DelegateMaker>& delegates() const { return delegates_; }
  std::vector<std::string> TargetNames() const;

  // Each throws NotFound, with the nearest name.
  const AnalysisPass& GetAnalysisPass(const std::string& name) const;
  TargetDef GetTarget(const std::string& name) const;

 private:
  std::shared_ptr<OpRegistry> ops_;
  std::shared_ptr<KernelRegistry> kernels_;
  PassRegistry passes_;
  std::map<std::string, AnalysisPass> analysis_passes_;
  std::vector<TargetFamily> targets_;
  std::vector<Importer> importers_;
  std::vector<ObserverMaker> observers_;
  std::vector<DelegateMaker> delegates_;
};

}  // namespace tenon
