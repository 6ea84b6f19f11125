// What a pipeline file or the flags say of a job, beside its two lists. Each field has a row in
// settings.cc. Compiles as C++17.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/dtype.h"

namespace tenon {

struct CalibrationData;

// Changes to a model's interface, made before any pass runs. Tensors go by the source's names.
struct Surgery {
  // Where to cut the graph; inner tensors may be named. Empty for the model's own.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // An input's sizes: each a number, or the name of a symbol.
  std::map<std::string, std::vector<std::string>> shapes;
  // A symbol's value, everywhere.
  std::map<std::string, int64_t> dims;
  // The element type that the outside sees for an input or output.
  std::map<std::string, DType> types;
  // An input's value: a number, "true", a list such as "1,2,3", or the path of a `.npy` file.
  std::map<std::string, std::string> constants;
  // Old name to new, applied last.
  std::map<std::string, std::string> renames;
  // Whether each input that has a default value becomes that constant.
  bool constant_defaults = false;
  // The axis along which an input or output lists its samples; empty for an input that has none.
  std::map<std::string, std::optional<int64_t>> batch_axes;

  const std::string& Renamed(const std::string& name) const {
    const auto renamed = renames.find(name);
    return renamed == renames.end() ? name : renamed->second;
  }
};

struct JobSettings {
  Surgery surgery;
  // The opset to write; 0 for the model's own.
  int64_t opset = 0;
  // Whether to write weights to a file beside the model. Past 2 GB they always are.
  bool external_data = false;
  // "fp32", "fp16", "bf16", "int8" or "int4"; empty for the model's own.
  std::string precision;
  // The most error that the precision may give an output, as a share of its L2 norm.
  std::optional<double> max_error;
  // Typical inputs: an `.npz` file, or a folder of them.
  std::string calibration;
  // The same from a program, in place of that.
  std::shared_ptr<const CalibrationData> calibration_data;
  // Where graph_viz_pass writes; empty for the working folder.
  std::string debug_dir;
  // Where a pass that crashes leaves a reproducer, in a new folder; empty for nowhere.
  std::string crash_dir;
  // 0 for one per core.
  int threads = 0;
  // The `.caffemodel` or Paddle parameter file; empty to derive it from the model's path.
  std::string weights;
  // Which of the target's devices to run on.
  int device = 0;
  // Source names of the nodes that partitioning must leave on the host.
  std::vector<std::string> host_nodes;
  // What runs a profile's parts: "simulated", or an engine. Empty for the profile's own engine if
  // that loads.
  std::string engine;
  // The options of the engine's provider, by the names that the provider gives them.
  std::map<std::string, std::string> engine_options;
  // The folder in which engines keep compiled parts; empty for none.
  std::string engine_cache;
  // Libraries of custom operators for ONNX Runtime.
  std::vector<std::string> op_libraries;
  // Whether to compare the result's outputs with the source's: at the end, and after each pass.
  bool verify = false;
  bool verify_each = false;
  // Who runs the source: "onnxruntime" or "tenon"; empty for ONNX Runtime if it loads.
  std::string judge;
  // Tolerances per element, in place of the measured ones.
  std::optional<double> atol;
  std::optional<double> rtol;
  // The shell command that `partition` runs on each device part; empty for none.
  std::string compiler;
  // The seconds that one run of it may take; 0 for the default.
  int64_t compiler_timeout = 0;
};

}  // namespace tenon
