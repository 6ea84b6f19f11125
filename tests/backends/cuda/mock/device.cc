#include "tests/backends/cuda/mock/device.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace mock {
namespace {

// Set in every device address, so that the host cannot read through one.
constexpr CUdeviceptr kTag = CUdeviceptr{1} << 62;
constexpr size_t kPage = 4096, kAlignment = 256;

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

const char* Variable(const std::string& name) { return std::getenv(("MOCK_CUDA_" + name).c_str()); }

}  // namespace

Device& TheDevice() {
  static Device& device = *new Device;
  return device;
}

std::vector<CUcontext>& Contexts() {
  thread_local std::vector<CUcontext> contexts;
  return contexts;
}

CUstreamCaptureMode& CaptureMode() {
  thread_local CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode;
}

int64_t Setting(const std::string& name, int64_t fallback) {
  return Variable(name) ? std::atoll(Variable(name)) : fallback;
}

bool LibraryIs(const std::string& state) {
  return Variable("LIBRARY") && state == Variable("LIBRARY");
}

void Log(const std::string& line) {
  if (std::FILE* file = Variable("LOG") ? std::fopen(Variable("LOG"), "a") : nullptr) {
    std::fprintf(file, "%s\n", line.c_str());
    std::fclose(file);
  }
}

void Require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "mock CUDA: a call breaks this rule: %s\n", rule);
  std::_Exit(70);
}

void RequireContext() {
  Require(!Contexts().empty() && Contexts().back()->references > 0, "a live context is current");
}

CUstream_st& StreamOf(CUstream handle) {
  Device& device = TheDevice();
  if (!handle || handle == CU_STREAM_LEGACY) return device.legacy;
  Require(device.streams.contains(handle), "the stream exists");
  return *handle;
}

// It lies between two pages that cannot be touched, against the later one.
CUdeviceptr Allocate(size_t bytes) {
  const size_t usable = RoundUp(bytes, kPage), mapped = usable + 2 * kPage;
  void* const mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* const first_page = static_cast<char*>(mapping) + kPage;
  Require(mprotect(first_page, usable, PROT_READ | PROT_WRITE) == 0, "the host has the memory");
  char* const start = first_page + usable - RoundUp(bytes, kAlignment);
  if (!Setting("DRY", 0)) std::memset(start, 0xff, bytes);
  const CUdeviceptr address = reinterpret_cast<CUdeviceptr>(start) | kTag;
  TheDevice().memory[address] = {bytes, mapping, mapped};
  TheDevice().used_bytes += bytes;
  return address;
}

void Free(CUdeviceptr address) {
  const auto freed = TheDevice().memory.extract(address);
  Require(!freed.empty(), "what is freed was allocated");
  TheDevice().used_bytes -= freed.mapped().bytes;
  munmap(freed.mapped().mapping, freed.mapped().mapped_bytes);
}

CUdeviceptr Mapped(const void* pinned) { return reinterpret_cast<CUdeviceptr>(pinned) | kTag; }

char* Host(const void* address, size_t bytes) {
  const std::lock_guard lock(TheDevice().mutex);
  const auto first = reinterpret_cast<CUdeviceptr>(address);
  for (const auto& [start, size] : TheDevice().pinned) {
    if (first >= Mapped(start) && first + bytes < Mapped(start) + size)
      return reinterpret_cast<char*>(first & ~kTag);
  }
  auto holder = TheDevice().memory.upper_bound(first);
  Require(holder != TheDevice().memory.begin(), "an address is the device's");
  --holder;
  Require(first + bytes <= holder->first + holder->second.bytes, "an access stays in its buffer");
  return reinterpret_cast<char*>(first & ~kTag);
}

void Enqueue(CUstream handle, double microseconds, std::function<void()> work) {
  const std::lock_guard lock(TheDevice().mutex);
  RequireContext();
  CUstream_st& stream = StreamOf(handle);
  Require(!stream.context || stream.context == Contexts().back(), "the stream is the context's");
  (stream.capture ? stream.capture : &stream)
      ->work.emplace_back([microseconds, work = std::move(work)] {
        TheDevice().microseconds += microseconds / static_cast<double>(Setting("SPEED", 1));
        work();
      });
}

bool EnqueueLibraryCall(CUstream stream, const std::string& name, std::function<void()> work) {
  const std::lock_guard lock(TheDevice().mutex);
  if (LibraryIs("fails") || (LibraryIs("waits") && BreaksCapture())) return false;
  Enqueue(stream, LibraryIs("slow") ? 5000 : 300, [name, work = std::move(work)] {
    Log("run " + name);
    if (LibraryIs("crashes")) TheDevice().crashed = true;
    if (!Setting("DRY", 0)) work();
  });
  return true;
}

double Spoiled(double value) { return LibraryIs("wrong") ? 1.1 * value : value; }

double Relu(double value) {
  return LibraryIs("loses_nan") ? std::max(0.0, value) : std::max(value, 0.0);
}

void Drain(CUstream_st& stream) {
  for (const auto& work : std::exchange(stream.work, {})) work();
}

void DrainAll() {
  Drain(TheDevice().legacy);
  for (CUstream stream : TheDevice().streams) Drain(*stream);
}

bool BreaksCapture() {
  bool breaks = false;
  for (CUstream stream : TheDevice().streams) {
    if (!stream->capture || CaptureMode() == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
    const bool forbids = stream->capturer == std::this_thread::get_id()
                             ? stream->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                             : stream->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                   CaptureMode() == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (forbids) breaks = stream->invalidated = true;
  }
  return breaks;
}

}  // namespace mock
