// Paddle Inference's C++ API. Failures are tenon::Error, with Paddle's categories. Compiles as
// C++17.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "paddle_api.h"

namespace paddle_infer {

std::shared_ptr<Predictor> CreatePredictor(const Config& config);
std::string GetVersion();

namespace services {

// One predictor for each thread. They share their weights.
class PredictorPool {
 public:
  explicit PredictorPool(const Config& config, size_t size = 1);

  // Throws OutOfRange.
  Predictor* Retrieve(size_t index);
  // As Paddle 2 spells it.
  Predictor* Retrive(size_t index) { return Retrieve(index); }

 private:
  std::vector<std::unique_ptr<Predictor>> predictors_;
};

}  // namespace services
}  // namespace paddle_infer
