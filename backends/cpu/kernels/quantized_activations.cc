// Operators without weights that read uint8 levels.

#include <algorithm>

#include "backends/cpu/kernels/integer_layer.h"
#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/levels.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kLineBytes = 64;

Kernel MakeLookup(const KernelRequest& request) {
  Kernel kernel = Kernel::Running(
      [size = request.inputs[0].size(), threads = request.threads](const Buffers& buffers) {
        ParallelFor(threads, (size + kLineBytes - 1) / kLineBytes, kLineBytes / 8,
                    [&](int64_t first, int64_t end) {
                      const int64_t at = first * kLineBytes,
                                    count = std::min(end * kLineBytes, size) - at;
                      LookUp(buffers.In<uint8_t>(1), buffers.In<uint8_t>(0) + at, 1, count, count,
                             buffers.Out<uint8_t>() + at);
                    });
      });
  kernel.may_overwrite = {0};
  return kernel;
}

Verdict SupportsBinary(const Node& node) {
  return EpilogueOf(node).then.routine ? Verdict::No("its activation is more than bounds")
                                       : Verdict(true);
}

Kernel MakeBinary(const KernelRequest& request) {
  const Node& node = request.node;
  const Epilogue bounds = EpilogueOf(node);
  const auto map = [&](const char* tensor) {
    return LevelMapOf(node, tensor).value_or(LevelMap{});
  };
  const LevelArithmetic how = {map("a"), map("b"), map("y"), bounds.low, bounds.high};
  const std::string& op = node.String("op");
  const LoopNest nest =
      Broadcasting(request.outputs[0], {request.inputs[0], request.inputs[1], {DType::kUInt8}},
                   {op == "Add"   ? Levels().add
                    : op == "Sub" ? Levels().subtract
                                  : Levels().multiply});
  Kernel kernel = Kernel::Running([=, threads = request.threads](const Buffers& buffers) {
    nest.Run(threads, buffers.outputs[0], {buffers.inputs[0], buffers.inputs[1], &how});
  });
  kernel.may_overwrite = AlignedOperands(request, 2);
  return kernel;
}

Kernel MakeGlobalAveragePool(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  const int64_t channels = x.shape[1], pixels = x.size() / x.shape[0] / channels;
  const int64_t chunks = (channels + kLineBytes - 1) / kLineBytes;
  return Kernel::Running([=, batch = x.shape[0],
                          map = LevelMapOf(request.node, "x").value_or(LevelMap{}),
                          threads = request.threads](const Buffers& buffers) {
    ParallelFor(threads, batch * chunks, pixels * kLineBytes / 8, [&](int64_t first, int64_t end) {
      for (int64_t item = first; item < end; ++item) {
        const int64_t image = item / chunks, channel = item % chunks * kLineBytes;
        Levels().column_means(buffers.In<uint8_t>(0) + image * pixels * channels + channel, pixels,
                              channels, std::min(kLineBytes, channels - channel), map,
                              buffers.Out() + image * channels + channel);
      }
    });
  });
}

Verdict SupportsGlobalAveragePool(const Node& node) {
  return node.input(0)->rank() >= 3 ? Verdict(true)
                                    : Verdict::No("it is not known to have a spatial axis");
}

}  // namespace

void AddQuantizedActivationKernels(KernelTable& table) {
  table["tenon.Lookup"] = {MakeLookup, OnAnyType, KeepsLayout};
  table["tenon.QuantizedBinary"] = {MakeBinary, SupportsBinary, FollowsResult};
  table["tenon.QuantizedGlobalAveragePool"] = {MakeGlobalAveragePool, SupportsGlobalAveragePool,
                                               NeedsChannelsLast};
}

}  // namespace tenon::cpu
