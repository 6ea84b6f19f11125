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

void ExpectRunnable(const Model& model, Backends backends, const Evaluator& evaluator) {
  std::set<std::string> missing;
  const Node* first = nullptr;
  for (const Node* node : AllNodes(model.graph())) {
    if (IsDelegated(*node) || BackendFor(*node, backends) || CanEvaluate(*node, evaluator))
      continue;
    if (const Error* cause = RejectionOf(*node)) throw Error(*cause);
    missing.insert(node->op().id);
    if (!first) first = node;
  }
  if (!first) return;
  throw Unimplemented("no kernel for {}", Join(std::vector(missing.begin(), missing.end())))
      .WithHint(Format("The first such node is {}.", Describe(*first)));
}

void ListFallbacks(const Model& model, Backends backends, std::vector<Fallback>& fallbacks) {
  if (backends.empty()) return;
  for (const Node* node : AllNodes(model.graph())) {
    // With one backend, it is an engine that has left the node to the host.
    const bool left_by_engine = backends.size() == 1 && IsOnHost(*node);
    if (NeedsNoKernel(*node) || IsDelegated(*node)) continue;
    if (!node->bodies().empty() && !left_by_engine) continue;
    const Backend* backend =
        node->bodies().empty() ? BackendFor(*node, backends) : backends.front().get();
    const bool has_host = backends.size() > 1 || left_by_engine;
    if (backend == backends.front().get() && !left_by_engine) continue;
    if (has_host && CostsNoLaunch(*node)) continue;
    fallbacks.push_back({node->source_name(), node->op().id,
                         std::string(backend ? backend->name() : kReferenceBackend),
                         has_host && IsOnHost(*node) ? std::string(WhyOnHost(*node))
                                                     : backends.front()->Supports(*node).reason()});
  }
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

// A table is only looked up in.
bool ReadsWhole(const Use& use) {
  const Node& node = use.user();
  if (node.Is("tenon.EmbeddingLayerNorm")) return node.input(use.index())->rank() < 2;
  return use.index() > 0 || !node.op().name.starts_with("Gather");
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
  ProgramOptions resolved = Resolve(options, device);
  Delegation delegation(*model, backends, *evaluator, resolved.threads);
  for (const auto& delegate : options.delegates) delegate->Take(delegation);
  delegation.rewriter().Finish();
  Lower(*model, backends, *evaluator);
  ExpectRunnable(*model, backends, *evaluator);
  PackWeights(*model, backends, resolved.threads);
  Schedule schedule(model->graph(), backends);
  std::vector<Fallback> fallbacks = std::move(delegation.fallbacks_);
  ListFallbacks(*model, backends, fallbacks);
  const Attribute* hint = model->hints().Find(kCacheRuntimeContextHint);
  state_.reset(new ProgramState{std::move(model), std::move(backends), std::move(evaluator),
                                std::move(resolved), std::move(schedule), std::move(fallbacks),
                                hint && hint->AsInt() != 0, device, std::move(delegation.calls_)});
}

Program::~Program() = default;

const Model& Program::model() const { return *state_->model; }
const std::vector<Fallback>& Program::fallbacks() const { return state_->fallbacks; }
size_t Program::packed_bytes() const { return state_->weights().byte_size(); }

size_t Program::streamed_bytes() const {
  size_t bytes = packed_bytes();
  for (const Value* weight : model().Constants()) {
    if (std::ranges::any_of(weight->uses(), ReadsWhole) && !state_->weights().HasPacked(*weight))
      bytes += weight->constant()->byte_size();
  }
  return bytes;
}

size_t Program::uploaded_bytes() const { return state_->weights().uploaded_bytes(); }
Device* Program::device() const { return state_->device; }

}  // namespace tenon
