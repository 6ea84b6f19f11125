// tenon's stand-in for Apollo's wrapper of Caffe models. Compiles as C++17.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "modules/perception/common/inference/inference.h"

namespace apollo::perception::inference {
inline namespace on_tenon {

// For one thread at a time.
class MINet : public Inference {
 public:
  // A file that is not found as named is looked for under `model_root`.
  MINet(const std::string& net_file, const std::string& model_file,
        const std::vector<std::string>& outputs, const std::vector<std::string>& inputs,
        const std::string& model_root = "");
  ~MINet() override;

  // Compiles the net and makes its blobs. `shapes` replaces the sizes that the prototxt declares.
  // On failure it logs why and returns false.
  bool Init(const std::map<std::string, std::vector<int>>& shapes) override;
  // Runs on the input blobs, whose first size may be anything up to the maximum batch, and reshapes
  // the output blobs to suit. It returns once they are filled, or throws tenon::Error.
  void Infer() override;
  // Null unless `name` is an input, or an output that was asked for.
  base::BlobPtr<float> get_blob(const std::string& name) override;
  void SetStream(cudaStream_t stream) override;

  // Not in Apollo: the target that an id of 0 or more selects at Init, such as "cuda", "opencl" or
  // "migraphx". By default it is MIGraphX if that loads, and otherwise CUDA.
  void set_gpu_target(const std::string& target) { gpu_target_ = target; }
  // Not in Apollo, whose calibrators are TensorRT's: makes Init quantise the net to int8, on
  // typical inputs from an `.npz` file or a folder of them. It is looked for as the net's files
  // are.
  void set_int8_calibration(const std::string& path) { int8_calibration_ = path; }

 private:
  class Session;

  std::string model_file_;
  std::string model_root_;
  std::string gpu_target_;
  std::string int8_calibration_;
  cudaStream_t stream_ = nullptr;
  std::unique_ptr<Session> session_;
};

}  // namespace on_tenon
}  // namespace apollo::perception::inference
