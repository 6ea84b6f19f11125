#include "formats/caffe/term.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/op_registry.h"
#include "support/make_error.h"

namespace tenon::caffe {

Dims Term::dims(int64_t first, int64_t last) const {
  return {dims().begin() + first, dims().begin() + last};
}

Term Term::Reshape(const Dims& shape) const {
  if (shape == dims()) return *this;
  bool may_infer = value_->type().ElementCount().IsKnown() &&
                   std::find(shape.begin(), shape.end(), Dim(-1)) == shape.end();
  Dims written = shape;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    Dim& size = written[axis];
    if (size.IsNumber()) continue;
    if (axis < rank() && (size == dim(axis) || (!size.IsKnown() && !dim(axis).IsKnown()))) {
      size = 0;
    } else if (std::exchange(may_infer, false)) {
      size = -1;
    }
  }
  // A computed size that came to 0 would ask for a copy.
  if (!ToNumbers(written) && std::ranges::all_of(shape, &Dim::IsKnown)) {
    return Op("Reshape", {*this, emitter_->Sizes(shape)}, {{"allowzero", 1}});
  }
  return Op("Reshape", {*this, emitter_->Sizes(written)});
}

Term Term::Unsqueeze(int64_t axis) const {
  return Op("Unsqueeze", {*this, emitter_->Integers({axis})});
}

Term Term::Transpose(const Ints& order) const {
  return Op("Transpose", {*this}, {{"perm", order}});
}

Term Term::Slice(int64_t axis, int64_t first, int64_t last) const {
  return Op("Slice", {*this, emitter_->Integers({first}), emitter_->Integers({last}),
                      emitter_->Integers({axis})});
}

Term Term::Expand(const Dims& shape) const {
  return shape == dims() ? *this : Op("Expand", {*this, emitter_->Sizes(shape)});
}

Term Term::Cast(DType dtype) const { return Op("Cast", {*this}, {{"to", dtype}}); }

Term Term::Reduce(std::string_view op, const Ints& axes, bool keep_axes) const {
  return axes.empty() ? *this
                      : Op(op, {*this, emitter_->Integers(axes)}, {{"keepdims", keep_axes}});
}

Term Op(std::string_view op, const Terms& inputs, Attributes attributes) {
  const auto value =
      std::find_if(inputs.begin(), inputs.end(), [](const Term& term) { return term.value(); });
  TENON_CHECK(value != inputs.end());
  return value->emitter().Emit(op, inputs, std::move(attributes), 1).front();
}

Term Concat(const Terms& parts, int64_t axis) {
  return parts.size() == 1 ? parts.front() : Op("Concat", parts, {{"axis", axis}});
}

Term Where(const Term& condition, const Term& then, const Term& otherwise) {
  return Op("Where", {condition, then, otherwise});
}

Term operator+(const Term& a, const Term& b) { return b.Is(0) ? a : Op("Add", {a, b}); }
Term operator-(const Term& a, const Term& b) { return b.Is(0) ? a : Op("Sub", {a, b}); }
Term operator*(const Term& a, const Term& b) { return b.Is(1) ? a : Op("Mul", {a, b}); }
Term operator/(const Term& a, const Term& b) { return b.Is(1) ? a : Op("Div", {a, b}); }
Term operator<(const Term& a, const Term& b) { return Op("Less", {a, b}); }
Term operator>(const Term& a, const Term& b) { return Op("Greater", {a, b}); }
Term operator>=(const Term& a, const Term& b) { return Op("GreaterOrEqual", {a, b}); }
Term operator&(const Term& a, const Term& b) { return Op("And", {a, b}); }
Term operator|(const Term& a, const Term& b) { return Op("Or", {a, b}); }

Ints AxisRange(int64_t first, int64_t last) {
  Ints axes(std::max<int64_t>(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Dims Joined(Dims front, const Dims& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Term Emitter::Use(Value* value) {
  if (!value->type().HasRank()) throw Unimplemented("a result's rank cannot be worked out");
  met_.push_back(value);
  return {*this, value};
}

Terms Emitter::Emit(std::string_view op, const Terms& inputs, Attributes attributes,
                    size_t results) {
  DType dtype = DType::kFloat32;
  for (const Term& input : inputs) {
    if (input.value()) dtype = input.value()->dtype();
  }
  NodeSpec spec = {.op = &builder_.model().ops().Get(op),
                   .attributes = std::move(attributes),
                   .output_count = results,
                   .name = name_};
  for (const Term& input : inputs) {
    spec.inputs.push_back(input.is_number_ ? builder_.Scalar(dtype, input.number_) : input.value());
  }
  Terms terms;
  for (Value* result : builder_.EmitNode(std::move(spec)).outputs()) terms.push_back(Use(result));
  return terms;
}

Term Emitter::Scalar(double value) { return Floats({value}, {}); }

Term Emitter::Floats(const std::vector<double>& values) {
  return Floats(values, {std::ssize(values)});
}

Term Emitter::Floats(const std::vector<double>& values, Ints shape) {
  return {*this, builder_.Constant(Tensor::FromDoubles(DType::kFloat32, std::move(shape), values))};
}

Term Emitter::Integers(const Ints& values) { return {*this, builder_.IntList(values)}; }

Term Emitter::Filled(const Dims& shape, double value) {
  return Op("ConstantOfShape", {Sizes(shape)},
            {{"value", Tensor::Full(DType::kFloat32, {1}, value)}});
}

Term Emitter::Positions(const Dim& count) {
  const Term limit =
      count.IsNumber()
          ? Use(builder_.Constant(Tensor::FromInts(DType::kInt64, {}, {count.number()})))
          : Size(count).Reshape({});
  return Op("Range", {0, limit, 1}).Cast(DType::kFloat32);
}

Term Emitter::Sizes(const Dims& sizes) {
  if (const std::optional<Ints> numbers = ToNumbers(sizes)) return Integers(*numbers);
  Terms parts;
  for (const Dim& size : sizes) {
    parts.push_back(size.IsNumber() ? Integers({size.number()}) : SymbolicSize(size));
  }
  return Concat(parts, 0);
}

Term Emitter::FloatSize(const Dim& size) {
  return size.IsNumber() ? Floats({static_cast<double>(size.number())})
                         : Size(size).Cast(DType::kFloat32);
}

Term Emitter::SymbolicSize(const Dim& size) {
  for (Value* value : met_) {
    for (int64_t axis = 0; axis < value->rank(); ++axis) {
      if (value->dim(axis) != size) continue;
      return Op("Shape", {Term(*this, value)}, {{"start", axis}, {"end", axis + 1}});
    }
  }
  // A product of such sizes.
  for (Value* value : met_) {
    for (const Dim& factor : value->type().shape.value_or(Dims())) {
      if (factor.symbol() && FloorDiv(size, factor) * factor == size)
        return Op("Mul", {Size(factor), Size(FloorDiv(size, factor))});
    }
  }
  throw Unimplemented("it needs a fixed size where it has {}", ToString(size))
      .WithHint("Give the inputs' sizes as numbers, with --shape.");
}

}  // namespace tenon::caffe
