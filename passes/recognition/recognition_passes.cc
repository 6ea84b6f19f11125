#include "passes/recognition/recognition_passes.h"

namespace tenon {

void AddRecognitionPasses(PassRegistry& /*passes*/) {}

}  // namespace tenon
