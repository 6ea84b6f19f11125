// A prototxt, and perhaps its caffemodel.
#include "formats/caffe/import.h"
#include "tests/fuzz/harness.h"

void tenon::fuzz::Consume(std::string_view input) {
  const auto [text, weights] = SplitWeights(input);
  const MemoryFile prototxt(text);
  const MemoryFile caffemodel(weights);
  const ImportOptions options = {.weights = weights.empty() ? "" : caffemodel.path(),
                                 .needs_weights = false,
                                 .logger = Silent()};
  Exercise(*OpenCaffe(prototxt.path(), options, Ops())(options));
}
