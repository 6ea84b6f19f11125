// What the generator makes: functions in a C that both dialects accept, and how to launch them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/tensor.h"
#include "runtime/backend.h"
#include "support/error.h"

namespace tenon {

enum class Dialect : std::uint8_t { kCuda, kOpenCl };

// Every GPU that tenon runs on offers this much.
inline constexpr int64_t kMaxGroupSize = 256;
inline constexpr size_t kMaxSharedBytes = 32768;

// A pointer that a function takes.
struct KernelParameter {
  enum class Kind : std::uint8_t {
    kInput,    // Operand `index`.
    kOutput,   // Result `index`.
    kScratch,  // `index` bytes into the scratch space.
    kPacked,   // What `pack` makes of operand `index`, whose contents are known. It is made and
               // uploaded once per `format`.
    kTable,    // What `pack` makes of the sizes alone.
    kFault,    // One int32, where the function stores i + 1 to raise the i-th of `faults`.
  };

  Kind kind = Kind::kInput;
  size_t index = 0;
  // As the body knows it, and the type of its elements there.
  std::string name = {};
  DType dtype = DType::kFloat32;
  std::string format = {};
  std::function<Tensor()> pack = {};
};

// A number that a function takes, so that one text serves many sizes.
struct SizeArgument {
  // As the body knows it.
  std::string name;
  DType dtype;
  int64_t value;
  // Among the parameters. If that operand or result has a Room, its capacity is passed instead.
  std::optional<size_t> room_of = {};
};

// One launch. No text of the model's is in it.
struct KernelSource {
  // An identifier that says what kind of kernel it is.
  std::string name;
  std::vector<KernelParameter> parameters = {};
  // Definitions that come before the function, and the statements inside it.
  std::string helpers = {};
  std::string body = {};
  std::array<int64_t, 3> groups = {1, 1, 1};
  std::array<int64_t, 3> group_size = {1, 1, 1};
  std::vector<SizeArgument> sizes = {};
  // It only copies what the kernel's Appends keep, and is left out if they all grow in place.
  bool carries_over = false;
};

// One node at one set of sizes. The other members are as in Kernel.
struct GeneratedKernel {
  std::vector<KernelSource> launches = {};
  size_t scratch_bytes = 0;
  std::vector<size_t> may_overwrite = {};
  std::vector<size_t> view_offsets = {};
  std::vector<Error> faults = {};
  std::vector<Append> appends = {};
};

// What an element is called in memory.
std::string StoredType(DType dtype);

// What comes once before any number of functions; see prelude.cc. It needs no header.
std::string Prelude(Dialect dialect);

// The function, called `symbol`. In CUDA it takes one pointer per parameter. In OpenCL it takes two
// arguments for each: a buffer, and a ulong offset in bytes. An i64 for each size follows.
std::string Render(const KernelSource& source, const std::string& symbol, Dialect dialect);

}  // namespace tenon
