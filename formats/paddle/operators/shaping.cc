// Operators that rearrange, join, cut, repeat or pad tensors.
#include <llvm/ADT/STLExtras.h>

#include <algorithm>

#include "formats/paddle/operators/families.h"
#include "formats/paddle/translator.h"
#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

constexpr int64_t kMostParts = 1 << 16;
constexpr size_t kMostAxes = 9;

Ints AxesOf(const Call& op, std::string_view key) {
  Ints axes = op.Get(key).ints;
  if (axes.size() > kMostAxes) throw InvalidArgument("it names {} axes", axes.size());
  return axes;
}

Expr FlattenRange(Call& op) {
  const Expr x = op.In("X");
  if (x.rank() == 0) return x.PadRank(1);
  const int64_t first = x.Axis(op.Int("start_axis", 1)), last = x.Axis(op.Int("stop_axis", 1));
  if (first > last) throw InvalidArgument("its axes {} and {} are out of order", first, last);
  if (first == last) return x;
  if (first == 1 && last == x.rank() - 1) return x.Apply("Flatten");
  // -1 would be ambiguous in an empty batch, so it is a last resort.
  const auto sizes = x.value()->type().shape->begin();
  const Dim merged = Product({sizes + first, sizes + last + 1});
  Exprs shape(first, 0);
  shape.emplace_back(merged.IsNumber() && merged != 0 ? merged.number() : -1);
  shape.emplace_back(x.Sizes(last + 1));
  return x.Reshape(shape);
}

// Paddle removes only those of the axes that turn out to have size 1. A named axis of open size
// must be 1, unless the result only leaves the model.
Expr Squeeze(Call& op) {
  const Expr x = op.In("X");
  Ints named;
  for (const int64_t axis : AxesOf(op, "axes|axis")) {
    if (x.rank() > 0) named.push_back(x.Axis(axis));
  }
  Ints ones, open, kept(x.rank(), 1);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!named.empty() && !llvm::is_contained(named, axis)) continue;
    if (ProvablyDifferent(x.dim(axis), 1)) continue;
    (x.dim(axis) == 1 ? ones : open).push_back(axis);
    kept[axis] = 0;
  }
  if (!open.empty() && named.empty()) {
    op.translator().LetRankVary();
    return x.Apply("Squeeze");
  }
  if (!open.empty() && op.translator().OnlyLeaves(op.operation().Name())) {
    const Expr sizes = x.Sizes();
    const Expr stays = sizes.Apply("Equal", {1})
                           .Apply("Not")
                           .Apply("Or", {op.emitter().IntList(kept).Cast(DType::kBool)});
    return x.Apply("Reshape", {sizes.Apply("Compress", {stays}, {{"axis", 0}})},
                   {{"allowzero", 1}});
  }
  llvm::append_range(ones, open);
  llvm::sort(ones);
  return x.Squeeze(ones);
}

// Each axis counts in the result of those before it.
Expr Unsqueeze(Call& op) {
  const Expr x = op.In("X");
  Ints places;
  for (const int64_t axis : AxesOf(op, "AxesTensorList|AxesTensor|axes")) {
    const int64_t place = NormalizeAxis(axis, x.rank() + std::ssize(places) + 1);
    for (int64_t& earlier : places) earlier += earlier >= place;
    places.push_back(place);
  }
  llvm::sort(places);
  return x.Unsqueeze(places);
}

Exprs Parts(const Expr& x, int64_t axis, const Expr& sizes, int64_t count) {
  if (count < 1 || count > kMostParts) throw InvalidArgument("it cannot have {} parts", count);
  Attributes attributes = {{"axis", axis}};
  if (!sizes) attributes.Set("num_outputs", count);
  return x.emitter().Emit("Split", {x, sizes}, std::move(attributes), count);
}

Expr Split(Call& op) {
  const Expr x = op.In("X");
  const int64_t axis = x.Axis(op.Int("AxisTensor|axis", 0));
  if (op.Int("num", 0) > 0) {
    const int64_t count = std::min(op.Count("num"), kMostParts + 1);
    const Expr each = x.Size(axis) / count;
    return op.SetList(Parts(x, axis, op.emitter().List(Exprs(count, each)), count));
  }
  // A size of -1 takes what the others leave.
  Expr sizes = op.List("SectionsTensorList|sections");
  const Tensor known = sizes.Known();
  if (known.defined()) {
    const Ints numbers = known.ToInts();
    Exprs parts(numbers.begin(), numbers.end());
    if (const auto open = llvm::find(numbers, -1); open != numbers.end()) {
      double others = 1;
      for (const int64_t size : numbers) others += static_cast<double>(size);
      parts[open - numbers.begin()] = x.Size(axis) - others;
    }
    sizes = op.emitter().List(parts);
  } else {
    const Expr taken = sizes.Reduce("ReduceSum", {0}, true) + 1;
    const Expr rest = x.Size(axis) - taken;
    sizes = Where(sizes < 0, rest, sizes);
  }
  return op.SetList(Parts(x, axis, sizes, sizes.FixedSize(0)));
}

