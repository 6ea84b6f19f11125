// An ONNX model: in the text syntax if it starts as that does, and otherwise binary.
#include "formats/onnx/import.h"
#include "tests/fuzz/harness.h"

void tenon::fuzz::Consume(std::string_view input) {
  Exercise(
      *(input.starts_with('<') ? ImportOnnxText(input, Ops()) : ImportOnnxBytes(input, Ops())));
}
