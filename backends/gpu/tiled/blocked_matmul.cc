// tenon.BlockedMatMul. The weights stay packed in memory, and are widened in registers. A few rows
// take as long as reading the weights does, so they have a kernel that streams them. More rows are
// a tiled product. The input is never rounded.

#include "ops/fused/blocked_matmul.h"

#include <algorithm>
#include <array>

#include "backends/gpu/tiled/tiled_kernels.h"
#include "backends/gpu/tiled/tiled_product.h"
#include "support/text.h"

namespace tenon::gpu {
namespace {

using blocked_matmul::kBias, blocked_matmul::kBlockUnit, blocked_matmul::kLevels,
    blocked_matmul::kPanelColumns, blocked_matmul::kResidual, blocked_matmul::kScales,
    blocked_matmul::kX, blocked_matmul::kZeros;

constexpr int64_t kMostStreamedRows = 8;

// Converting an integer is several times as slow as adding. So the level is put into the mantissa
// of the power of two in which its lowest bit is worth 1, and that is subtracted with the zero
// point.
constexpr std::string_view kCentredLevel =
    R"(FUNCTION float centred_level(u32 word, u32 shift, u32 mask, float zero) {
  const u32 low = shift % 16, power = (150 - low) << 23;
  return as_float((word >> (shift - low) & mask << low) | power) - (as_float(power) + zero);
}
FUNCTION float4 centred_levels(uint4 words, u32 shift, u32 mask, float4 zeros) {
  return make_float4(centred_level(words.x, shift, mask, zeros.x), centred_level(words.y, shift, mask, zeros.y),
                     centred_level(words.z, shift, mask, zeros.z), centred_level(words.w, shift, mask, zeros.w));
})";

class BlockedWriter {
 public:
  BlockedWriter(const KernelRequest& request, const Epilogue& epilogue)
      : request_(request),
        epilogue_(epilogue),
        depth_(request.node.Int("depth")),
        columns_(request.node.Int("columns")),
        bits_(request.node.Int("bits")),
        block_size_(request.node.Int("block_size")),
        word_rows_(32 / bits_),
        rows_(CountOf(request.outputs[0]) / columns_),
        writer_(IsStreamed() ? "streamed_blocks" : "blocked_product", request) {
    writer_.Helper("centred_level", kCentredLevel);
  }

  KernelSource Write() { return IsStreamed() ? Streamed() : Tiled(); }

 private:
  bool IsStreamed() const { return rows_.value() <= kMostStreamedRows; }

  // In words among the levels, or in elements among the scales or the zero points.
  Index Offset(size_t operand, const Index& depth, const Index& column) const {
    const Ints& shape = request_.inputs[operand].shape;
    const Index row = depth / (operand == kLevels ? word_rows_ : block_size_);
    return Flatten({column / kPanelColumns, row, column % kPanelColumns},
                   {shape[0], shape[1], kPanelColumns});
  }

  // The arguments that pick a row's level out of its word.
  std::string ShiftAndMask(const Index& depth) const {
    const Index shift = depth % 4 * 8 + depth % word_rows_ / 4 * bits_;
    return Format("{}, {}", shift.text(), (1 << bits_) - 1);
  }

  std::string ReadX(const Index& row, const Index& depth) {
    return writer_.Read(writer_.Input(kX), row * depth_ + depth);
  }

  std::string ReadZero(const Index& depth, const Index& column) {
    if (!request_.Has(kZeros)) return Literal(static_cast<float>(1 << (bits_ - 1)));
    return "(float)" + writer_.Read(writer_.Input(kZeros), Offset(kZeros, depth, column));
  }

  std::string ReadWeight(const Index& depth, const Index& column) {
    const Pointer words = {Format("((const GLOBAL u32*){})", writer_.Input(kLevels).name),
                           DType::kUInt32};
    const std::string word = writer_.Read(words, Offset(kLevels, depth, column));
    const std::string zero = ReadZero(depth, column);
    const std::string scale = writer_.Read(writer_.Input(kScales), Offset(kScales, depth, column));
    return writer_.Let(
        "float", Format("centred_level({}, {}, {}) * {}", word, ShiftAndMask(depth), zero, scale));
  }

  KernelSource Tiled() {
    const auto left = [&](const Index&, const Index& row, const Index& depth) {
      return ReadX(row, depth);
    };
    const auto right = [&](const Index&, const Index& column, const Index& depth) {
      return ReadWeight(depth, column);
    };
    const auto write = [&](const Index&, const Index& row, const Index& column,
                           const std::string& sum) { Finish(row, column, sum); };
    return WriteProduct(writer_, 1, {left, rows_, depth_, /*along_depth=*/true, LanesFor(depth_)},
                        {right, columns_, depth_, /*along_depth=*/true, LanesFor(depth_)},
                        {write, /*along_rows=*/false, LanesFor(columns_)});
  }

