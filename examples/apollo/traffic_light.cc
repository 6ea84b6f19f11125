// Calls a classifier of 96 x 32 crops as Apollo's perception code does.
//
//   traffic_light deploy.prototxt weights.caffemodel [GPU_ID]
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "modules/perception/common/inference/migraphx/mi_net.h"

namespace inference = apollo::perception::inference;

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fputs("usage: traffic_light PROTOTXT CAFFEMODEL [GPU_ID]\n", stderr);
    return 2;
  }
  const std::unique_ptr<inference::Inference> net(
      new inference::MINet(argv[1], argv[2], {"prob"}, {"data_org"}));
  net->set_gpu_id(argc > 3 ? std::atoi(argv[3]) : -1);
  net->set_max_batch_size(4);
  if (!net->Init({{"data_org", {1, 96, 32, 3}}})) return 1;

  // This frame has two lights: a black crop and a bright one.
  const auto crops = net->get_blob("data_org");
  crops->Reshape(2, 96, 32, 3);
  for (int light = 0; light < crops->num(); ++light) {
    std::fill_n(crops->mutable_cpu_data() + crops->offset(light), crops->count(1), light);
  }
  net->Infer();

  const auto odds = net->get_blob("prob");
  for (int light = 0; light < odds->num(); ++light) {
    const float* row = odds->cpu_data() + odds->offset(light);
    const float* best = std::max_element(row, row + odds->channels());
    std::printf("light %d: class %td, %.3f\n", light, best - row, *best);
  }
}
