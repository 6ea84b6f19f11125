// Operators that compute each element from a few others nearby.

#include <algorithm>

#include "backends/gpu/codegen/recipe.h"
#include "ops/nn/resize.h"

namespace tenon::gpu {
namespace {

// The reads of one element are all written out.
constexpr int64_t kMaxTaps = 64;

struct ResizedAxis {
  size_t axis;
  int64_t width;
  Pointer sources;
  Pointer weights;
};

// A tap of no weight is skipped, lest an infinity beside a sample make it NaN.
std::string Blend(const Site& site, std::span<const ResizedAxis> axes, const Indices& at) {
  if (axes.empty()) return site.read(0, at);
  const auto& [axis, width, sources, weights] = axes.front();
  std::string sum = "0.0f";
  for (int64_t tap = 0; tap < width; ++tap) {
    const Index entry = at[axis] * width + tap;
    Indices from = at;
    from[axis] = site.writer.LetIndex(site.writer.Read(sources, entry), SizeOf(site.in(0), axis));
    std::string x = Blend(site, axes.subspan(1), from);
    if (weights.name.empty()) return x;
    sum = site.Float(
        Format("{0} == 0.0f ? {1} : {1} + {0} * {2}", site.writer.Read(weights, entry), sum, x));
  }
  return sum;
}

std::string Resize(const Site& site, const Indices& at) {
  if (site.in(0).size() == 0) throw Unimplemented("there is nothing to sample");
  const auto contents = [&](size_t input) {
    return site.request.Has(input) ? &site.in(input).contents : nullptr;
  };
  const std::vector<ResizeAxis> all =
      ResizeAxes(site.node(), site.in(0).shape, nullptr, contents(2), contents(3));
  std::vector<ResizedAxis> axes;
  int64_t reads = 1;
  for (size_t axis = 0; axis < all.size(); ++axis) {
    if (all[axis].IsIdentity()) continue;
    const ResizeTaps taps = ResizeTapsAlong(site.node(), all[axis]);
    if ((reads *= taps.width) > kMaxTaps)
      throw Unimplemented("an element has more than {} taps", kMaxTaps);
    const Ints shape = {std::ssize(taps.sources)};
    const std::string use = Format("{} {}", static_cast<const void*>(&site.node()), axis);
    axes.push_back({axis,
                    taps.width,
                    site.writer.Table(Tensor::FromInts(DType::kInt64, shape, taps.sources), use),
                    {}});
    if (site.node().String("mode") == "nearest") continue;
    axes.back().weights =
        site.writer.Table(Tensor::FromDoubles(DType::kFloat32, shape, taps.weights), use);
  }
  return Blend(site, axes, at);
}

Verdict SupportsResize(const Node& node) {
  if (node.String("coordinate_transformation_mode") == "tf_crop_and_resize") {
    return Verdict::No("it crops to a region");
  }
  return node.String("mode") == "nearest" ? true : OnFloats(node);
}

std::string LocalResponseNorm(const Site& site, const Indices& at) {
  const Node& node = site.node();
  const int64_t size = node.Int("size"), channels = site.in(0).shape[1];
  std::string sum = "0.0f";
  for (int64_t step = -std::min((size - 1) / 2, channels - 1);
       step <= std::min(size / 2, channels - 1); ++step) {
    Indices from = at;
    from[1] = at[1] + step;
    const std::string inside =
        Within(site.writer, at[1], std::max<int64_t>(-step, 0), channels - step);
    const std::string x = site.writer.Guarded(inside, [&] { return site.read(0, from); });
    sum = site.Float(Format("{0} ? {1} + {2} * {2} : {1}", inside, sum, x));
  }
  return site.Float(Format(
      "{} / pow({} + {} * {}, {})", site.read(0, at), Literal(node.Float("bias")),
      Literal(node.Float("alpha") / static_cast<float>(size)), sum, Literal(node.Float("beta"))));
}

Verdict HasSmallWindow(const Node& node) {
  if (node.Int("size") <= kMaxTaps) return true;
  return Verdict::No(Format("its window has more than {} channels", kMaxTaps));
}

// (a, b) cos + (-b, a) sin.
std::string Rotary(const Site& site, const Indices& at) {
  const int64_t size = site.out().shape.back();
  const int64_t run = site.node().Int("interleaved") != 0 ? 1 : size / 2;
  const Index pair = at.back() / (2 * run), side = at.back() / run % 2, place = at.back() % run;
  Indices partner = at, entry = at;
  partner.back() = pair * (2 * run) + (1 - side) * run + place;
  if (site.in(1).shape.back() != size) entry.back() = pair * run + place;
  const std::string x = site.ReadBroadcast(0, at), other = site.ReadBroadcast(0, partner);
  const std::string cos = site.ReadBroadcast(1, entry), sin = site.ReadBroadcast(2, entry);
  return site.Float(
      Format("{0} * {1} + ({2} == 0 ? -{3} : {3}) * {4}", x, cos, side.text(), other, sin));
}

}  // namespace

void AddStencils(Recipes& recipes) {
  recipes["Resize"] = {.element = OneResult(Resize),
                       .reach = Reach::kWindow,
                       .known_inputs = {2, 3},
                       .costly = true,
                       .supports = SupportsResize};
  recipes["LRN"] = {.element = OneResult(LocalResponseNorm),
                    .reach = Reach::kWindow,
                    .costly = true,
                    .supports = HasSmallWindow};
  recipes["tenon.Rotary"] = {
      .element = OneResult(Rotary), .reach = Reach::kRepeats, .supports = OnFloats};
}

}  // namespace tenon::gpu
