#include "eval/evaluator.h"

#include <llvm/ADT/DenseMap.h>

#include <new>
#include <stdexcept>
#include <utility>

#include "ops/infer.h"
#include "ops/op_def.h"
#include "ops/outline.h"
#include "ops/rejection.h"
#include "support/interrupts.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr size_t kBytesPerStep = size_t{64} << 10;

// A model may give its own meaning to an id that has a kernel.
const ReferenceKernel* KernelFor(const KernelRegistry& kernels, const Node& node) {
  const bool standard = !Has(node, Trait::kOpaque) && !Has(node, Trait::kLocalFunction);
  return standard ? kernels.Find(node.op().id) : nullptr;
}

// One call into the evaluator, and the budget that all of its nested runs share.
class Evaluation {
 public:
  Evaluation(const KernelRegistry& kernels, const EvalLimits& limits)
      : kernels_(kernels), limits_(limits) {}

  // The values of one run of one graph. Each is dropped after its last read.
  struct Frame {
    struct Slot {
      Datum datum;
      size_t reads_left;
    };
    const Frame* outer = nullptr;
    llvm::DenseMap<const Value*, Slot> slots;
  };

  std::vector<Datum> RunGraph(const Graph& graph, std::vector<Datum> inputs, const Frame* outer) {
    Step();
    if (inputs.size() != graph.inputs().size()) {
      throw InvalidArgument("the graph has {} inputs, but is given {}", graph.inputs().size(),
                            inputs.size());
    }
    Frame frame;
    frame.outer = outer;
    Bind(frame, graph.inputs(), std::move(inputs));
    const BodyRunner run_body = BodyRunnerIn(&frame);
    for (const Node& node : graph.nodes()) {
      std::vector<Datum> results = RunNode(node, Read(frame, node), run_body);
      for (const Datum& result : results) {
        if (result.IsTensor()) Step(result.tensor().byte_size() / kBytesPerStep);
      }
      Bind(frame, node.outputs(), std::move(results));
    }
    return Read(frame, graph.returns());
  }

  BodyRunner BodyRunnerIn(const Frame* frame) {
    return [this, frame](const Graph& body, std::vector<Datum> inputs) {
      return RunGraph(body, std::move(inputs), frame);
    };
  }

  std::vector<Datum> RunNode(const Node& node, std::span<const Datum> inputs,
                             const BodyRunner& run_body) {
    Step();
    ThrowIfInterrupted();
    TENON_CHECK(inputs.size() == node.inputs().size());
    std::vector<Type> types(inputs.size());
    std::vector<Operand> operands(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!node.input(i)) continue;
      types[i] = TypeOf(inputs[i]);
      operands[i] = {&types[i], inputs[i].IsTensor() ? &inputs[i].tensor() : nullptr};
    }
    const ReferenceKernel* kernel = KernelFor(kernels_, node);
    std::vector<Type> result_types = kernel ? InferResults(node, operands) : std::vector<Type>();
    try {
      if (!kernel) return RunDecomposed(node, inputs, operands);
      KernelContext context(node, inputs, std::move(result_types), limits_.max_bytes, run_body);
      (*kernel)(context);
      return context.TakeResults();
    } catch (const Error& error) {
      throw error.At(Describe(node));
    } catch (const std::bad_alloc&) {
      throw ResourceExhausted("{}: out of memory", Describe(node));
    } catch (const std::length_error&) {
      throw ResourceExhausted("{}: out of memory", Describe(node));
    }
  }

 private:
  void Step(uint64_t count = 1) {
    if ((steps_ += count) > limits_.max_steps)
      throw ExecutionTimeout("it takes more than {} steps", limits_.max_steps);
  }

  std::vector<Datum> RunDecomposed(const Node& node, std::span<const Datum> inputs,
                                   std::span<const Operand> operands) {
    if (!Def(node).decomposition()) throw Unimplemented("tenon cannot run this operator");
    std::vector<Datum> present;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node.input(i)) present.push_back(inputs[i]);
    }
    return RunGraph(OutlineDecomposition(node, operands)->graph(), std::move(present), nullptr);
  }

  static void Bind(Frame& frame, const Values& values, std::vector<Datum> data) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i]->use_count() > 0)
        frame.slots[values[i]] = {std::move(data[i]), values[i]->use_count()};
    }
  }

  // Reads from a nested graph are not counted, so a captured value lasts as long as its frame.
  static std::vector<Datum> Read(Frame& frame, const Node& node) {
    std::vector<Datum> data;
    data.reserve(node.inputs().size());
    for (const Value* input : node.inputs()) {
      if (!input || input->constant()) {
        data.push_back(input ? Datum(*input->constant()) : Datum());
      } else if (const auto own = frame.slots.find(input); own != frame.slots.end()) {
        data.push_back(own->second.datum);
        if (--own->second.reads_left == 0) frame.slots.erase(own);
      } else {
        const Frame* holder = frame.outer;
        while (holder && !holder->slots.contains(input)) holder = holder->outer;
        if (!holder) throw PreconditionNotMet("{} has no value here", Describe(*input));
        data.push_back(holder->slots.at(input).datum);
      }
    }
    return data;
  }

  const KernelRegistry& kernels_;
  const EvalLimits& limits_;
  uint64_t steps_ = 0;
};

}  // namespace

Evaluator::Evaluator(std::shared_ptr<const KernelRegistry> kernels)
    : kernels_(std::move(kernels)) {}

Verdict Evaluator::Supports(const Node& node) const {
  if (const Error* cause = RejectionOf(node)) return Verdict::No(cause->summary());
  if (Has(node, Trait::kOpaque) || (!KernelFor(*kernels_, node) && !Def(node).decomposition())) {
    return Verdict::No(Format("tenon cannot run {}", node.op().id));
  }
  for (const std::unique_ptr<Graph>& body : node.bodies()) {
    for (const Node& inner : body->nodes()) {
      if (Verdict verdict = Supports(inner); !verdict) return verdict;
    }
  }
  return true;
}

std::vector<Datum> Evaluator::Run(const Node& node, std::span<const Datum> inputs,
                                  const EvalLimits& limits) const {
  Evaluation evaluation(*kernels_, limits);
  return evaluation.RunNode(node, inputs, evaluation.BodyRunnerIn(nullptr));
}

std::vector<Datum> Evaluator::Run(const Node& node, std::span<const Datum> inputs,
                                  const BodyRunner& run_body, const EvalLimits& limits) const {
  return Evaluation(*kernels_, limits).RunNode(node, inputs, run_body);
}

std::vector<Datum> Evaluator::Run(const Graph& graph, std::vector<Datum> inputs,
                                  const EvalLimits& limits) const {
  for (size_t i = 0; i < inputs.size() && i < graph.inputs().size(); ++i) {
    const Port& port = graph.input_ports()[i];
    if (inputs[i].IsNone()) inputs[i] = port.default_value;
    if (inputs[i].IsNone() && !graph.inputs()[i]->type().optional) {
      throw PreconditionNotMet("input '{}' is not set", port.name);
    }
  }
  return Evaluation(*kernels_, limits).RunGraph(graph, std::move(inputs), nullptr);
}

}  // namespace tenon
