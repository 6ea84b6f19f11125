#include "formats/onnx/upgrade.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "formats/onnx/same_padding.h"
#include "formats/onnx/standard.h"

namespace tenon::onnx_format {
namespace {

class Editor {
 public:
  Editor(Draft draft, int64_t version, GraphBuilder& builder)
      : draft(std::move(draft)), version(version), builder(builder) {}

  Value* Input(size_t i) const { return i < draft.inputs.size() ? draft.inputs[i] : nullptr; }
  const Tensor* Constant(size_t i) const { return Input(i) ? Input(i)->constant() : nullptr; }
  int64_t Rank(size_t i) const { return Input(i) ? Input(i)->rank() : -1; }

  void SetInput(size_t i, Value* value) {
    if (draft.inputs.size() <= i) draft.inputs.resize(i + 1);
    draft.inputs[i] = value;
  }

  Attribute Get(std::string_view name, const Attribute& fallback) const {
    const Attribute* found = draft.attributes.Find(name);
    return found ? *found : fallback;
  }
  void Set(const char* name, Attribute value) { draft.attributes.Set(name, std::move(value)); }
  void SetDefault(const char* name, const Attribute& value) { Set(name, Get(name, value)); }

  std::optional<Attribute> Take(std::string_view name) {
    std::optional<Attribute> taken;
    if (const Attribute* found = draft.attributes.Find(name)) taken = *found;
    draft.attributes.Erase(name);
    return taken;
  }

  // An empty list counts as absent unless the operand is `required`.
  bool MoveInts(const char* name, size_t operand, bool required = false) {
    const std::optional<Attribute> list = Take(name);
    if (list && (required || !list->AsInts().empty())) {
      SetInput(operand, builder.Constant(Tensor::OfInts(list->AsInts()), name));
    }
    return true;
  }

  // The operand has the element type of the first, so that must be known.
  bool MoveFloat(const char* name, size_t operand) {
    const std::optional<Attribute> number = Take(name);
    if (!number) return true;
    if (!Input(0) || !IsComputable(Input(0)->dtype())) return false;
    SetInput(operand, builder.Constant(Tensor::Scalar(Input(0)->dtype(), number->AsFloat()), name));
    return true;
  }

  // Lines operand 1 up with operand 0's axes from `axis` on, by giving it trailing axes of size 1.
  bool AlignAt(int64_t axis) {
    if (Rank(0) < 0 || Rank(1) < 0 || axis < 0) return false;
    const int64_t missing = Rank(0) - axis - Rank(1);
    if (missing == 0 || Input(1)->type().ElementCount() == 1) return true;
    if (missing < 0 || !Constant(1)) return false;
    Ints shape = Constant(1)->shape();
    shape.insert(shape.end(), missing, 1);
    SetInput(1, builder.Constant(Constant(1)->Reshaped(shape), Input(1)->name()));
    return true;
  }

