// Levels and zero points are shifted to be signed, and packed four to a word, which NVIDIA's GPUs
// multiply in one instruction. The zero points come in at the end:
//
//   sum (a - p)(b - q) = sum a b - q sum a - p sum b + depth p q
//
// Sums are unsigned, so that they wrap round without undefined behaviour.
#include "backends/gpu/tiled/integer_tiles.h"

#include <utility>

namespace tenon::gpu {
namespace {

// A group makes kSide by kSide sums, kStepWords at a step, and each thread kPatch by kPatch.
constexpr int64_t kSide = 64, kPatch = 4, kWordLevels = 4, kStepWords = 8;
// The threads that fetch one row or column, and the words that each fetches for a step.
constexpr int64_t kFetchers = kMaxGroupSize / kSide, kFetchedWords = kStepWords / kFetchers;
// Of a block in shared memory, so that the fetchers of one row write to different banks.
constexpr int64_t kPitch = kSide + kPatch;

constexpr std::string_view kDot = R"(FUNCTION u32 dot_of_bytes(u32 a, u32 b, u32 sum) {
#if __CUDA_ARCH__ >= 610
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
#else
  UNROLL for (int shift = 0; shift < 32; shift += 8) sum += (i8)(a >> shift) * (i8)(b >> shift);
#endif
  return sum;
})";

std::string Signed(const LevelFactor& factor, const std::string& level) {
  return Format(fmt::runtime(factor.dtype == DType::kUInt8 ? "((u32){} - 128)" : "(u32)(int){}"),
                level);
}

// Brings a factor into a shared array of [kStepWords, kPitch] words, and adds up its rows on the
// way.
class WordStage {
 public:
  WordStage(KernelWriter& writer, const Grid& grid, const LevelFactor& factor, std::string name)
      : writer_(writer),
        factor_(factor),
        name_(std::move(name)),
        outer_(factor.along_depth ? grid.thread / kFetchers : grid.thread % kSide),
        fetcher_(factor.along_depth ? grid.thread % kFetchers : grid.thread / kSide) {
    writer.Shared("u32", name_, kStepWords * kPitch);
    writer.Line("u32 {0}_words[{1}], {0}_total = 0;", name_, kFetchedWords);
  }

  std::string At(const Index& word, const Index& outer) const {
    return Format("{}[{}]", name_, (word * kPitch + outer).text());
  }

  void Fetch(const Index& batch, const Index& first_outer, const Index& step, const Size& depth) {
    Loop(writer_, kFetchedWords, kWholly, [&](const Index& each) {
      const std::string word = Format("{}_words[{}]", name_, each.text());
      writer_.Line("{} = 0;", word);
      Loop(writer_, kWordLevels, kWholly, [&](const Index& byte) {
        Bounds bounds(writer_);
        const Index outer = bounds.Inside(first_outer + outer_, factor_.outer);
        const Index at = bounds.Inside(
            (step * kStepWords + fetcher_ * kFetchedWords + each) * kWordLevels + byte, depth);
        const std::string level = bounds.Read([&] { return factor_.read(batch, outer, at); });
        writer_.Line("{} |= {} ? ({} & 255) << 8 * {} : 0;", word, bounds.condition(),
                     Signed(factor_, level), byte.text());
      });
      writer_.Line("{0}_total = dot_of_bytes({1}, 0x01010101, {0}_total);", name_, word);
    });
  }

  // A barrier must come before each of these two, and after it.
  void Publish() {
    Loop(writer_, kFetchedWords, kWholly, [&](const Index& each) {
      writer_.Line("{} = {}_words[{}];", At(fetcher_ * kFetchedWords + each, outer_), name_,
                   each.text());
    });
  }
  void PublishTotals() { writer_.Line("{} = {}_total;", At(fetcher_, outer_), name_); }

  // Once they are published.
  std::string Total(const Index& outer) const {
    std::string sum = At(0, outer);
    for (int64_t fetcher = 1; fetcher < kFetchers; ++fetcher) sum += " + " + At(fetcher, outer);
    return writer_.Define("u32", sum);
  }

 private:
  KernelWriter& writer_;
  const LevelFactor& factor_;
  std::string name_;
  Index outer_, fetcher_;
};

