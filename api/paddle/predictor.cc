#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <algorithm>
#include <cstdio>

#include "analysis/table.h"
#include "api/paddle/data_types.h"
#include "api/version.h"
#include "paddle_inference_api.h"
#include "runtime/executor.h"
#include "support/files.h"
#include "support/make_error.h"

namespace paddle_infer {
namespace {

using tenon::Format;

// In the cache folder, or else beside the model.
void SaveOptimizedModel(tenon::Config config) {
  std::string folder = config.settings().debug_dir;
  if (folder.empty()) {
    const std::string& model = config.model_path();
    folder = llvm::sys::fs::is_directory(model) ? model : llvm::sys::path::parent_path(model).str();
  }
  if (folder.empty()) folder = ".";
  tenon::CreateDirectories(folder);
  // The job that makes the predictor does the talking and the drawing.
  config.logger().SetLevel(tenon::LogLevel::kOff);
  config.pass_builder()->DeletePass("graph_viz_pass");
  config.SetTarget("onnx");
  config.pass_builder()->DeletePass("tensorrt_subgraph_pass");
  tenon::Optimize(config).Save(folder + "/_optimized.onnx");
}

std::shared_ptr<tenon::Predictor> Build(const tenon::Config& config, bool saves_model) {
  if (saves_model) SaveOptimizedModel(config);
  return tenon::CreatePredictor(config);
}

// The same level, but nothing is held back.
tenon::Logger Unheld(tenon::Logger logger) {
  logger.SetSink({});
  return logger;
}

std::vector<int64_t> SizesOf(const tenon::Value& value) {
  std::vector<int64_t> sizes;
  for (int64_t axis = 0; axis < value.rank(); ++axis)
    sizes.push_back(value.dim(axis).IsNumber() ? value.dim(axis).number() : -1);
  return sizes;
}

DataType DataTypeOf(const tenon::Value& value) { return ToDataType(value.dtype()); }

template <typename Property>
std::map<std::string, Property> ByPort(const std::vector<tenon::Port>& ports, const auto& values,
                                       Property (*property)(const tenon::Value&)) {
  std::map<std::string, Property> properties;
  for (const auto& [port, value] : llvm::zip(ports, values))
    properties[port.name] = property(*value);
  return properties;
}

}  // namespace

// The time of each operator over all runs.
class Predictor::Profile {
 public:
  std::vector<tenon::KernelTime>* launches() { return &launches_; }

  void EndRun() {
    for (const tenon::KernelTime& launch : launches_) {
      Total& total = totals_[launch.op];
      ++total.calls;
      total.ms += launch.ms;
    }
    launches_.clear();
  }

  std::string Table() const {
    std::vector<std::pair<std::string, Total>> sorted(totals_.begin(), totals_.end());
    std::ranges::stable_sort(sorted, std::greater(), [](const auto& row) { return row.second.ms; });
    tenon::Rows rows = {{"operator", "calls", "total ms"}};
    for (const auto& [op, total] : sorted)
      rows.push_back({op, Format("{}", total.calls), Format("{:.3f}", total.ms)});
    return tenon::Table(rows, "lrr");
  }

 private:
  struct Total {
    size_t calls = 0;
    double ms = 0;
  };

  std::vector<tenon::KernelTime> launches_;
  std::map<std::string, Total> totals_;
};

Predictor::Predictor(const Config& config)
    : Predictor(Build(config.Resolve(), config.saves_model_), Unheld(config.core_.logger()),
                config.profiles_, config.stream_) {}

Predictor::Predictor(std::shared_ptr<tenon::Predictor> core, tenon::Logger logger, bool profiles,
                     void* stream)
    : core_(std::move(core)),
      logger_(std::move(logger)),
      profile_(profiles ? std::make_unique<Profile>() : nullptr) {
  core_->SetStream(stream);
  if (profile_) core_->SetProfile(profile_->launches());
}

Predictor::~Predictor() {
  if (profile_) std::fputs(profile_->Table().c_str(), stdout);
}

std::map<std::string, std::vector<int64_t>> Predictor::GetInputTensorShape() const {
  const tenon::Graph& graph = core_->program().model().graph();
  return ByPort(graph.input_ports(), graph.inputs(), SizesOf);
}

std::map<std::string, std::vector<int64_t>> Predictor::GetOutputTensorShape() const {
  const tenon::Graph& graph = core_->program().model().graph();
  return ByPort(graph.output_ports(), graph.outputs(), SizesOf);
}

std::map<std::string, DataType> Predictor::GetInputTypes() const {
  const tenon::Graph& graph = core_->program().model().graph();
  return ByPort(graph.input_ports(), graph.inputs(), DataTypeOf);
}

std::map<std::string, DataType> Predictor::GetOutputTypes() const {
  const tenon::Graph& graph = core_->program().model().graph();
  return ByPort(graph.output_ports(), graph.outputs(), DataTypeOf);
}

std::unique_ptr<Tensor> Predictor::GetInputHandle(const std::string& name) {
  return std::unique_ptr<Tensor>(new Tensor(core_->GetInputHandle(name), logger_));
}

std::unique_ptr<Tensor> Predictor::GetOutputHandle(const std::string& name) {
  return std::unique_ptr<Tensor>(new Tensor(core_->GetOutputHandle(name), logger_));
}

bool Predictor::Run() {
  core_->Run();
  if (profile_) profile_->EndRun();
  return true;
}

void Predictor::RegisterOutputHook(const OutputTensorHookFunc& hook) {
  hooks_.push_back(hook);
  core_->SetObserver([this](const tenon::Value& value, const tenon::Tensor& tensor) {
    const paddle::Tensor shown(value.name(), tensor);
    for (const OutputTensorHookFunc& each : hooks_)
      each(value.producer()->op().id, value.name(), shown);
  });
}

std::unique_ptr<Predictor> Predictor::Clone(void* stream) {
  return std::unique_ptr<Predictor>(
      new Predictor(core_->Clone(), logger_, profile_ != nullptr, stream));
}

std::shared_ptr<Predictor> CreatePredictor(const Config& config) {
  return std::make_shared<Predictor>(config);
}

std::string GetVersion() { return "tenon " TENON_VERSION; }

namespace services {

PredictorPool::PredictorPool(const Config& config, size_t size) {
  if (size == 0) throw tenon::InvalidArgument("a pool needs at least one predictor");
  predictors_.push_back(std::make_unique<Predictor>(config));
  while (predictors_.size() < size) predictors_.push_back(predictors_.front()->Clone());
}

Predictor* PredictorPool::Retrieve(size_t index) {
  if (index >= predictors_.size()) {
    throw tenon::OutOfRange("there is no predictor {} in a pool of {}", index, predictors_.size());
  }
  return predictors_[index].get();
}

}  // namespace services
}  // namespace paddle_infer
