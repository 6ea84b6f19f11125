// The simulated device. Each node runs on the host as a program of its own, in float32, on operands
// and weights that are rounded to the chip's float type; its results are rounded likewise. So sums
// inside one node accumulate in float32.

#include <algorithm>
#include <utility>

#include "backends/accelerator/accelerator.h"
#include "backends/accelerator/placement.h"
#include "backends/accelerator/rounding.h"
#include "ops/graph_builder.h"
#include "runtime/executor.h"
#include "support/errors.h"

namespace tenon {
namespace {

struct Simulator {
  std::string name;
  Accelerator accelerator;
  std::shared_ptr<const Backend> host;
  std::shared_ptr<const Evaluator> evaluator;
};

// One node at one set of sizes. As any kernel, it runs on one executor at a time.
class SimulatedNode {
 public:
  SimulatedNode(std::shared_ptr<const Simulator> simulator, const KernelRequest& request)
      : simulator_(std::move(simulator)),
        profile_(*simulator_->accelerator.profile),
        node_(request.node),
        inputs_(request.inputs.begin(), request.inputs.end()),
        outputs_(request.outputs.begin(), request.outputs.end()),
        executor_(MakeProgram(request)) {}

  void Run(const Buffers& buffers) {
    std::vector<Tensor> operands = fixed_;
    std::vector<Datum> feeds;
    for (size_t index = 0; index < inputs_.size(); ++index) {
      if (!inputs_[index].present() || fixed_[index].defined()) continue;
      operands[index] = Admit(index, inputs_[index].Over(buffers.inputs[index]));
      feeds.emplace_back(operands[index]);
    }
    ExpectWithinLimits(operands);
    const std::vector<Datum> results = executor_.Run(feeds);
    for (size_t index = 0; index < outputs_.size(); ++index) {
      const Value& value = *node_.output(index);
      Tensor result = results[index].tensor();
      if (Narrows(result.dtype()) && !accelerator::IsFinite(result) && !operands.empty() &&
          IsFloat(operands[0].dtype()) && std::ranges::all_of(operands, accelerator::IsFinite)) {
        Trap(Format("'{}' holds an infinity or a NaN, and its operands do not", value.name()));
      }
      result = Round(value, result).Cast(outputs_[index].dtype);
      TENON_CHECK(result.shape() == outputs_[index].shape);
      std::copy_n(result.bytes(), result.byte_size(), buffers.outputs[index]);
    }
  }

 private:
  bool Narrows(DType dtype) const { return IsFloat(dtype) && IsFloat(profile_.float_type); }

  // The runtime names the node.
  [[noreturn]] void Trap(const std::string& reason) const {
    throw OutOfRange("trapped on {}: {}", simulator_->name, reason)
        .WithHint(Format("Give --calibration data like these inputs, or keep the node off the "
                         "device with --host {}.",
                         node_.source_name()));
  }

  Tensor Round(const Value& value, const Tensor& tensor) const {
    if (!Narrows(tensor.dtype())) return tensor;
    if (const auto large = accelerator::FindOverflow(tensor, profile_.float_type)) {
      Trap(Format("'{}' holds {:g}, which overflows {}", value.name(), *large,
                  ToString(profile_.float_type)));
    }
    return accelerator::RoundedTo(profile_.float_type, tensor);
  }

  // An operand as the chip takes it.
  Tensor Admit(size_t index, const Tensor& operand) const {
    if (!Narrows(operand.dtype())) return operand;
    return IsSetting(node_, index) ? operand.Cast(DType::kFloat32)
                                   : Round(*node_.input(index), operand);
  }

  void ExpectWithinLimits(const std::vector<Tensor>& operands) const {
    const auto row = profile_.operators.find(ListedName(node_));
    if (row == profile_.operators.end()) return;
    Evidence evidence;
    evidence.contents = [&](size_t index) {
      const Tensor& operand = operands[index];
      return Narrows(operand.dtype()) ? operand.Cast(profile_.float_type) : operand;
    };
    const Judgement judgement = JudgeLimits(row->second, node_, evidence);
    if (judgement.support() == Support::kUnsupported) Trap(judgement.Reason());
  }

  std::shared_ptr<const Program> MakeProgram(const KernelRequest& request) {
    auto model = std::make_unique<Model>(node_.graph().model().shared_ops());
    GraphBuilder builder(model->graph());
    Values operands(inputs_.size());
    fixed_.resize(inputs_.size());
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const TensorSpec& input = inputs_[index];
      if (input.contents.defined()) {
        fixed_[index] = request.Packed(index, IsSetting(node_, index) ? "setting" : "rounded",
                                       [&] { return Admit(index, input.contents); });
        operands[index] = builder.Constant(fixed_[index]);
      } else if (input.present()) {
        const DType dtype = Narrows(input.dtype) ? DType::kFloat32 : input.dtype;
        operands[index] =
            builder.AddInput(Format("{}", index), Type::OfTensor(dtype, ToDims(input.shape)));
      }
    }
    builder.SetOutputs(builder.Clone(node_, operands).outputs());
    return std::make_shared<Program>(std::move(model), std::vector{simulator_->host},
                                     simulator_->evaluator,
                                     ProgramOptions{.threads = request.threads});
  }

  const std::shared_ptr<const Simulator> simulator_;
  const Profile& profile_;
  const Node& node_;
  const std::vector<TensorSpec> inputs_;
  const std::vector<TensorSpec> outputs_;
  // By operand: those that are the same on every run, as the chip holds them.
  std::vector<Tensor> fixed_;
  Executor executor_;
};

class SimulatedBackend : public Backend {
 public:
  explicit SimulatedBackend(Simulator simulator)
      : simulator_(std::make_shared<Simulator>(std::move(simulator))) {}

  std::string_view name() const override { return simulator_->name; }

  // A node that no pass has placed goes to the device only if it needs no evidence.
  Verdict Supports(const Node& node) const override {
    const Accelerator& accelerator = simulator_->accelerator;
    if (const Node* parent = node.graph().parent()) {
      if (Supports(*parent)) return true;
      return Verdict::No(Format("it lies in {}, which stays on the host", Describe(*parent)));
    }
    if (IsOnHost(node)) return Verdict::No(std::string(WhyOnHost(node)));
    if (node.placement() == accelerator.profile->name) return true;
    if (IsPinned(accelerator, node)) return Verdict::No("it is pinned to the host");
    return CanOffload(*accelerator.profile, node, {});
  }

  Kernel MakeKernel(const KernelRequest& request) const override {
    return Kernel::Running([node = std::make_shared<SimulatedNode>(simulator_, request)](
                               const Buffers& buffers) { node->Run(buffers); });
  }

 private:
  const std::shared_ptr<const Simulator> simulator_;
};

}  // namespace

std::shared_ptr<const Backend> MakeSimulatedBackend(const Accelerator& accelerator,
                                                    std::shared_ptr<const Backend> host,
                                                    std::shared_ptr<const Evaluator> evaluator) {
  return std::make_shared<SimulatedBackend>(Simulator{accelerator.profile->name + " (simulated)",
                                                      accelerator, std::move(host),
                                                      std::move(evaluator)});
}

}  // namespace tenon
