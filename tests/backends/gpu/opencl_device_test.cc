#include "backends/gpu/opencl/opencl_device.h"

#include <utime.h>

#include "backends/gpu/device/kernel_cache.h"
#include "support/files.h"
#include "support/shared_library.h"
#include "tests/backends/gpu/gpu_run.h"

namespace tenon::testing {
namespace {

// y[i] = x[i] * factor, for 64 elements.
KernelSource Scale(int factor) {
  using enum KernelParameter::Kind;
  return {.name = "scale",
          .parameters = {{kInput, 0, "x"}, {kOutput, 0, "y"}},
          .body = "  y[LOCAL_ID(0)] = x[LOCAL_ID(0)] * " + std::to_string(factor) + ";\n",
          .group_size = {64, 1, 1}};
}

TEST_CASE("functions read and write at offsets into one allocation") {
  const std::shared_ptr<GpuDevice> device = OpenOpenClDevice({});
  const std::unique_ptr<Stream> stream = device->OpenStream(nullptr);
  const GpuFunction twice = device->Compile(Scale(2)), thrice = device->Compile(Scale(3));
  const std::shared_ptr<std::byte> memory = device->Allocate(1024);
  std::byte* const at = memory.get();
  Tensor values = Tensor::Full(DType::kFloat32, {64}, 7);
  stream->Upload(at, values.bytes(), 256);
  twice(*stream, std::array<const std::byte*, 2>{at, at + 256}, {});
  stream->Copy(at + 512, at + 256, 256);
  thrice(*stream, std::array<const std::byte*, 2>{at + 512, at + 768}, {});
  stream->Download(values.mutable_bytes(), at + 768, 256);
  CHECK(Mismatch(values, Tensor::Full(DType::kFloat32, {64}, 42)) == "");
}

TEST_CASE("a barrier fences local memory alone, and what was read before it keeps its value") {
  CHECK(Prelude(Dialect::kOpenCl).find("CLK_GLOBAL_MEM_FENCE") == std::string::npos);
  const std::shared_ptr<GpuDevice> device = OpenOpenClDevice({});
  const std::unique_ptr<Stream> stream = device->OpenStream(nullptr);
  const std::shared_ptr<std::byte> memory = device->Allocate(256);
  const GpuFunction function =
      device->Compile({.name = "reread",
                       .parameters = {{KernelParameter::Kind::kOutput, 0, "y"}},
                       .body = R"(SHARED float s[64];
        s[LOCAL_ID(0)] = 3;  BARRIER();
        const float first = s[0];  BARRIER();
        s[LOCAL_ID(0)] = 4;  BARRIER();
        y[LOCAL_ID(0)] = 10 * first + s[1];)",
                       .group_size = {64, 1, 1}});
  function(*stream, std::array<const std::byte*, 1>{memory.get()}, {});
  Tensor values = Tensor::Allocate(DType::kFloat32, {64});
  stream->Download(values.mutable_bytes(), memory.get(), 256);
  CHECK(Mismatch(values, Tensor::Full(DType::kFloat32, {64}, 34)) == "");
}

TEST_CASE("a device that is not there, too much memory and bad source are named") {
  CHECK_ERROR(OpenOpenClDevice({.device = 99}), "(Unavailable) there is no OpenCL device 99");
  const std::shared_ptr<GpuDevice> device = OpenOpenClDevice({});
  CHECK_ERROR(device->Allocate(size_t{1} << 50), "(ResourceExhausted) cannot allocate");
  const GpuFunction bad = device->Compile({.name = "bad", .body = "nonsense();"});
  CHECK_ERROR(bad(*device->OpenStream(nullptr), {}, {}), "(External) the OpenCL compiler refuses");
  CHECK_ERROR(SharedLibrary("a driver", {"libnone.so.1"}),
              "(Unavailable) cannot load a driver (libnone.so.1)");
}

TEST_CASE("a cache entry is believed only whole, and for its source and toolchain") {
  const TempDir folder;
  const KernelCache cache("gcc 1", folder.path());
  cache.Store("source", "binary");
  CHECK(cache.Find("source") == "binary");
  CHECK(!cache.Find("other source"));
  CHECK(!KernelCache("gcc 2", folder.path()).Find("source"));

  const std::string entry = folder / folder.List().at(0), whole = ReadTextFile(entry);
  for (const std::string& damaged :
       {std::string(), whole.substr(0, whole.size() - 1), whole + "x"}) {
    WriteFile(entry, damaged);
    CHECK(!cache.Find("source"));
  }
  const KernelCache unwritable("gcc 1", entry + "/under/a/file");
  unwritable.Store("source", "binary");
  CHECK(!unwritable.Find("source"));
}

TEST_CASE("storing removes the cache entries that are long unused, and no other file") {
  const TempDir folder;
  const KernelCache cache("gcc 1", folder.path());
  cache.Store("unused", "1");
  WriteFile(folder / "notes.txt", "mine");
  const utimbuf long_ago = {.actime = 1, .modtime = 1};
  for (const std::string& name : folder.List())
    REQUIRE(utime((folder / name).c_str(), &long_ago) == 0);
  cache.Store("recent", "2");
  CHECK(!cache.Find("unused"));
  CHECK(cache.Find("recent") == "2");
  CHECK(ReadTextFile(folder / "notes.txt") == "mine");
}

}  // namespace
}  // namespace tenon::testing
