#include "formats/onnx/downgrade.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "formats/onnx/standard.h"
#include "formats/onnx/upgrade.h"
#include "support/make_error.h"

namespace tenon::onnx_format {
namespace {

constexpr int64_t kFirstOpsetWithNegativeAxes = 11;

template <typename Range, typename Predicate>
bool All(const Range& range, Predicate predicate) {
  return std::all_of(range.begin(), range.end(), predicate);
}

// Edits a spelling step by step, and remembers the first step that could not be made.
class Editor {
 public:
  Editor(Spelling& spelling, int64_t opset, int64_t source_opset = kNewestOpset)
      : spelling(spelling), opset(opset), source_opset(source_opset) {}

  void Require(bool holds, std::string_view lacking) {
    if (!holds && verdict) verdict = Verdict::No(std::string(lacking));
  }

  // For what the standard added later. If the source has it in this very version of the operator,
  // its runtime accepts more than the standard does.
  void RequireOfAnotherVersion(bool holds, std::string_view lacking) {
    Require(
        holds || OperatorVersion(spelling.op, opset) == OperatorVersion(spelling.op, source_opset),
        lacking);
  }

  bool Has(size_t i) const { return i < spelling.inputs.size() && spelling.inputs[i].present(); }
  const Value* Input(size_t i) const { return Has(i) ? spelling.inputs[i].value : nullptr; }
  Type TypeOf(size_t i) const {
    if (!Has(i)) return {};
    return Input(i) ? Input(i)->type() : Type::Of(spelling.inputs[i].literal);
  }
  void SetLiteral(size_t i, Tensor literal) {
    if (spelling.inputs.size() <= i) spelling.inputs.resize(i + 1);
    spelling.inputs[i] = {nullptr, std::move(literal)};
  }
  void Drop(size_t i) {
    if (Has(i)) spelling.inputs[i] = {};
  }

  // Removes an operand, which must be a constant. Undefined if it was left out.
  Tensor Take(size_t i, std::string_view name) {
    if (!Has(i)) return {};
    Tensor contents = Input(i) ? KnownContents(Input(i)) : spelling.inputs[i].literal;
    if (!contents.defined()) Require(false, Format("its '{}' would have to be a constant", name));
    Drop(i);
    return contents;
  }
  void MoveInts(size_t i, const char* name) {
    if (const Tensor list = Take(i, name); list.defined()) Set(name, list.ToInts());
  }
  void MoveInt(size_t i, const char* name) {
    if (const Tensor number = Take(i, name); number.size() > 0) Set(name, number.IntAt(0));
  }
  void MoveFloat(size_t i, const char* name) {
    const Tensor number = Take(i, name);
    if (number.size() == 0) return;
    const double value = IsComputable(number.dtype()) ? number.DoubleAt(0) : 0;
    Require(std::isnan(value) || static_cast<float>(value) == value,
            Format("its '{}' would have to be a float32", name));
    Set(name, value);
  }

  Attribute Get(std::string_view name, const Attribute& fallback) const {
    const Attribute* found = spelling.attributes.Find(name);
    return found ? *found : fallback;
  }
  void Set(const char* name, Attribute value) { spelling.attributes.Set(name, std::move(value)); }
  void Erase(std::string_view name) { spelling.attributes.Erase(name); }

