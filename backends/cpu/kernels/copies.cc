// Operators that only move elements. Where the result is a run of the operand's bytes, it is a
// view.

#include <algorithm>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "eval/indexing.h"
#include "ops/tensor/reshaping.h"
#include "ops/tensor/slicing.h"
#include "runtime/bound_operands.h"
#include "runtime/lowering/layout.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

bool WalkAlike(const Ints& shape, const View& a, const View& b) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

// Fills the result, which `to` walks whole, from the first operand.
Kernel CopyOrView(const KernelRequest& request, const Ints& shape, const View& to,
                  const View& from) {
  if (WalkAlike(shape, to, from)) return Kernel::View({from.offset * from.width});
  return Kernel::Running(
      [nest = LoopNest::Copy(shape, to, from), threads = request.threads](const Buffers& buffers) {
        nest.Run(threads, buffers.Out(), {buffers.In(0)});
      });
}

Kernel CopyOrView(const KernelRequest& request, const Ints& shape, const Ints& strides) {
  const DType dtype = request.inputs[0].dtype;
  return CopyOrView(request, shape, DenseView(shape, dtype), {strides, ByteWidth(dtype)});
}

Convention ReorderConvention(const Node& node, Layout hint) {
  return {{node.input(0)->layout()}, CanHold(hint, node.output()->type()) ? hint : Layout::kPlain};
}

Kernel MakeReorder(const KernelRequest& request) {
  const TensorSpec &x = request.inputs[0], &y = request.outputs[0];
  const size_t width = ByteWidth(x.dtype);
  return CopyOrView(request, x.shape, {StridesIn(y.layout, x.shape), width},
                    {StridesIn(x.layout, x.shape), width});
}

// A Transpose reads any layout, and so often moves nothing.
Convention TransposeConvention(const Node& node, Layout hint) {
  const Layout from = node.input(0)->layout();
  const bool follows = from == Layout::kPlain && CanHold(hint, node.output()->type());
  return {{from}, follows ? hint : Layout::kPlain};
}

Kernel MakeTranspose(const KernelRequest& request) {
  const TensorSpec &x = request.inputs[0], &y = request.outputs[0];
  const Ints own = StridesIn(x.layout, x.shape);
  View from = {{}, ByteWidth(x.dtype)};
  for (const int64_t axis : TransposePermutation(request.node, x.rank()))
    from.strides.push_back(own[axis]);
  return CopyOrView(request, y.shape, {StridesIn(y.layout, y.shape), from.width}, from);
}

Kernel MakeExpand(const KernelRequest& request) {
  const Ints& shape = request.outputs[0].shape;
  return CopyOrView(request, shape, BroadcastStrides(request.inputs[0].shape, shape));
}

Kernel MakeTile(const KernelRequest& request) {
  const Ints& x = request.inputs[0].shape;
  const Ints own = RowMajorStrides(x);
  Ints shape, strides;
  for (size_t axis = 0; axis < x.size(); ++axis) {
    shape.insert(shape.end(), {request.outputs[0].shape[axis] / x[axis], x[axis]});
    strides.insert(strides.end(), {0, own[axis]});
  }
  return CopyOrView(request, shape, strides);
}

// Both are walked as [batch, channels, block rows, block columns, rows, columns].
Kernel MakeBlockMove(const KernelRequest& request) {
  const bool to_space = request.node.Is("DepthToSpace");
  const TensorSpec& deep = to_space ? request.inputs[0] : request.outputs[0];
  const TensorSpec& wide = to_space ? request.outputs[0] : request.inputs[0];
  const int64_t block = request.node.Int("blocksize"), channels = wide.shape[1];
  const Ints d = StridesIn(deep.layout, deep.shape), w = StridesIn(wide.layout, wide.shape);
  const bool channels_first = to_space && request.node.String("mode") == "CRD";
  const int64_t place = channels_first ? d[1] : d[1] * channels;
  const size_t width = ByteWidth(deep.dtype);
  const View in_deep = {
      {d[0], channels_first ? d[1] * block * block : d[1], place * block, place, d[2], d[3]},
      width};
  const View in_wide = {{w[0], w[1], w[2], w[3], w[2] * block, w[3] * block}, width};
  return CopyOrView(request, {deep.shape[0], channels, block, block, deep.shape[2], deep.shape[3]},
                    to_space ? in_wide : in_deep, to_space ? in_deep : in_wide);
}

