#include "formats/onnx/operator_changes.h"

#include <cmath>
#include <map>

namespace tenon::onnx_format {
namespace {

void Axes(Editor& e) {
  e.MoveInts(1, "axes");
  if (e.spelling.op == "Unsqueeze" || !e.Get("axes", Ints()).AsInts().empty()) {
    e.Erase("noop_with_empty_axes");
  } else {
    e.Erase("axes");
  }
}

// The old operators flatten the axes from `axis` on, which changes nothing if the rest have size 1.
void SoftmaxFamily(Editor& e) {
  const Type x = e.TypeOf(0);
  const int64_t axis = e.Get("axis", -1).AsInt();
  e.Set("axis", axis);
  if (axis == -1) return;
  bool last = x.HasRank();
  for (int64_t i = (axis < 0 ? axis + x.rank() : axis) + 1; last && i < x.rank(); ++i) {
    last = x.dim(i) == 1;
  }
  e.Require(last, "it would have to work on the last axis");
}

void Dropout(Editor& e) {
  const Tensor training = e.Take(2, "training_mode");
  e.Require(training.size() == 0 || training.IntAt(0) == 0, "it is in training mode");
  if (const Tensor ratio = KnownContents(e.Input(1)); ratio.size() > 0 && IsFloat(ratio.dtype())) {
    e.Set("ratio", ratio.DoubleAt(0));
  }
  e.Drop(1);
  e.Erase("seed");
  std::vector<const Value*>& outputs = e.spelling.outputs;
  if (outputs.size() < 2) return;
  e.Require(outputs[1]->use_count() == 0, "its mask is not defined");
  if (e.opset < 10 && outputs[1]->use_count() == 0) outputs.pop_back();
}

void Pad(Editor& e) {
  e.RequireOfAnotherVersion(e.Get("mode", "") != "wrap", "it has no mode 'wrap'");
  if (e.opset < 18 && e.Has(3)) {
    const Tensor axes = e.Take(3, "axes");
    const Tensor given = e.Take(1, "pads");
    const int64_t rank = e.TypeOf(0).rank();
    e.Require(rank >= 0 && given.size() == 2 * axes.size(), "its rank would have to be known");
    if (!e.verdict) return;
    Ints pads(2 * rank, 0);
    for (int64_t i = 0; i < axes.size(); ++i) {
      const int64_t axis = NormalizeAxis(axes.IntAt(i), rank);
      pads[axis] = given.IntAt(i);
      pads[rank + axis] = given.IntAt(axes.size() + i);
    }
    e.SetLiteral(1, Tensor::OfInts(pads));
  }
  if (e.opset < 11) {
    e.MoveInts(1, "pads");
    e.MoveFloat(2, "value");
  }
}

void Slice(Editor& e) {
  const Tensor steps = e.Take(4, "steps");
  e.Require(!steps.defined() ||
                std::ranges::all_of(steps.ToInts(), [](int64_t step) { return step == 1; }),
            "it has no steps");
  e.MoveInts(1, "starts");
  e.MoveInts(2, "ends");
  e.MoveInts(3, "axes");
}

void Split(Editor& e) {
  const auto count = static_cast<int64_t>(e.spelling.outputs.size());
  if (e.TypeOf(1).ElementCount() == 0) e.Drop(1);
  if (e.opset >= 18) {
    if (!e.Has(1) && count > 0) e.Set("num_outputs", count);
    return;
  }
  if (e.spelling.attributes.Find("num_outputs") && count > 0) {
    // The last part may be smaller, which the old operator allows only if the sizes are listed.
    const Dim size = e.TypeOf(0).dim(e.Get("axis", 0).AsInt());
    if (Mod(size, count) != 0) {
      e.Require(size.IsNumber(), "its parts would have to be of known or equal sizes");
      if (!e.verdict) return;
      Ints sizes(count, CeilDiv(size, count).number());
      sizes.back() = size.number() - sizes.front() * (count - 1);
      e.Require(sizes.back() >= 0, "it has more parts than elements");
      e.SetLiteral(1, Tensor::OfInts(sizes));
    }
  }
  e.Erase("num_outputs");
  if (e.opset < 13) e.MoveInts(1, "split");
}

// Without `allowzero` a 0 copies the input's size, which is the same if that is the size asked for.
void Reshape(Editor& e) {
  if (e.Get("allowzero", 0) == 0) return;
  const Type x = e.TypeOf(0);
  const std::optional<Dims> target = e.TypeOf(1).elements;
  bool same = target.has_value();
  for (int64_t i = 0; same && i < std::ssize(*target); ++i) {
    same = ProvablyDifferent((*target)[i], 0) || (*target)[i] == x.dim(i);
  }
  if (same || x.ElementCount().LowerBound() > 0) e.Erase("allowzero");
}

// The scales that give a Resize by sizes the same result in every runtime; undefined if none do.
Tensor ScalesForSizes(const Type& x, const Type& y) {
  std::vector<double> scales;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim from = x.dim(axis), to = y.dim(axis);
    const Dim times = FloorDiv(to, from);
    if (times.IsNumber() && times.number() > 0 && times * from == to) {
      scales.push_back(static_cast<double>(times.number()));
    } else if (from.IsNumber() && to.IsNumber() && from != 0 && to != 0) {
      const double scale = static_cast<float>(to.number()) / static_cast<float>(from.number());
      if (static_cast<int64_t>(scale * static_cast<double>(from.number())) != to.number())
        return {};
      scales.push_back(scale);
    } else {
      return {};
    }
  }
  return x.HasRank() ? Tensor::FromDoubles(DType::kFloat32, {x.rank()}, scales) : Tensor();
}

// Resize-10 and Upsample take scales alone, and have one way to place and round coordinates.
void ResizeByScales(Editor& e) {
  Tensor known = KnownContents(e.Input(2));
  if (e.Has(3) && !e.spelling.attributes.Find("axes")) {
    known = ScalesForSizes(e.TypeOf(0), e.spelling.outputs[0]->type());
    if (known.defined()) {
      e.Drop(3);
      e.SetLiteral(2, known);
    }
  }
  const std::vector<double> scales = known.defined() ? known.ToDoubles() : std::vector<double>();
  const bool enlarges = std::ranges::all_of(scales, [](double scale) { return scale >= 1; });
  const bool shrinks = std::ranges::all_of(scales, [](double scale) { return scale <= 1; });
  e.Require(!e.Has(3), "it takes scales, not sizes");
  // The nearest centre to each element's repeats every element, if the scales are whole.
  const Attribute transform = e.Get("coordinate_transformation_mode", "half_pixel");
  if (known.defined() &&
      std::ranges::all_of(scales, [](double scale) { return scale == std::floor(scale); }) &&
      e.Get("mode", "nearest") == "nearest" &&
      (transform == "half_pixel" || transform == "pytorch_half_pixel") &&
      e.Get("nearest_mode", "round").AsString().starts_with("round")) {
    e.Set("coordinate_transformation_mode", "asymmetric");
    e.Set("nearest_mode", "floor");
  }
  e.Require(e.Get("coordinate_transformation_mode", "") == "asymmetric",
            "its coordinates would have to be 'asymmetric'");
  e.RequireOfAnotherVersion(e.Get("mode", "") != "cubic", "it has no mode 'cubic'");
  if (e.Get("mode", "nearest") == "nearest") {
    const Attribute rounding = e.Get("nearest_mode", "");
    e.Require((rounding == "floor" && enlarges) || (rounding == "ceil" && shrinks && e.opset == 10),
              "it rounds down where it enlarges and up where it shrinks");
    e.Require(e.opset < 10 || known.defined() || !e.Has(2), "its scales would have to be constant");
  }
  for (const char* name : {"coordinate_transformation_mode", "nearest_mode", "cubic_coeff_a",
                           "exclude_outside", "extrapolation_value"}) {
    e.Erase(name);
  }
  if (e.Has(2)) e.spelling.inputs = {e.spelling.inputs[0], e.spelling.inputs[2]};
  if (e.opset == 10) return;
  e.spelling.op = "Upsample";
  e.Require(enlarges, "it cannot shrink");
  e.Require(known.defined() || !e.Has(1) || e.source_opset < 10,
            "it cannot shrink, and its scales are not constant");
  if (e.opset < 9 && e.Take(1, "scales").defined()) {
    e.Set("scales", std::vector<float>(scales.begin(), scales.end()));
  }
}

void Resize(Editor& e) {
  const Attribute transform = e.Get("coordinate_transformation_mode", "");
  e.RequireOfAnotherVersion(e.opset >= 19 || transform != "half_pixel_symmetric",
                            "it has no mode 'half_pixel_symmetric'");
  if (e.opset < 11) return ResizeByScales(e);
  if (transform == "tf_half_pixel_for_nn" && e.opset >= 13 && e.source_opset < 13) {
    // Its coordinate is half_pixel's plus 0.5, and rounding x + 0.5 with halves down is ceil(x).
    e.Require(e.Get("mode", "nearest") == "nearest" &&
                  e.Get("nearest_mode", "round_prefer_floor") == "round_prefer_floor",
              "it has no mode 'tf_half_pixel_for_nn'");
    e.Set("coordinate_transformation_mode", "half_pixel");
    e.Set("nearest_mode", "ceil");
  }
  for (const size_t operand : {1, 2}) {
    if (e.opset < 13 && !e.Has(operand)) e.SetLiteral(operand, Tensor::Zeros(DType::kFloat32, {0}));
  }
}

void Scatter(Editor& e) {
  const Attribute reduction = e.Get("reduction", "");
  e.RequireOfAnotherVersion(reduction != "max" && reduction != "min",
                            "it cannot reduce by 'max' or 'min'");
  if (e.opset < 11 && e.spelling.op == "ScatterElements") e.spelling.op = "Scatter";
}

void GridSample(Editor& e) {
  e.RequireOfAnotherVersion(e.TypeOf(0).rank() < 0 || e.TypeOf(0).rank() == 4,
                            "it samples only images");
  if (e.Get("mode", "") == "linear") e.Set("mode", "bilinear");
  if (e.Get("mode", "") == "cubic") e.Set("mode", "bicubic");
}

void RoiAlign(Editor& e) {
  e.Require(e.Get("coordinate_transformation_mode", "") == "output_half_pixel",
            "its coordinates would have to be 'output_half_pixel'");
  e.Erase("coordinate_transformation_mode");
}

void Dft(Editor& e) {
  e.Set("axis", -2);
  e.MoveInt(2, "axis");
  const int64_t axis = e.Get("axis", 0).AsInt();
  if (axis < 0 && e.TypeOf(0).HasRank()) e.Set("axis", axis + e.TypeOf(0).rank());
}

void Quantization(Editor& e) {
  const Type scale = e.TypeOf(1);
  if (e.opset < 13) {
    const bool single = !scale.ElementCount().IsNumber() || scale.ElementCount() == 1;
    constexpr std::string_view kLacking = "it takes one scale for the whole tensor";
    // An axis cannot have come from a source of this version.
    e.spelling.attributes.Find("axis") ? e.Require(single, kLacking)
                                       : e.RequireOfAnotherVersion(single, kLacking);
    e.Erase("axis");
  }
  if (e.opset < 19) e.Erase("saturate");
  if (e.Get("precision", 0) == scale.dtype) e.Erase("precision");
  const int64_t number = e.Get("output_dtype", 0).AsInt();
  const DType result = number == 0 ? DType::kUnknown : DTypeFromNumber(number);
  if (e.spelling.op == "DequantizeLinear") {
    if (result == scale.dtype) e.Erase("output_dtype");
  } else if (e.opset < 21 && result != DType::kUnknown) {
    const std::optional<Ints> shape = scale.FixedShape();
    if (!e.Has(2) && shape) e.SetLiteral(2, Tensor::Zeros(result, *shape));
    if (e.Has(2)) e.Erase("output_dtype");
  }
}

// These two attributes matter only to types that came with them.
void Cast(Editor& e) {
  e.Erase("round_mode");
  if (e.opset < 19) e.Erase("saturate");
}

// The attributes default to the ends of float32's range, whatever the data's type.
void Clip(Editor& e) {
  const DType dtype = e.TypeOf(0).dtype;
  if (IsFloat(dtype) && IsComputable(dtype) && dtype != DType::kFloat32) {
    if (!e.Has(1)) e.SetLiteral(1, Tensor::Scalar(dtype, Lowest(dtype)));
    if (!e.Has(2)) e.SetLiteral(2, Tensor::Scalar(dtype, Highest(dtype)));
  }
  e.MoveFloat(1, "min");
  e.MoveFloat(2, "max");
  // The upper bound wins, but runtimes refuse attributes that cross.
  const Attribute high = e.Get("max", Highest(DType::kFloat32));
  const Attribute low = e.Get("min", Lowest(DType::kFloat32));
  if (low.AsFloat() > high.AsFloat()) e.Set("min", high);
}

// The checker cannot expand this operator's function unless the default is written out.
void MeanVarianceNormalization(Editor& e) { e.Set("axes", e.Get("axes", Ints{0, 2, 3})); }

void TopK(Editor& e) {
  e.MoveInt(1, "k");
  e.Require(e.Get("k", 1) != 0, "its 'k' cannot be 0");
}

void OneHot(Editor& e) {
  const Tensor indices = KnownContents(e.Input(0));
  e.RequireOfAnotherVersion(
      !indices.defined() ||
          std::ranges::all_of(indices.ToDoubles(), [](double index) { return index >= 0; }),
      "its indices cannot be negative");
}

void Gemm(Editor& e) {
  const DType dtype = e.TypeOf(0).dtype;
  if (!e.Has(2) && IsComputable(dtype)) e.SetLiteral(2, Tensor::Zeros(dtype, {1}));
}

// Whether rounding down gives as many windows as the node has results.
bool SameWithoutCeilMode(const Editor& e) {
  const Ints kernel = e.Get("kernel_shape", Ints()).AsInts();
  const size_t rank = kernel.size();
  const Ints strides = e.Get("strides", Ints(rank, 1)).AsInts();
  const Ints dilations = e.Get("dilations", Ints(rank, 1)).AsInts();
  const Ints pads = e.Get("pads", Ints(2 * rank, 0)).AsInts();
  bool same = e.Get("auto_pad", "NOTSET") == "NOTSET" && !e.spelling.outputs.empty() &&
              strides.size() == rank && dilations.size() == rank && pads.size() == 2 * rank;
  for (size_t i = 0; same && i < rank; ++i) {
    const auto axis = static_cast<int64_t>(2 + i);
    const Dim room =
        e.TypeOf(0).dim(axis) + pads[i] + pads[rank + i] - (Dim(kernel[i]) - 1) * dilations[i] - 1;
    same = FloorDiv(room, strides[i]) + 1 == e.spelling.outputs[0]->dim(axis);
  }
  return same;
}

void Pool(Editor& e) {
  // Before opset 22, inference would count a last window that starts in the padding.
  if ((e.source_opset >= 22 || e.opset < 10) && SameWithoutCeilMode(e)) e.Erase("ceil_mode");
  const bool dilated =
      !std::ranges::all_of(e.Get("dilations", Ints()).AsInts(), [](int64_t d) { return d == 1; });
  const Schema* schema = FindSchema(e.spelling.op, e.opset);
  if (!dilated && schema && !schema->FindAttr("dilations")) e.Erase("dilations");
}

void WithoutBroadcasting(Editor& e) {
  const auto shape_of = [&](size_t i) {
    return Type::OfTensor(DType::kUnknown, e.TypeOf(i).shape);
  };
  for (size_t i = 1; i < e.spelling.inputs.size(); ++i) {
    e.Require(Compatible(shape_of(0), shape_of(i)), "it does not broadcast");
  }
}

struct Change {
  // The first opset that needs no edit.
  int64_t settled;
  void (*edit)(Editor&);
};

const Change* FindChange(std::string_view op, int64_t opset) {
  static const std::map<std::string_view, Change> kChanges = {
      {"AveragePool", {22, Pool}},
      {"Cast", {24, Cast}},
      {"CastLike", {24, Cast}},
      {"Clip", {11, Clip}},
      {"DFT", {20, Dft}},
      {"DequantizeLinear", {23, Quantization}},
      {"Dropout", {12, Dropout}},
      {"Gemm", {11, Gemm}},
      {"GridSample", {20, GridSample}},
      {"Hardmax", {13, SoftmaxFamily}},
      {"LogSoftmax", {13, SoftmaxFamily}},
      {"LpPool", {22, Pool}},
      {"Max", {8, WithoutBroadcasting}},
      {"MaxPool", {22, Pool}},
      {"Mean", {8, WithoutBroadcasting}},
      {"MeanVarianceNormalization", {kNewestOpset + 1, MeanVarianceNormalization}},
      {"Min", {8, WithoutBroadcasting}},
      {"OneHot", {11, OneHot}},
      {"Pad", {19, Pad}},
      {"QuantizeLinear", {23, Quantization}},
      {"Range", {27, [](Editor& e) { e.Erase("stash_type"); }}},
      {"ReduceL1", {18, Axes}},
      {"ReduceL2", {18, Axes}},
      {"ReduceLogSum", {18, Axes}},
      {"ReduceLogSumExp", {18, Axes}},
      {"ReduceMax", {18, Axes}},
      {"ReduceMean", {18, Axes}},
      {"ReduceMin", {18, Axes}},
      {"ReduceProd", {18, Axes}},
      {"ReduceSum", {13, Axes}},
      {"ReduceSumSquare", {18, Axes}},
      {"Reshape", {14, Reshape}},
      {"Resize", {kNewestOpset + 1, Resize}},
      {"RoiAlign", {16, RoiAlign}},
      {"Scan", {9, [](Editor& e) { e.Require(false, "it scans a batch of sequences"); }}},
      {"ScatterElements", {18, Scatter}},
      {"ScatterND", {18, Scatter}},
      {"Slice", {10, Slice}},
      {"Softmax", {13, SoftmaxFamily}},
      {"Split", {kNewestOpset + 1, Split}},
      {"Squeeze", {13, Axes}},
      {"Sum", {8, WithoutBroadcasting}},
      {"TopK", {10, TopK}},
      {"Unsqueeze", {13, Axes}},
  };
  const auto found = kChanges.find(op);
  return found != kChanges.end() && opset < found->second.settled ? &found->second : nullptr;
}

}  // namespace

void UndoChanges(std::string_view op, Editor& e) {
  if (const Change* change = FindChange(op, e.opset)) change->edit(e);
}

}  // namespace tenon::onnx_format
