// Compiles as C++17.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "api/config.h"
#include "eval/datum.h"
#include "pass_manager/report.h"

namespace tenon {

class Executor;
class Program;
struct Job;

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

  Ints shape() const;
  DType type() const;

 private:
  friend class Predictor;
  struct Slot;
  TensorHandle(std::string name, Slot& slot) : name_(std::move(name)), slot_(slot) {}

  void CopyFrom(DType dtype, const void* values);
  void CopyTo(DType dtype, void* values) const;

  std::string name_;
  Slot& slot_;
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
  // Paddle's does: a failure throws, and names the input or node at fault.
  bool Run();
  // Runs on these inputs alone, and returns every output.
  std::map<std::string, Tensor> Run(const std::map<std::string, Tensor>& inputs);

  // Shares the weights, packed ones included. May be called while this predictor runs.
  std::unique_ptr<Predictor> Clone() const;

  // What the passes did.
  const Report& report() const { return *report_; }
  // Its `fallbacks()` are the nodes that the target's own backend refused.
  const Program& program() const { return *program_; }

 private:
  Predictor(std::shared_ptr<const Program> program, std::shared_ptr<const Report> report);

  std::shared_ptr<const Program> program_;
  std::shared_ptr<const Report> report_;
  std::unique_ptr<Executor> executor_;
  std::vector<TensorHandle::Slot> inputs_;
  std::vector<TensorHandle::Slot> outputs_;
};

// Runs both lists. The default target is "cpu".
std::shared_ptr<Predictor> CreatePredictor(const Config& config);

}  // namespace tenon
