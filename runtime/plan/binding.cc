#include "runtime/plan/binding.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ops/infer.h"
#include "ops/op_def.h"
#include "runtime/lowering/layout.h"
#include "runtime/lowering/reorders.h"
#include "support/make_error.h"

namespace tenon {
namespace {

bool IsKnown(const TensorSpec& spec) { return !spec.present() || spec.contents.defined(); }

bool All(const std::vector<TensorSpec>& specs, bool (*holds)(const TensorSpec&)) {
  return std::all_of(specs.begin(), specs.end(), holds);
}

bool CanFold(const Node& node, const Binding& binding) {
  const auto small = [](const TensorSpec& spec) {
    return spec.layout == Layout::kPlain && spec.size() <= kMaxFoldedElements;
  };
  return All(binding.inputs, IsKnown) && All(binding.inputs, small) &&
         All(binding.outputs, small) && IsDeterministic(node);
}

void Fold(const Node& node, Binding& binding, const Evaluator& evaluator) {
  std::vector<Datum> inputs;
  for (const TensorSpec& input : binding.inputs) inputs.emplace_back(input.contents);
  const std::vector<Datum> results = evaluator.Run(node, inputs);
  for (size_t index = 0; index < results.size(); ++index) {
    binding.outputs[index].contents = results[index].tensor();
  }
}

// `binding` owns the kernel, and so outlives it.
Kernel EvaluatorKernel(const Node& node, const Binding& binding, const Evaluator& evaluator) {
  return Kernel::Running([&node, &binding, &evaluator](const Buffers& buffers) {
    std::vector<Datum> inputs(binding.inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index) {
      const TensorSpec& spec = binding.inputs[index];
      if (spec.present()) inputs[index] = spec.Over(buffers.inputs[index]);
    }
    const std::vector<Datum> results = Evaluate(node, std::move(inputs), evaluator);
    for (size_t index = 0; index < results.size(); ++index) {
      const Tensor& result = results[index].tensor();
      const TensorSpec& spec = binding.outputs[index];
      TENON_CHECK(result.dtype() == spec.dtype && result.shape() == spec.shape);
      std::copy_n(result.bytes(), result.byte_size(), buffers.outputs[index]);
    }
  });
}

// False if the backend declines these sizes.
bool TryKernel(const Backend& backend, const Node& node, Binding& binding,
               const ProgramState& program) {
  try {
    binding.kernel = backend.MakeKernel(
        {node, binding.inputs, binding.outputs, program.options.threads, program.weights()});
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::kUnimplemented) throw error.At(Describe(node));
    return false;
  }
  binding.backend = backend.name();
  binding.on_device = backend.device() != nullptr;
  return true;
}

// Whether a backend can take the operands as they have been arranged for another.
bool CanStandIn(const Backend& backend, const Node& node, const Binding& binding) {
  if (!backend.Supports(node)) return false;
  const Convention convention = backend.ConventionFor(node, node.output()->layout());
  return Follows(node, convention) && AreKnown(convention.known_inputs, binding.inputs);
}

void ChooseKernel(const Instruction& instruction, Binding& binding, const ProgramState& program) {
  const Node& node = *instruction.node;
  bool declined = false;
  for (const std::shared_ptr<const Backend>& backend : program.backends) {
    if (backend.get() == instruction.backend || (declined && CanStandIn(*backend, node, binding))) {
      if (TryKernel(*backend, node, binding, program)) return;
      declined = true;
    }
  }
  binding.kernel = EvaluatorKernel(node, binding, *program.evaluator);
  binding.backend = kReferenceBackend;
}

}  // namespace

bool AreKnown(const std::vector<size_t>& indices, const std::vector<TensorSpec>& specs) {
  return std::all_of(indices.begin(), indices.end(),
                     [&](size_t index) { return index >= specs.size() || IsKnown(specs[index]); });
}

