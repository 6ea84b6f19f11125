// A program for Paddle Inference. Nothing in it knows of tenon.
//
//   paddle_program                           prints an edited pass list
//   paddle_program PROGRAM PARAMS SIZE...    also runs that model on an input of ones
#include <functional>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

#include "paddle_inference_api.h"

namespace {

int Count(const std::vector<int>& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1, std::multiplies<>());
}

void ShowPasses() {
  paddle_infer::Config config("./mobilenet.pdmodel", "./mobilenet.pdiparams");
  config.SwitchIrOptim();
  auto* pass_builder = config.pass_builder();
  pass_builder->SetPasses({"attention_lstm_fuse_pass", "fc_gru_fuse_pass"});
  pass_builder->TurnOnDebug();
  std::cout << pass_builder->DebugString();
}

void Predict(const std::string& program, const std::string& params, const std::vector<int>& shape) {
  paddle_infer::Config config;
  config.SetModel(program, params);
  config.EnableMKLDNN();
  config.SetCpuMathLibraryNumThreads(2);
  config.EnableMemoryOptim();
  config.DisableGlogInfo();
  auto predictor = paddle_infer::CreatePredictor(config);

  const std::vector<float> ones(Count(shape), 1);
  auto input = predictor->GetInputHandle(predictor->GetInputNames()[0]);
  input->Reshape(shape);
  input->CopyFromCpu(ones.data());
  predictor->Run();

  auto output = predictor->GetOutputHandle(predictor->GetOutputNames()[0]);
  std::vector<float> values(Count(output->shape()));
  output->CopyToCpu(values.data());
  for (const float value : values) std::cout << value << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  try {
    ShowPasses();
    std::vector<int> shape;
    for (int index = 3; index < argc; ++index) shape.push_back(std::stoi(argv[index]));
    if (argc > 3) Predict(argv[1], argv[2], shape);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
