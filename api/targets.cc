#include "api/builtins.h"
#include "api/feeds.h"
#include "formats/onnx/export.h"
#include "runtime/executor.h"

namespace tenon {

Target BuiltinTarget(const std::string& name, int64_t opset) {
  const bool runs = name != "onnx";
  return {name, runs,
          [=](const Model& model, std::string_view op, DType dtype, const Attributes& attributes) {
            // What tenon runs itself need only be writable in pieces.
            if (runs && model.ops().Get(op).decomposition()) return Verdict(true);
            return CanWriteOnnx(model, opset, op, dtype, attributes);
          }};
}

ModelRunner BuiltinRunner(std::shared_ptr<const Evaluator> evaluator, int threads) {
  return [=](const Model& model, const NamedTensors& feeds, const ValueObserver& observer) {
    Executor executor(std::make_shared<Program>(model.Clone(), BackendsFor("cpu"), evaluator,
                                                ProgramOptions{.threads = threads}));
    return executor.Run(OrderInputs(model.graph(), feeds), {.observer = observer});
  };
}

}  // namespace tenon
