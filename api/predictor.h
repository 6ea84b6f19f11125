// Compiles as C++17.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "api/config.h"
#include "eval/datum.h"
#include "pass_manager/report.h"

namespace tenon {

class Executor;
class Predictor;
class Program;
class ProgramSet;
class Value;
struct Job;
struct KernelTime;

// One input or output of a predictor. Valid for as long as the predictor is.
class TensorHandle {
 public:
  const std::string& name() const { return name_; }

  // For an input: the shape of what CopyFromCpu will be given. Not needed if the model fixes it.
  void Reshape(const Ints& shape);
  // Throws InvalidArgument unless T is the tensor's element type.
  template <typename T>
  void CopyFromCpu(const T* values) {
    CopyFrom(kDTypeOf<T>, values);
  }
  template <typename T>
  void CopyToCpu(T* values) const {
    CopyTo(kDTypeOf<T>, values);
  }

  // Without a copy, and for any element type.
  void Set(Tensor tensor);
  // Throws PreconditionNotMet if there is no value yet.
  const Tensor& tensor() const;

  // For an input: memory of its shape, to be filled before Run. It keeps its contents and its
  // address for as long as the shape stays the same.
  void* mutable_data();

  // The same on the predictor's GPU; these throw PreconditionNotMet if it has none. An output's
  // address is good until the next run.
  void* mutable_device_data();
  const void* device_data() const;
  // For an input: the caller's own memory on the GPU, which is read by each run from now on.
  void ShareDeviceData(const Ints& shape, void* address);
  // Whether the value is on the GPU now.
  bool on_device() const;

  Ints shape() const;
  DType type() const;

 private:
  friend class Predictor;
  struct Slot;
  TensorHandle(std::string name, Slot& slot, Predictor& predictor)
      : name_(std::move(name)), slot_(slot), predictor_(predictor) {}

  const Ints& ShapeToFill() const;
  void ExpectValue() const;

  void CopyFrom(DType dtype, const void* values);
  void CopyTo(DType dtype, void* values) const;

  std::string name_;
  Slot& slot_;
  Predictor& predictor_;
};

// Runs one model, on one thread at a time. Each further thread takes a Clone.
class Predictor {
 public:
  // Takes the program of a job whose stages have run.
  explicit Predictor(const Job& job);
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;
  ~Predictor();

  std::vector<std::string> GetInputNames() const;
  std::vector<std::string> GetOutputNames() const;
  // Each throws NotFound, with the nearest name.
  std::unique_ptr<TensorHandle> GetInputHandle(const std::string& name);
  std::unique_ptr<TensorHandle> GetOutputHandle(const std::string& name);

  // Runs on what the input handles hold; sizes may change from run to run. It returns true, as
  // Paddle's does: a failure throws, and names the input or node at fault. A Paddle or Caffe model
  // is built again for a tensor of other sizes than it declares, unless the Config fixes them. So
  // is an ONNX model, the first time that sizes of one name differ.
  bool Run();
  // Runs on these inputs alone, and returns every output.
  std::map<std::string, Tensor> Run(const std::map<std::string, Tensor>& inputs);
  // The same in the order of the ports, so that a value may also be a sequence. An empty Datum is
  // an absent optional, or an input's default.
  std::vector<Datum> RunInOrder(const std::vector<Datum>& inputs);

  // Queues all work for the GPU on the caller's stream, a cudaStream_t that outlives the predictor.
  // Run may then return before the work is done; reading an output on the host waits for it.
  // After one run at the same sizes, a run on device inputs can be captured into a CUDA graph.
  void SetStream(void* stream);
  // Waits for that stream. If a kernel on it has failed, as a Gather with a bad index does, this
  // throws, and the outputs lose their values. So does reading one on the host, or a later Run.
  void Wait();
  // From now on each launch is timed and added to `profile`; null stops that.
  void SetProfile(std::vector<KernelTime>* profile) { profile_ = profile; }
  using Observer = std::function<void(const Value&, const Tensor&)>;
  // From now on `observer` sees each node's results; an empty one stops that.
  void SetObserver(Observer observer) { observer_ = std::move(observer); }
  // Gives back the memory that runs work in. The next run takes it again.
  void ReleaseMemory();

  // Shares the weights, packed ones included. May be called while this predictor runs.
  std::unique_ptr<Predictor> Clone() const;

  // What the passes did.
  const Report& report() const;
  // Its `fallbacks()` are the nodes that the target's own backend refused.
  const Program& program() const { return *program_; }

 private:
  friend class TensorHandle;
  explicit Predictor(std::shared_ptr<ProgramSet> programs);

  void ForgetOutputs();
  void PrepareFor(const std::map<std::string, Ints>& shapes);

  std::shared_ptr<ProgramSet> programs_;
  std::shared_ptr<const Program> program_;
  std::unique_ptr<Executor> executor_;
  void* stream_ = nullptr;
  std::vector<KernelTime>* profile_ = nullptr;
  Observer observer_;
  std::vector<TensorHandle::Slot> inputs_;
  std::vector<TensorHandle::Slot> outputs_;
};

// Runs both lists. The default target is "cpu".
std::shared_ptr<Predictor> CreatePredictor(const Config& config);

}  // namespace tenon
