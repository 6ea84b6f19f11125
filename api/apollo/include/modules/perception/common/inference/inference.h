// Part of tenon's stand-in for Apollo's inference wrapper. Compiles as C++17.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "modules/perception/common/base/blob.h"

// As CUDA's own headers declare it.
using cudaStream_t = struct CUstream_st*;

namespace apollo::perception::inference {
inline namespace on_tenon {

using BlobMap = std::map<std::string, base::BlobPtr<float>>;

class Inference {
 public:
  virtual ~Inference() = default;

  virtual bool Init(const std::map<std::string, std::vector<int>>& shapes) = 0;
  virtual void Infer() = 0;
  virtual base::BlobPtr<float> get_blob(const std::string& name) = 0;
  virtual void SetStream(cudaStream_t /*stream*/) {}

  // These take effect at Init.
  void set_max_batch_size(const int& batch_size) { max_batch_size_ = batch_size; }
  // A negative id selects the CPU.
  void set_gpu_id(const int& gpu_id) { gpu_id_ = gpu_id; }
  void set_model_info(const std::string& proto_file,
                      const std::vector<std::string>& net_input_names,
                      const std::vector<std::string>& net_output_names) {
    proto_file_ = proto_file;
    net_input_names_ = net_input_names;
    net_output_names_ = net_output_names;
  }

 protected:
  int max_batch_size_ = 1;
  int gpu_id_ = 0;
  std::string proto_file_;
  std::vector<std::string> net_output_names_;
  std::vector<std::string> net_input_names_;
};

}  // namespace on_tenon
}  // namespace apollo::perception::inference