Expr Unstack(Call& op) {
  const Expr x = op.In("X");
  const int64_t axis = x.Axis(op.Int("axis", 0));
  const int64_t stated = op.is_pir() ? op.Int("num", 0) : std::ssize(op.Results());
  Exprs parts = Parts(x, axis, {}, stated > 0 ? stated : x.FixedSize(axis));
  for (Expr& part : parts) part = part.Squeeze({axis});
  return op.SetList(parts);
}

// A size of -1 keeps the operand's, as 1 does in ONNX.
Expr Expand(Call& op) {
  const Expr sizes = op.List("Shape|expand_shapes_tensor|shape");
  const std::optional<Dims>& elements = sizes.value()->type().elements;
  const auto natural = [](const Dim& size) { return size.LowerBound() >= 0; };
  const bool plain = elements && llvm::all_of(*elements, natural);
  return op.In("X").Apply("Expand", {plain ? sizes : sizes.Apply("Abs")});
}

Expr ExpandAs(Call& op) {
  const Expr like = op.Optional("Y");
  return op.In("X").Apply("Expand", {like ? like.Sizes() : op.List("target_shape").Apply("Abs")});
}

// The shorter of the shape and the counts is extended at the front.
Expr Tile(Call& op) {
  Expr x = op.In("X");
  const Expr counts = op.List(
      "RepeatTimes|repeat_times_tensor|repeat_times|ExpandTimes|expand_times_tensor|expand_times");
  const int64_t length = counts.FixedSize(0);
  if (length > static_cast<int64_t>(kMostAxes)) throw InvalidArgument("it has {} counts", length);
  while (x.rank() < length) x = x.Unsqueeze({0});
  Exprs all(x.rank() - length, 1);
  all.emplace_back(counts);
  return x.Apply("Tile", {op.emitter().List(all)});
}

Expr RepeatInterleave(Call& op) {
  const Expr x = op.In("X");
  const int64_t count = op.Count("Repeats|repeats"), axis = op.Int("dim|axis", 0);
  return x.Gather(axis, (x.Size(axis) * count).Iota() / count);
}

Expr Flip(Call& op) {
  Expr x = op.In("X");
  for (const int64_t axis : AxesOf(op, "axis")) x = x.Slice(axis, -1, -kToTheEnd, -1);
  return x;
}

Expr Roll(Call& op) {
  const Expr x = op.In("X"), shifts = op.List("ShiftsTensor|shifts");
  const Ints named = AxesOf(op, "axis");
  Expr y = named.empty() ? x.Reshape({-1}) : x;
  const Ints axes = named.empty() ? Ints{0} : named;
  Emitter& e = op.emitter();
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Expr size = y.Size(axes[i]), axis = e.IntList({axes[i]});
    const Expr cut = e.List({size - shifts.Slice(0, i, i + 1).Apply("Mod", {size})});
    y = Concat({y.Apply("Slice", {cut, e.IntList({kToTheEnd}), axis}),
                y.Apply("Slice", {e.IntList({0}), cut, axis})},
               axes[i]);
  }
  return named.empty() ? y.Reshape({x.Sizes()}) : y;
}

// `places` says which of `amounts` goes before each axis, then after each; -1 is for none.
Expr Padded(const Call& op, const Expr& amounts, const Ints& places) {
  const Expr x = op.In("X");
  Emitter& e = op.emitter();
  const Expr pads = e.List({e.List({amounts, 0}).Gather(0, e.IntList(places))});
  const std::string mode = op.Text("mode", "constant");
  if (mode == "constant") return x.Apply("Pad", {pads, op.Scalar("pad_value|value", x.dtype(), 0)});
  if (mode != "circular")
    return x.Apply("Pad", {pads}, {{"mode", mode == "reflect" ? mode : "edge"}});
  // ONNX wraps only from opset 19.
  Expr y = x;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Expr before = pads.At(0, axis), after = pads.At(0, x.rank() + axis), size = x.Size(axis);
    if (places[axis] < 0) continue;
    y = y.Gather(axis, ((size + before + after).Iota() - before).Apply("Mod", {size}));
  }
  return y;
}

Expr Pad(Call& op) {
  const int64_t rank = op.In("X").rank();
  const Expr amounts = op.List("paddings");
  if (amounts.dim(0) != 2 * rank) throw InvalidArgument("it needs two paddings for each axis");
  Ints places(2 * rank);
  for (int64_t i = 0; i < 2 * rank; ++i) places[i] = i % rank * 2 + i / rank;
  return Padded(op, amounts, places);
}

