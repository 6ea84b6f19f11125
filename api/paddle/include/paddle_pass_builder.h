// Paddle Inference's pass builder, which is tenon's. Compiles as C++17.
#pragma once

#include "tenon/tenon.h"

namespace paddle {

using PaddlePassBuilder = tenon::PassBuilder;
using PassStrategy = tenon::PassBuilder;

}  // namespace paddle

namespace paddle_infer {

using paddle::PaddlePassBuilder;
using paddle::PassStrategy;

}  // namespace paddle_infer
