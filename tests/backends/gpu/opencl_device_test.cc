#include "backends/gpu/opencl/opencl_device.h"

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
  twice(*stream, std::array<const std::byte*, 2>{at, at + 256});
  stream->Copy(at + 512, at + 256, 256);
  thrice(*stream, std::array<const std::byte*, 2>{at + 512, at + 768});
  stream->Download(values.mutable_bytes(), at + 768, 256);
  CHECK(Mismatch(values, Tensor::Full(DType::kFloat32, {64}, 42)) == "");
}

}  // namespace
}  // namespace tenon::testing
