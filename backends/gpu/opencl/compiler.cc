#include "backends/gpu/opencl/compiler.h"

#include <algorithm>
#include <utility>

#include "backends/gpu/device/symbol.h"
#include "support/make_error.h"
#include "support/stopwatch.h"

namespace tenon::opencl {
namespace {

constexpr size_t kMostIdleFunctions = 1024;

std::string OptionsFor(cl_device_id device) {
  const bool rounds = DeviceInfo<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) &
                      CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  return Format("-cl-std=CL1.2 -w{}", rounds ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
}

std::string ToolchainOf(cl_device_id device, const std::string& options) {
  return Format("opencl\n{}\n{}\n{}\n{}", DeviceText(device, CL_DEVICE_NAME),
                DeviceText(device, CL_DEVICE_VERSION), DeviceText(device, CL_DRIVER_VERSION),
                options);
}

std::string BuildLog(cl_program program, cl_device_id device) {
  constexpr size_t kMaxShown = 2000;
  size_t size = 0;
  Cl().GetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size, '\0');
  Cl().GetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  return log.substr(0, std::min(log.find('\0'), kMaxShown));
}

// Empty if the driver gives none.
std::string BinaryOf(cl_program program) {
  size_t size = 0;
  Cl().GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr);
  std::string binary(size, '\0');
  char* data = binary.data();
  const cl_int status =
      Cl().GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof data, &data, nullptr);
  return status == CL_SUCCESS ? binary : "";
}

}  // namespace

struct Compiler::Function {
  std::string symbol;
  std::string text;
  std::array<size_t, 3> group_size = {};
  // Null until it is built.
  Owned<cl_kernel> kernel = {nullptr, Cl().ReleaseKernel};
  bool has_run = false;
};

Compiler::Compiler(std::shared_ptr<const Context> context, Logger logger)
    : context_(std::move(context)),
      logger_(std::move(logger)),
      options_(OptionsFor(context_->device())),
      cache_(ToolchainOf(context_->device(), options_)) {}

GpuFunction Compiler::Compile(const KernelSource& source) {
  const std::string symbol = SymbolOf(source);
  const std::lock_guard lock(mutex_);
  const auto built = built_.find(symbol);
  std::shared_ptr<Function> function =
      built != built_.end() ? built->second : pending_[symbol].lock();
  if (!function) {
    pending_[symbol] = function =
        std::make_shared<Function>(symbol, Render(source, symbol, Dialect::kOpenCl));
    std::ranges::copy(source.group_size, function->group_size.begin());
  }
  std::array<size_t, 3> threads = {};
  for (size_t axis = 0; axis < 3; ++axis)
    threads[axis] = source.group_size[axis] * source.groups[axis];
  return
      [self = shared_from_this(), function, threads](Stream& stream, auto addresses, auto sizes) {
        self->Launch(*function, stream, threads, addresses, sizes);
      };
}

// A kernel holds its arguments until it is queued, so the lock lasts that long.
void Compiler::Launch(Function& function, Stream& stream, const std::array<size_t, 3>& threads,
                      std::span<const std::byte* const> addresses, std::span<const int64_t> sizes) {
  const std::lock_guard lock(mutex_);
  if (!function.kernel) BuildPending();
  const cl_kernel kernel = function.kernel.get();
  cl_uint argument = 0;
  for (const std::byte* address : addresses) {
    const BufferPlace place = context_->Resolve(address);
    const cl_ulong offset = place.offset;
    Check(Cl().SetKernelArg(kernel, argument++, sizeof(cl_mem), &place.buffer), "pass a buffer");
    Check(Cl().SetKernelArg(kernel, argument++, sizeof offset, &offset), "pass an offset");
  }
  for (const int64_t& size : sizes)
    Check(Cl().SetKernelArg(kernel, argument++, sizeof size, &size), "pass a size");
  cl_event first_run = nullptr;
  Check(Cl().EnqueueNDRangeKernel(Queue::Of(stream), kernel, 3, nullptr, threads.data(),
                                  function.group_size.data(), 0, nullptr,
                                  function.has_run ? nullptr : &first_run),
        "launch a kernel");
  if (first_run) ExpectRan(first_run);
  function.has_run = true;
}

void Compiler::BuildPending() {
  if (built_.size() > kMostIdleFunctions)
    std::erase_if(built_, [](const auto& entry) { return entry.second.use_count() == 1; });
  std::vector<std::shared_ptr<Function>> batch;
  std::string source = Prelude(Dialect::kOpenCl);
  for (const auto& [symbol, pending] : pending_) {
    std::shared_ptr<Function> function = pending.lock();
    if (!function) continue;
    source += function->text;
    batch.push_back(std::move(function));
  }

  const Stopwatch since;
  const std::optional<std::string> binary = cache_.Find(source);
  Owned<cl_program> program = FromBinary(binary.value_or(""));
  const bool was_cached = program != nullptr;
  if (!was_cached) {
    program = FromSource(source);
    // Asked for a binary, PoCL compiles each kernel a second time.
    if (!KernelCache::DefaultFolder().empty()) cache_.Store(source, BinaryOf(program.get()));
  }
  for (const std::shared_ptr<Function>& member : batch) {
    cl_int status = CL_SUCCESS;
    member->kernel.reset(Cl().CreateKernel(program.get(), member->symbol.c_str(), &status));
    Check(status, "find a kernel");
    built_[member->symbol] = member;
  }
  pending_.clear();
  logger_.Info(Format("{} {} OpenCL kernels in {:.0f} ms", was_cached ? "loaded" : "compiled",
                      batch.size(), since.ms()));
}

// Null if the driver will not have it.
Owned<cl_program> Compiler::FromBinary(const std::string& binary) const {
  Owned<cl_program> program(nullptr, Cl().ReleaseProgram);
  if (binary.empty()) return program;
  const cl_device_id device = context_->device();
  const auto* data = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t size = binary.size();
  program.reset(
      Cl().CreateProgramWithBinary(context_->handle(), 1, &device, &size, &data, nullptr, nullptr));
  if (program && Cl().BuildProgram(program.get(), 1, &device, options_.c_str(), nullptr, nullptr)) {
    program.reset();
  }
  return program;
}

Owned<cl_program> Compiler::FromSource(const std::string& source) const {
  const cl_device_id device = context_->device();
  const char* text = source.c_str();
  cl_int status = CL_SUCCESS;
  Owned<cl_program> program(
      Cl().CreateProgramWithSource(context_->handle(), 1, &text, nullptr, &status),
      Cl().ReleaseProgram);
  Check(status, "read a program");
  status = Cl().BuildProgram(program.get(), 1, &device, options_.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    throw External("the OpenCL compiler refuses a kernel:\n{}", BuildLog(program.get(), device))
        .WithHint("--debug DIR writes the kernels' sources.");
  }
  Check(status, "build a program");
  return program;
}

}  // namespace tenon::opencl
