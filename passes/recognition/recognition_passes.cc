#include "passes/recognition/recognition_passes.h"

#include "passes/recognition/passes.h"

namespace tenon {

void AddRecognitionPasses(PassRegistry& passes) {
  passes.Add(recognition::GeluFusePass());
  passes.Add(recognition::GroupNormFusePass());
  passes.Add(recognition::HardSwishFusePass());
  passes.Add(recognition::LayerNormFusePass());
  passes.Add(recognition::MishFusePass());
  passes.Add(recognition::RmsNormFusePass());
  passes.Add(recognition::RotaryEmbeddingFusePass());
  passes.Add(recognition::SiluFusePass());
  passes.Add(recognition::ShuffleChannelDetectPass());
}

}  // namespace tenon
