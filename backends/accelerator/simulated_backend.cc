// The simulated device. Each node runs on the host as a program of its own, in float32, on operands
// and weights that are rounded to the chip's float type; its results are rounded likewise. So sums
// inside one node accumulate in float32. The program lasts for one run, so that memory does not
// grow with the depth of the model. A chip without a float type sums quantised products exactly.
//
// A node whose operands have shadows (shadows.h) runs on those too. The host's nodes go the same
// way without the rounding, since they may magnify what the chip has lost.

#include <algorithm>
#include <cstdint>
#include <utility>

#include "backends/accelerator/accelerator.h"
#include "backends/accelerator/integer_product.h"
#include "backends/accelerator/narrowing.h"
#include "backends/accelerator/placement.h"
#include "backends/accelerator/rounding.h"
#include "backends/accelerator/shadows.h"
#include "backends/accelerator/stated.h"
#include "ops/graph_builder.h"
#include "runtime/executor.h"
#include "support/make_error.h"

namespace tenon {
namespace accelerator {
namespace {

// A result may be this share of its largest element away from its shadow.
constexpr double kHarmlessError = 1e-2;
// An error below this share is taken for none.
constexpr double kLeastError = 0x1p-24;

struct Simulator {
  std::string name;
  Accelerator accelerator;
  std::shared_ptr<const Backend> host;
  std::shared_ptr<const Evaluator> evaluator;
  mutable Shadows shadows = {};

  // A node that no pass has placed goes to the device only if it needs no evidence.
  Verdict ChipTakes(const Node& node) const {
    if (const Node* parent = node.graph().parent()) {
      if (ChipTakes(*parent)) return true;
      return Verdict::No(Format("it lies in {}, which stays on the host", Describe(*parent)));
    }
    if (IsOnHost(node)) return Verdict::No(std::string(WhyOnHost(node)));
    if (node.placement() == accelerator.profile->name) return true;
    if (IsPinned(accelerator, node)) return Verdict::No("it is pinned to the host");
    return CanOffload(*accelerator.profile, node, {});
  }

  // An elementwise node may magnify a loss, so it runs here even if only the evaluator has it.
  Verdict HostTakes(const Node& node) const {
    if (Has(node, Trait::kElementwise) && evaluator->Supports(node)) return true;
    return host->Supports(node);
  }

  // Whether the node runs here. One whose sizes depend on its operands' elements has no kernel.
  bool Simulates(const Node& node) const {
    const bool finds_its_sizes = node.Is("NonZero") || node.Is("NonMaxSuppression") ||
                                 node.Is("Compress") || node.Is("Unique");
    return !node.IsReturn() && node.bodies().empty() && !finds_its_sizes &&
           !Has(node, Trait::kReshapes) && (ChipTakes(node) || HostTakes(node));
  }
};

// Where a result goes, seen through reshapes.
struct Readers {
  // How often its shadow is taken. A nested graph may do so any number of times.
  size_t reads = 0;
  // Whether it is an output, or is read by a node that follows no shadow.
  bool leaves = false;
};

Readers ReadersOf(const Value& result, const Simulator& simulator) {
  Readers readers;
  bool is_captured = false;
  for (std::vector<const Value*> views = {&result}; !views.empty();) {
    const Value& view = *views.back();
    views.pop_back();
    for (const Use& use : view.uses()) {
      const Node& reader = use.user();
      is_captured = is_captured || &reader.graph() != result.graph();
      if (!reader.IsReturn() && Has(reader, Trait::kReadsShapeOnly)) continue;
      if (!reader.IsReturn() && Has(reader, Trait::kReshapes) && use.index() == 0) {
        views.push_back(reader.output());
      } else if (simulator.Simulates(reader)) {
        ++readers.reads;
      } else {
        readers.leaves = true;
      }
    }
  }
  if (is_captured) readers.reads = SIZE_MAX;
  return readers;
}

// One node at one set of sizes.
class SimulatedNode {
 public:
  SimulatedNode(std::shared_ptr<const Simulator> simulator, bool on_chip,
                const KernelRequest& request)
      : simulator_(std::move(simulator)),
        profile_(*simulator_->accelerator.profile),
        on_chip_(on_chip),
        threads_(request.threads),
        node_(request.node),
        inputs_(request.inputs.begin(), request.inputs.end()),
        outputs_(request.outputs.begin(), request.outputs.end()) {}