  Spelling& spelling;
  const int64_t opset;
  // Where runtimes read one spelling differently in two opsets, this tells which reading is meant.
  const int64_t source_opset;
  Verdict verdict = true;
};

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
  e.Require(!steps.defined() || All(steps.ToInts(), [](int64_t step) { return step == 1; }),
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
  const bool enlarges = All(scales, [](double scale) { return scale >= 1; });
  const bool shrinks = All(scales, [](double scale) { return scale <= 1; });
  e.Require(!e.Has(3), "it takes scales, not sizes");
  // The nearest centre to each element's repeats every element, if the scales are whole.
  const Attribute transform = e.Get("coordinate_transformation_mode", "half_pixel");
  if (known.defined() && All(scales, [](double scale) { return scale == std::floor(scale); }) &&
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
    e.RequireOfAnotherVersion(!scale.ElementCount().IsNumber() || scale.ElementCount() == 1,
                              "it takes one scale for the whole tensor");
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
      !indices.defined() || All(indices.ToDoubles(), [](double index) { return index >= 0; }),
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
  const bool dilated = !All(e.Get("dilations", Ints()).AsInts(), [](int64_t d) { return d == 1; });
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

// Runtimes accept negative axes in the old opsets too, so those of an unknown rank are left.
void CountAxesFromTheFront(Editor& e) {
  const std::vector<const Value*>& outputs = e.spelling.outputs;
  const bool of_result = e.spelling.op == "Unsqueeze" || e.spelling.op == "OneHot";
  const int64_t rank = of_result && !outputs.empty() ? outputs[0]->rank() : e.TypeOf(0).rank();
  if (rank < 0) return;
  if (const int64_t axis = e.Get("axis", 0).AsInt(); axis < 0) e.Set("axis", axis + rank);
  Ints axes = e.Get("axes", Ints()).AsInts();
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  if (!axes.empty()) e.Set("axes", axes);
}

// An attribute that came later may be left out if it has its default, which is the old behaviour.
void FitAttributes(Editor& e, std::string_view newest_name, const Schema& schema) {
  std::vector<std::string> later;
  for (const auto& [name, value] : e.spelling.attributes) {
    if (schema.FindAttr(name) || name.starts_with("__")) continue;
    const Schema::Attr* newest = FindSchema(newest_name, kNewestOpset)->FindAttr(name);
    if (!newest || newest->default_value != value) {
      e.Require(false, Format("it has no attribute '{}'", name));
    }
    later.push_back(name);
  }
  for (const std::string& name : later) e.Erase(name);
}

// Returns the schema that the spelling then suits, as far as its attributes go; null if none.
const Schema* Edit(Editor& e) {
  const std::string newest_name = e.spelling.op;
  const int64_t version = OperatorVersion(newest_name, e.opset);
  if (e.opset < kFirstModernOpset && version != OperatorVersion(newest_name, kFirstModernOpset)) {
    e.Require(!NeedsUpgrade(newest_name, version) && newest_name != "Gemm",
              "tenon does not write that form");
  }
  if (const Change* change = FindChange(newest_name, e.opset)) change->edit(e);
  const Schema* schema = FindSchema(e.spelling.op, e.opset);
  if (!schema || schema->deprecated) {
    e.verdict = Verdict::No("there is no such operator");
    return nullptr;
  }
  if (e.opset < kFirstOpsetWithNegativeAxes) CountAxesFromTheFront(e);
  FitAttributes(e, newest_name, *schema);
  return schema;
}

// Checks the types of a node's operands and results against their constraints.
class TypeChecker {
 public:
  explicit TypeChecker(Editor& editor) : editor_(editor) {}

  void Check(const std::vector<Schema::Parameter>& parameters, size_t index, const Type& type) {
    const Schema::Parameter& parameter = parameters[std::min(index, parameters.size() - 1)];
    if (!parameter.Allows(type)) {
      editor_.Require(false, Format("its '{}' cannot be {}", parameter.name, ToString(type)));
    }
    if (parameter.constraint.empty() || type.dtype == DType::kUnknown) return;
    const DType bound = bound_.try_emplace(parameter.constraint, type.dtype).first->second;
    if (bound != type.dtype) {
      editor_.Require(false, Format("its '{}' would have to be {}, not {}", parameter.name,
                                    ToString(bound), ToString(type.dtype)));
    }
  }

 private:
  Editor& editor_;
  std::map<std::string_view, DType> bound_;
};

void FitOperands(Editor& e, const Schema& schema, TypeChecker& types) {
  std::vector<Spelling::Operand>& inputs = e.spelling.inputs;
  while (!inputs.empty() && !inputs.back().present()) inputs.pop_back();
  if (inputs.size() < schema.min_inputs) inputs.resize(schema.min_inputs);
  if (inputs.size() > schema.max_inputs) {
    return e.Require(false, Format("it takes at most {} operands", schema.max_inputs));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].present()) {
      types.Check(schema.inputs, i, e.Input(i) ? e.Input(i)->type() : e.TypeOf(i));
    } else if (i < schema.inputs.size() && !schema.inputs[i].optional) {
      e.Require(false, Format("its '{}' is required", schema.inputs[i].name));
    }
  }
}

void FitResults(Editor& e, const Schema& schema, TypeChecker& types) {
  std::vector<const Value*>& outputs = e.spelling.outputs;
  // In training mode, the standard's inference wants all of BatchNormalization's results.
  const bool keep_all = outputs.size() == 1 || e.Get("training_mode", 0) != 0;
  for (size_t i = 0; i < outputs.size() && !keep_all; ++i) {
    const bool optional =
        i < schema.outputs.size() ? schema.outputs[i].optional : schema.max_outputs != kVariadic;
    if (optional && outputs[i]->use_count() == 0 && !outputs[i]->has_source_name()) {
      outputs[i] = nullptr;
    }
  }
  while (outputs.size() > 1 && !outputs.back()) outputs.pop_back();
  if (outputs.size() > schema.max_outputs) {
    return e.Require(false, Format("it has at most {} results", schema.max_outputs));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) types.Check(schema.outputs, i, outputs[i]->type());
  }
}

}  // namespace

