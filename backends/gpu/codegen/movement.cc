// Operators that only move elements, as maps from the result's coordinates to the operand's.

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "backends/gpu/codegen/forms.h"
#include "backends/gpu/codegen/recipe.h"
#include "backends/gpu/codegen/sweep.h"
#include "ops/tensor/reshaping.h"
#include "ops/tensor/slicing.h"
#include "runtime/bound_operands.h"

namespace tenon::gpu {
namespace {

using IndexMap = std::function<Indices(const KernelRequest&, const Indices&)>;

// Each coordinate repeats the position's text, so a chain of reshapes would multiply its length.
constexpr size_t kMaxPositionText = 160;
// No offset overflows by it.
constexpr int64_t kMaxKeptStep = 1 << 20;

Recipe Moving(IndexMap source, Reach reach, std::vector<size_t> known_inputs = {}) {
  return {.element = OneResult([source = std::move(source)](const Site& site, const Indices& at) {
            return site.read(0, source(site.request, at));
          }),
          .reach = reach,
          .known_inputs = std::move(known_inputs)};
}

Recipe Permuting(IndexMap source, IndexMap destination) {
  Recipe recipe = Moving(std::move(source), Reach::kOnce);
  recipe.destination = std::move(destination);
  return recipe;
}

std::string Reshape(const Site& site, const Indices& at) {
  Index position = Flatten(at, SizesOf(site.out()));
  if (position.text().size() > kMaxPositionText) {
    position = site.writer.LetIndex(position.text(), CountOf(site.out()));
  }
  return site.read(0, Unflatten(position, SizesOf(site.in(0))));
}

Indices ReshapeDestination(const KernelRequest& request, const Indices& at) {
  return Unflatten(Flatten(at, SizesOf(request.inputs[0])), SizesOf(request.outputs[0]));
}

Indices TransposeSource(const KernelRequest& request, const Indices& at) {
  const Ints permutation = TransposePermutation(request.node, std::ssize(at));
  Indices from(at.size());
  for (size_t axis = 0; axis < at.size(); ++axis) from[permutation[axis]] = at[axis];
  return from;
}

Indices TransposeDestination(const KernelRequest& request, const Indices& at) {
  Indices to;
  for (const int64_t axis : TransposePermutation(request.node, std::ssize(at)))
    to.push_back(at[axis]);
  return to;
}

// Axis 1, taken as [rows, columns], is transposed.
Indices WithChannelsTransposed(Indices at, int64_t rows, int64_t columns) {
  at[1] = at[1] % columns * rows + at[1] / columns;
  return at;
}

Indices ShuffleSource(const KernelRequest& request, const Indices& at) {
  const int64_t groups = request.node.Int("groups");
  return WithChannelsTransposed(at, request.inputs[0].shape[1] / groups, groups);
}

Indices ShuffleDestination(const KernelRequest& request, const Indices& at) {
  const int64_t groups = request.node.Int("groups");
  return WithChannelsTransposed(at, groups, request.inputs[0].shape[1] / groups);
}

// DepthToSpace and SpaceToDepth, between the tensor with few channels and the one with many.
struct Blocks {
  explicit Blocks(const KernelRequest& request)
      : side(request.node.Int("blocksize")),
        channels(std::min(request.inputs[0].shape[1], request.outputs[0].shape[1])),
        channel_first(request.node.FindAttr("mode") && request.node.String("mode") == "CRD") {}

