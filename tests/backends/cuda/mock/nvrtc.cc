// Compiles CUDA C for the host with the compiler that TENON_CXX names. A misaligned vector, or an
// index outside an array, is trapped.
#include <nvrtc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/backends/cuda/mock/mock.h"

// NOLINTBEGIN(readability-identifier-naming)
struct _nvrtcProgram {
  std::string source;
  std::string log = {};
  std::string image = {};
  bool is_cubin = false;
};
// NOLINTEND(readability-identifier-naming)

namespace {

constexpr std::array kArchitectures = {60, 70, 75, 80, 86, 89, 90};

constexpr const char* kCudaOnTheHost = R"(
#define __device__
#define __global__
#define __forceinline__ inline
#define __shared__ static
#define __align__(n) __attribute__((aligned(n)))
#define __launch_bounds__(n)
struct uint3 { unsigned x, y, z; };
static const uint3* mock_position;
static unsigned long (*mock_exchange)(unsigned long, int);
#define threadIdx mock_position[0]
#define blockIdx mock_position[1]
static void __syncthreads() { mock_exchange(0, -1); }
template <typename T> static T __shfl_xor_sync(unsigned, T v, int lane_mask) {
  unsigned long bits = 0;
  __builtin_memcpy(&bits, &v, sizeof v);
  bits = mock_exchange(bits, lane_mask);
  __builtin_memcpy(&v, &bits, sizeof v);
  return v;
}
#define MOCK_VECTOR(name, T) \
  struct alignas(4 * sizeof(T)) name { T x, y, z, w; }; \
  static inline name make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }
MOCK_VECTOR(float4, float) MOCK_VECTOR(uint4, unsigned) MOCK_VECTOR(ushort4, unsigned short)
static inline float __uint_as_float(unsigned v) { return __builtin_bit_cast(float, v); }
static inline unsigned __float_as_uint(float v) { return __builtin_bit_cast(unsigned, v); }
static inline float from_f16(unsigned short v) { return __builtin_bit_cast(_Float16, v); }
static inline unsigned short to_f16(float v) { return __builtin_bit_cast(unsigned short, (_Float16)v); }
#define MOCK_MATH(name) \
  template <typename... T> static inline float name(T... v) { return __builtin_##name##f(v...); }
MOCK_MATH(exp) MOCK_MATH(exp2) MOCK_MATH(expm1) MOCK_MATH(log) MOCK_MATH(log1p) MOCK_MATH(sqrt)
MOCK_MATH(pow) MOCK_MATH(erf) MOCK_MATH(erfc) MOCK_MATH(fabs) MOCK_MATH(fma) MOCK_MATH(fmod)
MOCK_MATH(fmax) MOCK_MATH(fmin) MOCK_MATH(rint) MOCK_MATH(floor) MOCK_MATH(ceil) MOCK_MATH(trunc)
MOCK_MATH(round) MOCK_MATH(copysign) MOCK_MATH(sin) MOCK_MATH(cos) MOCK_MATH(tan) MOCK_MATH(asin)
MOCK_MATH(acos) MOCK_MATH(atan) MOCK_MATH(sinh) MOCK_MATH(cosh) MOCK_MATH(tanh) MOCK_MATH(asinh)
MOCK_MATH(acosh) MOCK_MATH(atanh)
static inline float rsqrt(float v) { return 1 / sqrt(v); }
static inline bool isnan(float v) { return v != v; }
static inline bool isinf(float v) { return __builtin_isinf(v); }
static inline bool isfinite(float v) { return __builtin_isfinite(v); }
template <typename T> static inline T abs(T v) { return v < 0 ? -v : v; }
template <typename A, typename B> static inline auto min(A a, B b) { return b < a || a != a ? b : a; }
template <typename A, typename B> static inline auto max(A a, B b) { return b > a || a != a ? b : a; }
template <typename P> constexpr int mock_is_pointer = 0;
template <typename P> constexpr int mock_is_pointer<P*> = 1;
template <typename... P> constexpr int mock_count(void (*)(P...)) { return sizeof...(P); }
template <typename... P> constexpr int mock_count_pointers(void (*)(P...)) { return (0 + ... + mock_is_pointer<P>); }
template <typename... P> static void mock_call(void (*f)(P...), void* const* arguments) {
  static_assert(((sizeof(P) == sizeof(void*)) && ...));
  struct Call { Call(void (*f)(P...), P... p) { f(p...); } };
  Call{f, (P)*arguments++...};
}
#line 1
)";

