#include "backends/accelerator/compiler/compile_parts.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "backends/accelerator/compiler/culprits.h"
#include "backends/accelerator/manifest.h"
#include "backends/accelerator/refusals.h"
#include "ir/walk.h"
#include "support/job_files.h"
#include "support/make_error.h"

namespace tenon {
namespace accelerator {
namespace {

using Remedy = CompilerRefusal::Remedy;

bool Legalizes(const PassEntry& entry) {
  return entry.name.ends_with("_legalize_pass") || std::ranges::any_of(entry.group, Legalizes);
}

class Compilation {
 public:
  explicit Compilation(Job& job)
      : job_(job),
        profile_(*ProfileOf(job.environment.target)),
        compiler_(job.settings, job.environment.logger) {}

  CompiledParts Run() && {
    for (const Node* node : AllNodes(job_.model->graph())) first_forms_.insert(FormKey(*node));
    while (true) {
      // Splitting takes the assumptions out of the graph, which the passes may need again.
      std::unique_ptr<Model> model = job_.model->Clone();
      const Ranges ranges(*model, job_.environment.calibration, job_.environment.runner);
      std::vector<PartModel> parts =
          SplitIntoParts(AcceleratorOf(job_.environment), *model, ranges, job_.settings.opset);
      if (!CompileAll(parts)) continue;
      CompilerRecord record = Record(*model);
      job_.model = std::move(model);
      return {std::move(parts), std::move(record)};
    }
  }

 private:
  // What was refused, by the node's key.
  struct Case {
    std::string key;
    CompilerRecord::Refusal refusal;
  };

  // Stops at the first part that is refused, since the later ones are likely to change.
  bool CompileAll(std::vector<PartModel>& parts) {
    for (size_t index = 0; index < parts.size(); ++index) {
      PartModel& part = parts[index];
      if (part.device_opset == 0) continue;
      const VendorCompiler::Answer& answer =
          compiler_.Compile(*part.model, part.device_opset, PartFileName(index, profile_.name));
      part.compiled = answer.made;
      if (answer.accepted) continue;
      Learn(FindCulprits(compiler_, profile_, parts, part, answer.words));
      return false;
    }
    return true;
  }

  void Learn(std::vector<Culprit> culprits) {
    bool learnt = false, moves_nodes = false;
    const std::set<std::string> refused_before = refused_operators_;
    for (auto& [node, refusal] : culprits) {
      const std::string& op = ListedName(*node);
      // Legalising could go on for ever, if its pieces were forms of an operator that it replaces.
      if (refusal.remedy == Remedy::kLegalize && refused_before.contains(op) &&
          !first_forms_.contains(FormKey(*node))) {
        refusal.remedy = Remedy::kHost;
      }
      if (refusal.remedy == Remedy::kLegalize) refused_operators_.insert(op);
      const std::string key = refusal.remedy == Remedy::kLegalize ? FormKey(*node) : NodeKey(*node);
      const auto [entry, is_new] = profile_.refusals.try_emplace(key, refusal);
      const bool outgrows_cut = !is_new && entry->second.remedy == Remedy::kCut;
      if (outgrows_cut) entry->second = {Remedy::kHost, refusal.words};
      learnt = learnt || is_new || outgrows_cut;
      moves_nodes = moves_nodes || entry->second.remedy != Remedy::kCut;
      std::erase_if(cases_, [&](const Case& old) { return outgrows_cut && old.key == key; });
      cases_.push_back({NodeKey(*node), {node->source_name(), op, "legalized", refusal.words}});
    }
    TENON_CHECK(learnt);
    job_.environment.target.properties.Set(std::make_shared<const Profile>(profile_));
    if (moves_nodes) LowerAgain();
  }

  // Runs the job's own legalising and partitioning, with the options that the user gave them.
  void LowerAgain() {
    PassList again;
    const auto legalizing =
        std::find_if(job_.passes.rbegin(), job_.passes.rend(),
                     [](const PassEntry& e) { return e.IsGroup() && Legalizes(e); });
    for (const PassEntry& entry : job_.passes) {
      const bool legalizes =
          legalizing == job_.passes.rend() ? Legalizes(entry) : &entry == &*legalizing;
      if (legalizes || entry.name == "accelerator_partition_pass") again.push_back(entry);
    }
    std::swap(job_.passes, again);
    const llvm::scope_exit restore([&] { std::swap(job_.passes, again); });
    job_.registry->GetAnalysisPass("ir_analysis_pass").run(job_);
  }

  // A refused node that is no longer in the model has been legalised.
  CompilerRecord Record(const Model& model) const {
    std::map<std::string, bool> is_on_host;
    for (const Node& node : model.graph().nodes()) is_on_host[NodeKey(node)] = IsOnHost(node);
    CompilerRecord record = {compiler_.runs()};
    for (const auto& [key, refusal] : cases_) {
      record.refusals.push_back(refusal);
      if (const auto found = is_on_host.find(key); found != is_on_host.end())
        record.refusals.back().outcome = found->second ? "host" : "cut";
    }
    return record;
  }

  Job& job_;
  Profile profile_;
  VendorCompiler compiler_;
  // Of the model as it first came to the compiler.
  std::set<std::string> first_forms_;
  std::set<std::string> refused_operators_;
  std::vector<Case> cases_;
};

}  // namespace
}  // namespace accelerator

CompiledParts CompileParts(Job& job) {
  const JobFiles::Scope scope(job.files);
  return accelerator::Compilation(job).Run();
}

}  // namespace tenon