  Draft draft;
  const int64_t version;
  GraphBuilder& builder;
};

bool Never(Editor& /*editor*/) { return false; }

bool MoveAxes(Editor& e) { return e.MoveInts("axes", 1, e.draft.op == "Unsqueeze"); }

bool LegacyBroadcast(Editor& e) {
  const bool broadcast = e.Take("broadcast").value_or(0).AsInt() != 0;
  const std::optional<Attribute> axis = e.Take("axis");
  return !broadcast || !axis || e.AlignAt(axis->AsInt());
}

// The axes from `axis` on used to be flattened into one.
bool SoftmaxFamily(Editor& e) {
  e.SetDefault("axis", 1);
  const int64_t axis = e.Get("axis", 1).AsInt();
  return axis == -1 || (axis >= 0 && axis == e.Rank(0) - 1);
}

bool BatchNormalization(Editor& e) {
  if (e.Take("is_test").value_or(0).AsInt() != 0 && e.draft.read_outputs <= 1)
    e.draft.output_count = 1;
  const bool per_channel = e.Take("spatial").value_or(1).AsInt() != 0 || e.Rank(1) == 1;
  return per_channel && e.draft.output_count == 1;
}

bool Dropout(Editor& e) {
  if (e.version < kFirstModernOpset && e.Take("is_test").value_or(0).AsInt() == 0) return false;
  if (const std::optional<Attribute> ratio = e.Take("ratio")) {
    e.SetInput(1, e.builder.Constant(Tensor::Scalar(DType::kFloat32, ratio->AsFloat()), "ratio"));
  }
  // The mask used to have other contents, and before opset 10 the data's type.
  if (e.version < 10) e.draft.output_count = 1;
  return e.draft.read_outputs <= 1;
}

// Upsample, and Resize-10, whose nearest neighbour is the lower one when it enlarges an axis and
// the upper one when it shrinks it.
bool ResizeByScales(Editor& e) {
  if (const std::optional<Attribute> list = e.Take("scales")) {
    const std::vector<double> scales(list->AsFloats().begin(), list->AsFloats().end());
    const Ints shape = {static_cast<int64_t>(scales.size())};
    e.SetInput(1,
               e.builder.Constant(Tensor::FromDoubles(DType::kFloat32, shape, scales), "scales"));
  }
  if (e.Get("mode", "nearest") == "bilinear") e.Set("mode", "linear");
  if (e.Get("mode", "nearest") == "nearest") {
    bool shrinks = false;
    if (e.draft.op == "Resize") {
      if (!e.Constant(1)) return false;
      const std::vector<double> scales = e.Constant(1)->ToDoubles();
      shrinks = std::any_of(scales.begin(), scales.end(), [](double s) { return s < 1; });
      if (shrinks && *std::max_element(scales.begin(), scales.end()) > 1) return false;
    }
    e.Set("nearest_mode", shrinks ? "ceil" : "floor");
  }
  e.Set("coordinate_transformation_mode", "asymmetric");
  e.draft.inputs = {e.Input(0), nullptr, e.Input(1)};
  return true;
}

bool Resize(Editor& e) {
  if (e.version == 10) return ResizeByScales(e);
  for (const size_t operand : {1, 2}) {
    if (e.Input(operand) && e.Input(operand)->type().ElementCount() == 0) {
      e.SetInput(operand, nullptr);
    }
  }
  if (e.Get("coordinate_transformation_mode", "") != "tf_half_pixel_for_nn") return true;
  // That mode's coordinate is half_pixel's plus 0.5, and floor(x + 0.5) rounds halves up.
  if (e.Get("mode", "nearest") != "nearest" || e.Get("nearest_mode", "") != "floor") return true;
  e.Set("coordinate_transformation_mode", "half_pixel");
  e.Set("nearest_mode", "round_prefer_ceil");
  return true;
}

// The bounds used to default to the ends of float32's range, whatever the data's type.
bool Clip(Editor& e) {
  if (e.version > 1 && e.Input(0) && e.Input(0)->dtype() != DType::kFloat32) {
    e.SetDefault("min", Lowest(DType::kFloat32));
    e.SetDefault("max", Highest(DType::kFloat32));
  }
  return e.MoveFloat("min", 1) && e.MoveFloat("max", 2);
}

bool GridSample(Editor& e) {
  if (e.Get("mode", "") == "bilinear") e.Set("mode", "linear");
  if (e.Get("mode", "") == "bicubic") e.Set("mode", "cubic");
  return true;
}

bool Dft(Editor& e) {
  const Ints axis = {e.Take("axis").value_or(1).AsInt()};
  e.SetInput(2, e.builder.Constant(Tensor::FromInts(DType::kInt64, {}, axis), "axis"));
  return true;
}

bool TopK(Editor& e) {
  if (const std::optional<Attribute> k = e.Take("k")) {
    e.SetInput(1, e.builder.Constant(Tensor::OfInts({k->AsInt()}), "k"));
  }
  return true;
}

bool Pad(Editor& e) {
  if (e.Get("value", 0.0) == 0.0) e.Take("value");
  return e.version > 1 && e.MoveInts("pads", 1, true) && e.MoveFloat("value", 2);
}

bool Slice(Editor& e) {
  return e.MoveInts("starts", 1, true) && e.MoveInts("ends", 2, true) && e.MoveInts("axes", 3);
}

// ONNX Runtime passes over the axes that the operand lacks, as one of rank 3 lacks a default one.
bool MeanVarianceNormalization(Editor& e) {
  Ints axes = e.Get("axes", Ints{0, 2, 3}).AsInts();
  const auto is_missing = [&](int64_t axis) { return e.Rank(0) >= 0 && axis >= e.Rank(0); };
  if (std::erase_if(axes, is_missing) > 0 && !axes.empty()) e.Set("axes", axes);
  return true;
}

bool RoiAlign(Editor& e) {
  e.Set("coordinate_transformation_mode", "output_half_pixel");
  return true;
}

bool Selu(Editor& e) {
  e.SetDefault("alpha", 1.6732);
  e.SetDefault("gamma", 1.0507);
  return true;
}

bool Concat(Editor& e) {
  e.SetDefault("axis", 1);
  return true;
}

bool Unchanged(Editor& /*editor*/) { return true; }

struct Change {
  std::vector<std::string_view> ops;
  // The first version that needs no upgrade.
  int64_t settled;
  bool (*upgrade)(Editor&);
};

const Change* FindChange(std::string_view op, int64_t version) {
  static const std::vector<Change> kChanges = {
      {{"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Less", "Greater"},
       kFirstModernOpset,
       LegacyBroadcast},
      {{"BatchNormalization"}, 14, BatchNormalization},
      {{"Cast", "Tile"}, 6, Never},
      {{"Clip"}, 11, Clip},
      {{"Concat"}, 4, Concat},
      {{"DFT"}, 20, Dft},
      {{"Dropout"}, 12, Dropout},
      {{"GridSample"}, 20, GridSample},
      {{"GroupNormalization"}, 21, Never},
      {{"LpPool", "GlobalLpPool"}, 2, Never},
      {{"MeanVarianceNormalization"}, kNewestOpset + 1, MeanVarianceNormalization},
      {{"Pad"}, 11, Pad},
      {{"PRelu"}, kFirstModernOpset, [](Editor& e) { return e.Rank(1) != 1 || e.AlignAt(1); }},
      {{"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean",
        "ReduceMin", "ReduceProd", "ReduceSumSquare"},
       18,
       MoveAxes},
      {{"ReduceSum", "Squeeze", "Unsqueeze"}, 13, MoveAxes},
      {{"Reshape"}, 5, [](Editor& e) { return e.MoveInts("shape", 1, true); }},
      {{"Resize"}, kNewestOpset + 1, Resize},
      {{"RoiAlign"}, 16, RoiAlign},
      {{"Scan"}, 9, Never},
      {{"Scatter"}, kNewestOpset + 1, Unchanged},
      {{"Selu"}, 6, Selu},
      {{"Slice"}, 10, Slice},
      {{"Softmax", "LogSoftmax", "Hardmax"}, 13, SoftmaxFamily},
      {{"Split"}, 13, [](Editor& e) { return !e.Input(1) && e.MoveInts("split", 1); }},
      {{"TopK"}, 10, TopK},
      {{"Upsample"},
       kNewestOpset + 1,
       [](Editor& e) { return e.version > 1 && ResizeByScales(e); }},
  };
  for (const Change& change : kChanges) {
    if (version < change.settled &&
        std::find(change.ops.begin(), change.ops.end(), op) != change.ops.end()) {
      return &change;
    }
  }
  return nullptr;
}

// Hints that never changed an operator's results.
void DropHints(Draft& draft, int64_t version) {
  if (version >= kFirstModernOpset) return;
  for (const char* hint : {"consumed_inputs", "output_sequence", "broadcast"}) {
    draft.attributes.Erase(hint);
  }
}

}  // namespace

std::string_view NewestName(std::string_view op) {
  if (op == "Upsample") return "Resize";
  return op == "Scatter" ? "ScatterElements" : op;
}

bool NeedsUpgrade(std::string_view op, int64_t version) {
  return FindChange(op, version) != nullptr;
}

bool Upgrade(Draft& draft, int64_t version, GraphBuilder& builder) {
  if (DisputesPadding(draft, version)) return false;
  if (const Change* change = FindChange(draft.op, version)) {
    Editor editor(draft, version, builder);
    if (!change->upgrade(editor)) return false;
    editor.draft.op = NewestName(draft.op);
    draft = std::move(editor.draft);
  }
  DropHints(draft, version);
  return true;
}

}  // namespace tenon::onnx_format
