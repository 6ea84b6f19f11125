#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/FileSystem.h>

#include <mutex>

#include "analysis/table.h"
#include "api/make_job.h"
#include "api/paddle/operator_types.h"
#include "api/precision_passes.h"
#include "paddle_analysis_config.h"
#include "support/make_error.h"

namespace paddle_infer {

using tenon::Format;
using tenon::LogLevel;

// Copies of a Config share one, so that each warning is given once.
class Config::HeldWarnings {
 public:
  HeldWarnings() = default;
  HeldWarnings(const HeldWarnings&) = delete;
  HeldWarnings& operator=(const HeldWarnings&) = delete;
  ~HeldWarnings() { Give({}); }

  void Add(std::string_view warning) {
    const std::scoped_lock lock(mutex_);
    held_.emplace_back(warning);
  }

  void Give(const tenon::Logger& logger) {
    const std::scoped_lock lock(mutex_);
    for (const std::string& warning : std::exchange(held_, {})) logger.Warn(warning);
  }

 private:
  std::mutex mutex_;
  std::vector<std::string> held_;
};

Config::Config() : warnings_(std::make_shared<HeldWarnings>()) {
  core_.SetThreads(1);
  core_.logger().SetLevel(LogLevel::kInfo);
  core_.logger().SetSink(
      [held = warnings_](LogLevel /*level*/, std::string_view warning) { held->Add(warning); });
}

Config::Config(const std::string& model_dir) : Config() { SetModel(model_dir); }

Config::Config(const std::string& prog_file, const std::string& params_file) : Config() {
  SetModel(prog_file, params_file);
}

void Config::SetModel(const std::string& model_dir) {
  SetParamsFile("");
  prog_file_.clear();
  core_.SetModel(model_dir_ = model_dir);
}

void Config::SetModel(const std::string& prog_file, const std::string& params_file) {
  if (llvm::sys::fs::is_directory(prog_file)) {
    const std::string stem = Format("{}/{}", prog_file, params_file);
    SetProgFile(stem + (llvm::sys::fs::exists(stem + ".json") ? ".json" : ".pdmodel"));
    SetParamsFile(stem + ".pdiparams");
  } else {
    SetProgFile(prog_file);
    SetParamsFile(params_file);
  }
}

void Config::SetProgFile(const std::string& path) { core_.SetModel(prog_file_ = path); }
void Config::SetParamsFile(const std::string& path) { core_.settings().weights = path; }

void Config::SetModelBuffer(const char* prog, size_t prog_size, const char* params,
                            size_t params_size) {
  core_.SetModelBuffer({prog, prog_size}, {params, params_size});
}

void Config::SwitchIrDebug(int x, const std::vector<std::string>& passes) {
  ir_debug_ = x != 0;
  debugged_passes_ = passes;
}

void Config::EnableCustomPasses(const std::vector<std::string>& passes, bool custom_pass_only) {
  if (custom_pass_only) pass_builder()->ClearPasses();
  for (size_t index = 0; index < passes.size(); ++index)
    pass_builder()->InsertPass(index, passes[index]);
}

void Config::SetOptimizationLevel(int level) {
  constexpr int kDefaultLevel = 2;
  level_runs_passes_ = level != 0;
  if (level != 0 && level != kDefaultLevel)
    NoEffect("SetOptimizationLevel", "every level but 0 runs the default list");
}

void Config::SetCpuMathLibraryNumThreads(int threads) { core_.SetThreads(std::max(threads, 1)); }

void Config::EnableMemoryOptim(bool x) {
  memory_optim_ = x;
  if (!x) NoEffect("EnableMemoryOptim(false)", "tensors always share one arena");
}

void Config::EnableMKLDNN() {
  mkldnn_ = true;
  NoEffect("EnableMKLDNN", kVectorised);
}

void Config::DisableMKLDNN() {
  mkldnn_ = false;
  NoEffect("DisableMKLDNN", kVectorised);
}

void Config::EnableMkldnnInt8(const Names& operators) {
  mkldnn_int8_ = true;
  if (!operators.empty()) NoEffect("EnableMkldnnInt8's list", "all quantised layers run in 8 bits");
}

void Config::EnableCustomDevice(const std::string& device_type, int device_id,
                                Precision precision) {
  const std::vector<std::string> targets = tenon::MakeRegistry(core_)->TargetNames();
  const auto found = llvm::find_if(
      targets, [&](llvm::StringRef target) { return target.equals_insensitive(device_type); });
  core_.SetTarget(found == targets.end() ? device_type : *found);
  custom_device_type_ = device_type;
  core_.settings().device = device_id;
  SetPrecision(precision);
}

void Config::SetMkldnnCacheCapacity(int /*capacity*/) {
  NoEffect("SetMkldnnCacheCapacity", "the plans of the latest 8 input sizes are kept");
}

void Config::EnableUseGpu(uint64_t pool_mb, int device_id, Precision precision) {
  core_.settings().device = device_id;
  if (!tensorrt_) {
    core_.SetTarget("cuda");
    SetPrecision(precision);
  }
  if (pool_mb > 0) NoEffect("EnableUseGpu's pool size", "the arena is as large as the model needs");
}

bool Config::use_gpu() const {
  return tensorrt_ || std::ranges::count(core_.pipeline().target_stages,
                                         "ir_params_sync_among_devices_pass") > 0;
}

void Config::DisableGpu() {
  if (use_gpu()) core_.settings().precision.clear();
  if (std::exchange(tensorrt_, false) && Lists("tensorrt_subgraph_pass"))
    DeletePass("tensorrt_subgraph_pass");
  if (!use_onnxruntime() && !openvino_engine_enabled()) core_.SetTarget("cpu");
  custom_device_type_.clear();
}

bool Config::Lists(const char* pass) const { return pass_builder()->Lists(pass); }

void Config::DisableGlogInfo() {
  core_.logger().SetLevel(LogLevel::kOff);
  warnings_->Give(core_.logger());
}

void Config::SwitchUseFeedFetchOps(int x) {
  if (x != 0) NoEffect("SwitchUseFeedFetchOps(true)", "inputs are always fed through handles");
}

void Config::SwitchSpecifyInputNames(bool x) {
  if (!x) NoEffect("SwitchSpecifyInputNames(false)", "inputs are always fed by name");
}

std::string Config::Summary() const {
  const auto text = [](bool value) { return value ? "true" : "false"; };
  const tenon::JobSettings& settings = core_.settings();
  return tenon::Table(
      {{"model", model_from_memory() ? "(in memory)" : core_.model_path()},
       {"params_file", params_file()},
       {"target", core_.target().empty() ? "cpu" : core_.target()},
       {"use_gpu", text(use_gpu())},
       {"gpu_device_id", Format("{}", settings.device)},
       {"precision", settings.precision.empty() ? "the model's" : settings.precision},
       {"cpu_math_thread", Format("{}", settings.threads)},
       {"ir_optim", text(ir_optim_)},
       {"ir_debug", text(ir_debug_)},
       {"enable_profile", text(profiles_)},
       {"enable_log", text(!glog_info_disabled())}},
      "ll");
}

void Config::NoEffect(const char* setter, const char* reason) {
  core_.logger().Warn(Format("{} has no effect: {}.", setter, reason));
}

void Config::SetPrecision(Precision precision) {
  core_.settings().precision = precision == Precision::kHalf   ? "fp16"
                               : precision == Precision::kBf16 ? "bf16"
                               : precision == Precision::kInt8 ? "int8"
                                                               : "";
}

void Config::ResolveMixedPrecision(tenon::Config& config) const {
  tenon::JobSettings& settings = config.settings();
  if (settings.precision != "fp16" && settings.precision != "bf16") return;
  Names types = float32_types_;
  const bool narrows_inputs = types.erase("feed") == 0 && low_precision_io_;
  const bool narrows_outputs = types.erase("fetch") == 0 && low_precision_io_;

  const std::string pass = "auto_mixed_precision_pass";
  tenon::PassBuilder& builder = *config.pass_builder();
  if (!types.empty() && !builder.GetAllDeletedPasses().contains(pass)) {
    const std::string target = config.target().empty() ? "cpu" : config.target();
    tenon::ListPrecisionPasses(settings, tenon::MakeRegistry(config)->GetTarget(target), builder);
    builder.SetOption(pass, "keep_ops", OperatorsOfTypes(types, config.logger()));
  }

  if (!narrows_inputs && !narrows_outputs) return;
  const std::unique_ptr<tenon::Model> model = tenon::ReadModel(config);
  const auto narrow = [&](const std::vector<tenon::Port>& ports, const auto& values) {
    for (const auto& [port, value] : llvm::zip(ports, values)) {
      if (value->dtype() != tenon::DType::kFloat32) continue;
      settings.surgery.types.emplace(port.name, settings.precision == "fp16"
                                                    ? tenon::DType::kFloat16
                                                    : tenon::DType::kBFloat16);
    }
  };
  if (narrows_inputs) narrow(model->graph().input_ports(), model->graph().inputs());
  if (narrows_outputs) narrow(model->graph().output_ports(), model->graph().outputs());
}

tenon::Config Config::Resolve() const {
  tenon::Config config = core_;
  config.logger().SetSink({});
  warnings_->Give(config.logger());
  tenon::PassBuilder& builder = *config.pass_builder();
  if (!ir_optim_ || !level_runs_passes_) builder.ClearPasses();
  // Paddle's GPU lists always hold this pass, which is idle there until a precision is set.
  for (size_t index = builder.entries().size(); index-- > 0;) {
    const tenon::PassEntry& entry = builder.entries()[index];
    if (entry.name == "auto_mixed_precision_pass" && entry.options.values().empty() &&
        config.settings().precision.empty()) {
      builder.DeleteAtTopLevel(index);
    }
  }
  if (tensorrt_) ResolveTensorRt(config);
  ResolveMixedPrecision(config);
  if (ir_debug_ && debugged_passes_.empty()) builder.TurnOnDebug();
  for (const std::string& pass : debugged_passes_) {
    if (!ir_debug_) break;
    if (builder.Lists(pass)) {
      builder.InsertAfter(pass, {"graph_viz_pass"});
    } else {
      config.logger().Warn(Format("SwitchIrDebug draws nothing for {}: it does not run.", pass));
    }
  }
  return config;
}

}  // namespace paddle_infer
