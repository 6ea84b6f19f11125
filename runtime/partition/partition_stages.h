// The partitioner's algorithm, on a plain dataflow graph.
//
// Each task gets a *stage*. Stages run in order, and alternate between the device and the host, so
// any assignment in which no task comes before one that it reads from is free of cycles.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tenon {

struct Task {
  enum class Side : std::uint8_t {
    kHost,
    kDevice,
    // The device, unless fewer bytes cross with it on the host.
    kDevicePreferred,
    // Whichever costs no further stage.
    kEither,
  };

  Side side = Side::kHost;
  // Indices of flows, once each.
  std::vector<size_t> reads = {};
  std::vector<size_t> writes = {};
};

inline constexpr size_t kNoTask = SIZE_MAX;

// A value. The graph's inputs arrive on the host, and its outputs are wanted there.
struct Flow {
  double bytes = 0;
  size_t writer = kNoTask;
  std::vector<size_t> readers = {};
  bool is_output = false;
};

struct Stages {
  // By task.
  std::vector<int64_t> of;
  bool device_first = true;

  bool IsOnDevice(int64_t stage) const { return (stage % 2 == 0) == device_first; }
};

// `tasks` are in topological order. The number of the device's stages is the least possible; the
// bytes that cross are then lowered by local moves.
Stages AssignStages(const std::vector<Task>& tasks, const std::vector<Flow>& flows);

}  // namespace tenon