constexpr const char* kEntry = R"(
extern "C" {
int mock_parameters = mock_count(MOCK_KERNEL), mock_most_threads = MOCK_THREADS;
int mock_pointers = mock_count_pointers(MOCK_KERNEL);
void mock_entry(void* const* arguments, const uint3* position, decltype(mock_exchange) exchange) {
  mock_position = position;
  mock_exchange = exchange;
  mock_call(MOCK_KERNEL, arguments);
}
}
)";

// Takes the file's contents, and removes it.
std::string Take(const std::string& path) {
  std::string contents;
  if (std::FILE* file = std::fopen(path.c_str(), "rb")) {
    for (int c = 0; (c = std::fgetc(file)) != EOF;) contents += static_cast<char>(c);
    std::fclose(file);
  }
  unlink(path.c_str());
  return contents;
}

bool CompileForHost(_nvrtcProgram& program) {
  int threads = 0;
  std::array<char, 256> kernel = {};
  const char* const head = std::strstr(program.source.c_str(), "__launch_bounds__(");
  mock::Require(
      head && std::sscanf(head, "__launch_bounds__(%d) %255[^(]", &threads, kernel.data()) == 2,
      "the source has a kernel with launch bounds");
  std::string path = "/tmp/mock_nvrtc_XXXXXX";
  close(mkstemp(path.data()));
  const std::string command =
      "\"$TENON_CXX\" -std=c++20 -O1 -w -fPIC -shared -nostdlib -fuse-ld=mold -fno-builtin "
      "-fno-strict-aliasing -fsanitize=alignment,bounds -fsanitize-trap=all -DMOCK_KERNEL=" +
      std::string(kernel.data()) + " -DMOCK_THREADS=" + std::to_string(threads) +
      " -x c++ - -lm -lgcc -o " + path + " 2>" + path + ".log";
  std::FILE* const compiler = popen(command.c_str(), "we");
  std::fputs((kCudaOnTheHost + program.source + kEntry).c_str(), compiler);
  const bool compiled = pclose(compiler) == 0;
  program.log = Take(path + ".log");
  const std::string library = Take(path);
  const size_t bytes = library.size();
  program.image = std::string(reinterpret_cast<const char*>(&bytes), sizeof bytes) + library;
  return compiled;
}

nvrtcResult Give(const std::string& bytes, char* to) {
  std::memcpy(to, bytes.data(), bytes.size());
  return NVRTC_SUCCESS;
}

nvrtcResult Give(size_t value, size_t* to) {
  *to = value;
  return NVRTC_SUCCESS;
}

}  // namespace

extern "C" {

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 12;
  *minor = 4;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult) { return "NVRTC_ERROR_COMPILATION"; }

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = kArchitectures.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kArchitectures, architectures);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  *program = new _nvrtcProgram{source};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  mock::Require(count > 0, "an architecture is given");
  mock::Log(std::string("compile ") + options[0]);
  program->is_cubin = std::strstr(options[0], "=sm_");
  if (mock::Setting("DRY", 0)) {
    program->image = "nothing";
    return NVRTC_SUCCESS;
  }
  return CompileForHost(*program) ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return Give(program->log.size() + 1, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return Give(program->log + '\0', log);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  mock::Require(program->is_cubin, "a virtual architecture has no cubin");
  return Give(program->image.size(), size);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) { return Give(program->image, cubin); }

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  return Give(program->image.size(), size);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* ptx) { return Give(program->image, ptx); }

}  // extern "C"
