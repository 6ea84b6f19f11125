#include "modules/perception/common/inference/migraphx/mi_net.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/FileSystem.h>

#include <algorithm>
#include <utility>

#include "api/apollo/device_link.h"
#include "api/predictor.h"
#include "backends/engine/engine.h"
#include "formats/caffe/import.h"
#include "runtime/executor.h"
#include "support/make_error.h"
#include "support/text.h"

namespace apollo::perception::inference {
namespace {

using tenon::Ints;
using Blob = base::Blob<float>;
using Shapes = std::map<std::string, Ints>;

std::string Resolved(const std::string& file, const std::string& root) {
  return file.empty() || root.empty() || llvm::sys::fs::exists(file) ? file : root + "/" + file;
}

// The sizes of one sample. Callers place the 1s of `im_info` as they please.
Ints SampleSizes(Ints shape) {
  if (!shape.empty()) shape.erase(shape.begin());
  std::erase(shape, 1);
  return shape;
}

// Apollo's configurations list blobs that their nets lack, and expect null for them.
std::vector<std::string> KnownOutputs(const tenon::CaffeBlobs& blobs,
                                      const std::vector<std::string>& names,
                                      const tenon::Logger& logger) {
  std::vector<std::string> known;
  for (const std::string& name : names) {
    if (blobs.computed.contains(name)) {
      if (!llvm::is_contained(known, name)) known.push_back(name);
    } else if (!name.empty() && !blobs.inputs.contains(name)) {
      logger.Warn(tenon::Format("the net has no blob '{}'", name));
    }
  }
  if (known.empty() && !names.empty()) throw tenon::NotFound("the net has none of the outputs");
  return known;
}

std::string GpuTarget(const std::string& chosen, const tenon::JobSettings& settings) {
  if (!chosen.empty()) return chosen;
  return tenon::EngineNamed("migraphx")->Loads(settings) ? "migraphx" : "cuda";
}

// One program serves every batch.
std::vector<std::string> WithFreeBatch(const std::string& input, const Ints& shape, bool varies) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  if (varies) sizes.front() = "batch_of_" + input;
  return sizes;
}

}  // namespace

// A compiled net and its blobs.
class MINet::Session {
 public:
  Session(const tenon::Config& config, Shapes inputs, int64_t max_batch, cudaStream_t stream)
      : inputs_(std::move(inputs)),
        max_batch_(max_batch),
        predictor_(tenon::CreatePredictor(config)) {
    if (tenon::Device* device = predictor_->program().device()) {
      link_ = std::make_shared<tenon::DeviceLink>();
      link_->device = {predictor_, device};
    }
    SetStream(stream);
    for (const auto& [name, shape] : inputs_) {
      blobs_[name] = std::make_shared<Blob>(link_);
      blobs_[name]->Reshape({shape.begin(), shape.end()});
    }
    for (const std::string& name : predictor_->GetOutputNames()) {
      blobs_[name] = std::make_shared<Blob>(link_);
    }
    // Callers read the outputs' shapes before their first frame, which this also spares the
    // planning.
    Run();
  }

  // An engine keeps a stream of its own, and has finished with the blobs when a run returns.
  void SetStream(cudaStream_t stream) {
    if (link_) link_->stream = link_->device->OpenStream(stream);
    executor_ = std::make_unique<tenon::Executor>(
        std::shared_ptr<const tenon::Program>(predictor_, &predictor_->program()),
        link_ ? stream : nullptr);
  }

  void Run() {
    std::vector<tenon::Located> fed;
    for (const std::string& name : predictor_->GetInputNames()) fed.push_back(Feed(name));
    const std::vector<tenon::Located> results = executor_->RunInPlace(fed);
    const std::vector<std::string> names = predictor_->GetOutputNames();
    for (size_t i = 0; i < names.size(); ++i) Store(results[i], *blobs_.at(names[i]));
    executor_->Wait();
    if (link_) link_->stream->Wait();
  }

  base::BlobPtr<float> Find(const std::string& name) const {
    return blobs_.contains(name) ? blobs_.at(name) : nullptr;
  }

