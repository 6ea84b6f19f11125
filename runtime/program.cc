#include "runtime/program.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/walk.h"
#include "ops/op_def.h"
#include "ops/rejection.h"
#include "rewrite/rewriter.h"
#include "runtime/partition/partition.h"
#include "runtime/program_state.h"
#include "runtime/threads.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

// A node with nested graphs needs only its own kernel: their nodes are judged one by one.
Verdict CanEvaluate(const Node& node, const Evaluator& evaluator) {
  if (node.bodies().empty() || Has(node, Trait::kOpaque)) return evaluator.Supports(node);
  return evaluator.kernels().Find(node.op().id) || evaluator.Supports(node);
}

void ExpectRunnable(const Model& model, Backends backends, const Evaluator& evaluator) {
  std::set<std::string> missing;
  const Node* first = nullptr;
  for (const Node* node : AllNodes(model.graph())) {
    if (BackendFor(*node, backends) || CanEvaluate(*node, evaluator)) continue;
    if (const Error* cause = RejectionOf(*node)) throw Error(*cause);
    missing.insert(node->op().id);
    if (!first) first = node;
  }
  if (!first) return;
  throw Unimplemented("no kernel for {}", Join(std::vector(missing.begin(), missing.end())))
      .WithHint(Format("The first such node is {}.", Describe(*first)));
}

std::vector<Fallback> ListFallbacks(const Model& model, Backends backends) {
  std::vector<Fallback> fallbacks;
  if (backends.empty()) return fallbacks;
  for (const Node* node : AllNodes(model.graph())) {
    if (NeedsNoKernel(*node) || !node->bodies().empty()) continue;
    const Backend* backend = BackendFor(*node, backends);
    const bool has_host = backends.size() > 1;
    if (backend == backends.front().get() || (has_host && CostsNoLaunch(*node))) continue;
    fallbacks.push_back({node->source_name(), node->op().id,
                         std::string(backend ? backend->name() : kReferenceBackend),
                         has_host && IsOnHost(*node) ? std::string(WhyOnHost(*node))
                                                     : backends.front()->Supports(*node).reason()});
  }
  return fallbacks;
}

void PackWeights(Model& model, Backends backends, int threads) {
  Rewriter rewriter(model);
  rewriter.ForEachNode([&](Node& node) {
    if (const Backend* backend = BackendFor(node, backends)) {
      backend->PackWeights(node, rewriter, threads);
    }
  });
  rewriter.Finish();
}

ProgramOptions Resolve(ProgramOptions options, Device* device) {
  options.threads = ThreadCount(options.threads);
  options.max_plans = std::max<size_t>(options.max_plans, 1);
  if (!options.weights) options.weights = std::make_shared<WeightCache>(device);
  return options;
}

}  // namespace

Program::Program(std::unique_ptr<Model> model, std::vector<std::shared_ptr<const Backend>> backends,
                 std::shared_ptr<const Evaluator> evaluator, const ProgramOptions& options) {
  Device* const device = backends.empty() ? nullptr : backends.front()->device();
  Lower(*model, backends, *evaluator);
  ExpectRunnable(*model, backends, *evaluator);
  ProgramOptions resolved = Resolve(options, device);
  PackWeights(*model, backends, resolved.threads);
  Schedule schedule(model->graph(), backends);
  std::vector<Fallback> fallbacks = ListFallbacks(*model, backends);
  const Attribute* hint = model->hints().Find(kCacheRuntimeContextHint);
  state_.reset(new ProgramState{std::move(model), std::move(backends), std::move(evaluator),
                                std::move(resolved), std::move(schedule), std::move(fallbacks),
                                hint && hint->AsInt() != 0, device});
}

Program::~Program() = default;

const Model& Program::model() const { return *state_->model; }
const std::vector<Fallback>& Program::fallbacks() const { return state_->fallbacks; }
size_t Program::packed_bytes() const { return state_->weights().byte_size(); }
size_t Program::uploaded_bytes() const { return state_->weights().uploaded_bytes(); }
Device* Program::device() const { return state_->device; }

}  // namespace tenon
