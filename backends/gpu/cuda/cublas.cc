// cuBLASLt's matrices are column-major, and its epilogues work only in that order. The bytes of a
// row-major y are the column-major y^T, so it is asked for y^T = b^T a^T: the operands change
// places, and the bias runs down the columns, as it requires.
#include "backends/gpu/cuda/cublas.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <span>
#include <utility>

#include "backends/gpu/cuda/cublas_header.h"
#include "backends/gpu/cuda/stream.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cuda {
namespace {

constexpr int kAlgorithms = 8;

bool HasBiasVector(const ProductProblem& product) {
  return product.bias && product.beta == 1 && product.bias->row_stride == 0 &&
         (product.bias->column_stride == 1 || product.columns == 1);
}

bool HasBiasMatrix(const ProductProblem& product) {
  return product.bias && !HasBiasVector(product) && !product.residual &&
         (product.bias->row_stride == product.columns || product.rows == 1) &&
         (product.bias->column_stride == 1 || product.columns == 1);
}

// The operand that is cuBLASLt's matrix C, which it adds before the activation.
std::optional<size_t> Addend(const ProductProblem& product) {
  return HasBiasMatrix(product) ? product.bias->index : product.residual;
}

// Its GELU is the form with tanh.
std::optional<uint32_t> Epilogue(const ProductProblem& product) {
  const bool bias = HasBiasVector(product);
  const Activation& activation = product.activation;
  if (activation.op.empty()) return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  if (activation.op == "Relu") return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  if (activation.op == "Gelu" && activation.approximates_with_tanh) {
    return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  }
  return std::nullopt;
}

std::optional<cudaDataType> DataType(DType dtype) {
  if (dtype == DType::kFloat32) return CUDA_R_32F;
  if (dtype == DType::kFloat16) return CUDA_R_16F;
  if (dtype == DType::kBFloat16) return CUDA_R_16BF;
  return std::nullopt;
}

bool IsTransposed(const MatrixOperand& matrix) { return matrix.column_stride != 1; }

}  // namespace

struct Cublas::Library {
  explicit Library(std::shared_ptr<const Context> owner)
      : context(std::move(owner)),
        library(LoadNvidiaLibrary("cuBLASLt", ToolkitFiles(*context, "cublasLt"))) {
    const Context::Scope scope(*context);
    cublasLtHandle_t created = nullptr;
    Check(cublasLtCreate(&created), "start");
    handle = context->Own(created, cublasLtDestroy);
  }

  void Check(cublasStatus_t status, std::string_view action) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    throw Error(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCategory::kResourceExhausted
                                                     : ErrorCategory::kExternal,
                Format("cuBLASLt cannot {}: {}", action, cublasLtGetStatusName(status)));
  }

  // The library reads `value` as the type that its header gives for the attribute.
  template <typename Setter, typename Object, typename Attribute, typename T>
  void Set(Setter set, const Object& object, Attribute attribute, const T& value) const {
    Check(set(object.get(), attribute, &value, sizeof(T)), "take an attribute");
  }

  std::shared_ptr<const Context> context;
  SharedLibrary library;
  TENON_ENTRY_POINT(cublasLtCreate);
  TENON_ENTRY_POINT(cublasLtDestroy);
  TENON_ENTRY_POINT(cublasLtGetVersion);
  TENON_ENTRY_POINT(cublasLtGetStatusName);
  TENON_ENTRY_POINT(cublasLtMatrixLayoutCreate);
  TENON_ENTRY_POINT(cublasLtMatrixLayoutDestroy);
  TENON_ENTRY_POINT(cublasLtMatrixLayoutSetAttribute);
  TENON_ENTRY_POINT(cublasLtMatmulDescCreate);
  TENON_ENTRY_POINT(cublasLtMatmulDescDestroy);
  TENON_ENTRY_POINT(cublasLtMatmulDescSetAttribute);
  TENON_ENTRY_POINT(cublasLtMatmulPreferenceCreate);
  TENON_ENTRY_POINT(cublasLtMatmulPreferenceDestroy);
  TENON_ENTRY_POINT(cublasLtMatmulPreferenceSetAttribute);
  TENON_ENTRY_POINT(cublasLtMatmulAlgoGetHeuristic);
  TENON_ENTRY_POINT(cublasLtMatmulAlgoCheck);
  TENON_ENTRY_POINT(cublasLtMatmul);
  std::shared_ptr<cublasLtContext> handle;
};

