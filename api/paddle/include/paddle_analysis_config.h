// Paddle Inference's Config. Every setter has its effect, or warns that it has none. Compiles as
// C++17.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "paddle_pass_builder.h"

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size): the names are Paddle's.
namespace paddle_infer {

enum class PrecisionType { kFloat32 = 0, kInt8, kHalf, kBf16 };

// Warnings are held back until a predictor is made or the Config goes, so that DisableGlogInfo
// silences them wherever it is called.
class Config {
 public:
  using Precision = PrecisionType;
  using ShapeMap = std::map<std::string, std::vector<int>>;
  using Names = std::unordered_set<std::string>;

  Config();
  explicit Config(const std::string& model_dir);
  // Also a folder and the files' common prefix.
  explicit Config(const std::string& prog_file, const std::string& params_file);

  void SetModel(const std::string& model_dir);
  void SetModel(const std::string& prog_file, const std::string& params_file);
  void SetProgFile(const std::string& path);
  void SetParamsFile(const std::string& path);
  void SetModelBuffer(const char* prog, size_t prog_size, const char* params, size_t params_size);
  const std::string& model_dir() const { return model_dir_; }
  const std::string& prog_file() const { return prog_file_; }
  const std::string& params_file() const { return core_.settings().weights; }
  bool model_from_memory() const { return core_.model_buffer() != nullptr; }

  // Valid for as long as this Config is. No setter undoes an edit.
  PassStrategy* pass_builder() const { return core_.pass_builder(); }
  void SwitchIrOptim(int x = true) { ir_optim_ = x != 0; }
  bool ir_optim() const { return ir_optim_; }
  // Draws the graph after each pass, or after those that are named.
  void SwitchIrDebug(int x = true, const std::vector<std::string>& passes = {});
  void DeletePass(const std::string& pass) { pass_builder()->DeletePass(pass); }
  void EnableCustomPasses(const std::vector<std::string>& passes, bool custom_pass_only = false);
  // 0 runs no pass. The other levels all run the default list.
  void SetOptimizationLevel(int level);
  // Where pictures and the saved model go.
  void SetOptimCacheDir(const std::string& path) { core_.SetDebugDir(path); }
  // Writes `_optimized.onnx` there, or beside the model.
  void EnableSaveOptimModel(bool save) { saves_model_ = save; }

  void SetCpuMathLibraryNumThreads(int threads);
  int cpu_math_library_num_threads() const { return core_.settings().threads; }
  void EnableMemoryOptim(bool x = true);
  bool enable_memory_optim() const { return memory_optim_; }
  void EnableMKLDNN();
  void DisableMKLDNN();
  bool mkldnn_enabled() const { return mkldnn_; }
  void EnableONEDNN() { EnableMKLDNN(); }
  void DisableONEDNN() { DisableMKLDNN(); }
  void EnableMkldnnBfloat16() { core_.settings().precision = "bf16"; }
  void EnableOnednnBfloat16() { EnableMkldnnBfloat16(); }
  // As in Paddle, this is for a model that is quantised already. That always runs in 8 bits.
  void EnableMkldnnInt8(const Names& operators = {});
  void EnableOnednnInt8(const Names& operators = {}) { EnableMkldnnInt8(operators); }
  bool mkldnn_int8_enabled() const { return mkldnn_int8_; }
  void SetMkldnnCacheCapacity(int capacity);
  void SetOnednnCacheCapacity(int capacity) { SetMkldnnCacheCapacity(capacity); }

  // Under a 16-bit precision, operators of these types stay in float32.
  void Exp_DisableMixedPrecisionOps(const Names& types) { float32_types_ = types; }
  // Under a 16-bit precision, float32 inputs and outputs have that type too, unless "feed" or
  // "fetch" stays in float32.
  void EnableLowPrecisionIO(bool x = true) { low_precision_io_ = x; }

  // Selects the target of that name, in any case: a built-in one, a profile, or one of a plugin
  // that `tenon_config()` has been given. Throws NotFound.
  void EnableCustomDevice(const std::string& device_type, int device_id = 0,
                          Precision precision = Precision::kFloat32);
  bool use_custom_device() const { return !custom_device_type_.empty(); }
  const std::string& custom_device_type() const { return custom_device_type_; }
  int custom_device_id() const { return core_.settings().device; }
  void EnableXpu(int /*l3_size*/ = 0) { EnableCustomDevice("xpu"); }

  // Selects the CUDA backend.
  void EnableUseGpu(uint64_t pool_mb, int device_id = 0, Precision precision = Precision::kFloat32);
  void DisableGpu();
  bool use_gpu() const;
  int gpu_device_id() const { return core_.settings().device; }
  // A cudaStream_t.
  void SetExecStream(void* stream) { stream_ = stream; }

