// CLBlast has no epilogues, and a call may be several kernels. So by default it gets only the large
// products that have none. Its half-precision products are of no use: they accumulate in 16 bits.
#include "backends/gpu/opencl/clblast.h"

#include <clblast_c.h>

#include <algorithm>
#include <climits>

#include "backends/gpu/codegen/generator_table.h"
#include "backends/gpu/device/launches.h"
#include "backends/gpu/device/library_use.h"
#include "backends/gpu/problems/product.h"
#include "support/make_error.h"
#include "support/shared_library.h"

namespace tenon::opencl {
namespace {

// In each of the three sizes. A smaller product gains less than CLBlast takes to compile itself.
constexpr int64_t kSmallestSide = 256;

struct ClBlast {
  decltype(&CLBlastSgemm) gemm = nullptr;
  decltype(&CLBlastSgemmStridedBatched) batched_gemm = nullptr;
};

const ClBlast& Library() {
  static const ClBlast kLibrary = [] {
    const SharedLibrary library("CLBlast", {"libclblast.so.1"});
    ClBlast functions;
    library.Bind(functions.gemm, "CLBlastSgemm");
    library.Bind(functions.batched_gemm, "CLBlastSgemmStridedBatched");
    return functions;
  }();
  return kLibrary;
}

// A dense matrix as CLBlast takes it, counted in elements.
struct Matrix {
  cl_mem buffer;
  size_t offset;
  CLBlastTranspose transpose;
  size_t leading;
  size_t stride;
};

Matrix MatrixAt(const Context& context, const std::byte* address, const MatrixOperand& operand,
                int64_t rows, int64_t columns, int64_t batch) {
  const BufferPlace place = context.Resolve(address);
  const bool row_major = operand.column_stride == 1 || columns == 1;
  const size_t offset = place.offset / sizeof(float);
  const size_t stride = operand.batch_strides.empty() ? 0 : operand.batch_strides[0];
  if (offset + stride * (batch - 1) + rows * columns > INT_MAX) {
    throw ResourceExhausted("a matrix lies past the 8 GB that CLBlast can reach")
        .WithHint("Add gpu_library_pass with the option use: never.");
  }
  return {place.buffer, offset, row_major ? CLBlastTransposeNo : CLBlastTransposeYes,
          static_cast<size_t>(row_major ? columns : rows), stride};
}

// y = alpha a b
void Multiply(const ProductProblem& problem, const Context& context, const Buffers& buffers,
              cl_event* event) {
  const int64_t m = problem.rows, n = problem.columns, k = problem.depth;
  const int64_t batch = ElementCount(problem.batch);
  const Matrix a = MatrixAt(context, buffers.inputs[problem.a.index], problem.a, m, k, batch);
  const Matrix b = MatrixAt(context, buffers.inputs[problem.b.index], problem.b, k, n, batch);
  const Matrix y = MatrixAt(context, buffers.outputs[0], {0, n, 1, {m * n}}, m, n, batch);
  cl_command_queue queue = Queue::Of(*buffers.stream);
  const CLBlastStatusCode status =
      batch == 1 ? Library().gemm(CLBlastLayoutRowMajor, a.transpose, b.transpose, m, n, k,
                                  problem.alpha, a.buffer, a.offset, a.leading, b.buffer, b.offset,
                                  b.leading, 0, y.buffer, y.offset, y.leading, &queue, event)
                 : Library().batched_gemm(CLBlastLayoutRowMajor, a.transpose, b.transpose, m, n, k,
                                          problem.alpha, a.buffer, a.offset, a.leading, a.stride,
                                          b.buffer, b.offset, b.leading, b.stride, 0, y.buffer,
                                          y.offset, y.leading, y.stride, batch, &queue, event);
  Check(status, "multiply matrices with CLBlast");
  buffers.stream->Launched("clblast_product");
}

bool HasEpilogue(const ProductProblem& problem) {
  return problem.bias || problem.residual || !problem.activation.op.empty();
}

// y = activation(y + beta bias + residual)
KernelSource Epilogue(const ProductProblem& problem, const KernelRequest& request) {
  gpu::KernelWriter writer("product_epilogue", request);
  const int64_t size = request.outputs[0].size();
  writer.Line("const int item = GROUP_ID(0) * {} + LOCAL_ID(0);", kMaxGroupSize);
  writer.Open("if (item < {})", size);
  const gpu::Index at = gpu::Index::Variable("item", size);
  std::string sum = writer.Read(writer.Output(), at);
  if (const std::optional<MatrixOperand>& bias = problem.bias) {
    const gpu::Index place = at / problem.columns % problem.rows * bias->row_stride +
                             at % problem.columns * bias->column_stride;
    sum += Format(" + {} * {}", gpu::Literal(problem.beta),
                  writer.Read(writer.Input(bias->index), place));
  }
  if (problem.residual) sum += " + " + writer.Read(writer.Input(*problem.residual), at);
  writer.Write(writer.Output(), at,
               gpu::Activate(writer, problem.activation, writer.Define("float", sum)));
  writer.Close();
  return writer.Finish({gpu::CeilDiv(size, kMaxGroupSize), 1, 1}, {kMaxGroupSize, 1, 1});
}

}  // namespace

std::optional<Kernel> ClBlastProduct(const KernelRequest& request, GpuDevice& device,
                                     std::shared_ptr<const Context> context) {
  const Node& node = request.node;
  if (!node.IsOneOf({"MatMul", "Gemm", "tenon.FullyConnected"})) return {};
  const ProductProblem problem = ReadProduct(request);
  const int64_t side = std::min({problem.rows, problem.columns, problem.depth});
  if (problem.dtype != DType::kFloat32 || problem.batch.size() > 1 || side == 0) return {};
  const bool is_better = side >= kSmallestSide && !HasEpilogue(problem);
  if (!is_better && LibraryUseOf(node) != LibraryUse::kAlways) return {};
  Library();

  Kernel epilogue;
  if (HasEpilogue(problem)) epilogue = Launching({{Epilogue(problem, request)}}, request, device);
  return Kernel::Running([=, has_run = std::make_shared<bool>(false)](const Buffers& buffers) {
    cl_event first_run = nullptr;
    Multiply(problem, *context, buffers, *has_run ? nullptr : &first_run);
    if (first_run) ExpectRan(first_run);
    *has_run = true;
    if (epilogue.bind) epilogue.bind(buffers)();
  });
}

}  // namespace tenon::opencl
