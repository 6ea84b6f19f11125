#include "backends/cpu/kernels/parallel.h"

#include <llvm/ADT/SmallVector.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <optional>

#include "backends/cpu/kernels/team.h"

namespace tenon::cpu {
namespace {

// About two microseconds of work: several times the cost of handing it to another core.
constexpr int64_t kLeastCostOfPart = 16384;

int CountParts(int threads, int64_t count, int64_t cost) {
  const double worthwhile =
      static_cast<double>(count) * static_cast<double>(cost) / kLeastCostOfPart;
  if (threads == 1 || worthwhile < 2 || RunningPart() >= 0) return 1;
  return static_cast<int>(
      std::min<double>({worthwhile, 1.0 * threads, static_cast<double>(count)}));
}

// The units of a part that nobody has taken. Its owner takes them from the front and other threads
// from the back, so the owner's pieces follow one another.
class Backlog {
 public:
  struct alignas(8) Units {
    uint32_t first;
    uint32_t end;
  };

  explicit Backlog(int64_t count) : left_{0, static_cast<uint32_t>(count)} {}

  // Empty if none is left.
  std::optional<Units> Take(bool owns) {
    const std::atomic_ref left(left_);
    for (Units all = left.load(std::memory_order_relaxed); all.first < all.end;) {
      const uint32_t count = std::max((all.end - all.first) / (owns ? 3 : 2), 1U);
      const uint32_t cut = owns ? all.first + count : all.end - count;
      const Units front = {all.first, cut}, back = {cut, all.end};
      if (left.compare_exchange_weak(all, owns ? back : front, std::memory_order_relaxed))
        return owns ? front : back;
    }
    return std::nullopt;
  }

 private:
  Units left_;
  // Keeps the next part's out of this cache line.
  [[maybe_unused]] std::array<std::byte, 56> padding_ = {};
};

}  // namespace

void ParallelFor(int threads, int64_t count, int64_t cost,
                 llvm::function_ref<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  const int parts = CountParts(threads, count, cost);
  if (parts == 1) return body(0, count);
  RunOnTeam(parts, [&](int part) { body(count * part / parts, count * (part + 1) / parts); });
}

void ParallelInPieces(int threads, int64_t count, int64_t cost, int64_t unit,
                      llvm::function_ref<void(int64_t, int64_t)> body) {
  const int parts = CountParts(threads, count, cost);
  const int64_t repaid = kLeastCostOfPart / std::max<int64_t>(cost * unit, 1);
  const int64_t least = unit * (std::max(repaid, count / unit / INT32_MAX) + 1);
  if (parts == 1 || count < 2 * least * parts) return ParallelFor(threads, count, cost, body);
  const auto start = [=](int part) { return count * part / parts; };
  // A part's last unit is between a half and one and a half of the others.
  const auto units = [=](int part) { return (start(part + 1) - start(part) + least / 2) / least; };
  llvm::SmallVector<Backlog, 16> backlogs;
  for (int part = 0; part < parts; ++part) backlogs.emplace_back(units(part));
  RunOnTeam(parts, [&](int own) {
    for (int step = 0; step < parts; ++step) {
      const int part = (own + step) % parts;
      const int64_t first = start(part), end = start(part + 1), last = units(part);
      while (const std::optional<Backlog::Units> piece = backlogs[part].Take(step == 0))
        body(first + piece->first * least, piece->end == last ? end : first + piece->end * least);
    }
  });
}

int PartNumber() { return std::max(RunningPart(), 0); }

}  // namespace tenon::cpu
