#include "backends/gpu/gpu_backend.h"

#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "backends/gpu/codegen/forms.h"
#include "backends/gpu/codegen/generator_table.h"
#include "backends/gpu/device/forked_driver.h"
#include "backends/gpu/device/launches.h"
#include "backends/gpu/device/library_use.h"
#include "backends/gpu/device/symbol.h"
#include "backends/gpu/tiled/tiled_kernels.h"
#include "passes/debug/dump_files.h"
#include "support/fork.h"
#include "support/make_error.h"

namespace tenon {
namespace {

void ExpectOwnDriver(const std::string& name) {
  static ForkSafeMutex mutex;
  static std::map<std::string, int> started_at;
  const std::lock_guard lock(mutex);
  if (started_at.try_emplace(name, ForkDepth()).first->second == ForkDepth()) return;
  throw ForkedDriver(name);
}

class GpuBackend : public Backend {
 public:
  GpuBackend(std::string name, GpuOpener open, GpuOptions options)
      : name_(std::move(name)), open_(std::move(open)), options_(std::move(options)) {
    gpu::AddTiledKernels(table_);
    gpu::AddGeneralKernels(table_);
  }

  std::string_view name() const override { return name_; }

  GpuDevice* device() const override {
    ExpectOwnDriver(name_);
    const std::lock_guard lock(mutex_);
    if (!device_) {
      device_ = open_(options_);
      options_.logger.Info(Format("{} device {} is {}", name_, options_.device, device_->name()));
    }
    return device_.get();
  }

  Verdict Supports(const Node& node) const override { return table_.Supports(node); }

  Convention ConventionFor(const Node& node, Layout hint) const override {
    return table_.ConventionFor(node, hint);
  }

  Kernel MakeKernel(const KernelRequest& asked) const override {
    const std::vector<TensorSpec> inputs = gpu::WithForms(asked.inputs, asked.node.inputs(), "in");
    const std::vector<TensorSpec> outputs =
        gpu::WithForms(asked.outputs, asked.node.outputs(), "out");
    const KernelRequest request =
        ForDevice({asked.node, inputs, outputs, asked.threads, asked.weights});
    const auto generated = [this](const KernelRequest& piece) { return Generated(piece); };
    try {
      if (LibraryUseOf(request.node) == LibraryUse::kNever) return generated(request);
      std::optional<Kernel> library = device()->LibraryKernel(request, generated);
      return library ? std::move(*library) : generated(request);
    } catch (const Error& error) {
      if (error.category() == ErrorCategory::kUnimplemented) WarnOfDeclining(request.node, error);
      throw;
    }
  }

  void UploadWeights(const KernelRequest& request) const override {
    for (const KernelSource& source : table_.Generate(ForDevice(request)).launches) {
      for (const auto& [kind, index, name, dtype, format, pack] : source.parameters) {
        if (kind == KernelParameter::Kind::kPacked) request.Uploaded(index, format, pack);
        if (kind != KernelParameter::Kind::kInput) continue;
        const Tensor& contents = request.inputs[index].contents;
        if (contents.defined()) request.Uploaded(index, "", [&] { return contents; });
      }
    }
  }

 private:
  KernelRequest ForDevice(KernelRequest request) const {
    request.threads = device()->multiprocessors();
    return request;
  }

  Kernel Generated(const KernelRequest& request) const {
    GeneratedKernel generated = table_.Generate(request);
    if (!options_.debug_dir.empty()) {
      for (const KernelSource& source : generated.launches) WriteSource(source);
    }
    return Launching(std::move(generated), request, *device());
  }

  // Each file compiles by itself.
  void WriteSource(const KernelSource& source) const {
    const Dialect dialect = device()->dialect();
    const std::string symbol = SymbolOf(source);
    const std::lock_guard lock(mutex_);
    if (!written_.insert(symbol).second) return;
    WriteDump(KernelFolder(options_.debug_dir),
              Format("{}.{}", symbol, dialect == Dialect::kCuda ? "cu" : "cl"),
              Prelude(dialect) + Render(source, symbol, dialect));
  }

  void WarnOfDeclining(const Node& node, const Error& error) const {
    const std::lock_guard lock(mutex_);
    if (!warned_.insert(node.op().id + error.summary()).second) return;
    options_.logger.Warn(
        Format("{} runs on the host at these sizes: {}", Describe(node), error.summary()));
  }

  std::string name_;
  GpuOpener open_;
  GpuOptions options_;
  gpu::GeneratorTable table_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<GpuDevice> device_;
  mutable std::set<std::string> warned_;
  mutable std::set<std::string> written_;
};

}  // namespace

std::shared_ptr<const Backend> MakeGpuBackend(std::string name, GpuOpener open,
                                              GpuOptions options) {
  return std::make_shared<GpuBackend>(std::move(name), std::move(open), std::move(options));
}

std::shared_ptr<const Backend> GpuJudge() {
  const auto open = [](const GpuOptions&) -> std::shared_ptr<GpuDevice> {
    throw Unavailable("this backend only judges nodes, and has no device");
  };
  return MakeGpuBackend("gpu", open, {});
}

}  // namespace tenon
