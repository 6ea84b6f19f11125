// Paddle Inference's predictor. Compiles as C++17.
#pragma once

#include <cassert>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "paddle_analysis_config.h"
#include "paddle_tensor.h"

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size): the names are Paddle's.
namespace paddle_infer {

// Is given the operator, the result's name and its value.
using OutputTensorHookFunc =
    std::function<void(const std::string&, const std::string&, const paddle::Tensor&)>;

// For one thread at a time.
class Predictor {
 public:
  explicit Predictor(const Config& config);
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;
  ~Predictor();

  std::vector<std::string> GetInputNames() const { return core_->GetInputNames(); }
  std::vector<std::string> GetOutputNames() const { return core_->GetOutputNames(); }
  // -1 for a size that is free.
  std::map<std::string, std::vector<int64_t>> GetInputTensorShape() const;
  std::map<std::string, std::vector<int64_t>> GetOutputTensorShape() const;
  std::map<std::string, DataType> GetInputTypes() const;
  std::map<std::string, DataType> GetOutputTypes() const;
  std::unique_ptr<Tensor> GetInputHandle(const std::string& name);
  std::unique_ptr<Tensor> GetOutputHandle(const std::string& name);

  bool Run();
  // From now on, `hook` is called with each result of each node, as the passes have left them.
  void RegisterOutputHook(const OutputTensorHookFunc& hook);
  // Shares the weights.
  std::unique_ptr<Predictor> Clone(void* stream = nullptr);
  // No intermediate tensor outlives a run. They share one arena, which TryShrinkMemory gives back.
  void ClearIntermediateTensor() {}
  void TryShrinkMemory() { core_->ReleaseMemory(); }

  // As Paddle 1 spells them.
  std::unique_ptr<Tensor> GetInputTensor(const std::string& name) { return GetInputHandle(name); }
  std::unique_ptr<Tensor> GetOutputTensor(const std::string& name) { return GetOutputHandle(name); }
  bool ZeroCopyRun() { return Run(); }

 private:
  class Profile;
  Predictor(std::shared_ptr<tenon::Predictor> core, tenon::Logger logger, bool profiles,
            void* stream);

  std::shared_ptr<tenon::Predictor> core_;
  tenon::Logger logger_;
  std::unique_ptr<Profile> profile_;
  std::vector<OutputTensorHookFunc> hooks_;
};

}  // namespace paddle_infer

namespace paddle {

using PaddlePredictor = paddle_infer::Predictor;
using paddle_infer::OutputTensorHookFunc;

template <typename ConfigType = AnalysisConfig>
std::unique_ptr<PaddlePredictor> CreatePaddlePredictor(const ConfigType& config) {
  return std::make_unique<PaddlePredictor>(config);
}

}  // namespace paddle
// NOLINTEND(readability-identifier-naming, performance-enum-size)