std::optional<std::vector<TensorSpec>> InferSpecs(const Node& node,
                                                  const std::vector<TensorSpec>& inputs) {
  std::vector<Type> types(inputs.size());
  std::vector<Operand> operands(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    const TensorSpec& input = inputs[index];
    if (!input.present()) continue;
    const bool known = input.contents.defined();
    types[index] =
        known ? Type::Of(input.contents) : Type::OfTensor(input.dtype, ToDims(input.shape));
    operands[index] = {&types[index], known ? &input.contents : nullptr};
  }

  std::vector<TensorSpec> outputs;
  for (const Type& type : InferResults(node, operands)) {
    std::optional<Ints> shape = type.FixedShape();
    if (!shape || !type.IsTensor() || BitWidth(type.dtype) == 0) return std::nullopt;
    TensorSpec spec{type.dtype, std::move(*shape), node.output(outputs.size())->layout()};
    if (type.elements && spec.layout == Layout::kPlain) {
      if (const std::optional<Ints> numbers = ToNumbers(*type.elements)) {
        spec.contents = Tensor::FromInts(spec.dtype, spec.shape, *numbers);
      }
    }
    outputs.push_back(std::move(spec));
  }
  if (!All(outputs, IsKnown)) {
    for (TensorSpec& output : outputs) output.contents = {};
  }
  return outputs;
}

std::shared_ptr<const Binding> Bind(const Instruction& instruction, std::vector<TensorSpec> inputs,
                                    const ProgramState& program) {
  const Node& node = *instruction.node;
  if (!AreKnown(instruction.known_inputs, inputs)) return nullptr;
  std::optional<std::vector<TensorSpec>> outputs = InferSpecs(node, inputs);
  if (!outputs) return nullptr;

  const auto binding = std::make_shared<Binding>(std::move(inputs), std::move(*outputs));
  if (All(binding->outputs, IsKnown)) return binding;
  if (Has(node, Trait::kReshapes)) {
    const TensorSpec& input = binding->inputs[0];
    TensorSpec& output = binding->outputs[0];
    if (input.size() != output.size()) {
      throw InvalidArgument("{}: cannot make {} elements of {}", Describe(node), output.size(),
                            input.size());
    }
    if (IsKnown(input)) {
      output.contents = input.contents.Reshaped(output.shape);
    } else {
      binding->kernel = Kernel::View();
    }
  } else if (CanFold(node, *binding) && program.evaluator->Supports(node)) {
    Fold(node, *binding, *program.evaluator);
  } else if (!All(binding->outputs, [](const TensorSpec& spec) { return spec.size() == 0; })) {
    ChooseKernel(instruction, *binding, program);
  }
  return binding;
}

std::shared_ptr<const Binding> Tuned(const Instruction& instruction,
                                     std::shared_ptr<const Binding> binding) {
  if (!binding || !binding->kernel.tune) return binding;
  const auto tuned = std::make_shared<Binding>(*binding);
  try {
    tuned->kernel = binding->kernel.tune();
  } catch (const Error& error) {
    throw error.At(Describe(*instruction.node));
  }
  return tuned;
}

bool AreTwins(const Instruction& a, const Instruction& b) {
  return a.backend == b.backend && a.node->attributes() == b.node->attributes() &&
         std::ranges::equal(a.node->outputs(), b.node->outputs(), {}, &Value::layout,
                            &Value::layout);
}

std::vector<Datum> Evaluate(const Node& node, std::vector<Datum> inputs, const Evaluator& evaluator,
                            const BodyRunner& run_body) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Value* input = node.input(index);
    if (input && input->layout() != Layout::kPlain) {
      inputs[index] = Reordered(inputs[index].tensor(), input->layout(), Layout::kPlain);
    }
  }
  std::vector<Datum> results =
      run_body ? evaluator.Run(node, inputs, run_body) : evaluator.Run(node, inputs);
  for (size_t index = 0; index < results.size(); ++index) {
    const Layout layout = node.output(index)->layout();
    if (layout != Layout::kPlain) {
      results[index] = Reordered(results[index].tensor(), Layout::kPlain, layout);
    }
  }
  return results;
}

}  // namespace tenon
