// Paddle Inference's C++ API. Every setter has its effect, or warns that it has none. Failures are
// tenon::Error, with Paddle's categories. Compiles as C++17.
#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "tenon/tenon.h"

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size): the names are Paddle's.
namespace paddle_infer {

enum DataType { FLOAT32, INT64, INT32, UINT8, INT8, FLOAT16, BOOL, FLOAT64, BFLOAT16 };
enum class PlaceType { kUNK = -1, kCPU, kGPU, kXPU, kIPU, kCUSTOM };
enum class DataLayout { kUNK = -1, kAny, kNHWC, kNCHW };
enum class PrecisionType { kFloat32 = 0, kInt8, kHalf, kBf16 };

using PaddlePassBuilder = tenon::PassBuilder;
using PassStrategy = tenon::PassBuilder;

// Warnings are held back until a predictor is made or the Config goes, so that DisableGlogInfo
// silences them wherever it is called.
class Config {
 public:
  using Precision = PrecisionType;
  using ShapeMap = std::map<std::string, std::vector<int>>;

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
  void SetMkldnnCacheCapacity(int capacity);

  // Selects the CUDA backend.
  void EnableUseGpu(uint64_t pool_mb, int device_id = 0, Precision precision = Precision::kFloat32);
  void DisableGpu();
  bool use_gpu() const;
  int gpu_device_id() const { return core_.settings().device; }
  // A cudaStream_t.
  void SetExecStream(void* stream) { stream_ = stream; }
  // Selects the CUDA backend too, and says so.
  void EnableTensorRtEngine(int64_t workspace = 1 << 30, int max_batch_size = 1,
                            int min_subgraph_size = 3, Precision precision = Precision::kFloat32,
                            bool use_static = false, bool use_calib_mode = true,
                            bool use_cuda_graph = false);
  bool tensorrt_engine_enabled() const { return tensorrt_; }
  void SetTRTDynamicShapeInfo(const ShapeMap& min, const ShapeMap& max, const ShapeMap& opt,
                              bool disable_plugin_fp16 = false);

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
  void DisableFCPadding() { NoEffect("DisableFCPadding", "weights are packed, never padded"); }
  void EnableNewIR(bool = true) { NoEffect("EnableNewIR", "there is one IR"); }
  void EnableNewExecutor(bool = true) { NoEffect("EnableNewExecutor", "there is one executor"); }
  void EnableONNXRuntime() { NoEffect("EnableONNXRuntime", "tenon runs the model itself"); }
  void EnableORTOptimization() { NoEffect("EnableORTOptimization", "tenon runs the model itself"); }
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

  void NoEffect(const char* setter, const char* reason);
  void SetPrecision(Precision precision);
  // What the setters come to. The warnings that were held back are given.
  tenon::Config Resolve() const;

  // Paddle's pass_builder() is const, and gives a builder that is not.
  mutable tenon::Config core_;
  std::shared_ptr<HeldWarnings> warnings_;
  std::string model_dir_;
  std::string prog_file_;
  std::vector<std::string> debugged_passes_;
  void* stream_ = nullptr;
  bool ir_optim_ = true;
  bool ir_debug_ = false;
  bool saves_model_ = false;
  bool memory_optim_ = false;
  bool mkldnn_ = false;
  bool tensorrt_ = false;
  bool profiles_ = false;
  bool level_runs_passes_ = true;
};

// An input or an output. Reshape comes before any write.
class Tensor {
 public:
  void Reshape(const std::vector<int>& shape);
  std::vector<int> shape() const;
  DataType type() const;
  PlaceType place() const { return handle_->on_device() ? PlaceType::kGPU : PlaceType::kCPU; }
  const std::string& name() const { return handle_->name(); }

  template <typename T>
  void CopyFromCpu(const T* values) {
    handle_->CopyFromCpu(values);
  }
  template <typename T>
  void CopyToCpu(T* values) const {
    handle_->CopyToCpu(values);
  }
  template <typename T>
  T* mutable_data(PlaceType place) {
    return static_cast<T*>(MutableData(tenon::kDTypeOf<T>, place));
  }
  template <typename T>
  T* data(PlaceType* place, int* size) const {
    return static_cast<T*>(Data(tenon::kDTypeOf<T>, place, size));
  }
  // The memory stays the caller's, and each run reads it.
  template <typename T>
  void ShareExternalData(const T* values, const std::vector<int>& shape, PlaceType place,
                         DataLayout = DataLayout::kNCHW) {
    Share(tenon::kDTypeOf<T>, values, shape, place);
  }

  // A model that reads LoD is refused when it is loaded, so this is only kept, with a warning.
  void SetLoD(const std::vector<std::vector<size_t>>& lod);
  std::vector<std::vector<size_t>> lod() const { return lod_; }

 private:
  friend class Predictor;
  Tensor(std::unique_ptr<tenon::TensorHandle> handle, tenon::Logger logger)
      : handle_(std::move(handle)), logger_(std::move(logger)) {}

  // Throws unless the type is the tensor's, and the place is the CPU or the GPU.
  void Expect(tenon::DType dtype, PlaceType place) const;
  void* MutableData(tenon::DType dtype, PlaceType place);
  void* Data(tenon::DType dtype, PlaceType* place, int* size) const;
  void Share(tenon::DType dtype, const void* values, const std::vector<int>& shape,
             PlaceType place);

  std::unique_ptr<tenon::TensorHandle> handle_;
  tenon::Logger logger_;
  std::vector<std::vector<size_t>> lod_;
};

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
  std::map<std::string, DataType> GetInputTypes() const;
  std::unique_ptr<Tensor> GetInputHandle(const std::string& name);
  std::unique_ptr<Tensor> GetOutputHandle(const std::string& name);

  bool Run();
  // Shares the weights.
  std::unique_ptr<Predictor> Clone(void* stream = nullptr);
  // No intermediate tensor outlives a run. They share one arena, which TryShrinkMemory gives back.
  void ClearIntermediateTensor() {}
  void TryShrinkMemory() { core_->ReleaseMemory(); }

 private:
  class Profile;
  Predictor(std::shared_ptr<tenon::Predictor> core, tenon::Logger logger, bool profiles,
            void* stream);

  std::shared_ptr<tenon::Predictor> core_;
  tenon::Logger logger_;
  std::unique_ptr<Profile> profile_;
};

std::shared_ptr<Predictor> CreatePredictor(const Config& config);
std::string GetVersion();
int GetNumBytesOfDataType(DataType dtype);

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

namespace paddle {

using AnalysisConfig = paddle_infer::Config;
using PaddleDType = paddle_infer::DataType;
using PaddlePlace = paddle_infer::PlaceType;
using paddle_infer::PaddlePassBuilder;
using paddle_infer::PassStrategy;

}  // namespace paddle
// NOLINTEND(readability-identifier-naming, performance-enum-size)