// The descriptors of one product, whose bias vector, if any, is at one address. To find or
// check an algorithm, the library reads only the alignment from that.
class Cublas::Call {
 public:
  Call(std::shared_ptr<const Library> library, const ProductProblem& product, const Terms& terms,
       const void* bias = reinterpret_cast<const void*>(kDeviceOperandAlignment))
      : api_(std::move(library)), product_(product), workspace_limit_(terms.workspace_limit) {
    const auto layout = [&](const MatrixOperand& matrix, int64_t rows, int64_t columns) {
      if (IsTransposed(matrix)) std::swap(rows, columns);
      return RowMajor(rows, columns, matrix.batch_strides.empty() ? 0 : matrix.batch_strides[0]);
    };
    a_ = layout(product.a, product.rows, product.depth);
    b_ = layout(product.b, product.depth, product.columns);
    y_ = RowMajor(product.rows, product.columns, product.rows * product.columns);

    cublasLtMatmulDesc_t created = nullptr;
    const cublasComputeType_t compute = terms.allows_tf32 && product.dtype == DType::kFloat32
                                            ? CUBLAS_COMPUTE_32F_FAST_TF32
                                            : CUBLAS_COMPUTE_32F;
    api_->Check(api_->cublasLtMatmulDescCreate(&created, compute, CUDA_R_32F),
                "describe a product");
    operation_.reset(created, api_->cublasLtMatmulDescDestroy);
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, const auto& value) {
      api_->Set(api_->cublasLtMatmulDescSetAttribute, operation_, attribute, value);
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, int32_t{IsTransposed(product.b) ? CUBLAS_OP_T : CUBLAS_OP_N});
    set(CUBLASLT_MATMUL_DESC_TRANSB, int32_t{IsTransposed(product.a) ? CUBLAS_OP_T : CUBLAS_OP_N});
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, *Epilogue(product));
    if (HasBiasVector(product)) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }

  std::vector<Algorithm> Search() const {
    const Context::Scope scope(*api_->context);
    cublasLtMatmulPreference_t created = nullptr;
    api_->Check(api_->cublasLtMatmulPreferenceCreate(&created), "describe a search");
    const std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> preference(
        created, api_->cublasLtMatmulPreferenceDestroy);
    const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, const auto& value) {
      api_->Set(api_->cublasLtMatmulPreferenceSetAttribute, preference, attribute, value);
    };
    set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{workspace_limit_});
    // The other schemes round the parts of a split sum to the result's type.
    set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto matrix :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      set(matrix, uint32_t{kDeviceOperandAlignment});
    }

    std::vector<cublasLtMatmulHeuristicResult_t> found(kAlgorithms);
    int count = 0;
    api_->Check(api_->cublasLtMatmulAlgoGetHeuristic(api_->handle.get(), operation_.get(), b_.get(),
                                                     a_.get(), y_.get(), y_.get(), preference.get(),
                                                     kAlgorithms, found.data(), &count),
                "find an algorithm");
    std::vector<Algorithm> algorithms;
    for (const cublasLtMatmulHeuristicResult_t& one : std::span(found).first(count)) {
      if (one.state != CUBLAS_STATUS_SUCCESS) continue;
      algorithms.emplace_back(std::begin(one.algo.data), std::end(one.algo.data));
    }
    if (algorithms.empty()) throw External("cuBLASLt has no algorithm for it");
    return algorithms;
  }

  // The algorithm with its workspace at these sizes. Throws External if it does not suit them.
  cublasLtMatmulHeuristicResult_t Fit(const Algorithm& algorithm) const {
    const Context::Scope scope(*api_->context);
    cublasLtMatmulHeuristicResult_t fitted = {};
    TENON_CHECK(algorithm.size() == std::size(fitted.algo.data));
    std::ranges::copy(algorithm, fitted.algo.data);
    api_->Check(api_->cublasLtMatmulAlgoCheck(api_->handle.get(), operation_.get(), b_.get(),
                                              a_.get(), y_.get(), y_.get(), &fitted.algo, &fitted),
                "use its algorithm");
    if (fitted.workspaceSize > workspace_limit_) {
      throw External("cuBLASLt needs {} of scratch space", FormatBytes(fitted.workspaceSize));
    }
    return fitted;
  }

  void Queue(const cublasLtMatmulHeuristicResult_t& algorithm, const Buffers& buffers) const {
    const Context::Scope scope(*api_->context);
    const std::optional<size_t> addend = Addend(product_);
    // With a beta of 0, C is not read.
    const float beta = HasBiasMatrix(product_) ? product_.beta : addend ? 1 : 0;
    const std::byte* const c = addend ? buffers.inputs[*addend] : buffers.outputs[0];
    api_->Check(api_->cublasLtMatmul(
                    api_->handle.get(), operation_.get(), &product_.alpha,
                    buffers.inputs[product_.b.index], b_.get(), buffers.inputs[product_.a.index],
                    a_.get(), &beta, c, y_.get(), buffers.outputs[0], y_.get(), &algorithm.algo,
                    algorithm.workspaceSize > 0 ? buffers.scratch : nullptr,
                    algorithm.workspaceSize, CudaStream::HandleOf(*buffers.stream)),
                "multiply");
    buffers.stream->Launched("cublaslt_product");
  }

 private:
  using MatrixLayout = std::shared_ptr<cublasLtMatrixLayoutOpaque_t>;

  MatrixLayout RowMajor(int64_t rows, int64_t columns, int64_t batch_stride) const {
    cublasLtMatrixLayout_t created = nullptr;
    api_->Check(api_->cublasLtMatrixLayoutCreate(&created, *DataType(product_.dtype),
                                                 /*rows=*/columns, /*cols=*/rows, /*ld=*/columns),
                "describe a matrix");
    MatrixLayout layout(created, api_->cublasLtMatrixLayoutDestroy);
    if (!product_.batch.empty()) {
      api_->Set(api_->cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                static_cast<int32_t>(product_.batch[0]));
      api_->Set(api_->cublasLtMatrixLayoutSetAttribute, layout,
                CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_stride);
    }
    return layout;
  }

  std::shared_ptr<const Library> api_;
  ProductProblem product_;
  size_t workspace_limit_;
  MatrixLayout a_, b_, y_;
  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation_;
};

