#pragma once

#include "pass_manager/pass.h"

namespace tenon::recognition {

PassDef GeluFusePass();
PassDef GroupNormFusePass();
PassDef HardSwishFusePass();
PassDef LayerNormFusePass();
PassDef MishFusePass();
PassDef RmsNormFusePass();
PassDef RotaryEmbeddingFusePass();
PassDef SiluFusePass();
PassDef ShuffleChannelDetectPass();

}  // namespace tenon::recognition
