#include "backends/cpu/kernels/parallel.h"

#include <llvm/ADT/SmallVector.h>

#include <algorithm>
#include <atomic>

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

struct alignas(64) Cursor {
  int64_t next;
  int64_t end;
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
  const int64_t least = unit * (kLeastCostOfPart / std::max<int64_t>(cost * unit, 1) + 1);
  if (parts == 1 || count < 2 * least * parts) return ParallelFor(threads, count, cost, body);
  llvm::SmallVector<Cursor, 16> cursors;
  for (int part = 0; part < parts; ++part)
    cursors.push_back({count * part / parts, count * (part + 1) / parts});
  RunOnTeam(parts, [&](int part) {
    for (int step = 0; step < parts; ++step) {
      Cursor& cursor = cursors[(part + step) % parts];
      const std::atomic_ref next(cursor.next);
      for (int64_t first = next.load(std::memory_order_relaxed); first < cursor.end;) {
        const int64_t third = std::max(least, (cursor.end - first) / 3 / unit * unit);
        const int64_t end = cursor.end - first < 2 * least ? cursor.end : first + third;
        if (!next.compare_exchange_weak(first, end, std::memory_order_relaxed)) continue;
        body(first, end);
        first = end;
      }
    }
  });
}

int PartNumber() { return std::max(RunningPart(), 0); }

}  // namespace tenon::cpu
