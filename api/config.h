// Compiles as C++17.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/tensor.h"
#include "pass_builder/pipeline.h"

namespace tenon {

class Registry;

// A model and all that is to be done with it. A copy is independent of its original.
class Config {
 public:
  using Extension = std::function<void(Registry&)>;

  Config() : Config(std::string()) {}
  explicit Config(std::string model_path);

  void SetModel(std::string path);
  // A serialised ONNX model.
  void SetModelBuffer(std::string bytes);
  // A Paddle program and its combined parameters.
  void SetModelBuffer(std::string program, std::string parameters);
  const std::string& model_path() const { return model_path_; }
  const std::shared_ptr<const std::string>& model_buffer() const { return model_bytes_; }
  const std::shared_ptr<const std::string>& weights_buffer() const { return weight_bytes_; }

  // Valid for as long as this Config is, whatever is set afterwards.
  PassBuilder* pass_builder() { return &pipeline_.builder; }
  const PassBuilder* pass_builder() const { return &pipeline_.builder; }

  // The builder's edits carry over to the target's default list. With no target set, the builder
  // shows the list of "cpu", which CreatePredictor uses, and Optimize makes the same edits to that
  // of "onnx". A plugin or extension that defines the target must be added first. Throws NotFound.
  void SetTarget(const std::string& target);
  const std::string& target() const { return pipeline_.target; }

  JobSettings& settings() { return pipeline_.settings; }
  const JobSettings& settings() const { return pipeline_.settings; }
  void SetThreads(int threads) { settings().threads = threads; }
  // Optimize, PartitionModel and CreatePredictor then compare their result with the source. They
  // throw OutputsChanged, or else say in `report().verified` what was compared.
  void EnableVerification(bool enable = true) { settings().verify = enable; }
  // One more set of inputs to verify on. With none, they are made up.
  void AddVerificationInputs(std::map<std::string, Tensor> inputs) {
    verification_inputs_.push_back(std::move(inputs));
  }
  const std::vector<std::map<std::string, Tensor>>& verification_inputs() const {
    return verification_inputs_;
  }
  // Where graph_viz_pass writes.
  void SetDebugDir(std::string path) { settings().debug_dir = std::move(path); }
  // `logger().SetLevel(LogLevel::kOff)` silences everything.
  Logger& logger() { return pipeline_.builder.logger(); }

  // Applies a pipeline file on top of what is set, or changes nothing if the file is faulty.
  // A `target` that is not empty outranks the file's.
  void LoadPipeline(const std::string& path, const std::string& target = {});
  // The same for such a file's text. Errors call it `name`, and paths are relative to that.
  void LoadPipelineText(const std::string& text, const std::string& name,
                        const std::string& target = {});
  // The job as a pipeline file.
  std::string PipelineJson() const { return tenon::PipelineJson(pipeline_); }
  Pipeline& pipeline() { return pipeline_; }
  const Pipeline& pipeline() const { return pipeline_; }

  // Adds passes, operators and targets of one's own; see <tenon/pass.h>. It is called for each job.
  void Extend(Extension extension) { extensions_.push_back(std::move(extension)); }
  // The same, from a shared library; see <tenon/plugin.h>.
  void AddPlugin(std::string path) { pipeline_.plugins.push_back({std::move(path)}); }
  const std::vector<Extension>& extensions() const { return extensions_; }

 private:
  std::string model_path_;
  std::shared_ptr<const std::string> model_bytes_;
  std::shared_ptr<const std::string> weight_bytes_;
  Pipeline pipeline_;
  std::vector<Extension> extensions_;
  std::vector<std::map<std::string, Tensor>> verification_inputs_;
};

}  // namespace tenon
