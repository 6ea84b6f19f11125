// ONNX Runtime 1.12, as far as tenon gets with it.
#include <onnxruntime/core/session/onnxruntime_c_api.h>

const OrtApiBase* OrtGetApiBase() noexcept {
  static const OrtApiBase kBase = {[](uint32_t) noexcept -> const OrtApi* { return nullptr; },
                                   []() noexcept { return "1.12.1"; }};
  return &kBase;
}
