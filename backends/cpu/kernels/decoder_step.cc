// The parts of a decoder's step. Each works row by row, so what it makes on the way stays in cache.

#include <algorithm>
#include <array>
#include <string>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/simd/pointwise.h"
#include "backends/cpu/simd/rows.h"
#include "eval/indexing.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

// Floats that a thread works on at a time.
constexpr int64_t kTile = 4096;

// An operand that is only read.
Plane::Operand Read(const float* data, int64_t row_step) {
  return {const_cast<float*>(data), row_step, 1};
}

Kernel MakeAdditiveScores(const KernelRequest& request) {
  const Ints& shape = request.outputs[0].shape;
  const int64_t outer = shape[0], inner = shape[1], depth = request.inputs[0].shape[2];
  if (depth > kTile) throw Unimplemented("the keys are deeper than {}", kTile);
  const Ints key_steps = BroadcastStrides(request.inputs[0].shape, {outer, inner, depth});
  const Ints query_steps = BroadcastStrides(request.inputs[1].shape, {outer, inner, depth});
  const PlaneRoutine add = FloatRoutine("Add"), multiply = FloatRoutine("Mul");
  const PlaneOp tanh = {FloatRoutine("Tanh")};
  const int threads = request.threads;
  return Kernel::Running([=](const Buffers& buffers) {
    ParallelFor(threads, outer * inner, 4 * depth, [&](int64_t first, int64_t end) {
      alignas(64) std::array<float, kTile> tile;
      const Plane::Operand energy = {tile.data(), depth, 1};
      while (first < end) {
        const int64_t i = first / inner, j = first % inner;
        const int64_t rows = std::min({kTile / depth, inner - j, end - first});
        const auto part = [&](size_t input, const Ints& steps) {
          return Read(buffers.In(input) + i * steps[0] + j * steps[1], steps[1]);
        };
        add({rows, depth, {energy, part(0, key_steps), part(1, query_steps)}});
        tanh.InPlace(tile.data(), 1, rows * depth, 0);
        multiply({rows, depth, {energy, energy, Read(buffers.In(2), 0)}});
        for (int64_t row = 0; row < rows; ++row) {
          buffers.Out()[first++] = Rows().reduce(Reduction::kSum, energy.Row<float>(row), depth);
        }
      }
    });
  });
}

Kernel MakeAttentionPool(const KernelRequest& request) {
  const Ints& shape = request.inputs[1].shape;
  const int64_t batch = shape[0], length = shape[1], depth = shape[2];
  const int threads = request.threads;
  const auto run = [=](const Buffers& buffers) {
    ParallelFor(threads, batch, length * depth, [&](int64_t first, int64_t end) {
      for (int64_t row = first; row < end; ++row) {
        float* weights = buffers.Scratch() + row * length;
        Rows().softmax(buffers.In(0) + row * length, weights, length);
        Multiply({.rows = 1,
                  .columns = depth,
                  .depth = length,
                  .a = weights,
                  .a_step = length,
                  .b = Panels::InPlace(buffers.In(1) + row * length * depth, depth),
                  .c = buffers.Out() + row * depth,
                  .c_step = depth});
      }
    });
  };
  return Kernel::Running(run, request.inputs[0].byte_size());
}

Kernel MakeLstmCell(const KernelRequest& request) {
  const int64_t width = request.inputs[1].shape.back(), rows = request.inputs[1].size() / width;
  const std::string order = request.node.String("order");
  const int threads = request.threads;
  const auto run = [=](const Buffers& buffers) {
    ParallelFor(threads, rows, 16 * width, [&](int64_t first, int64_t end) {
      for (int64_t row = first; row < end; ++row) {
        float* gates = buffers.Scratch() + row * 4 * width;
        for (int64_t gate = 0; gate < 4; ++gate) {
          const auto place = static_cast<int64_t>(order.find("iofc"[gate]));
          std::copy_n(buffers.In(0) + (row * 4 + place) * width, width, gates + gate * width);
        }
        float* state = buffers.Out(1) + row * width;
        std::copy_n(buffers.In(1) + row * width, width, state);
        Rows().lstm_cell(gates, state, buffers.Out() + row * width, width);
      }
    });
  };
  return Kernel::Running(run, request.inputs[0].byte_size());
}

}  // namespace

void AddDecoderStepKernels(KernelTable& table) {
  table["tenon.AdditiveScores"] = {MakeAdditiveScores};
  table["tenon.AttentionPool"] = {MakeAttentionPool};
  table["tenon.LstmCell"] = {MakeLstmCell};
}

}  // namespace tenon::cpu
