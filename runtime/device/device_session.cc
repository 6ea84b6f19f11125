#include "runtime/device/device_session.h"

#include <llvm/ADT/ScopeExit.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <map>
#include <mutex>
#include <utility>

#include "eval/indexing.h"
#include "support/fork.h"
#include "support/make_error.h"
#include "support/stopwatch.h"

namespace tenon {
namespace {

// A decoder asks for a little more at every token. Four sizes to an octave let it meet old blocks.
size_t BlockSize(size_t bytes) {
  const size_t step = std::max(std::bit_floor(bytes) / 4, kDeviceAlignment);
  return std::max((bytes + step - 1) / step * step, step);
}

uint64_t NewId() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

const char* NameOf(Transfer transfer) {
  if (transfer == Transfer::kUpload) return "Upload";
  return transfer == Transfer::kDownload ? "Download" : "Copy";
}

}  // namespace

// Allocating and freeing on a device is slow, and may wait for all of its streams. Blocks come back
// from any thread, since results belong to the caller.
class DeviceSession::Pool : public std::enable_shared_from_this<Pool> {
 public:
  std::shared_ptr<std::byte> Take(Device& device, size_t bytes) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<std::byte> block;
    if (const auto found = idle_.find(bytes); found != idle_.end()) {
      block = std::move(idle_.extract(found).mapped());
    } else {
      // Sizes that are no longer asked for must not pile up.
      if (total_ - lent_ > peak_) {
        idle_.clear();
        total_ = lent_;
      }
      block = device.Allocate(bytes);
      total_ += bytes;
    }
    lent_ += bytes;
    peak_ = std::max(peak_, lent_);
    return {block.get(), [block, bytes, weak = weak_from_this()](std::byte*) {
              if (const std::shared_ptr<Pool> pool = weak.lock()) pool->Return(block, bytes);
            }};
  }

 private:
  void Return(std::shared_ptr<std::byte> block, size_t bytes) {
    const std::lock_guard lock(mutex_);
    lent_ -= bytes;
    idle_.emplace(bytes, std::move(block));
  }

  ForkSafeMutex mutex_;
  std::multimap<size_t, std::shared_ptr<std::byte>> idle_;
  size_t total_ = 0;
  size_t lent_ = 0;
  size_t peak_ = 0;
};

DeviceSession::DeviceSession(Device& device, std::string_view backend, void* native_stream)
    : id_(NewId()),
      device_(device),
      backend_(backend),
      owns_stream_(!native_stream),
      stream_(device.OpenStream(native_stream)),
      pool_(std::make_shared<Pool>()) {}

DeviceSession::~DeviceSession() = default;

void DeviceSession::Wait() {
  stream_->Wait();
  faults_.ThrowIfRaised();
}

void DeviceSession::Close() {
  stream_->Wait();
  if (!callers_) return;
  try {
    faults_.ThrowIfRaised();
  } catch (const Error& error) {
    callers_->logger().Warn(Format("a run that nobody waited for failed: {}", error.summary()));
  }
}

void DeviceSession::BeginRun() {
  if (!callers_) return;
  capturing_ = callers_->IsCapturing();
  KeepIfCaptured(arena_);
  try {
    if (!capturing_) faults_.ThrowIfRaised();
  } catch (const Error& error) {
    throw error.At("an earlier run on the stream");
  }
}

void DeviceSession::KeepIfCaptured(std::shared_ptr<const void> used) {
  if (capturing_ && used) captured_.push_back(std::move(used));
}

std::byte* DeviceSession::ReserveArena(size_t bytes) {
  if (arena_ && bytes <= arena_capacity_) return arena_.get();
  const size_t wanted = arena_ ? BlockSize(bytes) : std::max(bytes, kDeviceAlignment);
  stream_->Wait();
  arena_ = nullptr;
  arena_ = device_.Allocate(wanted);
  arena_capacity_ = wanted;
  return arena_.get();
}

