#include <llvm/ADT/STLExtras.h>

#include "analysis/job.h"
#include "backends/engine/delegates.h"
#include "backends/engine/part_compiler.h"
#include "ops/interfaces.h"
#include "ops/outline.h"
#include "ops/rejection.h"
#include "support/make_error.h"

namespace tenon {
namespace {

using Run = std::vector<Node*>;

// Each session has a pool of threads, so many get one thread each.
constexpr size_t kMaxThreadedRuns = 8;

// tenon only carries strings.
bool ComputesWithStrings(const Node& node) {
  const auto is_text = [](const Value* value) { return value && value->dtype() == DType::kString; };
  return node.bodies().empty() && !NeedsNoKernel(node) && !IsDelegated(node) &&
         (llvm::any_of(node.inputs(), is_text) || llvm::any_of(node.outputs(), is_text));
}

// tenon knows one of ONNX Runtime's own operators, but not in this form.
bool IsUndoneForm(const Node& node, Backends backends) {
  if (!Def(node).Find<ContribOp>() || !Def(node).decomposition() || BackendFor(node, backends))
    return false;
  try {
    OutlineDecomposition(node);
    return false;
  } catch (const Error& error) {
    return error.category() == ErrorCategory::kUnimplemented;
  }
}

// Adds `node` to the run if nothing lies between them but Casts of the run's results, as in
// scikit-learn's classifiers. A second session would cost more than those do.
bool Extend(Run& run, Node& node) {
  Run added = {&node};
  for (Node* before = node.previous(); before != run.back(); before = before->previous()) {
    if (!before || !before->Is("Cast") || !before->IsUsed() || RejectionOf(*before) ||
        !llvm::is_contained(run, before->input(0)->producer()))
      return false;
    added.push_back(before);
  }
  llvm::append_range(run, llvm::reverse(added));
  return true;
}

class MissingKernelDelegate : public Delegate {
 public:
  explicit MissingKernelDelegate(JobSettings settings) : settings_(std::move(settings)) {
    // Those are for the target's engine.
    settings_.engine_options.clear();
  }

  void Take(Delegation& delegation) const override {
    std::vector<Run> runs;
    FindRuns(delegation.rewriter().model().graph(), delegation, runs);
    if (runs.empty()) return;
    JobSettings settings = settings_;
    if (runs.size() > kMaxThreadedRuns) settings.threads = 1;
    PartCompiler compiler(delegation, settings);
    // In the order of the nodes, since what the engine says of one run's results may settle the
    // types of a later one's operands.
    auto next = runs.begin();
    delegation.rewriter().ForEachNode([&](const Node& node) {
      if (next != runs.end() && next->front() == &node) Hand(*next++, delegation, compiler);
    });
  }

 private:
  // A node that its operator's rules reject has an error of its own.
  bool Wants(const Node& node, const Delegation& delegation) const {
    if (RejectionOf(node) || !node.IsUsed()) return false;
    if (!delegation.HasKernel(node)) return true;
    // Without the engine, the evaluator is left to try these.
    return (ComputesWithStrings(node) || IsUndoneForm(node, delegation.backends())) &&
           engine_->Loads(settings_);
  }

  // Neighbours share a session.
  void FindRuns(const Graph& graph, const Delegation& delegation, std::vector<Run>& runs) const {
    for (Node& node : graph.nodes()) {
      if (!Wants(node, delegation)) {
        for (const auto& body : node.bodies()) FindRuns(*body, delegation, runs);
      } else if (runs.empty() || !Extend(runs.back(), node)) {
        runs.push_back({&node});
      }
    }
  }

  // Whether installing ONNX Runtime would help.
  bool IsOnnxRuntimes(const Node& node) const {
    const std::string& domain = node.op().domain;
    return domain == "ai.onnx.ml" || domain == ContribOp::kDomain ||
           !settings_.op_libraries.empty();
  }

  void Hand(const Run& run, Delegation& delegation, PartCompiler& compiler) const {
    const bool is_known = IsOnnxRuntimes(*run[0]);
    const std::string lack = Format("no kernel for {}", run[0]->op().id);
    const std::string first = Describe(*run[0]);
    try {
      engine_->Load(settings_);
    } catch (const Error& error) {
      if (is_known) throw error.At(Format("{}: tenon has {}, and needs an engine", first, lack));
      return;
    }
    for (const Node* node : run) {
      const bool is_between = node->Is("Cast") && !Wants(*node, delegation);
      delegation.Report(
          {node->source_name(), node->op().id, engine_->name(),
           is_between ? "it lies between two nodes that run there" : "tenon has no kernel for it"});
    }
    try {
      compiler.Compile(*compiler.Outline(run, *engine_), *engine_);
    } catch (const Error& error) {
      if (is_known) throw;
      throw Unimplemented("{}", lack)
          .WithHint(Format(
              "The first such node is {}. If a library of custom operators has it, give that with "
              "--op-library. Of {}",
              first, error.summary()));
    }
  }

  JobSettings settings_;
  std::shared_ptr<const Engine> engine_ = EngineNamed(kOnnxRuntimeEngine);
};

}  // namespace

std::shared_ptr<const Delegate> MakeMissingKernelDelegate(const Job& job) {
  // With no backend, the evaluator alone is asked for.
  if (job.backends.empty()) return nullptr;
  return std::make_shared<MissingKernelDelegate>(job.settings);
}

}  // namespace tenon
