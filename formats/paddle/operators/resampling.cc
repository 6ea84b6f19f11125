// Interpolation and sampling.
#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "formats/paddle/operators/boxes.h"
#include "formats/paddle/operators/families.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

Attributes Method(const Call& op) {
  const bool corners = op.Flag("align_corners", true);
  const auto method = [&](const char* mode, const char* otherwise) {
    return Attributes{{"mode", mode},
                      {"coordinate_transformation_mode", corners ? "align_corners" : otherwise}};
  };
  if (op.type().starts_with("nearest")) {
    return method("nearest", "asymmetric")
        .With({{"nearest_mode", corners ? "round_prefer_ceil" : "floor"}});
  }
  if (op.type().starts_with("bicubic")) return method("cubic", "half_pixel");
  return method("linear", op.Int("align_mode", 1) == 0 ? "pytorch_half_pixel" : "asymmetric");
}

// One for every axis; none if the operation does not scale.
Expr Scales(const Call& op, int64_t rank) {
  Emitter& e = op.emitter();
  const Expr given = op.Optional("Scale");
  if (given && !given.Known().defined()) {
    const Expr spatial = given.Cast(DType::kFloat32).Apply("Expand", {e.IntList({rank})});
    return Concat({e.RealList(DType::kFloat32, {1, 1}), spatial}, 0);
  }
  std::vector<double> scales = op.Get("Scale|scale").reals;
  if (scales.empty() || scales[0] <= 0) return {};
  if (scales.size() == 1) scales = std::vector(rank, scales[0]);
  scales.insert(scales.begin(), 2, 1);
  return e.RealList(DType::kFloat32, scales);
}

// Paddle takes a bicubic result of size 1 from position -0.5, and ONNX from the middle. So along an
// axis for which `sizes` is below 2, every element becomes the value at -0.5.
Expr ForSingleSamples(const Call& op, Expr x, const Expr& sizes) {
  if (!op.type().starts_with("bicubic") || op.Flag("align_corners", true)) return x;
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const Expr size = sizes.At(0, axis - 2);
    const Tensor known = size.Known();
    if (known.defined() && known.DoubleAt(0) >= 2) continue;
    const Expr first = x.Slice(axis, 0, 1) * 1.09375;
    const Expr edge = first - x.Slice(axis, 0, 2).Slice(axis, -1, kToTheEnd) * 0.09375;
    x = Where(size < 2, edge, x);
  }
  return x;
}

Expr Resize(const Call& op, const Expr& x) {
  Emitter& e = op.emitter();
  const int64_t rank = x.rank() - 2;
  if (rank < 1 || rank > 3) throw InvalidArgument("its operand has {} axes", x.rank());
  const auto to_sizes = [&](const Expr& sizes) {
    return ForSingleSamples(op, x, sizes)
        .Apply("Resize", {Expr(), Expr(), e.List({x.Sizes(0, 2), sizes})}, Method(op));
  };
  if (op.Has("SizeTensor|OutSize")) return to_sizes(op.List("SizeTensor|OutSize"));
  const Expr scales = Scales(op, rank);
  if (!scales) {
    const Ints sizes = {op.Int("out_d", 0), op.Int("out_h", 0), op.Int("out_w", 0)};
    return to_sizes(e.IntList({sizes.end() - rank, sizes.end()}));
  }
  const Tensor known = scales.Known();
  // With aligned corners, and in the first version of these operators, a scale only gives the size.
  const bool steps_by_scale =
      (op.is_pir() || op.type().ends_with("_v2")) && !op.Flag("align_corners", true);
  const bool whole = known.defined() &&
                     llvm::all_of(known.ToDoubles(), [](double s) { return s == std::floor(s); });
  const bool grows =
      known.defined() && llvm::all_of(known.ToDoubles(), [](double s) { return s >= 1; });
  if (whole || (steps_by_scale && grows)) return x.Apply("Resize", {Expr(), scales}, Method(op));
  const Expr before = x.Sizes(2).Cast(DType::kFloat32);
  const Expr sizes = before * scales.Slice(0, 2, kToTheEnd);
  if (!steps_by_scale) return to_sizes(sizes);
  return ForSingleSamples(op, x, sizes).Apply("Resize", {Expr(), scales}, Method(op));
}

Expr Interpolate(Call& op) {
  return WithChannelsFirst(op.In("X"), op.ChannelsLast(), [&](Expr x) { return Resize(op, x); });
}

Expr GridSample(Call& op) {
  return op.In("X").Apply("GridSample", {op.In("Grid")},
                          {{"mode", op.Text("mode", "") == "nearest" ? "nearest" : "linear"},
                           {"padding_mode", op.Text("padding_mode", "zeros")},
                           {"align_corners", op.Flag("align_corners", true)}});
}

Expr RoiAlign(Call& op) {
  const Expr x = op.In("X"), boxes = op.In("ROIs"), counts = op.Optional("RoisNum");
  if (!counts && x.dim(0) != 1) {
    throw Unimplemented("without 'RoisNum', it needs LoD to tell which image a box is in")
        .WithHint("Fix the batch at 1 with --shape.");
  }
  const Expr images = ImagesOfRows(boxes, counts ? counts : boxes.Size(0));
  return x.Apply("RoiAlign", {boxes, images},
                 {{"output_height", op.Count("pooled_height", 1)},
                  {"output_width", op.Count("pooled_width", 1)},
                  {"spatial_scale", op.Real("spatial_scale", 1)},
                  {"sampling_ratio", std::max<int64_t>(op.Int("sampling_ratio", -1), 0)},
                  {"coordinate_transformation_mode",
                   op.Flag("aligned") ? "half_pixel" : "output_half_pixel"}});
}

}  // namespace

Translations Resampling() {
  return {
      {"nearest_interp bilinear_interp nearest_interp_v2 linear_interp_v2 bilinear_interp_v2 "
       "trilinear_interp_v2 bicubic_interp_v2",
       "nearest_interp linear_interp bilinear_interp trilinear_interp bicubic_interp",
       "X OutSize SizeTensor Scale", Interpolate},
      {"grid_sampler", "grid_sample", "X Grid", GridSample},
      {"roi_align", "roi_align", "X ROIs RoisNum", RoiAlign},
  };
}

}  // namespace tenon::paddle
