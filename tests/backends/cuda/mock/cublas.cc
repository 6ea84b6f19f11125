// D = epilogue(alpha op(A) op(B) + beta C), on column-major matrices.
//
// With MOCK_CUDA_REAL=1 each descriptor is also made in the real cuBLASLt, which needs no device
// for that, and must be taken there.
#include <dlfcn.h>

#include <cmath>
#include <cstring>
#include <map>
#include <numbers>
#include <numeric>

#include "backends/gpu/cuda/cublas_header.h"
#include "tests/backends/cuda/mock/mock.h"

using mock::Require;

namespace {

constexpr size_t kWorkspaceBytes = 4096;
// An algorithm ends in this.
constexpr uint64_t kLastWord = 7, kMark = 0xfedcba9876543210;

// Any of the three kinds.
struct Descriptor {
  std::map<int, std::string> attributes;
  void* real = nullptr;
  bool rounds_to_tf32 = false;

  template <typename T>
  T Get(int attribute, T fallback) const {
    const auto found = attributes.find(attribute);
    if (found == attributes.end()) return fallback;
    Require(found->second.size() == sizeof(T), "an attribute has its documented size");
    std::memcpy(&fallback, found->second.data(), sizeof(T));
    return fallback;
  }
};

Descriptor& Of(void* handle) { return *static_cast<Descriptor*>(handle); }

uint64_t AlignmentOf(void* layout) {
  return std::gcd(Of(layout).Get<uint64_t>(CUBLASLT_MATRIX_LAYOUT_LD, 0), uint64_t{4});
}

template <typename... Arguments>
void Mirror(const char* function, Arguments... arguments) {
  if (!mock::Setting("REAL", 0)) return;
  static void* const library = dlopen("libcublasLt.so.13", RTLD_LAZY | RTLD_DEEPBIND);
  Require(library, "the real cuBLASLt is installed");
  const auto real = reinterpret_cast<cublasStatus_t (*)(Arguments...)>(dlsym(library, function));
  Require(real(arguments...) == CUBLAS_STATUS_SUCCESS, "the real cuBLASLt takes the descriptor");
  mock::Log(std::string("real ") + function);
}

template <typename Handle, typename... Arguments>
cublasStatus_t Create(const char* function, Handle* handle, Arguments... arguments) {
  auto* const descriptor = new Descriptor;
  Mirror(function, &descriptor->real, arguments...);
  *handle = reinterpret_cast<Handle>(descriptor);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t Destroy(const char* function, void* handle) {
  Mirror(function, Of(handle).real);
  delete &Of(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t Set(const char* function, void* handle, int attribute, const void* value,
                   size_t bytes) {
  if (function) Mirror(function, Of(handle).real, attribute, value, bytes);
  Of(handle).attributes[attribute].assign(static_cast<const char*>(value), bytes);
  return CUBLAS_STATUS_SUCCESS;
}

// op(matrix).
struct Matrix {
  Matrix(const void* device_address, void* handle, int32_t operation) : address(device_address) {
    const Descriptor& layout = Of(handle);
    const auto stored = layout.Get<uint32_t>(CUBLASLT_MATRIX_LAYOUT_TYPE, 0);
    type = stored == CUDA_R_32F   ? mock::Element::kFloat32
           : stored == CUDA_R_16F ? mock::Element::kFloat16
                                  : mock::Element::kBFloat16;
    rows = layout.Get<int64_t>(CUBLASLT_MATRIX_LAYOUT_ROWS, 0);
    columns = layout.Get<int64_t>(CUBLASLT_MATRIX_LAYOUT_COLS, 0);
    column_stride = layout.Get<int64_t>(CUBLASLT_MATRIX_LAYOUT_LD, 0);
    batch = layout.Get<int32_t>(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1);
    batch_stride = layout.Get<int64_t>(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 0);
    Require(column_stride >= rows, "the leading dimension holds a column");
    Require(reinterpret_cast<uintptr_t>(address) % 16 == 0, "a matrix is aligned as promised");
    if (operation == CUBLAS_OP_T) {
      std::swap(rows, columns);
      std::swap(row_stride, column_stride);
    }
  }

  int64_t Offset(int64_t item, int64_t row, int64_t column) const {
    return item * batch_stride + row * row_stride + column * column_stride;
  }
  char* Bytes() const {
    return mock::Host(address, (Offset(batch - 1, rows - 1, columns - 1) + 1) * mock::Width(type));
  }

  const void* address;
  mock::Element type;
  int64_t rows, columns, batch, batch_stride, column_stride, row_stride = 1;
};

struct Product {
  Matrix a, b, c, d;
  float alpha, beta;
  uint32_t epilogue;
  const void* bias;
  bool rounds_to_tf32;

  double Factor(const Matrix& matrix, const char* bytes, int64_t offset) const {
    const double value = Load(matrix.type, bytes, offset);
    return rounds_to_tf32 ? mock::RoundedToTf32(value) : value;
  }

  void operator()() const {
    const char *left = a.Bytes(), *right = b.Bytes(), *addend = beta != 0 ? c.Bytes() : nullptr;
    const char* const biases =
        epilogue & CUBLASLT_EPILOGUE_BIAS ? mock::Host(bias, d.rows * Width(d.type)) : nullptr;
    char* const result = d.Bytes();
    for (int64_t n = 0; n < d.batch * d.columns * d.rows; ++n) {
      const int64_t i = n % d.rows, j = n / d.rows % d.columns, item = n / d.rows / d.columns;
      double v = 0;
      for (int64_t k = 0; k < a.columns; ++k) {
        v += Factor(a, left, a.Offset(item, i, k)) * Factor(b, right, b.Offset(item, k, j));
      }
      v *= alpha;
      if (addend) v += beta * Load(c.type, addend, c.Offset(item, i, j));
      if (biases) v += Load(d.type, biases, i);
      if (epilogue & CUBLASLT_EPILOGUE_RELU) v = mock::Relu(v);
      if (epilogue & CUBLASLT_EPILOGUE_GELU) {
        v *= 0.5 + 0.5 * std::tanh(std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v));
      }
      Store(d.type, result, d.Offset(item, i, j), mock::Spoiled(v));
    }
  }
};

}  // namespace

extern "C" {

size_t cublasLtGetVersion() { return 120400; }
const char* cublasLtGetStatusName(cublasStatus_t) { return "CUBLAS_STATUS_NOT_SUPPORTED"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  mock::RequireContext();
  *handle = reinterpret_cast<cublasLtHandle_t>(new Descriptor);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  mock::RequireContext();
  delete &Of(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
  Create(__func__, layout, type, rows, cols, ld);
  Set(nullptr, *layout, CUBLASLT_MATRIX_LAYOUT_TYPE, &type, sizeof type);
  Set(nullptr, *layout, CUBLASLT_MATRIX_LAYOUT_ROWS, &rows, sizeof rows);
  Set(nullptr, *layout, CUBLASLT_MATRIX_LAYOUT_COLS, &cols, sizeof cols);
  return Set(nullptr, *layout, CUBLASLT_MATRIX_LAYOUT_LD, &ld, sizeof ld);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  const bool rounds = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  Require((compute == CUBLAS_COMPUTE_32F || rounds) && scale == CUDA_R_32F, "sums are in float32");
  Create(__func__, operation, compute, scale);
  Of(*operation).rounds_to_tf32 = rounds;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return Create(__func__, preference);
}

#define DESCRIPTOR_FUNCTIONS(Kind, Attribute)                                                \
  cublasStatus_t Kind##Destroy(Kind##_t handle) { return Destroy(__func__, handle); }        \
  cublasStatus_t Kind##SetAttribute(Kind##_t handle, Attribute attribute, const void* value, \
                                    size_t bytes) {                                          \
    return Set(__func__, handle, attribute, value, bytes);                                   \
  }
DESCRIPTOR_FUNCTIONS(cublasLtMatrixLayout, cublasLtMatrixLayoutAttribute_t)
DESCRIPTOR_FUNCTIONS(cublasLtMatmulDesc, cublasLtMatmulDescAttributes_t)
DESCRIPTOR_FUNCTIONS(cublasLtMatmulPreference, cublasLtMatmulPreferenceAttributes_t)

// The one algorithm needs a workspace, and is for the leading dimension's alignment.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  mock::RequireContext();
  mock::Log("search cuBLASLt");
  if (mock::LibraryIs("refuses")) return CUBLAS_STATUS_NOT_SUPPORTED;
  Require(Of(preference).Get<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 256) <= 16,
          "no more alignment is promised than operands have");
  *count = Of(preference).Get<uint64_t>(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 0) > 0 ? 1 : 0;
  results[0] = {};
  results[0].algo.data[0] = AlignmentOf(a);
  results[0].algo.data[kLastWord] = kMark;
  results[0].workspaceSize = kWorkspaceBytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                       cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t,
                                       cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
                                       const cublasLtMatmulAlgo_t* algorithm,
                                       cublasLtMatmulHeuristicResult_t* result) {
  mock::RequireContext();
  Require(algorithm->data[kLastWord] == kMark, "an algorithm is one that the library gave");
  if (mock::LibraryIs("lacks_memory")) return CUBLAS_STATUS_ALLOC_FAILED;
  const bool is_odd = Of(d).Get<int64_t>(CUBLASLT_MATRIX_LAYOUT_COLS, 0) % 2 != 0;
  if (AlignmentOf(a) % algorithm->data[0] != 0 || (is_odd && mock::LibraryIs("refuses_odd"))) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  result->workspaceSize = kWorkspaceBytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t*,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  const Descriptor& how = Of(operation);
  const Product product = {
      {a, a_layout, how.Get<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_N)},
      {b, b_layout, how.Get<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_N)},
      {c, c_layout, CUBLAS_OP_N},
      {d, d_layout, CUBLAS_OP_N},
      *static_cast<const float*>(alpha),
      *static_cast<const float*>(beta),
      how.Get<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT),
      how.Get<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, nullptr),
      how.rounds_to_tf32};
  Require(product.a.rows == product.d.rows && product.b.columns == product.d.columns &&
              product.a.columns == product.b.rows && product.a.batch == product.d.batch &&
              product.b.batch == product.d.batch,
          "the sizes of a product agree");
  Require(workspace_bytes >= kWorkspaceBytes && reinterpret_cast<uintptr_t>(workspace) % 256 == 0,
          "the workspace is large enough, and aligned");
  const bool queued = mock::EnqueueLibraryCall(stream, "cublasLtMatmul", [=] {
    std::memset(mock::Host(workspace, kWorkspaceBytes), 0xff, kWorkspaceBytes);
    product();
  });
  return queued ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
