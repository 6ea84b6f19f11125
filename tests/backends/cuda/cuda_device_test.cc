// What only a caller with CUDA objects of its own can see. The rest is in python/test_cuda.py.
#include "backends/gpu/cuda/cuda_device.h"

#include <cuda.h>
#include <doctest/doctest.h>
#include <nvrtc.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "backends/gpu/cuda/nvidia_libraries.h"
#include "support/files.h"
#include "support/make_error.h"
#include "tests/backends/cuda/callers_stream.h"
#include "tests/harness/harness.h"

namespace tenon {
namespace {

using testing::CallersStream;
using Bytes = std::vector<std::byte>;

std::shared_ptr<GpuDevice> Open(int device = 0) {
  int major = 0, minor = 0;
  nvrtcVersion(&major, &minor);
  REQUIRE(major == 12);
  return OpenCudaDevice({.device = device});
}

Bytes Pattern(size_t size, size_t seed) {
  Bytes bytes(size);
  for (size_t i = 0; i < size; i += 61) bytes[i] = static_cast<std::byte>(i % 251 + seed);
  return bytes;
}

Bytes Read(Stream& stream, const std::byte* from, size_t size) {
  Bytes bytes(size);
  stream.Download(bytes.data(), from, size);
  return bytes;
}

TEST_CASE("an upload's source may be reused at once, whatever its size") {
  const auto device = Open();
  const auto stream = device->OpenStream(nullptr);
  for (const size_t size : {1, 1000, 3'000'001, 9'000'001}) {
    const auto first = device->Allocate(size), second = device->Allocate(size);
    Bytes source = Pattern(size, 1);
    stream->Upload(first.get(), source.data(), size);
    source = Pattern(size, 2);
    stream->Upload(second.get(), source.data(), size);
    CHECK((Read(*stream, first.get(), size) == Pattern(size, 1)));
    CHECK((Read(*stream, second.get(), size) == Pattern(size, 2)));
  }
}

TEST_CASE("a recording replays on any kind of stream, without the launches being made again") {
  const auto device = Open();
  const CallersStream callers(0);
  for (void* native : std::vector<void*>{nullptr, callers.handle, CU_STREAM_LEGACY}) {
    const auto stream = device->OpenStream(native);
    const auto from = device->Allocate(100), to = device->Allocate(100);
    int calls = 0;
    const auto replay = stream->Record([&] {
      ++calls;
      stream->Copy(to.get(), from.get(), 100);
    });
    for (const size_t seed : {1, 2}) {
      stream->Upload(from.get(), Pattern(100, seed).data(), 100);
      replay();
      CHECK((Read(*stream, to.get(), 100) == Pattern(100, seed)));
    }
    CHECK(calls == 1);
  }
}

TEST_CASE("a replay joins a graph that the caller is capturing") {
  const auto device = Open();
  const CallersStream callers(0);
  const auto stream = device->OpenStream(callers.handle);
  const auto from = device->Allocate(100), to = device->Allocate(100);
  const auto replay = stream->Record([&] { stream->Copy(to.get(), from.get(), 100); });
  const CUgraphExec instance = callers.Capture(replay);
  REQUIRE(instance);
  stream->Upload(from.get(), Pattern(100, 3).data(), 100);
  cuGraphLaunch(instance, callers.handle);
  CHECK((Read(*stream, to.get(), 100) == Pattern(100, 3)));
  cuGraphExecDestroy(instance);
}

TEST_CASE("memory that is let go outlasts the work on it, on any stream and during a capture") {
  const auto device = Open();
  const CallersStream callers(0);
  const auto free_bytes = [] {
    size_t free = 0, total = 0;
    cuMemGetInfo(&free, &total);
    return free;
  };
  for (void* native : std::vector<void*>{nullptr, callers.handle, CU_STREAM_LEGACY}) {
    for (const bool in_capture : {false, true}) {
      const auto stream = device->OpenStream(native);
      const auto to = device->Allocate(100);
      const size_t before = free_bytes();
      auto from = device->Allocate(100);
      stream->Upload(from.get(), Pattern(100, 4).data(), 100);
      stream->Copy(to.get(), from.get(), 100);
      if (in_capture) {
        const CUgraphExec instance = callers.Capture([&] { from = nullptr; });
        REQUIRE(instance);
        cuGraphExecDestroy(instance);
      }
      from = nullptr;
      CHECK((Read(*stream, to.get(), 100) == Pattern(100, 4)));
      device->Allocate(1);
      CHECK(free_bytes() == before);
    }
  }
}

TEST_CASE("the toolkit's and JetPack's folders are searched") {
  const testing::TempDir root;
  std::vector<std::string> paths;
  for (const std::string folder :
       {"local/cuda/lib64", "local/cuda/targets/aarch64-linux/lib", "local/cuda-12.6/lib64",
        "lib/aarch64-linux-gnu", "lib/aarch64-linux-gnu/nvidia", "lib/aarch64-linux-gnu/tegra"}) {
    CreateDirectories(root / ("usr/" + folder));
    WriteFile(paths.emplace_back(root / ("usr/" + folder + "/libsome.so.1")), "");
  }
  CHECK(cuda::InstalledCopies("libsome.so.1", root.path()) == paths);
}

TEST_CASE("another device's context stays current, and its stream is refused") {
  const CallersStream callers(1);
  const auto device = Open(0);
  CHECK(Open(1)->name() == "Mock GPU 1");
  CHECK_THROWS_WITH(device->OpenStream(callers.handle), doctest::Contains("(InvalidArgument)"));
  device->Allocate(10);
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  CHECK(current == callers.context);
}

TEST_CASE("any thread may use the device, and memory and streams may outlive it") {
  auto device = Open();
  std::vector<std::shared_ptr<std::byte>> memory(4);
  std::vector<std::thread> threads;
  for (size_t i = 0; i < memory.size(); ++i) {
    threads.emplace_back([&, i] {
      const auto stream = device->OpenStream(nullptr);
      const auto staged = device->Allocate(500);
      memory[i] = device->Allocate(500);
      stream->Upload(staged.get(), Pattern(500, i).data(), 500);
      stream->Record([&] { stream->Copy(memory[i].get(), staged.get(), 500); })();
      stream->Wait();
    });
  }
  for (std::thread& thread : threads) thread.join();
  const auto stream = device->OpenStream(nullptr);
  device.reset();
  for (size_t i = 0; i < memory.size(); ++i) {
    CHECK((Read(*stream, memory[i].get(), 500) == Pattern(500, i)));
  }
}

// While it lasts, the mocks compile and run nothing, and log their calls.
class DryRun {
 public:
  DryRun() {
    setenv("TENON_KERNEL_CACHE", "", /*overwrite=*/1);
    setenv("MOCK_CUDA_DRY", "1", /*overwrite=*/1);
    setenv("MOCK_CUDA_LOG", (folder_ / "log").c_str(), /*overwrite=*/1);
  }
  ~DryRun() {
    unsetenv("MOCK_CUDA_DRY");
    unsetenv("MOCK_CUDA_LOG");
  }