  void Run(const Buffers& buffers) const {
    std::vector<Tensor> operands(inputs_.size()), exact_operands(inputs_.size());
    std::vector<Shadow> shadows(inputs_.size());
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const TensorSpec& input = inputs_[index];
      if (!input.present()) continue;
      const Tensor given =
          input.contents.defined() ? input.contents : input.Over(buffers.inputs[index]);
      operands[index] = Admit(index, given);
      shadows[index] = ShadowOfOperand(index, given, operands[index]);
      exact_operands[index] = shadows[index] ? shadows[index].exact : operands[index];
    }
    ExpectWithinLimits(operands, exact_operands);
    const std::vector<Tensor> results = Compute(operands);
    const bool has_shadow = std::ranges::any_of(shadows, &Shadow::operator bool);
    const std::vector<Tensor> exact_results = has_shadow ? Compute(exact_operands) : results;
    for (size_t index = 0; index < outputs_.size(); ++index) {
      const Value& value = *node_.output(index);
      ExpectNumbers(value, results[index], operands);
      const DType dtype = outputs_[index].dtype;
      const Tensor held = Round(value, results[index]).Cast(dtype);
      if (held.shape() != outputs_[index].shape || held.shape() != exact_results[index].shape())
        Trap(Format("rounding changes the shape of '{}'", value.name()));
      std::copy_n(held.bytes(), held.byte_size(), buffers.outputs[index]);
      PassOn(value, ShadowOf(held, exact_results[index].Cast(dtype)), shadows);
    }
  }

 private:
  bool Narrows(DType dtype) const {
    return on_chip_ && IsFloat(dtype) && IsFloat(profile_.float_type);
  }

  // The runtime names the node.
  [[noreturn]] void Trap(const std::string& reason) const {
    throw OutOfRange("trapped on {}: {}", simulator_->name, reason)
        .WithHint(Format("Give --calibration data like these inputs, or keep nodes off the device "
                         "with --host, as in --host {}.",
                         node_.source_name()));
  }

  Tensor Round(const Value& value, const Tensor& tensor) const {
    if (!Narrows(tensor.dtype())) return tensor;
    if (const auto large = FindOverflow(tensor, profile_.float_type)) {
      Trap(Format("'{}' holds {:g}, which overflows {}", value.name(), *large,
                  ToString(profile_.float_type)));
    }
    return RoundedTo(profile_.float_type, tensor);
  }

  // An operand as the chip takes it.
  Tensor Admit(size_t index, const Tensor& operand) const {
    if (!Narrows(operand.dtype())) return operand;
    return IsSetting(node_, index) ? operand.Cast(DType::kFloat32)
                                   : Round(*node_.input(index), operand);
  }

  Shadow ShadowOf(const Tensor& held, const Tensor& exact) const {
    if (!IsFloat(held.dtype()) || !IsFloat(profile_.float_type)) return Shadow::Of(held, exact);
    return Shadow::Of(held, BeyondRounding(profile_.float_type, held, exact));
  }

  Shadow ShadowOfOperand(size_t index, const Tensor& given, const Tensor& admitted) const {
    Shadow earlier = simulator_->shadows.Take(*node_.input(index), given);
    if (!Narrows(given.dtype())) return earlier;
    if (earlier && earlier.held == admitted) return earlier;
    Shadow shadow = ShadowOf(admitted, (earlier ? earlier.exact : given).Cast(DType::kFloat32));
    shadow.gain = earlier.gain;
    shadow.cause = earlier ? earlier.cause : shadow ? LossIn(*node_.input(index), shadow) : "";
    return shadow;
  }

  std::string LossIn(const Value& value, const Shadow& shadow) const {
    return Format("{} makes {:g} of the {:g} in '{}'", ToString(profile_.float_type),
                  shadow.held.DoubleAt(shadow.worst), shadow.exact.DoubleAt(shadow.worst),
                  value.name());
  }

  // Blames the step that raised the error by the largest factor.
  void FindCause(const Value& result, Shadow& shadow, const std::vector<Shadow>& operands) const {
    const auto worst = std::ranges::max_element(operands, {}, &Shadow::error);
    const bool inherits = worst != operands.end() && *worst;
    const double gain = shadow.error / std::max(inherits ? worst->error : 0, kLeastError);
    if (inherits && gain <= std::max(worst->gain, 1.0)) {
      shadow.gain = worst->gain;
      shadow.cause = worst->cause;
      return;
    }
    shadow.gain = gain;
    if (!inherits) {
      shadow.cause = LossIn(result, shadow);
      return;
    }
    Shadow source = *worst;
    if (Has(node_, Trait::kElementwise) && source.held.shape() == shadow.held.shape())
      source.worst = shadow.worst;
    shadow.cause = Format("{}, which {} magnifies",
                          LossIn(*node_.input(worst - operands.begin()), source), Describe(node_));
  }

  void PassOn(const Value& result, Shadow shadow, const std::vector<Shadow>& operands) const {
    if (!shadow) return simulator_->shadows.Put(result, {}, 0);
    FindCause(result, shadow, operands);
    const Readers readers = ReadersOf(result, *simulator_);
    if (readers.leaves && shadow.error > kHarmlessError) {
      const double is = shadow.held.DoubleAt(shadow.worst);
      const double should = shadow.exact.DoubleAt(shadow.worst);
      if (!(std::abs(is - should) < SmallestNormal(profile_.float_type)) ||
          !IsProbability(result, Ranges(node_.graph().model()))) {
        Trap(Format("'{}' holds {:g} in place of {:g}, because {}", result.name(), is, should,
                    shadow.cause));
      }
    }
    simulator_->shadows.Put(result, std::move(shadow), readers.reads);
  }

