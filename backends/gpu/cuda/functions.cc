#include "backends/gpu/cuda/functions.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/Support/ThreadPool.h>

#include <atomic>
#include <optional>
#include <utility>
#include <vector>

#include "backends/gpu/cuda/drop_idle.h"
#include "backends/gpu/cuda/stream.h"
#include "backends/gpu/device/symbol.h"
#include "passes/debug/dump_files.h"
#include "support/make_error.h"
#include "support/stopwatch.h"

namespace tenon::cuda {
namespace {

constexpr size_t kMostIdleModules = 1024;

}  // namespace

struct Functions::Function {
  std::string symbol;
  // Without the prelude.
  std::string text;
  std::atomic<CUfunction> handle = nullptr;
  std::shared_ptr<CUmod_st> module = {};
  // Why the last attempt to load it failed.
  std::optional<Error> failure = {};
};

Functions::Functions(std::shared_ptr<const Context> context, std::string debug_dir)
    : context_(std::move(context)), debug_dir_(std::move(debug_dir)), compiler_(*context_) {}

GpuFunction Functions::Add(const KernelSource& source) {
  std::shared_ptr<Function> function;
  {
    const std::string symbol = SymbolOf(source);
    const std::lock_guard lock(mutex_);
    const auto loaded = loaded_.find(symbol);
    function = loaded != loaded_.end() ? loaded->second : pending_[symbol].lock();
    if (!function) {
      function.reset(new Function{symbol, Render(source, symbol, Dialect::kCuda)});
      pending_[symbol] = function;
    }
  }
  return
      [self = shared_from_this(), function, count = source.parameters.size(), grid = source.groups,
       block = source.group_size](Stream& stream, std::span<const std::byte* const> addresses,
                                  std::span<const int64_t> sizes) {
        TENON_CHECK(addresses.size() == count);
        const Driver& driver = self->context_->driver();
        const Context::Scope scope(*self->context_);
        llvm::SmallVector<void*, 16> arguments;
        for (const std::byte* const& address : addresses) {
          arguments.push_back(const_cast<const std::byte**>(&address));
        }
        for (const int64_t& size : sizes) arguments.push_back(const_cast<int64_t*>(&size));
        const CUresult result = driver.cuLaunchKernel(
            self->Loaded(*function), grid[0], grid[1], grid[2], block[0], block[1], block[2],
            /*sharedMemBytes=*/0, CudaStream::HandleOf(stream), arguments.data(), nullptr);
        if (result != CUDA_SUCCESS) driver.Check(result, Format("launch {}", function->symbol));
      };
}

CUfunction Functions::Loaded(const Function& function) {
  if (function.handle) return function.handle;
  const std::lock_guard lock(mutex_);
  if (!function.handle) LoadPending();
  if (!function.handle) throw Error(*function.failure);
  return function.handle;
}

void Functions::LoadPending() {
  DropIdle(*context_, loaded_, kMostIdleModules,
           [](const auto& function) { return function.use_count() == 1; });
  std::erase_if(pending_, [](const auto& entry) { return entry.second.expired(); });
  std::vector<std::pair<std::shared_ptr<Function>, Compiler::Output>> jobs;
  for (const auto& [symbol, pending] : pending_) {
    if (std::shared_ptr<Function> function = pending.lock()) jobs.push_back({function, {}});
  }
  const auto attempt = [](Function& function, const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      function.failure = error;
    }
  };

  const std::string prelude = Prelude(Dialect::kCuda);
  const Stopwatch since;
  llvm::DefaultThreadPool pool;
  for (auto& [function, output] : jobs) {
    function->failure.reset();
    pool.async([&] {
      attempt(*function,
              [&] { output = compiler_.Compile(function->symbol, prelude + function->text); });
    });
  }
  pool.wait();
  context_->logger().Info(
      Format("compiled or loaded {} CUDA kernels in {:.0f} ms", jobs.size(), since.ms()));

  const Driver& driver = context_->driver();
  const auto lock = context_->ExcludeCaptures();
  for (const auto& [function, output] : jobs) {
    if (function->failure) continue;
    attempt(*function, [&] {
      if (!debug_dir_.empty() && !output.log.empty()) {
        WriteDump(KernelFolder(debug_dir_), function->symbol + ".ptxas", output.log);
      }
      const std::string action = Format("load {}", function->symbol);
      CUmodule module = nullptr;
      driver.Check(driver.cuModuleLoadData(&module, output.image.c_str()), action);
      function->module = context_->Own(module, driver.cuModuleUnload);
      CUfunction handle = nullptr;
      driver.Check(driver.cuModuleGetFunction(&handle, module, function->symbol.c_str()), action);
      function->handle = handle;
      loaded_[function->symbol] = function;
      pending_.erase(function->symbol);
    });
  }
}

}  // namespace tenon::cuda