  int64_t side;
  int64_t channels;
  bool channel_first;
};

Indices IntoDepth(const KernelRequest& request, const Indices& at) {
  const auto [side, channels, channel_first] = Blocks(request);
  const Index place = at[2] % side * side + at[3] % side;
  return {at[0], channel_first ? at[1] * (side * side) + place : place * channels + at[1],
          at[2] / side, at[3] / side};
}

Indices IntoSpace(const KernelRequest& request, const Indices& at) {
  const auto [side, channels, channel_first] = Blocks(request);
  const Index place = channel_first ? at[1] % (side * side) : at[1] / channels;
  return {at[0], channel_first ? at[1] / (side * side) : at[1] % channels,
          at[2] * side + place / side, at[3] * side + place % side};
}

Indices SliceSource(const KernelRequest& request, Indices at) {
  const std::vector<AxisSlice> slices = ResolveSlice(BoundOperands(request).view()).value();
  const std::vector<AxisSlice> forms =
      ResolveSlice(SymbolicOperands(request).view())
          .value_or(std::vector<AxisSlice>(at.size(), {Dim(), Dim()}));
  for (size_t axis = 0; axis < at.size(); ++axis) {
    const AxisSlice &slice = slices[axis], &form = forms[axis];
    // Where the length happens to be 1, any step will do.
    const bool is_free =
        slice.length == 1 && form.step.IsNumber() && std::abs(form.step.number()) <= kMaxKeptStep;
    const Size step(is_free ? form.step.number() : slice.step.number(), form.step);
    at[axis] = at[axis] * step + Size(slice.start.number(), form.start);
  }
  return at;
}

Indices ExpandSource(const KernelRequest& request, const Indices& at) {
  return BroadcastTo(SizesOf(request.inputs[0]), at);
}

Indices TileSource(const KernelRequest& request, Indices at) {
  const Sizes sizes = SizesOf(request.inputs[0]);
  for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = at[axis] % sizes[axis];
  return at;
}

std::string Split(const Site& site, Indices at, size_t result) {
  const int64_t axis = site.Axis();
  for (size_t earlier = 0; earlier < result; ++earlier)
    at[axis] = at[axis] + SizeOf(site.out(earlier), axis);
  return site.read(0, at);
}

std::string Concat(const Site& site, const Indices& at) {
  const int64_t axis = site.Axis();
  std::string value;
  Size end = 0;
  for (size_t operand = 0; operand < site.request.inputs.size(); ++operand) {
    const Size start = end, length = SizeOf(site.in(operand), axis);
    end = end + length;
    if (length == 0) continue;
    if (length.value() == site.out().shape[axis]) return site.read(operand, at);
    Indices from = at;
    from[axis] = at[axis] - start;
    const std::string inside = Within(site.writer, at[axis], start, end);
    const std::string part = site.writer.Guarded(inside, [&] { return site.read(operand, from); });
    value = value.empty() ? part : site.Let(Format("{} ? {} : {}", inside, part, value));
  }
  return value;
}

// Each part is copied to its place, so the work does not grow with their number. A cache's past has
// a launch of its own, which is left out when the cache grows in place.
GeneratedKernel ConcatAlone(const KernelRequest& request) {
  const TensorSpec& whole = request.outputs[0];
  const int64_t axis = NormalizeAxis(request.node.Int("axis"), whole.rank());
  const bool grows = ExtendsCache(request.node) && whole.layout == Layout::kPlain &&
                     request.inputs[0].layout == Layout::kPlain;
  std::vector<Sweep> past, sweeps;
  Size start = 0;
  for (size_t operand = 0; operand < request.inputs.size(); ++operand) {
    const TensorSpec& part = request.inputs[operand];
    if (part.size() == 0) continue;
    const bool is_past = grows && operand == 0;
    const auto copy = [=, &request, &whole, &part](KernelWriter& writer, Indices at) {
      const std::string value =
          is_past
              ? writer.Read(writer.Input(0), writer.OffsetInRoom(writer.Input(0), part, axis, at))
              : ReadOperand(writer, request, operand, at);
      at[axis] = at[axis] + start;
      const Pointer result = writer.Output();
      writer.Write(result,
                   grows ? writer.OffsetInRoom(result, whole, axis, at) : OffsetOf(whole, at),
                   value);
    };
    (is_past ? past : sweeps).push_back({part, copy});
    start = start + SizeOf(part, axis);
  }
  GeneratedKernel kernel;
  AddSweeps(kernel, "carry_over", request, past);
  for (KernelSource& launch : kernel.launches) launch.carries_over = true;
  AddSweeps(kernel, "concat", request, sweeps);
  if (grows) kernel.appends = {{.axis = axis}};
  return kernel;
}

// Which of `kept` elements is at `position`, if `before` are added ahead of them.
Index PaddedSource(KernelWriter& writer, const std::string& mode, const Index& position,
                   const Size& before, const Size& kept) {
  if (mode == "edge" || (mode != "wrap" && kept.value() == 1)) {
    return writer.LetIndex(Format("{0} < {1} ? 0 : {0} < {2} ? {0} - {1} : {3}", position.text(),
                                  before, before + kept, kept - 1),
                           kept);
  }
  const Size period = mode == "wrap" ? kept : 2 * (kept - 1);
  Index phase = (position + ((before / period + 1) * period - before)) % period;
  if (mode == "wrap") return phase;
  return writer.LetIndex(Format("{0} < {1} ? {0} : {2} - {0}", phase.text(), kept, period), kept);
}

std::string Pad(const Site& site, const Indices& at) {
  const PadAmounts amounts = ResolvePad(BoundOperands(site.request).view()).value();
  const PadAmounts forms = ResolvePad(SymbolicOperands(site.request).view())
                               .value_or(PadAmounts{Dims(at.size()), Dims(at.size())});
  const std::string& mode = site.node().String("mode");
  Indices from = at;
  std::string inside;
  for (int64_t axis = 0; axis < std::ssize(at); ++axis) {
    const Size before(amounts.before[axis].number(), forms.before[axis]);
    const Size after(amounts.after[axis].number(), forms.after[axis]);
    const Size added = Max(before, 0), cropped = added - before;
    const Size kept = SizeOf(site.in(0), axis) - cropped + Min(after, 0);
    if (kept.value() <= 0) throw Unimplemented("nothing of the operand is kept");
    from[axis] = at[axis] - before;
    if (before.IsAtMost(0) && after.IsAtMost(0)) continue;
    if (mode != "constant") {
      from[axis] = PaddedSource(site.writer, mode, at[axis], added, kept) + cropped;
      continue;
    }
    const std::string here = Within(site.writer, at[axis], added, added + kept);
    inside = inside.empty() ? here : site.writer.Let("bool", Format("{} && {}", inside, here));
  }
  if (inside.empty()) return site.read(0, from);
  const std::string x = site.writer.Guarded(inside, [&] { return site.read(0, from); });
  return site.Let(
      Format("{} ? {} : {}", inside, x, site.request.Has(2) ? site.ReadScalar(2) : "0"));
}

std::string Trilu(const Site& site, const Indices& at) {
  const std::string x = site.read(0, at);
  return site.Let(Format("(i64){} - (i64){} {} {} ? {} : 0", at.back().text(),
                         at[at.size() - 2].text(), site.node().Int("upper") != 0 ? ">=" : "<=",
                         site.request.Has(1) ? site.ReadScalar(1) : "0", x));
}

std::string ConstantOfShape(const Site& site, const Indices& /*at*/) {
  return Literal(site.node().Attr("value").AsTensor(), 0);
}

std::string Range(const Site& site, const Indices& at) {
  const std::string start = site.ReadScalar(0), step = site.ReadScalar(2);
  return site.Let(IsFloat(site.out().dtype)
                      ? Format("fma((float){}, {}, {})", at[0].text(), step, start)
                      : Format("(u64){} * (u64){} + (u64){}", at[0].text(), step, start));
}

}  // namespace

bool ExtendsCache(const Node& node) {
  return node.Is("Concat") && !node.graph().parent() && node.input(0)->IsInput() &&
         node.output()->IsOutput() && !node.input(0)->dim(node.Int("axis")).IsNumber();
}

void AddMovement(Recipes& recipes) {
  for (const char* op : {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}) {
    recipes[op] = {.element = OneResult(Reshape),
                   .reach = Reach::kOnce,
                   .destination = ReshapeDestination,
                   .known_inputs = {1},
                   .keeps_channels = false};
  }
  recipes["Identity"] = recipes["tenon.Reorder"] = {
      OneResult([](const Site& site, const Indices& at) { return site.read(0, at); })};
  recipes["Transpose"] = Permuting(TransposeSource, TransposeDestination);
  recipes["Transpose"].keeps_channels = false;
  recipes["tenon.ChannelShuffle"] = Permuting(ShuffleSource, ShuffleDestination);
  recipes["DepthToSpace"] = Permuting(IntoDepth, IntoSpace);
  recipes["SpaceToDepth"] = Permuting(IntoSpace, IntoDepth);
  recipes["Slice"] = Moving(SliceSource, Reach::kOnce, {1, 2, 3, 4});
  recipes["Expand"] = Moving(ExpandSource, Reach::kRepeats, {1});
  recipes["Tile"] = Moving(TileSource, Reach::kRepeats, {1});
  recipes["Split"] = {.element = Split, .reach = Reach::kOnce, .known_inputs = {1}};
  recipes["Concat"] = {.element = OneResult(Concat), .reach = Reach::kOnce, .alone = ConcatAlone};
  // A border is too small a part for its repeats to count.
  recipes["Pad"] = {.element = OneResult(Pad), .reach = Reach::kOnce, .known_inputs = {1, 3}};
  recipes["Trilu"] = {OneResult(Trilu)};
  recipes["ConstantOfShape"] = {.element = OneResult(ConstantOfShape), .known_inputs = {0}};
  recipes["Range"] = {.element = OneResult(Range), .known_inputs = {0, 1, 2}};
}

}  // namespace tenon::gpu
