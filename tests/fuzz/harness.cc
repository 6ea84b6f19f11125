#include "tests/fuzz/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "api/builtins.h"
#include "formats/onnx/export.h"
#include "formats/onnx/import.h"
#include "ir/printer.h"
#include "ops/verifier.h"
#include "support/make_error.h"

namespace tenon::fuzz {

std::shared_ptr<const OpRegistry> Ops() {
  static const std::shared_ptr<const OpRegistry> kOps = Builtins()->ops();
  return kOps;
}

Logger Silent() {
  Logger logger;
  logger.SetLevel(LogLevel::kOff);
  return logger;
}

std::pair<std::string_view, std::string_view> SplitWeights(std::string_view input) {
  constexpr std::string_view kSeparator = "--weights--";
  const size_t at = input.find(kSeparator);
  if (at == std::string_view::npos) return {input, {}};
  return {input.substr(0, at), input.substr(at + kSeparator.size())};
}

void Exercise(const Model& model) {
  Verify(model);
  Print(model);
  ExportOnnxBytes(model);
}

Config SmallJob() {
  static const std::string kModel = ExportOnnxBytes(*ImportOnnxText(R"(
    <ir_version: 8, opset_import: ["": 17]>
    g (float[1,1,2,2] x) => (float[1,4] y) <float[1,1,1,1] w = {2}, float one = {1}, int64[1] i = {0}> {
      c = Conv(x, w)
      p = AveragePool<kernel_shape = [1, 1]>(c)
      f = Flatten(p)
      a = Abs(f)
      d = Add(a, one)
      q = Div(f, d)
      s = Sigmoid(q)
      m = Mul(q, s)
      g = Gather(m, i)
      r = Relu(g)
      y = Softmax(r)
    })",
                                                                    Ops()));
  Config config;
  config.logger().SetLevel(LogLevel::kOff);
  config.SetModelBuffer(kModel);
  return config;
}

MemoryFile::MemoryFile(std::string_view bytes) : descriptor_(memfd_create("input", MFD_CLOEXEC)) {
  TENON_CHECK(write(descriptor_, bytes.data(), bytes.size()) == std::ssize(bytes));
}

MemoryFile::~MemoryFile() { close(descriptor_); }

std::string MemoryFile::path() const { return Format("/proc/self/fd/{}", descriptor_); }

}  // namespace tenon::fuzz

// An exception that leaves this function is a crash.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    tenon::fuzz::Consume({reinterpret_cast<const char*>(data), size});
  } catch (const tenon::Error& error) {
    if (error.category() == tenon::ErrorCategory::kFatal) throw;
  }
  return 0;
}
