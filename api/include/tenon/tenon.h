// Optimizing and running models. Compiles as C++17.
//
//   tenon::Config config("model.onnx");
//   config.pass_builder()->DeletePass("fc_fuse_pass");
//   tenon::Optimize(config).Save("small.onnx");
//   auto predictor = tenon::CreatePredictor(config);
//
// Every failure is a tenon::Error.
#pragma once

#include "api/check.h"
#include "api/config.h"
#include "api/optimize.h"
#include "api/partition.h"
#include "api/predictor.h"
#include "support/error.h"
#include "verify/verified.h"
