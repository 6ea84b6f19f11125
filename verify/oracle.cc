#include "verify/oracle.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ir/walk.h"
#include "ops/op_def.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool Draws(const Node& node) {
  if (!node.Is("Dropout")) return Has(node, Trait::kRandom);
  return node.input(2) && node.input(2)->type().elements != Dims{0};
}

// The shape of a random tensor is not itself random, if it is known beforehand.
bool ReadsKnownShape(const Node& node) {
  return Has(node, Trait::kReadsShapeOnly) && node.input(0)->type().ElementCount().IsKnown();
}

}  // namespace

std::unordered_set<const Value*> RandomValues(const Model& model) {
  std::unordered_set<const Value*> random;
  const auto any_random = [&](const Values& values) {
    return std::any_of(values.begin(), values.end(), [&](Value* v) { return random.contains(v); });
  };
  for (const Node* node : AllNodes(model.graph())) {
    bool is_random = Draws(*node) || (any_random(node->inputs()) && !ReadsKnownShape(*node));
    for (const std::unique_ptr<Graph>& body : node->bodies())
      is_random |= any_random(body->outputs());
    if (is_random) random.insert(node->outputs().begin(), node->outputs().end());
  }
  return random;
}

Oracle::Oracle(const Model& original, ModelRunner runner, const CheckOptions& options,
               Arithmetic requested)
    : runner_(std::move(runner)),
      tolerance_(ToleranceFor(std::max(ArithmeticOf(original), requested), options.tolerance)),
      samples_(options.data) {
  const Graph& graph = original.graph();
  const std::unordered_set<const Value*> random = RandomValues(original);
  for (size_t i = 0; i < graph.outputs().size(); ++i)
    outputs_.push_back({graph.output_ports()[i].name, random.contains(graph.outputs()[i])});

  options.Announce("running the original");
  try {
    if (outputs_.empty()) throw PreconditionNotMet("it has no outputs");
    if (compared().empty()) throw PreconditionNotMet("every output depends on a random operator");
    for (Sample& sample : samples_) {
      try {
        sample.outputs = runner_(original, sample.inputs, {});
      } catch (const Error& error) {
        throw error.At("on " + sample.label);
      }
    }
    if (samples_.empty()) samples_ = MakeUpSamples(original, runner_);
    ExpectValues();
  } catch (const Error& error) {
    throw error.At("the model cannot be verified");
  }
}

void Oracle::ExpectValues() const {
  for (const Sample& sample : samples_) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (!outputs_[i].random && HasValues(sample.outputs[i])) return;
    }
  }
  throw NothingToCompare();
}

Error NothingToCompare() {
  return PreconditionNotMet("every output is empty, all NaN or random on these inputs")
      .WithHint("Give inputs on which the model has results, with --data IN.npz.");
}

std::vector<std::string> Oracle::Names(bool random) const {
  std::vector<std::string> names;
  for (const Output& output : outputs_) {
    if (output.random == random) names.push_back(output.name);
  }
  return names;
}

Difference Oracle::Judge(const Model& model) const {
  return Judge(model.graph(),
               [&](const NamedTensors& inputs) { return runner_(model, inputs, {}); });
}

Difference Oracle::Judge(const Graph& interface, const Candidate& run) const {
  const std::vector<Port>& ports = interface.output_ports();
  if (!std::equal(
          ports.begin(), ports.end(), outputs_.begin(), outputs_.end(),
          [](const Port& port, const Output& output) { return port.name == output.name; })) {
    return {kInfinity, "the outputs have other names, or another order"};
  }
  Difference whole;
  for (const Sample& sample : samples_) {
    whole.sample = &sample - samples_.data();
    std::vector<Datum> actual;
    try {
      actual = run(sample.inputs);
    } catch (const Error& error) {
      if (error.category() == ErrorCategory::kUnimplemented ||
          error.category() == ErrorCategory::kResourceExhausted) {
        throw error.At("the result cannot be verified");
      }
      return {kInfinity, Format("it fails to run on {}: {}", sample.label, error.summary()),
              whole.sample};
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i].random) continue;
      whole.Include(CompareData(actual[i], sample.outputs[i], tolerance_),
                    Format("output '{}' on {}", outputs_[i].name, sample.label));
    }
    if (!whole.problem.empty()) break;
  }
  return whole;
}

}  // namespace tenon
