// A Paddle program of either form, and perhaps its combined parameters.
#include "formats/paddle/import.h"
#include "tests/fuzz/harness.h"

void tenon::fuzz::Consume(std::string_view input) {
  const auto [program, weights] = SplitWeights(input);
  Exercise(
      *ImportPaddleBytes(program, weights, {.needs_weights = false, .logger = Silent()}, Ops()));
}