Kernel MakeSlice(const KernelRequest& request) {
  const TensorSpec &x = request.inputs[0], &y = request.outputs[0];
  const std::vector<AxisSlice> slices = ResolveSlice(BoundOperands(request).view()).value();
  View from = {StridesIn(x.layout, x.shape), ByteWidth(x.dtype)};
  for (size_t axis = 0; axis < slices.size(); ++axis) {
    from.offset += from.strides[axis] * slices[axis].start.number();
    from.strides[axis] *= slices[axis].step.number();
  }
  return CopyOrView(request, y.shape, {StridesIn(y.layout, y.shape), from.width}, from);
}

// Each part of a Concat or a Split, as a box within the whole.
struct Box {
  Ints shape;
  View in_part;
  View in_whole;
};

// Where the node's axis is in the physical shape of `whole`.
int64_t AxisIn(const Node& node, const TensorSpec& whole) {
  return PhysicalAxis(NormalizeAxis(node.Int("axis"), whole.rank()), whole.rank(), whole.layout);
}

std::vector<Box> Boxes(const Node& node, const TensorSpec& whole,
                       std::span<const TensorSpec> parts) {
  const int64_t axis = AxisIn(node, whole);
  View in_whole = DenseView(PhysicalShape(whole.shape, whole.layout), whole.dtype);
  std::vector<Box> boxes;
  for (const TensorSpec& part : parts) {
    const Ints shape = PhysicalShape(part.shape, whole.layout);
    boxes.push_back({shape, DenseView(shape, whole.dtype), in_whole});
    in_whole.offset += shape[axis] * in_whole.strides[axis];
  }
  return boxes;
}

Convention ConcatConvention(const Node& node, Layout hint) {
  const auto holds = [&](const Value* value) { return value && CanHold(hint, value->type()); };
  if (!holds(node.output()) || !std::all_of(node.inputs().begin(), node.inputs().end(), holds))
    return {};
  return {std::vector<Layout>(node.inputs().size(), hint), hint};
}

// The result is written from end to end, a row of each part in turn.
Kernel ConcatByRows(const KernelRequest& request, int64_t rows) {
  std::vector<size_t> widths;
  for (const TensorSpec& part : request.inputs) widths.push_back(part.byte_size() / rows);
  const auto whole = static_cast<int64_t>(request.outputs[0].byte_size()) / rows;
  return Kernel::Running([=, threads = request.threads](const Buffers& buffers) {
    ParallelFor(threads, rows, whole / 4 + 1, [&](int64_t first, int64_t end) {
      std::byte* to = buffers.outputs[0] + first * whole;
      for (int64_t row = first; row < end; ++row) {
        for (size_t part = 0; part < widths.size(); ++part)
          to = std::copy_n(buffers.inputs[part] + row * widths[part], widths[part], to);
      }
    });
  });
}

Kernel DenseConcat(const KernelRequest& request) {
  const TensorSpec& y = request.outputs[0];
  const int64_t rows = SizeBetween(PhysicalShape(y.shape, y.layout), 0, AxisIn(request.node, y));
  constexpr int64_t kLeastRowBytes = 64;
  if (rows >= int64_t{4} * request.threads &&
      static_cast<int64_t>(y.byte_size()) / rows >= kLeastRowBytes * std::ssize(request.inputs)) {
    return ConcatByRows(request, rows);
  }
  std::vector<LoopNest> nests;
  for (const Box& box : Boxes(request.node, request.outputs[0], request.inputs)) {
    nests.push_back(LoopNest::Copy(box.shape, box.in_whole, box.in_part));
  }
  return Kernel::Running([nests, threads = request.threads](const Buffers& buffers) {
    for (size_t index = 0; index < nests.size(); ++index) {
      nests[index].Run(threads, buffers.Out(), {buffers.In(index)});
    }
  });
}