  std::vector<std::string> Calls() const {
    std::vector<std::string> calls;
    std::ifstream log(folder_ / "log");
    for (std::string line; std::getline(log, line);) calls.push_back(line);
    return calls;
  }

 private:
  testing::TempDir folder_;
};

TEST_CASE("modules that no kernel holds are unloaded once they are many, after their work") {
  constexpr int64_t kPassing = 1025;
  const DryRun dry;
  const auto device = Open();
  const auto stream = device->OpenStream(nullptr);
  std::vector<GpuFunction> passing;
  for (int64_t index = 0; index < kPassing; ++index)
    passing.push_back(
        device->Compile({.name = "passing", .body = "// " + std::to_string(index) + "\n"}));
  const GpuFunction kept = device->Compile({.name = "kept"});
  for (const GpuFunction& function : passing) function(*stream, {}, {});
  passing.clear();
  device->Compile({.name = "next"})(*stream, {}, {});
  kept(*stream, {}, {});
  stream->Wait();

  const std::vector<std::string> calls = dry.Calls();
  const auto is = [](const char* start) {
    return [start](const std::string& call) { return call.starts_with(start); };
  };
  const auto first_unload = std::ranges::find_if(calls, is("unload"));
  CHECK(std::count_if(calls.begin(), first_unload, is("run passing")) == kPassing);
  CHECK(std::ranges::count_if(calls, is("unload passing")) == kPassing);
  CHECK(std::ranges::count_if(calls, is("unload kept")) == 0);
  CHECK(std::ranges::count_if(calls, is("run kept")) == 1);
}

}  // namespace
}  // namespace tenon
