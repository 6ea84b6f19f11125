#include "analysis/target_def.h"

#include "formats/onnx/export.h"
#include "ops/op_registry.h"

namespace tenon {

TargetDef& TargetDef::Passes(PassList passes) {
  passes_ = std::move(passes);
  return *this;
}

TargetDef& TargetDef::Stage(std::string pass) {
  stages_.push_back(std::move(pass));
  return *this;
}

TargetDef& TargetDef::PrecisionBefore(std::string pass) {
  precision_before_ = std::move(pass);
  return *this;
}

TargetDef& TargetDef::Has(std::string op) {
  target_.operators.insert(std::move(op));
  return *this;
}

TargetDef& TargetDef::RunsOn(BackendMaker make) {
  return RunsOnAll([make = std::move(make)](const Job& job) { return std::vector{make(job)}; });
}

TargetDef& TargetDef::RunsOnAll(BackendsMaker make) {
  make_backends_ = std::move(make);
  target_.runs = target_.keeps_fusions = true;
  return *this;
}

TargetDef& TargetDef::WritesNoFunctions() {
  target_.keeps_fusions = false;
  return *this;
}

TargetDef& TargetDef::Host(std::string target) {
  host_ = std::move(target);
  return *this;
}

Target TargetDef::At(int64_t opset) const {
  Target target = target_;
  target.properties.Set(RequestedOpset{opset});
  target.write_check = [opset, runs = target.runs](const Model& model, std::string_view op,
                                                   DType dtype, const Attributes& attributes) {
    // What tenon runs itself need only be writable in pieces.
    if (runs && model.ops().Get(op).decomposition()) return Verdict(true);
    return CanWriteOnnx(model, opset, op, dtype, attributes);
  };
  return target;
}

}  // namespace tenon