std::shared_ptr<std::byte> DeviceSession::Allocate(size_t bytes) {
  std::shared_ptr<std::byte> block = pool_->Take(device_, BlockSize(bytes));
  KeepIfCaptured(block);
  return block;
}

void DeviceSession::Profile(const std::function<void()>& launch, const Node& node) {
  const size_t before = profile_->size();
  stream_->Wait();
  Stopwatch since;
  const auto add = [&](std::string_view kernel) {
    stream_->Wait();
    profile_->push_back(
        {node.source_name(), node.op().id, backend_, since.ms(), std::string(kernel)});
    since = {};
  };
  stream_->OnLaunch(add);
  const llvm::scope_exit stop([&] { stream_->OnLaunch({}); });
  launch();
  if (profile_->size() == before) add("");
}

void DeviceSession::Move(Transfer transfer, std::byte* to, const std::byte* from, size_t bytes,
                         const std::string& name) {
  if (bytes == 0) return;
  Profiled(transfer, name, [&] {
    if (transfer == Transfer::kUpload) {
      stream_->Upload(to, from, bytes);
    } else if (transfer == Transfer::kDownload) {
      stream_->Download(to, from, bytes);
    } else {
      stream_->Copy(to, from, bytes);
    }
  });
  // The host must not go on with what a faulty kernel left.
  if (transfer == Transfer::kDownload) faults_.ThrowIfRaised();
}

void DeviceSession::Gather(std::byte* to, const std::byte* from, const TensorSpec& spec,
                           const Room& room, int64_t first, const std::string& name) {
  const int64_t length = spec.shape[room.axis], rows = SizeBetween(spec.shape, 0, room.axis);
  if (spec.size() == 0 || first == length) return;
  const size_t entry = spec.byte_size() / (rows * length), bytes = (length - first) * entry;
  Profiled(Transfer::kWithinDevice, name, [&] {
    stream_->CopyRows(to, bytes, from + first * entry, std::max(room.capacity, length) * entry,
                      bytes, rows);
  });
}

void DeviceSession::Profiled(Transfer transfer, const std::string& name,
                             const std::function<void()>& copy) {
  if (profile_) stream_->Wait();
  const Stopwatch since;
  copy();
  if (!profile_) return;
  stream_->Wait();
  profile_->push_back({name, NameOf(transfer), backend_, since.ms(), "", /*is_copy=*/true});
}

Tensor DeviceSession::Download(DType dtype, const Ints& shape, const std::byte* address,
                               const std::string& name) {
  Tensor tensor = Tensor::Allocate(dtype, shape);
  Move(Transfer::kDownload, tensor.mutable_bytes(), address, tensor.byte_size(), name);
  return tensor;
}

DeviceTensor DeviceSession::Copy(DType dtype, const Ints& shape, const std::byte* address,
                                 const std::string& name) {
  const size_t bytes = TensorSpec{dtype, shape}.byte_size();
  DeviceTensor copy{dtype, shape, Allocate(bytes)};
  Move(Transfer::kWithinDevice, copy.data.get(), address, bytes, name);
  return copy;
}

void DeviceSession::ToHost(Located& value, const std::string& name) {
  if (!value.host.IsNone() || !value.device.defined()) return;
  value.host = Download(value.device.dtype, value.device.shape, value.device.data.get(), name);
}

void DeviceSession::ToDevice(Located& value, const std::string& name) {
  if (value.device.defined()) return;
  const Tensor& tensor = value.host.tensor();
  if (BitWidth(tensor.dtype()) == 0) {
    throw InvalidArgument("a tensor of {} cannot lie on a device", ToString(tensor.dtype()));
  }
  DeviceTensor copy{tensor.dtype(), tensor.shape(), Allocate(tensor.byte_size())};
  Move(Transfer::kUpload, copy.data.get(), tensor.bytes(), tensor.byte_size(), name);
  value.device = std::move(copy);
}

}  // namespace tenon
