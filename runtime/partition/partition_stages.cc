#include "runtime/partition/partition_stages.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace tenon {
namespace {

using Side = Task::Side;

int64_t LastStage(const Stages& stages) { return *llvm::max_element(stages.of); }

int64_t EarliestStage(const Task& task, const std::vector<Flow>& flows, const Stages& stages) {
  int64_t stage = 0;
  for (const size_t flow : task.reads) {
    if (flows[flow].writer != kNoTask) stage = std::max(stage, stages.of[flows[flow].writer]);
  }
  return stage;
}

// No task can come earlier than it does here, so no assignment with this start has fewer stages.
Stages Earliest(const std::vector<Task>& tasks, const std::vector<Flow>& flows, bool device_first) {
  Stages stages{.of = {}, .device_first = device_first};
  for (const Task& task : tasks) {
    const int64_t stage = EarliestStage(task, flows, stages);
    const bool fits =
        task.side == Side::kEither || stages.IsOnDevice(stage) == (task.side != Side::kHost);
    stages.of.push_back(fits ? stage : stage + 1);
  }
  return stages;
}

// The device's stages, then all.
std::pair<int64_t, int64_t> CountStages(const Stages& stages) {
  const int64_t count = LastStage(stages) + 1;
  return {(count + (stages.device_first ? 1 : 0)) / 2, count};
}

// Moves one task at a time to the stage at which the fewest bytes cross.
class Mover {
 public:
  Mover(const std::vector<Task>& tasks, const std::vector<Flow>& flows, Stages stages)
      : tasks_(tasks), flows_(flows), stages_(std::move(stages)), last_(LastStage(stages_)) {
    for (size_t task = 0; task < tasks_.size(); ++task) CountReads(task, +1);
  }

  // A chain of equal tensors gains only once all of it has moved, so a sweep also takes the moves
  // in its own direction that gain nothing, and later sweeps take them back.
  void Sweep(bool later) {
    for (size_t step = 0; step < tasks_.size(); ++step) {
      Move(later ? tasks_.size() - 1 - step : step, later);
    }
  }

  Stages Finish() && { return std::move(stages_); }

 private:
  void CountReads(size_t task, int64_t change) {
    for (const size_t flow : tasks_[task].reads) readers_in_[{flow, stages_.of[task]}] += change;
  }

  // Where the flow's bytes are without a copy: at a stage of the device, or anywhere on the host.
  bool Crosses(int64_t from, int64_t to) const {
    return from != to && ((from >= 0 && stages_.IsOnDevice(from)) || stages_.IsOnDevice(to));
  }

  // Of the task's operands and results, were it at `stage`. Its own reads are not counted yet.
  double BytesCrossing(const Task& task, int64_t stage) const {
    double bytes = 0;
    for (const size_t index : task.reads) {
      const Flow& flow = flows_[index];
      const int64_t from = flow.writer == kNoTask ? -1 : stages_.of[flow.writer];
      if (Crosses(from, stage) && readers_in_.lookup({index, stage}) == 0) bytes += flow.bytes;
    }
    for (const size_t index : task.writes) {
      const Flow& flow = flows_[index];
      const auto is_across = [&](size_t reader) { return Crosses(stage, stages_.of[reader]); };
      if (llvm::any_of(flow.readers, is_across) || (flow.is_output && stages_.IsOnDevice(stage))) {
        bytes += flow.bytes;
      }
    }
    return bytes;
  }

  int64_t LatestStage(const Task& task) const {
    int64_t stage = last_;
    for (const size_t flow : task.writes) {
      for (const size_t reader : flows_[flow].readers) stage = std::min(stage, stages_.of[reader]);
    }
    return stage;
  }

  void Move(size_t index, bool later) {
    const Task& task = tasks_[index];
    const int64_t first = EarliestStage(task, flows_, stages_), last = LatestStage(task);
    if (first == last) return;
    CountReads(index, -1);
    // Lower is better. Between the two ends a stage holds neither a writer nor a reader.
    const auto rank = [&](int64_t stage) {
      const bool unwanted = task.side == Side::kDevicePreferred && !stages_.IsOnDevice(stage);
      return std::tuple(BytesCrossing(task, stage), unwanted, later ? -stage : stage);
    };
    int64_t& best = stages_.of[index];
    for (const int64_t stage : {first, first + 1, last - 1, last}) {
      const bool allowed = task.side != (stages_.IsOnDevice(stage) ? Side::kHost : Side::kDevice);
      if (allowed && rank(stage) < rank(best)) best = stage;
    }
    CountReads(index, +1);
  }

  const std::vector<Task>& tasks_;
  const std::vector<Flow>& flows_;
  Stages stages_;
  int64_t last_;
  llvm::DenseMap<std::pair<size_t, int64_t>, int64_t> readers_in_;
};

}  // namespace

Stages AssignStages(const std::vector<Task>& tasks, const std::vector<Flow>& flows) {
  if (llvm::none_of(tasks, [](const Task& task) { return task.side == Side::kHost; })) {
    return {.of = std::vector<int64_t>(tasks.size())};
  }
  Stages device_first = Earliest(tasks, flows, true), host_first = Earliest(tasks, flows, false);
  Mover mover(
      tasks, flows,
      std::move(CountStages(device_first) <= CountStages(host_first) ? device_first : host_first));
  for (const bool later : {true, false, true, false}) mover.Sweep(later);
  return std::move(mover).Finish();
}

}  // namespace tenon