 private:
  // From the side that was written last, without a copy.
  tenon::Located Feed(const std::string& name) const {
    const Blob& blob = *blobs_.at(name);
    const Ints given(blob.shape().begin(), blob.shape().end());
    Ints shape = inputs_.at(name);
    if (given.empty() || SampleSizes(given) != SampleSizes(shape)) {
      throw tenon::InvalidArgument("blob '{}' is {}, but the net was built for {}", name,
                                   tenon::ToString(given), tenon::ToString(shape))
          .WithHint("Only the batch may vary; call Init again for other sizes.");
    }
    shape.front() = given.front();
    if (shape.front() < 1 || shape.front() > max_batch_) {
      throw tenon::OutOfRange("blob '{}' has a batch of {}, and the maximum is {}", name,
                              shape.front(), max_batch_)
          .WithHint("Call set_max_batch_size before Init.");
    }
    const bool on_device = blob.head() == base::SyncedMemory::HEAD_AT_GPU;
    const float* values = on_device ? blob.gpu_data() : blob.cpu_data();
    const std::shared_ptr<std::byte> bytes(
        blob.data(), reinterpret_cast<std::byte*>(const_cast<float*>(values)));
    if (on_device) return {.device = {tenon::DType::kFloat32, shape, bytes}};
    return {.host = tenon::Tensor::Share(tenon::DType::kFloat32, shape, bytes,
                                         blob.count() * sizeof(float))};
  }

  // Into the blob's own memory, since callers keep its addresses from frame to frame.
  void Store(const tenon::Located& result, Blob& blob) const {
    const bool on_device = result.device.defined();
    const Ints& shape = on_device ? result.device.shape : result.host.tensor().shape();
    blob.Reshape({shape.begin(), shape.end()});
    // The old contents need not cross over.
    if (on_device) {
      blob.set_head_gpu();
      link_->stream->Copy(reinterpret_cast<std::byte*>(blob.mutable_gpu_data()),
                          result.device.data.get(), blob.count() * sizeof(float));
    } else {
      blob.set_head_cpu();
      std::copy_n(result.host.tensor().data<float>(), blob.count(), blob.mutable_cpu_data());
    }
  }

  Shapes inputs_;
  int64_t max_batch_;
  std::shared_ptr<tenon::Predictor> predictor_;
  std::shared_ptr<tenon::DeviceLink> link_;  // Null on the CPU.
  std::unique_ptr<tenon::Executor> executor_;
  BlobMap blobs_;
};

MINet::MINet(const std::string& net_file, const std::string& model_file,
             const std::vector<std::string>& outputs, const std::vector<std::string>& inputs,
             const std::string& model_root)
    : model_file_(model_file), model_root_(model_root) {
  set_model_info(net_file, inputs, outputs);
}

MINet::~MINet() = default;

bool MINet::Init(const std::map<std::string, std::vector<int>>& shapes) {
  session_.reset();
  tenon::Config config(Resolved(proto_file_, model_root_));
  try {
    config.settings().device = std::max(gpu_id_, 0);
    config.SetTarget(gpu_id_ < 0 ? "cpu" : GpuTarget(gpu_target_, config.settings()));
    config.settings().weights = Resolved(model_file_, model_root_);
    config.settings().calibration = Resolved(int8_calibration_, model_root_);
    if (!int8_calibration_.empty()) config.settings().precision = "int8";
    tenon::CaffeBlobs blobs = tenon::ListCaffeBlobs(config.model_path(), net_output_names_);
    config.settings().surgery.outputs = KnownOutputs(blobs, net_output_names_, config.logger());
    for (const std::string& name : net_input_names_) {
      if (blobs.inputs.contains(name)) continue;
      config.logger().Warn(tenon::Format("the net has no input '{}'", name));
    }
    int64_t max_batch = max_batch_size_;
    for (auto& [name, shape] : blobs.inputs) {
      if (shapes.contains(name)) shape.assign(shapes.at(name).begin(), shapes.at(name).end());
      if (shape.empty()) throw tenon::InvalidArgument("input '{}' has no shape", name);
      max_batch = std::max(max_batch, shape.front());
    }
    for (const auto& [name, shape] : blobs.inputs) {
      if (!net_output_names_.empty() && !blobs.needed.contains(name)) continue;
      config.settings().surgery.shapes[name] = WithFreeBatch(name, shape, max_batch > 1);
      // As in Caffe, the layers say what a batch means: proposals, for one, list all its images.
      config.settings().surgery.batch_axes[name] = std::nullopt;
    }
    session_ = std::make_unique<Session>(config, blobs.inputs, max_batch, stream_);
  } catch (const tenon::Error& error) {
    config.logger().Warn(error.what());
  }
  return session_ != nullptr;
}

void MINet::Infer() {
  if (!session_) throw tenon::PreconditionNotMet("Infer needs an Init that has succeeded");
  session_->Run();
}

base::BlobPtr<float> MINet::get_blob(const std::string& name) {
  return session_ ? session_->Find(name) : nullptr;
}

void MINet::SetStream(cudaStream_t stream) {
  if (session_ && stream != stream_) session_->SetStream(stream);
  stream_ = stream;
}

}  // namespace apollo::perception::inference
