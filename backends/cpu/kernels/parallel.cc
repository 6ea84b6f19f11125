#include "backends/cpu/kernels/parallel.h"

#include <llvm/ADT/SmallVector.h>

#include <algorithm>
#include <atomic>

#include "backends/cpu/kernels/team.h"

namespace tenon::cpu {
namespace {

int CountParts(int threads, int64_t count, int64_t cost) {
  // About two microseconds of work: several times the cost of handing it to another core.
  constexpr double kLeastCostOfPart = 16384;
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

void ParallelForEach(int threads, int64_t count, int64_t cost,
                     llvm::function_ref<void(int64_t)> body) {
  const int parts = CountParts(threads, count, cost);
  if (parts == 1) {
    for (int64_t item = 0; item < count; ++item) body(item);
    return;
  }
  llvm::SmallVector<Cursor, 16> cursors;
  for (int part = 0; part < parts; ++part)
    cursors.push_back({count * part / parts, count * (part + 1) / parts});
  RunOnTeam(parts, [&](int part) {
    for (int step = 0; step < parts; ++step) {
      Cursor& cursor = cursors[(part + step) % parts];
      const auto take = [&] {
        return std::atomic_ref(cursor.next).fetch_add(1, std::memory_order_relaxed);
      };
      for (int64_t item = take(); item < cursor.end; item = take()) body(item);
    }
  });
}

int PartNumber() { return std::max(RunningPart(), 0); }

}  // namespace tenon::cpu
