// What the mock driver offers the other mocks. They share no code with tenon, and follow NVIDIA's
// documentation alone.
//
// The device is strict. Its addresses cannot be read through; work runs only when something waits
// for it, which freeing memory does not; and a call that breaks a rule of the API ends the process
// with status 70, so that no fallback can hide it.
//
// These variables, each led by MOCK_CUDA_, set it up:
//   VERSION, ARCH, DEVICES, MEMORY   12040, 90, 1, and its bytes
//   MULTIPROCESSORS                  128
//   DRY      1 to run no kernel, and so take NVRTC's real cubins
//   LOG      a file that gets a line for each notable call
//   LIBRARY  what is the matter with cuBLASLt and cuDNN: slow, wrong, loses_nan, refuses,
//            fails, waits (which no capture allows), crashes or lacks_memory; refuses_odd, of
//            cuBLASLt's rows; gives_zero or gives_one, as the log-sum of a query that sees no key
//   CUDNN    its version: 91000
//   WORKSPACE   the bytes that cuDNN's engine on tensor cores needs
//   SPEED    how many times faster than usual the clock finds all work
#pragma once

#include <cuda.h>

#include <bit>
#include <cstdint>
#include <functional>
#include <string>

namespace mock {

int64_t Setting(const std::string& name, int64_t fallback);
bool LibraryIs(const std::string& state);
void Log(const std::string& line);
void Require(bool condition, const char* rule);
void RequireContext();

// Where device memory really lies. The bytes must be within one allocation.
char* Host(const void* address, size_t bytes);
// Queues work that takes `microseconds` on the device's clock.
void Enqueue(CUstream stream, double microseconds, std::function<void()> work);
// The same for a library's call, as MOCK_CUDA_LIBRARY has it. False if the call is to fail.
bool EnqueueLibraryCall(CUstream stream, const std::string& name, std::function<void()> work);
// What a library makes of a result, and of ReLU.
double Spoiled(double value);
double Relu(double value);

enum class Element : std::uint8_t { kFloat32, kFloat16, kBFloat16 };

inline size_t Width(Element type) { return type == Element::kFloat32 ? 4 : 2; }

inline double RoundedToTf32(double value) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  return value != value ? value : std::bit_cast<float>((bits + 0x1000) & ~uint32_t{0x1fff});
}

inline double Load(Element type, const char* base, int64_t index) {
  if (type == Element::kFloat32) return reinterpret_cast<const float*>(base)[index];
  const uint16_t bits = reinterpret_cast<const uint16_t*>(base)[index];
  if (type == Element::kFloat16) return std::bit_cast<_Float16>(bits);
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

inline void Store(Element type, char* base, int64_t index, double value) {
  const auto single = static_cast<float>(value);
  if (type == Element::kFloat32) {
    reinterpret_cast<float*>(base)[index] = single;
  } else {
    reinterpret_cast<uint16_t*>(base)[index] =
        type == Element::kFloat16 ? std::bit_cast<uint16_t>(static_cast<_Float16>(single))
        : single != single        ? 0x7fc0
                                  : (std::bit_cast<uint32_t>(single) + 0x8000) >> 16;
  }
}

}  // namespace mock
