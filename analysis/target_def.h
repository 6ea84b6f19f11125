#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "pass_manager/options.h"
#include "rewrite/target.h"

namespace tenon {

class Backend;
struct Job;

// Where a model may go: a default list, what the result may hold, and what runs it.
//
//   TargetDef("npu")
//       .Passes(lists::Opening() + lists::Passes({"npu_conv_act_fuse_pass"}))
//       .Has("npu.ConvAct")
//       .RunsOn([](const Job&) { return std::make_shared<NpuBackend>(); });
class TargetDef {
 public:
  // Called once for each job, before any model is read.
  using BackendMaker = std::function<std::shared_ptr<const Backend>(const Job&)>;
  using BackendsMaker = std::function<std::vector<std::shared_ptr<const Backend>>(const Job&)>;

  explicit TargetDef(std::string name) : target_{std::move(name)} {}

  // The default IR list.
  TargetDef& Passes(PassList passes);
  // An analysis pass that follows ir_analysis_pass by default.
  TargetDef& Stage(std::string pass);
  // The pass before which a job's precision passes go. By default they come last.
  TargetDef& PrecisionBefore(std::string pass);
  // An operator outside the standard. Passes may emit it, and a file holds it as it is.
  TargetDef& Has(std::string op);
  // tenon itself runs the result, so passes may emit its fused operators, and a file holds them as
  // local functions. Without a backend, the result is standard ONNX.
  TargetDef& RunsOn(BackendMaker make);
  // The same with any number of backends, in order of preference.
  TargetDef& RunsOnAll(BackendsMaker make);
  // After RunsOn: a file holds those fused operators in pieces.
  TargetDef& WritesNoFunctions();
  // The target that runs what the backend refuses: "cpu" by default, or "" for the evaluator.
  TargetDef& Host(std::string target);
  // Passes find it in `context.target().properties`.
  template <typename Property>
  TargetDef& With(Property property) {
    target_.properties.Set(std::move(property));
    return *this;
  }

  const std::string& name() const { return target_.name; }
  const PassList& passes() const { return passes_; }
  const std::vector<std::string>& stages() const { return stages_; }
  const std::string& precision_before() const { return precision_before_; }
  const BackendsMaker& backends_maker() const { return make_backends_; }
  const std::string& host() const { return host_; }

  // As passes see it, if the result will be written at `opset`; 0 for the model's own.
  Target At(int64_t opset) const;

 private:
  Target target_;
  PassList passes_;
  std::vector<std::string> stages_;
  std::string precision_before_;
  BackendsMaker make_backends_;
  std::string host_ = "cpu";
};

}  // namespace tenon