  // A thread has kLanes columns, whose words it loads as one vector, and every so many units of the
  // depth: a slice. Four threads span a panel, so a warp reads one run of memory. The slices' sums
  // meet in shared memory.
  KernelSource Streamed() {
    constexpr int64_t kQuads = kPanelColumns / kLanes, kFewestSlices = 8, kUnitsInFlight = 4;
    const int64_t rows = rows_.value() == 1 ? 1 : std::min(rows_.Or(kLanes), kLanes);
    const int64_t units = CeilDiv(depth_, kBlockUnit), panels = CeilDiv(columns_, kPanelColumns);
    // Slices keep many reads in flight. They give way to panels once there are groups enough.
    int64_t slices = std::min(kMaxGroupSize / kQuads, PowerOfTwoFor(units));
    const auto group_panels = [&] { return kMaxGroupSize / kQuads / slices; };
    while (slices > kFewestSlices && panels > 4 * writer_.multiprocessors() * group_panels())
      slices /= 2;
    const int64_t width = group_panels() * kPanelColumns;
    const Sizes tiles = {CeilDiv(columns_, width), rows_.value() == 1 ? 1 : CeilDiv(rows_, rows)};
    const Grid grid(writer_, tiles.product(), kMaxGroupSize);
    const Indices tile = Unflatten(grid.group, tiles);
    const Indices thread = Unflatten(grid.thread, {group_panels(), slices, kQuads});
    const Index first_row = tile[1] * rows;
    const Index& slice = thread[1];
    const Index own_column = thread[0] * kPanelColumns + thread[2] * kLanes;

    const Sums sums(writer_, rows, 1);
    Loop(writer_, CeilDiv(units, slices), rows == 1 ? kUnitsInFlight : 1, [&](const Index& turn) {
      Bounds bounds(writer_);
      const Index unit = bounds.Inside(turn * slices + slice, units);
      const Index column = bounds.Inside(tile[0] * width + own_column, 0, panels * kPanelColumns);
      bounds.If([&] { AddUnit(sums, rows, first_row, unit * kBlockUnit, column); });
    });

    const Sizes shared = {slices, rows, width};
    writer_.Shared("float", kSharedArray, shared.product().value());
    Loop(writer_, rows, kWholly, [&](const Index& row) {
      writer_.Line("store4_local({}, {}, {});", kSharedArray,
                   Flatten({slice, row, own_column}, shared).text(), sums.At(row));
    });
    writer_.Line("BARRIER();");
    Loop(writer_, CeilDiv(rows * width, grid.threads), 1, [&](const Index& turn) {
      Bounds bounds(writer_);
      const Index place = bounds.Inside(turn * grid.threads + grid.thread, rows * width);
      const Index row = bounds.Inside(first_row + place / width, rows_);
      const Index column = bounds.Inside(tile[0] * width + place % width, columns_);
      bounds.If([&] {
        writer_.Line("float sum = 0.0f;");
        Loop(writer_, slices, kFewestSlices, [&](const Index& each) {
          writer_.Line("sum += {};", SharedAt(each * (rows * width) + place));
        });
        Finish(row, column, "sum");
      });
    });
    return grid.Finish(writer_);
  }

  // A unit lies in one block, so its sums are scaled once.
  void AddUnit(const Sums& sums, int64_t rows, const Index& first_row, const Index& first_depth,
               const Index& column) {
    writer_.Line("uint4 words[{}];", kBlockUnit / word_rows_);
    Loop(writer_, kBlockUnit / word_rows_, kWholly, [&](const Index& word) {
      writer_.Line("words[{}] = ((const GLOBAL uint4*){})[{}];", word.text(),
                   writer_.Input(kLevels).name,
                   (Offset(kLevels, first_depth + word * word_rows_, column) / kLanes).text());
    });
    const std::string scales = writer_.Define(
        "float4", writer_.Input(kScales).Load4(Offset(kScales, first_depth, column).text()));
    const auto zero = [&](int64_t lane) { return ReadZero(first_depth, column + lane); };
    const std::array<std::string, kLanes> points = {zero(0), zero(1), zero(2), zero(3)};
    const std::string zeros = writer_.Define("float4", Format("make_float4({})", Join(points)));

    const Sums unscaled(writer_, rows, 1);
    Loop(writer_, kBlockUnit / kLanes, kWholly, [&](const Index& run) {
      writer_.Line("float x[{}][{}];", rows, kLanes);
      Loop(writer_, rows, kWholly, [&](const Index& row) {
        writer_.ForLanes(kLanes, [&](const Index& lane) {
          Bounds bounds(writer_);
          const Index at_row = bounds.Inside(first_row + row, rows_);
          const Index depth = bounds.Inside(first_depth + run * kLanes, lane, depth_);
          writer_.Line("x[{}][{}] = {};", row.text(), lane.text(),
                       bounds.Read([&] { return ReadX(at_row, depth); }));
        });
      });
      Loop(writer_, kLanes, kWholly, [&](const Index& step) {
        const Index depth = run * kLanes + step;
        unscaled.AddProduct(
            [&](const Index& row) { return Format("x[{}][{}]", row.text(), step.text()); },
            [&](const Index&) {
              return Format("centred_levels(words[{}], {}, {})", (depth / word_rows_).text(),
                            ShiftAndMask(depth), zeros);
            });
      });
    });
    sums.AddProduct([&](const Index& row) { return unscaled.At(row); },
                    [&](const Index&) { return scales; });
  }

  void Finish(const Index& row, const Index& column, std::string value) {
    const Index place = row * columns_ + column;
    if (request_.Has(kBias)) value += " + " + writer_.Read(writer_.Input(kBias), column);
    if (request_.Has(kResidual)) value += " + " + writer_.Read(writer_.Input(kResidual), place);
    value = Activate(writer_, FusedActivation(request_.node), writer_.Define("float", value));
    epilogue_(writer_, Unflatten(place, SizesOf(request_.outputs[0])), value);
  }

  const KernelRequest& request_;
  const Epilogue& epilogue_;
  int64_t depth_, columns_, bits_, block_size_, word_rows_;
  Size rows_;
  KernelWriter writer_;
};

GeneratedKernel GenerateBlockedProduct(const KernelRequest& request, const Epilogue& epilogue) {
  return {{BlockedWriter(request, epilogue).Write()}};
}

}  // namespace

void AddBlockedMatMulKernel(GeneratorTable& table) {
  table[blocked_matmul::kOp] = {.generate = GenerateBlockedProduct, .takes_epilogue = true};
}

}  // namespace tenon::gpu
