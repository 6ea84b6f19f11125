// Operators whose positions are data. Every index is checked.

#include "eval/indexing.h"

#include <cstring>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

// Reads operand 1, which holds int32 or int64.
class Indices {
 public:
  explicit Indices(const KernelRequest& request) : wide_(request.inputs[1].dtype == DType::kInt64) {
    if (!wide_ && request.inputs[1].dtype != DType::kInt32) {
      throw Unimplemented("the indices are neither int32 nor int64");
    }
  }

  // In [0, size).
  int64_t At(const Buffers& buffers, int64_t position, int64_t size) const {
    const int64_t index =
        wide_ ? buffers.In<int64_t>(1)[position] : buffers.In<int32_t>(1)[position];
    if (index < -size || index >= size) {
      throw OutOfRange("index {} is outside an axis of size {}", index, size);
    }
    return index < 0 ? index + size : index;
  }

 private:
  bool wide_;
};

void CopyRun(const std::byte* from, int64_t bytes, std::byte* to) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else {
    std::memcpy(to, from, bytes);
  }
}

// In bytes: all the axes of `x` from `axis` on.
int64_t RunBytes(const TensorSpec& x, int64_t axis) {
  return SizeBetween(x.shape, axis, x.rank()) * static_cast<int64_t>(ByteWidth(x.dtype));
}

Kernel MakeGather(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  const Indices indices(request);
  const int64_t axis = NormalizeAxis(request.node.Int("axis"), x.rank());
  const int64_t outer = SizeBetween(x.shape, 0, axis), size = x.shape[axis];
  const int64_t count = request.inputs[1].size(), run = RunBytes(x, axis + 1);
  const Tensor& known = request.inputs[1].contents;
  if (outer == 1 && count == 1 && known.defined()) {
    const int64_t index = indices.At({{nullptr, known.bytes()}, {}}, 0, size);
    return Kernel::View({static_cast<size_t>(index * run)});
  }
  return Kernel::Running([=, threads = request.threads](const Buffers& buffers) {
    ParallelFor(threads, outer * count, run / 4 + 4, [&](int64_t first, int64_t end) {
      for (int64_t item = first, slab = first / count, at = first % count; item < end; ++item) {
        CopyRun(buffers.inputs[0] + (slab * size + indices.At(buffers, at, size)) * run, run,
                buffers.outputs[0] + item * run);
        if (++at == count) at = 0, ++slab;
      }
    });
  });
}

// The runs of operand 0 that the tuples of GatherND and ScatterND point to.
class Tuples {
 public:
  Tuples(const KernelRequest& request, int64_t batch_axes) : indices_(request) {
    const TensorSpec &x = request.inputs[0], &tuples = request.inputs[1];
    const auto first = x.shape.begin() + batch_axes;
    sizes_.assign(first, first + tuples.shape.back());
    count_ = tuples.size() / tuples.shape.back();
    per_batch_ = count_ / SizeBetween(x.shape, 0, batch_axes);
    run_ = RunBytes(x, batch_axes + tuples.shape.back());
  }

  int64_t count() const { return count_; }
  int64_t run() const { return run_; }
  // In bytes.
  int64_t Offset(const Buffers& buffers, int64_t tuple) const {
    int64_t offset = per_batch_ == count_ ? 0 : tuple / per_batch_;
    int64_t position = tuple * std::ssize(sizes_);
    for (const int64_t size : sizes_)
      offset = offset * size + indices_.At(buffers, position++, size);
    return offset * run_;
  }

 private:
  Indices indices_;
  Ints sizes_;
  int64_t count_;
  int64_t per_batch_;
  int64_t run_;
};

Kernel MakeGatherNd(const KernelRequest& request) {
  const Tuples tuples(request, request.node.Int("batch_dims"));
  return Kernel::Running([tuples](const Buffers& buffers) {
    for (int64_t tuple = 0; tuple < tuples.count(); ++tuple) {
      CopyRun(buffers.inputs[0] + tuples.Offset(buffers, tuple), tuples.run(),
              buffers.outputs[0] + tuple * tuples.run());
    }
  });
}

Verdict SupportsScatterNd(const Node& node) {
  return node.String("reduction") == "none" ? OnAnyType(node) : Verdict::No("it has a reduction");
}

Kernel MakeScatterNd(const KernelRequest& request) {
  const Tuples tuples(request, 0);
  const size_t bytes = request.inputs[0].byte_size();
  Kernel kernel = Kernel::Running([tuples, bytes](const Buffers& buffers) {
    if (buffers.outputs[0] != buffers.inputs[0]) {
      std::memcpy(buffers.outputs[0], buffers.inputs[0], bytes);
    }
    for (int64_t tuple = 0; tuple < tuples.count(); ++tuple) {
      CopyRun(buffers.inputs[2] + tuple * tuples.run(), tuples.run(),
              buffers.outputs[0] + tuples.Offset(buffers, tuple));
    }
  });
  kernel.may_overwrite = {0};
  return kernel;
}

}  // namespace

void AddIndexingKernels(KernelTable& table) {
  table["Gather"] = {MakeGather, OnAnyType};
  table["GatherND"] = {MakeGatherNd, OnAnyType};
  table["ScatterND"] = {MakeScatterNd, SupportsScatterNd};
}

}  // namespace tenon::cpu