  void ExpectWithinLimits(const std::vector<Tensor>& operands,
                          const std::vector<Tensor>& exact) const {
    if (node_.Is(kAssume)) {
      const Tensor where = exact.size() > 1 ? exact[1] : Tensor();
      if (const auto breach = FindBreach(StatedBy(node_), exact[0], where)) Trap(*breach);
    }
    const auto row = profile_.operators.find(ListedName(node_));
    if (!on_chip_ || row == profile_.operators.end()) return;
    Evidence evidence;
    evidence.contents = [&](size_t index) {
      const Tensor& operand = operands[index];
      return Narrows(operand.dtype()) ? operand.Cast(profile_.float_type) : operand;
    };
    const Judgement judgement = JudgeLimits(row->second, node_, evidence);
    if (judgement.support() == Support::kUnsupported) Trap(judgement.Reason());
  }

  void ExpectNumbers(const Value& value, const Tensor& result,
                     const std::vector<Tensor>& operands) const {
    if (IsFinite(result) || operands.empty()) return;
    if (Narrows(result.dtype()) && IsFloat(operands[0].dtype()) &&
        std::ranges::all_of(operands, IsFinite)) {
      Trap(Format("'{}' holds an infinity or a NaN, and its operands do not", value.name()));
    }
    // A rewrite may multiply by zeros what the source never read. A softmax's NaN is the source's.
    const bool computes = !node_.Is("Softmax") && !node_.Is("Where") && !node_.Is(kAssume);
    if (computes && !node_.origins().empty() && HasNan(result)) {
      Trap(Format("'{}' holds a NaN, and a rewritten node is right only for finite operands",
                  value.name()));
    }
  }

  std::vector<Tensor> Compute(const std::vector<Tensor>& operands) const {
    if (node_.Is(kAssume)) return {operands[0].Copy()};
    if (on_chip_ && !IsFloat(profile_.float_type)) {
      if (const auto product = IntegerProduct(node_, operands, *simulator_->evaluator))
        return {*product};
    }
    auto model = std::make_unique<Model>(node_.graph().model().shared_ops());
    GraphBuilder builder(model->graph());
    Values inputs(operands.size());
    std::vector<Datum> feeds;
    for (size_t index = 0; index < operands.size(); ++index) {
      const Tensor& operand = operands[index];
      if (inputs_[index].contents.defined()) {
        inputs[index] = builder.Constant(operand);
      } else if (operand.defined()) {
        inputs[index] = builder.AddInput(Format("{}", index),
                                         Type::OfTensor(operand.dtype(), ToDims(operand.shape())));
        feeds.emplace_back(operand);
      }
    }
    builder.SetOutputs(builder.Clone(node_, inputs).outputs());
    Executor executor(std::make_shared<Program>(std::move(model), std::vector{simulator_->host},
                                                simulator_->evaluator,
                                                ProgramOptions{.threads = threads_}));
    std::vector<Tensor> results;
    for (const Datum& result : executor.Run(feeds)) results.push_back(result.tensor());
    return results;
  }

  const std::shared_ptr<const Simulator> simulator_;
  const Profile& profile_;
  const bool on_chip_;
  const int threads_;
  const Node& node_;
  const std::vector<TensorSpec> inputs_;
  const std::vector<TensorSpec> outputs_;
};

class SimulatedBackend : public Backend {
 public:
  SimulatedBackend(std::shared_ptr<const Simulator> simulator, bool is_chip)
      : simulator_(std::move(simulator)), is_chip_(is_chip) {}

  std::string_view name() const override {
    return is_chip_ ? simulator_->name : simulator_->host->name();
  }

  Verdict Supports(const Node& node) const override {
    return is_chip_ ? simulator_->ChipTakes(node) : simulator_->HostTakes(node);
  }

  bool ComputesInFloat32(const Node& node) const override {
    return !is_chip_ && simulator_->host->ComputesInFloat32(node);
  }

  Kernel MakeKernel(const KernelRequest& request) const override {
    return Kernel::Running([node = SimulatedNode(simulator_, is_chip_, request)](
                               const Buffers& buffers) { node.Run(buffers); });
  }

 private:
  const std::shared_ptr<const Simulator> simulator_;
  const bool is_chip_;
};

}  // namespace
}  // namespace accelerator

std::vector<std::shared_ptr<const Backend>> MakeSimulatedBackends(
    const Accelerator& accelerator, std::shared_ptr<const Backend> host,
    std::shared_ptr<const Evaluator> evaluator) {
  const auto simulator = std::make_shared<const accelerator::Simulator>(
      accelerator.profile->name + " (simulated)", accelerator, std::move(host),
      std::move(evaluator));
  return {std::make_shared<accelerator::SimulatedBackend>(simulator, /*is_chip=*/true),
          std::make_shared<accelerator::SimulatedBackend>(simulator, /*is_chip=*/false)};
}

}  // namespace tenon
