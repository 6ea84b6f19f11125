#include "runtime/plan/memory_plan.h"

#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

TEST_CASE("buffers that are in use at once never overlap") {
  const Ints numbers = Random(DType::kInt64, {1500}, 7, 0, 1000).ToInts();
  std::vector<Lifetime> buffers;
  for (size_t i = 0; i < numbers.size(); i += 3) {
    const size_t first = numbers[i] / 4;
    buffers.push_back({static_cast<size_t>(numbers[i + 1]), first, first + numbers[i + 2] % 30});
  }
  const MemoryPlan plan = PlanMemory(buffers);
  size_t faults = 0;
  for (size_t a = 0; a < buffers.size(); ++a) {
    const size_t end = plan.offsets[a] + buffers[a].bytes;
    faults += plan.offsets[a] % kArenaAlignment != 0 || end > plan.bytes;
    for (size_t b = 0; b < a; ++b) {
      const bool at_once =
          buffers[a].first <= buffers[b].last && buffers[b].first <= buffers[a].last;
      const bool overlap =
          plan.offsets[b] < end && plan.offsets[a] < plan.offsets[b] + buffers[b].bytes;
      faults += at_once && overlap;
    }
  }
  CHECK(faults == 0);
}

TEST_CASE("a chain of any length takes two buffers") {
  std::vector<Lifetime> chain;
  for (size_t step = 0; step < 100000; ++step) chain.push_back({640, step, step + 1});
  CHECK(PlanMemory(chain).bytes == 1280);
}

TEST_CASE("neighbouring gaps join to hold a larger buffer") {
  const Lifetime buffers[] = {{64, 0, 0}, {64, 0, 1}, {64, 0, 0}, {64, 0, 2}, {192, 2, 2}};
  CHECK(PlanMemory(buffers).bytes == 256);
}

}  // namespace
}  // namespace tenon::testing
