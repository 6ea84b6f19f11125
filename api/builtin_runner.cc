// How passes run a model, to fold or to calibrate it: on the CPU backend.
#include "api/builtins.h"
#include "api/feeds.h"
#include "backends/cpu/cpu_backend.h"
#include "rewrite/rewriter.h"
#include "runtime/executor.h"
#include "runtime/program.h"

namespace tenon {
namespace {

// Kernels keep a packed copy of each constant matrix, which would double a model's memory for the
// sake of a few runs. One that comes as an input's default is packed as it is needed.
std::unique_ptr<Model> WithMatricesAsInputs(std::unique_ptr<Model> model) {
  constexpr int64_t kLargeMatrix = 1 << 18;
  Rewriter rewriter(*model);
  rewriter.Rewrite(model->graph().returns(), [&] {
    for (Node& node : model->graph().nodes()) {
      const Tensor* matrix = node.IsOneOf({"Gemm", "MatMul"}) ? node.input(1)->constant() : nullptr;
      if (!matrix || matrix->size() < kLargeMatrix) continue;
      const Type type = Type::Of(*matrix);
      rewriter.SetInput(node, 1, rewriter.AddInput({node.input(1)->name(), type, *matrix}, type));
    }
  });
  rewriter.Finish();
  return model;
}

}  // namespace

ModelRunner BuiltinRunner(std::shared_ptr<const Evaluator> evaluator, int threads) {
  return ModelRunner(ModelRunner::Loader([=](const Model& model) -> ModelRunner::Session {
    const auto program = std::make_shared<Program>(WithMatricesAsInputs(model.Clone()),
                                                   std::vector{MakeCpuBackend()}, evaluator,
                                                   ProgramOptions{.threads = threads});
    return [&model, program, executor = std::make_shared<Executor>(program)](
               const NamedTensors& feeds, const ValueObserver& observer) {
      std::vector<Datum> inputs = OrderInputs(model.graph(), feeds);
      inputs.resize(program->model().graph().inputs().size());
      return executor->Run(inputs, {.observer = observer});
    };
  }));
}

}  // namespace tenon