Verdict Downgrade(const Node& node, int64_t opset, Spelling& spelling) {
  spelling = {
      node.op().name, {}, node.attributes(), {node.outputs().begin(), node.outputs().end()}};
  for (const Value* input : node.inputs()) spelling.inputs.push_back({input});
  const std::map<std::string, int64_t>& opsets = node.graph().model().info().opsets;
  Editor editor(spelling, opset, opsets.contains("") ? opsets.at("") : kNewestOpset);
  const Schema* schema = Edit(editor);
  if (!editor.verdict) return editor.verdict;
  TypeChecker types(editor);
  FitOperands(editor, *schema, types);
  FitResults(editor, *schema, types);
  return editor.verdict;
}

Verdict CanDowngrade(std::string_view op, DType dtype, const Attributes& attributes,
                     int64_t opset) {
  Spelling spelling{std::string(op), {}, attributes};
  Editor editor(spelling, opset);
  const Schema* schema = Edit(editor);
  if (!editor.verdict || schema->inputs.empty()) return editor.verdict;
  const Schema::Parameter& first = schema->inputs.front();
  if (!first.Allows(Type::OfSequence(dtype, std::nullopt))) {
    TypeChecker(editor).Check(schema->inputs, 0, Type::OfTensor(dtype, std::nullopt));
  }
  const Attribute* to = op == "Cast" ? attributes.Find("to") : nullptr;
  if (to) {
    const Type result = Type::OfTensor(DTypeFromNumber(to->AsInt()), std::nullopt);
    TypeChecker(editor).Check(schema->outputs, 0, result);
  }
  return editor.verdict;
}

Tensor KnownContents(const Value* value) {
  if (!value) return {};
  if (value->constant()) return *value->constant();
  const Type& type = value->type();
  const std::optional<Ints> shape = type.FixedShape();
  const std::optional<Ints> numbers = type.elements ? ToNumbers(*type.elements) : std::nullopt;
  if (!shape || !IsComputable(type.dtype)) return {};
  if (ElementCount(*shape) == 0) return Tensor::Zeros(type.dtype, *shape);
  return numbers ? Tensor::FromInts(type.dtype, *shape, *numbers) : Tensor();
}

}  // namespace tenon::onnx_format
