// What the attributes of RNN, GRU and LSTM mean, for type rules, kernels and backends.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace tenon {

struct RecurrentActivation {
  enum class Kind : std::uint8_t {
    kRelu,
    kTanh,
    kSigmoid,
    kAffine,
    kLeakyRelu,
    kThresholdedRelu,
    kScaledTanh,
    kHardSigmoid,
    kElu,
    kSoftsign,
    kSoftplus,
  };

  Kind kind;
  double alpha;
  double beta;
};

// One pass over the sequence, with weights of its own.
struct RecurrentDirection {
  bool reverse;
  // The standard's f; f and g; or f, g and h.
  std::vector<RecurrentActivation> activations;
};

// 1 for RNN, 3 for GRU (z, r, h) and 4 for LSTM (i, o, f, c).
int64_t RecurrentGateCount(const Node& node);

// One direction, or the forward and then the reverse one. Throws InvalidArgument.
std::vector<RecurrentDirection> RecurrentDirections(const Node& node);

}  // namespace tenon
