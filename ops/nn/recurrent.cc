#include "ops/nn/recurrent.h"

#include <llvm/ADT/StringRef.h>

#include <cstddef>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>

#include "ops/nn/definitions.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// A default is present if the function takes that parameter.
struct ActivationSpec {
  std::string_view name;
  std::optional<float> alpha = {};
  std::optional<float> beta = {};
};

// In the order of RecurrentActivation::Kind.
constexpr ActivationSpec kActivations[] = {
    {"Relu"},
    {"Tanh"},
    {"Sigmoid"},
    {"Affine", 1.0F, 0.0F},
    {"LeakyRelu", 0.01F},
    {"ThresholdedRelu", 1.0F},
    {"ScaledTanh", 1.0F, 1.0F},
    {"HardSigmoid", 0.2F, 0.5F},
    {"Elu", 1.0F},
    {"Softsign"},
    {"Softplus"},
};

// Exporters differ on the case of these names, and runtimes take any.
size_t FindActivation(const std::string& name) {
  for (size_t i = 0; i < std::size(kActivations); ++i) {
    if (llvm::StringRef(name).equals_insensitive(kActivations[i].name)) return i;
  }
  throw InvalidArgument("'{}' is not an activation of a recurrent operator", name);
}

// Hands out a list's values, in order, to the activations that take one.
class Parameters {
 public:
  Parameters(const Node& node, const char* name) {
    if (const Attribute* list = node.FindAttr(name)) values_ = list->AsFloats();
  }

  double Take(std::optional<float> fallback) {
    if (!fallback) return 0;
    return next_ < values_.size() ? values_[next_++] : *fallback;
  }

 private:
  std::vector<float> values_;
  size_t next_ = 0;
};

std::vector<std::string> DefaultActivations(const Node& node) {
  if (node.op().name.ends_with("LSTM")) return {"Sigmoid", "Tanh", "Tanh"};
  if (node.Is("GRU")) return {"Sigmoid", "Tanh"};
  return {"Tanh"};
}

}  // namespace

int64_t RecurrentGateCount(const Node& node) {
  if (node.Is("LSTM")) return 4;
  return node.Is("GRU") ? 3 : 1;
}

std::vector<RecurrentDirection> RecurrentDirections(const Node& node) {
  const size_t choice = nn::Choice(node, "direction", {"forward", "reverse", "bidirectional"});
  std::vector<RecurrentDirection> directions = {{choice == 1, {}}};
  if (choice == 2) directions.push_back({true, {}});

  std::vector<std::string> names = DefaultActivations(node);
  const size_t each = names.size();
  const Attribute* given = node.FindAttr("activations");
  if (given && !given->AsStrings().empty()) {
    names = given->AsStrings();
    // RNN's own default lists two directions' worth, whatever the direction.
    if (names.size() != each * directions.size() && names.size() != each * 2) {
      throw InvalidArgument("'activations' must have {} names, not {}", each * directions.size(),
                            names.size());
    }
  }

  Parameters alphas(node, "activation_alpha");
  Parameters betas(node, "activation_beta");
  for (size_t i = 0; i < each * directions.size(); ++i) {
    const size_t kind = FindActivation(names[i % names.size()]);
    directions[i / each].activations.push_back({static_cast<RecurrentActivation::Kind>(kind),
                                                alphas.Take(kActivations[kind].alpha),
                                                betas.Take(kActivations[kind].beta)});
  }
  return directions;
}

}  // namespace tenon