  // Hands the parts that TensorRT takes to it, through `tensorrt_subgraph_pass`. If it does not
  // load and the CUDA backend does, that runs the model, with a warning. `use_static` keeps the
  // engines.
  void EnableTensorRtEngine(int64_t workspace = 1 << 30, int max_batch_size = 1,
                            int min_subgraph_size = 3, Precision precision = Precision::kFloat32,
                            bool use_static = false, bool use_calib_mode = true,
                            bool use_cuda_graph = false);
  bool tensorrt_engine_enabled() const { return tensorrt_; }
  void SetTRTDynamicShapeInfo(const ShapeMap& min, const ShapeMap& max, const ShapeMap& opt,
                              bool disable_plugin_fp16 = false);
  bool tensorrt_dynamic_shape_enabled() const { return !tensorrt_shapes_[0].empty(); }
  // Operators of these types, or with a result of one of these names, stay with tenon.
  void Exp_DisableTensorRtOPs(const std::vector<std::string>& names);
  void EnableTensorRtDLA(int core = 0);

  // Each selects the target of that engine.
  void EnableOpenVINOEngine(Precision precision = Precision::kFloat32);
  bool openvino_engine_enabled() const { return Lists("openvino_subgraph_pass"); }
  void EnableONNXRuntime() { core_.SetTarget("onnxruntime"); }
  void DisableONNXRuntime();
  bool use_onnxruntime() const { return Lists("onnxruntime_subgraph_pass"); }
  // ONNX Runtime always optimises its parts.
  void EnableORTOptimization() {}
  bool ort_optimization_enabled() const { return use_onnxruntime(); }

  // A predictor prints the time of each operator when it goes.
  void EnableProfile() { profiles_ = true; }
  bool profile_enabled() const { return profiles_; }
  // Silences all logging, warnings too.
  void DisableGlogInfo();
  bool glog_info_disabled() const {
    return pass_builder()->logger().level() == tenon::LogLevel::kOff;
  }
  std::string Summary() const;

  // Inputs are always fed by name, through handles, so these only warn if asked for another way.
  void SwitchUseFeedFetchOps(int x = true);
  void SwitchSpecifyInputNames(bool x = true);

  // These only warn.
  void EnableCUDNN() {
    NoEffect("EnableCUDNN", "the CUDA backend uses cuDNN wherever it is faster");
  }
  void EnableCINN() { NoEffect("EnableCINN", "a GPU's fused kernels are always generated"); }
  void SetMKLDNNOp(const Names&) { NoEffect("SetMKLDNNOp", kVectorised); }
  void SetONEDNNOp(const Names&) { NoEffect("SetONEDNNOp", kVectorised); }
  void DisableFCPadding() { NoEffect("DisableFCPadding", "weights are packed, never padded"); }
  void EnableNewIR(bool = true) { NoEffect("EnableNewIR", "there is one IR"); }
  void EnableNewExecutor(bool = true) { NoEffect("EnableNewExecutor", "there is one executor"); }
  void EnableTensorRtOSS() { NoEffect("EnableTensorRtOSS", kPadded); }
  void EnableVarseqlen() { NoEffect("EnableVarseqlen", kPadded); }
  void CollectShapeRangeInfo(const std::string&) { NoEffect("CollectShapeRangeInfo", kAnySizes); }
  void EnableTunedTensorRtDynamicShape(const std::string& = "", bool = true) {
    NoEffect("EnableTunedTensorRtDynamicShape", kAnySizes);
  }

  // Beyond Paddle: tenon's own Config, for other targets, pipeline files and surgery.
  tenon::Config& tenon_config() { return core_; }

 private:
  friend class Predictor;
  class HeldWarnings;
  static constexpr const char* kAnySizes = "inputs may have any sizes";
  static constexpr const char* kPadded = "sequences stay padded, and TensorRT picks its plugins";
  static constexpr const char* kVectorised = "the CPU's kernels are always vectorised";

  void NoEffect(const char* setter, const char* reason);
  void SetPrecision(Precision precision);
  // What the setters come to. The warnings that were held back are given.
  tenon::Config Resolve() const;
  void ResolveMixedPrecision(tenon::Config& config) const;
  void ResolveTensorRt(tenon::Config& config) const;
  bool Lists(const char* pass) const;

  // Paddle's pass_builder() is const, and gives a builder that is not.
  mutable tenon::Config core_;
  std::shared_ptr<HeldWarnings> warnings_;
  std::string model_dir_;
  std::string prog_file_;
  std::vector<std::string> debugged_passes_;
  std::string custom_device_type_;
  Names float32_types_;
  // For TensorRT: the least, best and greatest shapes; what it is not given; its options.
  std::array<ShapeMap, 3> tensorrt_shapes_;
  std::vector<std::string> tensorrt_refusals_;
  std::map<std::string, std::string> tensorrt_options_;
  int min_subgraph_size_ = 0;
  bool keeps_engines_ = false;
  void* stream_ = nullptr;
  bool ir_optim_ = true;
  bool ir_debug_ = false;
  bool saves_model_ = false;
  bool memory_optim_ = false;
  bool mkldnn_ = false;
  bool mkldnn_int8_ = false;
  bool low_precision_io_ = false;
  bool tensorrt_ = false;
  bool profiles_ = false;
  bool level_runs_passes_ = true;
};

}  // namespace paddle_infer

namespace paddle {

using AnalysisConfig = paddle_infer::Config;

}  // namespace paddle
// NOLINTEND(readability-identifier-naming, performance-enum-size)