// pad2d lists the height first, and pad3d the width.
Expr PadSpatial(Call& op) {
  const Ints befores = op.type() == "pad2d" ? Ints{0, 2} : Ints{4, 2, 0};
  const int64_t rank = std::ssize(befores) + 2, first = op.ChannelsLast() ? 1 : 2;
  if (op.In("X").rank() != rank) throw InvalidArgument("its operand must have {} axes", rank);
  Ints places(2 * rank, -1);
  for (int64_t i = 0; i < std::ssize(befores); ++i) {
    places[first + i] = befores[i];
    places[rank + first + i] = befores[i] + 1;
  }
  return Padded(op, op.List("Paddings|paddings"), places);
}

Expr PixelShuffle(Call& op) {
  const Attributes block = {{"blocksize", op.Count("upscale_factor", 1)}, {"mode", "CRD"}};
  return WithChannelsFirst(op.In("X"), op.ChannelsLast(),
                           [&](Expr x) { return x.Apply("DepthToSpace", {}, block); });
}

Expr PixelUnshuffle(Call& op) {
  const int64_t k = op.Count("downscale_factor", 1);
  return WithChannelsFirst(op.In("X"), op.ChannelsLast(), [&](Expr x) {
    const Expr height = x.Size(2) / k, width = x.Size(3) / k;
    return x.Reshape({0, 0, height, k, width, k})
        .Transpose({0, 1, 3, 5, 2, 4})
        .Reshape({0, x.Size(1) * (k * k), height, width});
  });
}

Expr ChannelShuffle(Call& op) {
  const int64_t groups = op.Count("group|groups", 1);
  return WithChannelsFirst(op.In("X"), op.ChannelsLast(), [&](Expr x) {
    return x.Reshape({0, groups, x.Size(1) / groups, x.Sizes(2)})
        .MoveAxis(1, 2)
        .Reshape({x.Sizes()});
  });
}

Expr Triangle(Call& op) {
  const bool lower = op.Flag("lower", op.type() == "tril");
  return op.In("X").Apply("Trilu", {op.Scalar("diagonal", DType::kInt64, 0)}, {{"upper", !lower}});
}

Expr Pick(Call& op) {
  const Exprs list = op.All("X");
  return list[NormalizeAxis(op.Int("index"), std::ssize(list))];
}

Expr Combine(Call& op) {
  Exprs list;
  for (const Slot& slot : op.operation().inputs) {
    for (const std::string& name : slot.variables) list.push_back(op.translator().ReadOne(name));
  }
  return op.SetList(list);
}

Expr Unpack(Call& op) {
  const Exprs list = op.All("X");
  for (size_t i = 0; i < list.size(); ++i) op.Set(i, {list[i]});
  return {};
}

}  // namespace

Translations Shaping() {
  return {
      {"reshape reshape2", "reshape", "X Shape",
       [](Call& op) { return op.In("X").Reshape({op.List("ShapeTensor|Shape|shape")}); }},
      {"transpose transpose2", "transpose", "X",
       [](Call& op) {
         const Expr x = op.In("X");
         Ints order = AxesOf(op, "axis|perm");
         for (int64_t& axis : order) axis = x.Axis(axis);
         return order.empty() ? x : x.Transpose(order);
       }},
      {"flatten flatten2", "", "",
       [](Call& op) { return op.In("X").Apply("Flatten", {}, {{"axis", op.Int("axis", 1)}}); }},
      {"flatten_contiguous_range", "flatten", "X", FlattenRange},
      {"squeeze squeeze2", "squeeze", "X axis", Squeeze},
      {"unsqueeze unsqueeze2", "unsqueeze", "X axes", Unsqueeze},
      {"concat", "concat", "X axis",
       [](Call& op) { return Concat(op.All("X"), op.Int("AxisTensor|axis", 0)); }},
      {"stack", "stack", "X", [](Call& op) { return Stack(op.All("X"), op.Int("axis", 0)); }},
      {"split", "split", "X sections axis", Split},
      {"", "split_with_num", "X axis", Split},
      {"unstack unbind", "unstack unbind", "X", Unstack},
      {"expand_v2", "expand", "X Shape", Expand},
      {"expand_as_v2", "expand_as", "X Y", ExpandAs},
      {"tile expand", "tile", "X RepeatTimes", Tile},
      {"repeat_interleave", "repeat_interleave", "X", RepeatInterleave},
      {"flip reverse", "flip", "X", Flip},
      {"roll", "roll", "X shifts", Roll},
      {"pad", "pad", "X pad_value", Pad},
      {"pad2d pad3d", "pad3d", "X Paddings", PadSpatial},
      {"pixel_shuffle", "pixel_shuffle", "X", PixelShuffle},
      {"pixel_unshuffle", "pixel_unshuffle", "X", PixelUnshuffle},
      {"shuffle_channel channel_shuffle", "channel_shuffle", "X", ChannelShuffle},
      {"tril_triu", "tril triu", "X", Triangle},
      {"", "builtin.combine", "", Combine},
      {"", "builtin.split", "X", Unpack},
      {"", "builtin.slice", "X", Pick},
  };
}

}  // namespace tenon::paddle
