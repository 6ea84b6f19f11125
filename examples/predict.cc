// Runs examples/model.onnxtxt on the CPU. Usage: predict MODEL
#include <tenon/tenon.h>

#include <cstdio>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  const auto predictor = tenon::CreatePredictor(tenon::Config(argv[1]));

  const std::vector<float> image = {1, 3, 5, 7};
  const auto input = predictor->GetInputHandle("image");
  input->Reshape({1, 1, 2, 2});
  input->CopyFromCpu(image.data());
  predictor->Run();

  std::vector<float> scores(2);
  predictor->GetOutputHandle("scores")->CopyToCpu(scores.data());
  std::printf("%.3f %.3f\n", scores[0], scores[1]);
  return 0;
} catch (const tenon::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