// The result extends the first part, which it may have been given in place.
Kernel MakeConcat(const KernelRequest& request) {
  Kernel kernel = DenseConcat(request);
  const TensorSpec& y = request.outputs[0];
  if (y.layout != Layout::kPlain) return kernel;
  const int64_t axis = AxisIn(request.node, y);
  std::vector<Ints> shapes;
  for (const TensorSpec& part : request.inputs) shapes.push_back(part.shape);
  kernel.bind = [=, dense = std::move(kernel.bind), whole = y.shape, width = ByteWidth(y.dtype),
                 threads = request.threads](const Buffers& buffers) -> Launch {
    if (buffers.input_rooms[0] == Room{} && buffers.output_rooms[0] == Room{})
      return dense(buffers);
    std::vector<std::pair<size_t, LoopNest>> copies;
    View to = {buffers.output_rooms[0].Strides(whole), width};
    for (size_t part = 0; part < shapes.size(); ++part) {
      if (part > 0 || buffers.inputs[0] != buffers.outputs[0]) {
        const View from = {buffers.input_rooms[part].Strides(shapes[part]), width};
        copies.emplace_back(part, LoopNest::Copy(shapes[part], to, from));
      }
      to.offset += shapes[part][axis] * to.strides[axis];
    }
    return [&buffers, threads, copies = std::move(copies)] {
      for (const auto& [part, copy] : copies) copy.Run(threads, buffers.Out(), {buffers.In(part)});
    };
  };
  kernel.strided_inputs = {0};
  kernel.appends = {{.axis = axis}};
  return kernel;
}

Kernel MakeSplit(const KernelRequest& request) {
  std::vector<LoopNest> nests;
  std::vector<size_t> offsets;
  for (const Box& box : Boxes(request.node, request.inputs[0], request.outputs)) {
    nests.push_back(LoopNest::Copy(box.shape, box.in_part, box.in_whole));
    if (WalkAlike(box.shape, box.in_part, box.in_whole)) {
      offsets.push_back(box.in_whole.offset * box.in_whole.width);
    }
  }
  if (offsets.size() == nests.size()) return Kernel::View(offsets);
  return Kernel::Running([nests, threads = request.threads](const Buffers& buffers) {
    for (size_t index = 0; index < nests.size(); ++index) {
      nests[index].Run(threads, buffers.Out(index), {buffers.In(0)});
    }
  });
}

Verdict SupportsDropout(const Node& node) {
  const Value* training = node.input(2);
  const Tensor* flag = training ? training->constant() : nullptr;
  if (training && (!flag || flag->size() != 1 || flag->IntAt(0) != 0)) {
    return Verdict::No("it may be in training mode");
  }
  return OnAnyType(node);
}

Kernel MakeDropout(const KernelRequest& request) {
  if (request.outputs.size() == 1) return Kernel::View();
  Kernel kernel = Kernel::Running([bytes = request.inputs[0].byte_size(),
                                   count = request.inputs[0].size()](const Buffers& buffers) {
    if (buffers.inputs[0] != buffers.outputs[0]) {
      std::copy_n(buffers.inputs[0], bytes, buffers.outputs[0]);
    }
    std::fill_n(buffers.Out<bool>(1), count, true);
  });
  kernel.may_overwrite = {0};
  return kernel;
}

}  // namespace

void AddCopyKernels(KernelTable& table) {
  table["tenon.Reorder"] = {MakeReorder, OnAnyType, ReorderConvention};
  table["Transpose"] = {MakeTranspose, OnAnyType, TransposeConvention};
  table["Expand"] = {MakeExpand, OnAnyType, {}, /*takes_empty_operands=*/true};
  table["Tile"] = {MakeTile, OnAnyType};
  table["DepthToSpace"] = table["SpaceToDepth"] = {MakeBlockMove, OnAnyType, KeepsLayout};
  table["Slice"] = {MakeSlice, OnAnyType, KeepsLayoutGiven({1, 2, 3, 4})};
  table["Concat"] = {MakeConcat, OnAnyType, ConcatConvention, /*takes_empty_operands=*/true};
  table["Split"] = {MakeSplit, OnAnyType, KeepsLayout};
  table["Dropout"] = {MakeDropout, SupportsDropout, KeepsLayout};
}

}  // namespace tenon::cpu