KernelSource InTiles(KernelWriter& writer, const Size& batch, const Size& depth,
                     const LevelFactor& left, const LevelFactor& right, const IntegerSink& write) {
  writer.Helper("dot_of_bytes", kDot);
  const Sizes tiles = {batch, CeilDiv(left.outer, kSide), CeilDiv(right.outer, kSide)};
  const Grid grid(writer, tiles.product(), kMaxGroupSize);
  const Indices tile = Unflatten(grid.group, tiles);
  const Indices patch = Unflatten(grid.thread, {kSide / kPatch, kSide / kPatch});
  WordStage a(writer, grid, left, "left"), b(writer, grid, right, "right");
  const auto for_each_sum =
      [&](const std::function<void(const std::string&, const Index&, const Index&)>& body) {
        Loop(writer, kPatch * kPatch, kWholly, [&](const Index& each) {
          body(Format("sums[{}]", each.text()), patch[0] * kPatch + each / kPatch,
               patch[1] * kPatch + each % kPatch);
        });
      };

  writer.Line("u32 sums[{}] = {{0}};", kPatch * kPatch);
  Loop(writer, CeilDiv(depth, kStepWords * kWordLevels), 1, [&](const Index& step) {
    a.Fetch(tile[0], tile[1] * kSide, step, depth);
    b.Fetch(tile[0], tile[2] * kSide, step, depth);
    writer.Line("BARRIER();");
    a.Publish();
    b.Publish();
    writer.Line("BARRIER();");
    Loop(writer, kStepWords, 2, [&](const Index& word) {
      for_each_sum([&](const std::string& sum, const Index& row, const Index& column) {
        writer.Line("{0} = dot_of_bytes({1}, {2}, {0});", sum, a.At(word, row), b.At(word, column));
      });
    });
  });

  // The sums pass through shared memory, so that the epilogue, which may be long, is written once.
  writer.Shared("u32", "products", kSide * kSide);
  writer.Line("BARRIER();");
  a.PublishTotals();
  b.PublishTotals();
  for_each_sum([&](const std::string& sum, const Index& row, const Index& column) {
    writer.Line("products[{}] = {};", (row * kSide + column).text(), sum);
  });
  writer.Line("BARRIER();");
  Loop(writer, kSide * kSide / grid.threads, 1, [&](const Index& turn) {
    const Index place = turn * grid.threads + grid.thread;
    Bounds bounds(writer);
    const Index row = bounds.Inside(tile[1] * kSide + place / kSide, left.outer);
    const Index column = bounds.Inside(tile[2] * kSide + place % kSide, right.outer);
    bounds.If([&] {
      const std::string p = Signed(left, left.zero_point(tile[0], row));
      const std::string q = Signed(right, right.zero_point(tile[0], column));
      const std::string a_total = a.Total(place / kSide), b_total = b.Total(place % kSide);
      write(tile[0], row, column,
            writer.Define("i32",
                          Format("products[{0}] - {2} * {3} - {1} * {4} + (u32){5} * {1} * {2}",
                                 place.text(), p, q, a_total, b_total, depth)));
    });
  });
  return grid.Finish(writer);
}

// A thread for each sum.
KernelSource Directly(KernelWriter& writer, const Size& batch, const Size& depth,
                      const LevelFactor& left, const LevelFactor& right, const IntegerSink& write) {
  const Sizes shape = {batch, left.outer, right.outer};
  const Grid grid = Grid::Covering(writer, shape.product());
  Bounds bounds(writer);
  const Indices at = Unflatten(bounds.Inside(grid.item(), shape.product()), shape);
  bounds.If([&] {
    const std::string p = left.zero_point(at[0], at[1]), q = right.zero_point(at[0], at[2]);
    writer.Line("u32 sum = 0;");
    Loop(writer, depth, kStepWords, [&](const Index& k) {
      const std::string a = left.read(at[0], at[1], k), b = right.read(at[0], at[2], k);
      writer.Line("sum += ((int){} - {}) * ((int){} - {});", a, p, b, q);
    });
    write(at[0], at[1], at[2], writer.Define("i32", "sum"));
  });
  return grid.Finish(writer);
}

}  // namespace

KernelSource WriteIntegerProduct(KernelWriter& writer, const Size& batch, const Size& depth,
                                 const LevelFactor& left, const LevelFactor& right,
                                 const IntegerSink& write) {
  const bool has_few_rows = left.outer.IsAtMost(kPatch) || left.outer.value() == 1;
  return (has_few_rows ? Directly : InTiles)(writer, batch, depth, left, right, write);
}

}  // namespace tenon::gpu
