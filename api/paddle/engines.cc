// The setters of Config that hand the model to an engine.
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include "api/make_job.h"
#include "api/paddle/operator_types.h"
#include "backends/engine/engine.h"
#include "paddle_analysis_config.h"
#include "runtime/backend.h"
#include "support/make_error.h"
#include "support/text.h"

namespace paddle_infer {
namespace {

using tenon::Format;

constexpr const char* kTensorRt = "tensorrt";
constexpr const char* kTensorRtPass = "tensorrt_subgraph_pass";

std::vector<std::string> ShapeEntries(const Config::ShapeMap& shapes) {
  std::vector<std::string> entries;
  for (const auto& [name, shape] : shapes) {
    std::vector<std::string> sizes;
    for (const int size : shape) sizes.push_back(std::to_string(size));
    entries.push_back(Format("{}:{}", name, tenon::Join(sizes, "x")));
  }
  return entries;
}

bool HasCuda(int device) {
  tenon::Config config;
  config.logger().SetLevel(tenon::LogLevel::kOff);
  config.settings().device = device;
  try {
    return tenon::MakeJob(config, "cuda").backends.front()->device() != nullptr;
  } catch (const tenon::Error&) {
    return false;
  }
}

// Where Paddle keeps them.
std::string EngineFolder(const tenon::Config& config) {
  if (!config.settings().debug_dir.empty()) return config.settings().debug_dir;
  const llvm::StringRef model = config.model_path();
  llvm::SmallString<128> folder(
      llvm::sys::fs::is_directory(model) ? model : llvm::sys::path::parent_path(model));
  llvm::sys::path::append(folder, "_opt_cache");
  return std::string(folder);
}

}  // namespace

void Config::EnableOpenVINOEngine(Precision precision) {
  core_.SetTarget("openvino");
  SetPrecision(precision);
}

void Config::DisableONNXRuntime() {
  if (use_onnxruntime()) core_.SetTarget("cpu");
}

void Config::EnableTensorRtEngine(int64_t workspace, int /*max_batch_size*/, int min_subgraph_size,
                                  Precision precision, bool use_static, bool /*use_calib_mode*/,
                                  bool use_cuda_graph) {
  core_.SetTarget(kTensorRt);
  if (!Lists(kTensorRtPass)) pass_builder()->AppendPass(kTensorRtPass);
  tensorrt_ = true;
  min_subgraph_size_ = min_subgraph_size;
  keeps_engines_ = use_static;
  tensorrt_options_["trt_max_workspace_size"] = std::to_string(workspace);
  tensorrt_options_["trt_int8_enable"] = precision == Precision::kInt8 ? "1" : "0";
  SetPrecision(precision == Precision::kInt8 ? Precision::kFloat32 : precision);
  if (use_cuda_graph) NoEffect("use_cuda_graph", "tensors reach TensorRT from the host");
}

void Config::SetTRTDynamicShapeInfo(const ShapeMap& min, const ShapeMap& max, const ShapeMap& opt,
                                    bool /*disable_plugin_fp16*/) {
  tensorrt_shapes_ = {min, opt, max};
}

void Config::Exp_DisableTensorRtOPs(const std::vector<std::string>& names) {
  llvm::append_range(tensorrt_refusals_, names);
}

void Config::EnableTensorRtDLA(int core) {
  tensorrt_options_["trt_dla_enable"] = "1";
  tensorrt_options_["trt_dla_core"] = std::to_string(core);
}

void Config::ResolveTensorRt(tenon::Config& config) const {
  tenon::PassBuilder& builder = *config.pass_builder();
  tenon::JobSettings& settings = config.settings();
  const auto drop = [&](const char* pass) {
    if (builder.Lists(pass)) builder.DeletePass(pass);
  };
  // TensorRT has no dynamic int8, so without data only a model that is quantised runs in 8 bits.
  if (tensorrt_options_.at("trt_int8_enable") == "1" && !settings.calibration.empty())
    settings.precision = "int8";
  // As in Paddle, without the pass the model runs on the GPU's own kernels.
  if (!builder.Lists(kTensorRtPass)) return config.SetTarget("cuda");
  if (settings.engine.empty()) {
    const tenon::Verdict usable = stream_ ? tenon::Verdict::No("TensorRT cannot be given a stream.")
                                          : tenon::EngineNamed(kTensorRt)->Loads(settings);
    if (!usable && HasCuda(settings.device)) {
      config.logger().Warn(
          Format("tenon's CUDA backend takes TensorRT's place: {}", usable.reason()));
      drop(kTensorRtPass);
      return config.SetTarget("cuda");
    }
    settings.engine = kTensorRt;
  }

  drop("accelerator_partition_pass");
  builder.SetOption(kTensorRtPass, "min_subgraph_size", int64_t{min_subgraph_size_});
  // A name that is no type may be a tensor's.
  tenon::Logger silent;
  silent.SetLevel(tenon::LogLevel::kOff);
  std::vector<std::string> kept =
      OperatorsOfTypes({tensorrt_refusals_.begin(), tensorrt_refusals_.end()}, silent);
  llvm::append_range(kept, tensorrt_refusals_);
  builder.SetOption(kTensorRtPass, "keep_ops", kept);
  for (const auto& [option, shapes] :
       llvm::zip(std::array{"min_shapes", "opt_shapes", "max_shapes"}, tensorrt_shapes_)) {
    builder.SetOption(kTensorRtPass, option, ShapeEntries(shapes));
  }
  if (keeps_engines_ && settings.engine_cache.empty()) settings.engine_cache = EngineFolder(config);
  if (settings.engine != kTensorRt) return;
  settings.engine_options.insert(tensorrt_options_.begin(), tensorrt_options_.end());
  // TensorRT chooses each layer's type itself.
  if (settings.precision == "fp16" || settings.precision == "bf16")
    settings.engine_options.emplace(Format("trt_{}_enable", std::exchange(settings.precision, "")),
                                    "1");
}

}  // namespace paddle_infer
