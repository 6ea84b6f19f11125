// OpenVINO through its own C API, which is loaded at run time as ONNX Runtime is. Its plugin for
// ONNX Runtime offers a device only on Intel's processors; the library itself runs on all.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "eval/datum.h"

namespace tenon {

// Returns its version. Throws Unavailable.
const std::string& LoadOpenVino();

// A compiled ONNX model, all of whose ports are tensors of numbers. Cheap to copy, and thread-safe.
class OpenVinoModel {
 public:
  struct Options {
    // "CPU", "GPU.1", "NPU".
    std::string device;
    std::map<std::string, std::string> properties;
    // As the model declares them.
    size_t input_count = 0;
    std::vector<DType> output_types;
  };

  // Both throw Unavailable or External.
  static OpenVinoModel FromFile(const std::string& path, const Options& options);
  static OpenVinoModel FromBytes(std::string_view bytes, const Options& options);

  // In the model's order. Nothing is copied. Throws OutOfRange for an int64 that OpenVINO, which
  // computes with 32 bits, would change.
  std::vector<Datum> Run(std::span<const Datum> inputs) const;

 private:
  struct State;
  explicit OpenVinoModel(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace tenon
