// Pooling over fixed and adaptive windows.
#include <llvm/ADT/STLExtras.h>

#include "formats/paddle/operators/families.h"
#include "formats/paddle/operators/window.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

// Cell i covers floor(i * size / count) up to ceil((i + 1) * size / count). Each cell gathers as
// many elements as the widest has, and repeats its last one or gives the surplus no weight.
Expr AdaptAxis(const Expr& x, int64_t axis, int64_t count, bool is_max) {
  const Expr size = x.Size(axis), cell = x.emitter().IntList({count}).Iota().PadRank(2);
  const Expr start = cell * size / count, end = ((cell + 1) * size + (count - 1)) / count;
  const Expr places = start + ((size + (2 * count - 2)) / count).Iota();
  const Expr cells = x.Gather(axis, places.Apply("Min", {end - 1}));
  if (is_max) return cells.Reduce("ReduceMax", {axis + 1});
  const int64_t rank = cells.rank() - axis;
  const Expr sum = Where((places < end).PadRank(rank), cells, 0).Reduce("ReduceSum", {axis + 1});
  return sum / (end - start).Cast(x.dtype()).Squeeze({1}).PadRank(rank - 1);
}

Expr Global(const Expr& x, bool is_max) {
  return x.Apply(is_max ? "GlobalMaxPool" : "GlobalAveragePool");
}

Expr Adaptive(Expr x, const Ints& counts, bool is_max) {
  if (counts == Ints(counts.size(), 1)) return Global(x, is_max);
  Ints kernel(counts.size(), 1);
  for (int64_t i = 0; i < std::ssize(counts); ++i) {
    const Dim size = x.dim(2 + i);
    if (size.IsNumber() && size.number() % counts[i] == 0) {
      kernel[i] = size.number() / counts[i];
    } else if (counts[i] == 1) {
      x = x.Reduce(is_max ? "ReduceMax" : "ReduceMean", {2 + i}, true);
    } else {
      x = AdaptAxis(x, 2 + i, counts[i], is_max);
    }
  }
  if (kernel == Ints(kernel.size(), 1)) return x;
  return x.Apply(is_max ? "MaxPool" : "AveragePool", {},
                 {{"kernel_shape", kernel}, {"strides", kernel}});
}

// `pads` covers the spatial axes, in ONNX's order.
Expr Padded(const Expr& x, Ints pads, double value) {
  pads.insert(pads.begin() + std::ssize(pads) / 2, 2, 0);
  pads.insert(pads.begin(), 2, 0);
  return x.Apply("Pad", {x.emitter().IntList(pads), value});
}

// For windows that ONNX's attributes cannot describe: pads the operand, and for an average divides
// by the share of each window that counts. `counted` is the padding that does, on either side.
Expr PoolPadded(const Expr& x, Window window, const Ints& counted, bool is_max) {
  const Ints pads = std::exchange(window.pads, Ints(window.pads.size(), 0));
  const Attributes plain = window.ToAttributes();
  if (is_max) return Padded(x, pads, Lowest(x.dtype())).Apply("MaxPool", {}, plain);
  Ints uncounted = pads;
  for (size_t i = 0; i < pads.size(); ++i) uncounted[i] -= counted[i];
  Emitter& e = x.emitter();
  const Expr sizes = e.List({1, 1, x.Sizes(2)});
  const Expr mask = Padded(Padded(e.Fill(sizes, e.Scalar(x.dtype(), 1)), counted, 1), uncounted, 0);
  const Expr share = mask.Apply("AveragePool", {}, plain);
  return Padded(x, pads, 0).Apply("AveragePool", {}, plain) / share;
}

Expr Fixed(const Call& op, const Expr& x, const Ints& kernel, bool is_max) {
  Window window(op, x, kernel);
  const size_t rank = kernel.size();
  const bool ceil = op.Flag("ceil_mode"), exclusive = is_max || op.Flag("exclusive", true);
  const char* onnx = is_max ? "MaxPool" : "AveragePool";
  if (window.pads.empty()) {
    if (exclusive && !ceil) return x.Apply(onnx, {}, window.ToAttributes());
    throw Unimplemented("under SAME, its operand's sizes would have to be known")
        .WithHint("Fix the sizes of the inputs with --shape.");
  }
  // Where pads count in an average, Paddle takes the one before an axis for the one after it too.
  Ints counted(2 * rank, 0);
  bool direct = true;
  for (size_t i = 0; i < rank; ++i) {
    const int64_t before = window.pads[i], stride = window.strides[i];
    int64_t& after = window.pads[rank + i];
    if (!exclusive) counted[i] = counted[rank + i] = before;
    // Paddle's division truncates, so an axis a little shorter than the window still gives a cell.
    const Dim room = x.dim(2 + static_cast<int64_t>(i)) + before + after - kernel[i];
    if (!ceil && room.IsNumber() && room.number() < 0 && room.number() > -stride) {
      after -= room.number();
    }
    // ONNX drops a last window that starts beyond the operand.
    const bool overhangs = ceil && stride > kernel[i] - after && Mod(room, stride) != 0;
    direct &= !overhangs && before < kernel[i] && after < kernel[i];
  }
  const bool counts_pads = llvm::any_of(counted, [](int64_t pad) { return pad > 0; });
  if (direct && (!counts_pads || (!ceil && counted == window.pads))) {
    Attributes attributes = window.ToAttributes();
    if (ceil) attributes.Set("ceil_mode", 1);
    if (counts_pads) attributes.Set("count_include_pad", 1);
    return x.Apply(onnx, {}, attributes);
  }
  for (size_t i = 0; ceil && i < rank; ++i) window.pads[rank + i] += window.strides[i] - 1;
  return PoolPadded(x, window, counted, is_max);
}

Expr Pool(Call& op) {
  if (op.Wants(1)) throw Unimplemented("the places of its maxima are not computed");
  const std::string kind = op.Text("pooling_type", "max");
  if (kind != "max" && kind != "avg") throw Unimplemented("it pools by '{}'", kind);
  return WithChannelsFirst(op.In("X"), op.ChannelsLast(), [&](Expr x) {
    if (x.rank() < 3) throw InvalidArgument("its operand has only {} axes", x.rank());
    if (op.Flag("global_pooling")) return Global(x, kind == "max");
    const Ints sizes = op.Counts("ksize|kernel_size", x.rank() - 2, 1);
    return op.Flag("adaptive") ? Adaptive(x, sizes, kind == "max")
                               : Fixed(op, x, sizes, kind == "max");
  });
}

}  // namespace

Translations Pooling() {
  return {
      {"pool2d pool3d max_pool2d_with_index", "pool2d pool3d max_pool2d_with_index", "X ksize",
       Pool, "Out Mask"},
  };
}

}  // namespace tenon::paddle