Cublas::Cublas(std::shared_ptr<const Context> context)
    : library_(std::make_shared<Library>(std::move(context))) {}

bool Cublas::CanExpress(const ProductProblem& product) {
  const int64_t largest =
      std::max({product.rows, product.columns, product.depth, ElementCount(product.batch)});
  return DataType(product.dtype) && Epilogue(product) && product.depth > 0 &&
         product.batch.size() <= 1 && largest <= std::numeric_limits<int32_t>::max() &&
         (!product.bias || HasBiasVector(product) || HasBiasMatrix(product));
}

Candidate Cublas::Offer(const ProductProblem& product, const Terms& terms) const {
  const auto make = [library = library_, product, terms](const KernelRequest&,
                                                         const Algorithm& algorithm) {
    const cublasLtMatmulHeuristicResult_t fitted = Call(library, product, terms).Fit(algorithm);
    const auto bind = [library, product, terms, fitted](const Buffers& buffers) -> Launch {
      const void* const bias = product.bias ? buffers.inputs[product.bias->index] : nullptr;
      return [call = Call(library, product, terms, bias), fitted, buffers] {
        call.Queue(fitted, buffers);
      };
    };
    return Kernel{bind, fitted.workspaceSize};
  };
  return {Format("cuBLASLt {}", library_->cublasLtGetVersion()),
          [library = library_, product, terms] { return Call(library, product, terms).Search(); },
          make};
}

}  // namespace tenon::cuda
