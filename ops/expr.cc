#include "ops/expr.h"

#include <llvm/Support/SaveAndRestore.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/op_registry.h"
#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// A filled tensor of more elements is left as a node, so that a small file cannot ask for much.
constexpr int64_t kLargestLiteral = 64;

Error Unknown(std::string_view what, const Value& value) {
  return Unimplemented("{} of '{}' would have to be known", what, value.name())
      .WithHint("Fix the sizes of the inputs with --shape.");
}

// `operand`, which if it is a number takes the type of `like`.
Expr Typed(const Expr& operand, const Expr& like) {
  const std::optional<double> number = operand.number();
  return number ? like.emitter().Scalar(like.dtype(), *number) : operand;
}

const Expr& FirstValue(const Exprs& operands) {
  const auto found = std::ranges::find_if(operands, &Expr::value);
  if (found == operands.end())
    throw InvalidArgument("an operator needs a value among its operands");
  return *found;
}

// Null unless `x` is a constant that is to stay one.
const Tensor* Foldable(const Expr& x) {
  return x.emitter().shortcuts().constants ? x.value()->constant() : nullptr;
}

Expr ConstantLike(const Expr& source, Tensor tensor) {
  Emitter& emitter = source.emitter();
  return emitter.Use(emitter.builder().Constant(std::move(tensor), source.value()->name()));
}

}  // namespace

Expr Apply(std::string_view op, const Exprs& inputs, Attributes attributes) {
  return FirstValue(inputs).emitter().Emit(op, inputs, std::move(attributes), 1)[0];
}

const Dims& Expr::dims() const {
  if (!value_->type().IsTensor() || value_->rank() < 0) throw Unknown("the rank", *value_);
  return *value_->type().shape;
}

Dims Expr::dims(int64_t first, int64_t end) const {
  return {dims().begin() + first, dims().begin() + end};
}

int64_t Expr::rank() const { return std::ssize(dims()); }

int64_t Expr::Axis(int64_t axis) const { return NormalizeAxis(axis, rank()); }

int64_t Expr::FixedSize(int64_t axis) const {
  const Dim size = dim(Axis(axis));
  if (!size.IsNumber()) throw Unknown(Format("size {}", axis), *value_);
  return size.number();
}

Tensor Expr::Known() const {
  if (value_->constant()) return *value_->constant();
  const Type& type = value_->type();
  const std::optional<Ints> numbers = type.elements ? ToNumbers(*type.elements) : std::nullopt;
  const std::optional<Ints> shape = type.FixedShape();
  return numbers && shape ? Tensor::FromInts(type.dtype, *shape, *numbers) : Tensor();
}

Expr Expr::Apply(std::string_view op, const Exprs& others, Attributes attributes) const {
  Exprs inputs = {*this};
  inputs.insert(inputs.end(), others.begin(), others.end());
  return tenon::Apply(op, inputs, std::move(attributes));
}

Expr Expr::Arithmetic(std::string_view op, const Expr& other, double identity) const {
  if (other.number_ == identity && (!emitter_ || emitter_->shortcuts().identities)) return *this;
  return Apply(op, {other});
}

Expr Expr::Apply(std::string_view op) const { return Apply(op, {}); }

Expr Expr::Size(int64_t axis) const { return Sizes(Axis(axis), Axis(axis) + 1); }

Expr Expr::Sizes(int64_t first, int64_t end) const {
  if (value_->rank() >= 0) {
    end = std::clamp<int64_t>(end, 0, rank());
    first = std::clamp<int64_t>(first, 0, end);
    if (const auto fixed = ToNumbers(dims(first, end))) return emitter_->IntList(*fixed);
  }
  if (first == 0 && (end == INT64_MAX || end == value_->rank())) return Apply("Shape");
  return Apply("Shape", {}, {{"start", first}, {"end", end}});
}

Expr Expr::Cast(DType to) const {
  if (to == dtype()) return *this;
  const Tensor* constant = Foldable(*this);
  if (constant && constant->size() <= kLargestLiteral) {
    return ConstantLike(*this, constant->Cast(to));
  }
  return Apply("Cast", {}, {{"to", to}});
}

Expr Expr::Reshape(const Exprs& sizes) const {
  const Expr list = emitter_->List(sizes);
  const Tensor* constant = Foldable(*this);
  if (constant && list.value()->constant()) {
    Ints shape = list.Known().ToInts();
    const auto free = std::ranges::find(shape, -1);
    if (free != shape.end()) *free = 1;
    if (std::ranges::all_of(shape, [](int64_t size) { return size > 0; })) {
      if (free != shape.end()) *free = constant->size() / ElementCount(shape);
      if (ElementCount(shape) == constant->size()) {
        return ConstantLike(*this, constant->Reshaped(shape));
      }
    }
  }
  return Apply("Reshape", {list});
}

Expr Expr::Unsqueeze(const Ints& axes) const {
  if (axes.empty()) return *this;
  const Tensor* constant = Foldable(*this);
  if (!constant) return Apply("Unsqueeze", {emitter_->IntList(axes)});
  Ints places;
  for (const int64_t axis : axes) places.push_back(NormalizeAxis(axis, rank() + std::ssize(axes)));
  std::ranges::sort(places);
  Ints shape = constant->shape();
  for (const int64_t place : places) {
    shape.insert(shape.begin() + std::min(place, std::ssize(shape)), 1);
  }
  return ConstantLike(*this, constant->Reshaped(shape));
}

Expr Expr::AsScalar() const { return value_->rank() == 0 ? *this : Reshape({}); }

Expr Expr::PadRank(int64_t to) const {
  Ints axes(std::max<int64_t>(to - rank(), 0));
  std::iota(axes.begin(), axes.end(), rank());
  return Unsqueeze(axes);
}

Expr Expr::ReshapeTo(const Dims& shape) const {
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
    return Apply("Reshape", {emitter_->Sizes(shape)}, {{"allowzero", 1}});
  }
  return Apply("Reshape", {emitter_->Sizes(written)});
}

Expr Expr::ExpandTo(const Dims& shape) const {
  return shape == dims() ? *this : Apply("Expand", {emitter_->Sizes(shape)});
}

Expr Expr::Squeeze(const Ints& axes) const {
  return axes.empty() ? *this : Apply("Squeeze", {emitter_->IntList(axes)});
}

Expr Expr::Transpose(const Ints& order) const { return Apply("Transpose", {}, {{"perm", order}}); }

Expr Expr::MoveAxis(int64_t from, int64_t to) const {
  if (Axis(from) == Axis(to)) return *this;
  Ints order(rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + Axis(from));
  order.insert(order.begin() + Axis(to), Axis(from));
  return Transpose(order);
}

Expr Expr::Slice(int64_t axis, int64_t start, int64_t end, int64_t step) const {
  Emitter& e = *emitter_;
  return Apply("Slice", {e.IntList({start}), e.IntList({end}), e.IntList({axis}),
                         step == 1 ? Expr() : e.IntList({step})});
}

Expr Expr::At(int64_t axis, int64_t index) const {
  return Gather(axis, emitter_->Constant(Tensor::FromInts(DType::kInt64, {}, {index})));
}

Expr Expr::Gather(int64_t axis, const Expr& indices) const {
  return Apply("Gather", {indices}, {{"axis", axis}});
}

Expr Expr::Reduce(std::string_view op, const Ints& axes, bool keep) const {
  return Apply(op, {axes.empty() ? Expr() : emitter_->IntList(axes)}, {{"keepdims", keep}});
}

Expr Expr::Iota() const { return emitter_->Scalar(dtype(), 0).Apply("Range", {AsScalar(), 1}); }

Expr Where(const Expr& condition, const Expr& a, const Expr& b) {
  const Expr like = FirstValue({a, b}), if_true = Typed(a, like), if_false = Typed(b, like);
  if (if_true.dtype() != DType::kBool) return condition.Apply("Where", {if_true, if_false});
  // onnxruntime does not choose between booleans.
  const Expr chosen = condition & if_true;
  return chosen.Apply("Or", {condition.Apply("Not") & if_false});
}

Expr Concat(const Exprs& parts, int64_t axis) {
  if (parts.empty()) throw InvalidArgument("it has no tensors to join");
  return parts.size() == 1 ? parts[0] : Apply("Concat", parts, {{"axis", axis}});
}

Expr Stack(const Exprs& parts, int64_t axis) {
  Exprs raised;
  for (const Expr& part : parts) raised.push_back(part.Unsqueeze({axis}));
  return Concat(raised, axis);
}

std::pair<Expr, Expr> TopK(const Expr& x, const Expr& count, int64_t axis, bool largest) {
  const Exprs top = x.emitter().Emit("TopK", {x, count}, {{"axis", axis}, {"largest", largest}}, 2);
  return {top[0], top[1]};
}

std::string Emitter::NameNodes(std::string name) { return std::exchange(name_, std::move(name)); }

Exprs Emitter::Emit(std::string_view op, const Exprs& inputs, Attributes attributes,
                    size_t result_count, std::vector<std::unique_ptr<Graph>> bodies) {
  Values operands;
  for (const Expr& input : inputs)
    operands.push_back((input.number() ? Typed(input, FirstValue(inputs)) : input).value());
  Node& node = builder_->EmitNode({.op = &builder_->model().ops().Get(op),
                                   .inputs = std::move(operands),
                                   .attributes = std::move(attributes),
                                   .output_count = result_count,
                                   .bodies = std::move(bodies),
                                   .name = name_});
  Exprs results;
  for (Value* result : node.outputs()) results.push_back(Use(OnResult(result)));
  return results;
}

Expr Emitter::RealList(DType dtype, const std::vector<double>& values) {
  return Constant(Tensor::FromDoubles(dtype, {std::ssize(values)}, values));
}

Expr Emitter::List(const Exprs& parts) {
  Exprs lists;
  Ints numbers;
  for (const Expr& part : parts) {
    const std::optional<double> given = part.number();
    const Tensor known = given ? Tensor::Scalar(DType::kInt64, *given) : part.Known();
    if (known.defined()) {
      for (const int64_t number : known.ToInts()) numbers.push_back(number);
      continue;
    }
    if (!numbers.empty()) lists.push_back(IntList(std::exchange(numbers, {})));
    const Expr list = part.Cast(DType::kInt64);
    lists.push_back(list.rank() > 1 ? list.Apply("Reshape", {IntList({-1})}) : list.PadRank(1));
  }
  if (!numbers.empty() || lists.empty()) lists.push_back(IntList(numbers));
  return Concat(lists, 0);
}

Expr Emitter::Sizes(const Dims& sizes) {
  if (const std::optional<Ints> numbers = ToNumbers(sizes)) return IntList(*numbers);
  Exprs parts;
  for (const Dim& size : sizes) {
    parts.push_back(size.IsNumber() ? IntList({size.number()}) : SymbolicSize(size));
  }
  return Concat(parts, 0);
}

Expr Emitter::SymbolicSize(const Dim& size) {
  throw Unimplemented("it needs a fixed size where it has {}", ToString(size))
      .WithHint("Give the inputs' sizes as numbers, with --shape.");
}

Expr Emitter::Fill(const Expr& sizes, const Expr& value) {
  const Tensor shape = sizes.Known(), element = value.Known();
  if (!element.defined() || element.size() != 1) return value.Apply("Expand", {sizes});
  if (!shape.defined() || ElementCount(shape.ToInts()) > kLargestLiteral) {
    return sizes.Apply("ConstantOfShape", {}, {{"value", element.Reshaped({1})}});
  }
  const Ints dims = shape.ToInts();
  return Constant(
      IsFloat(element.dtype())
          ? Tensor::Full(element.dtype(), dims, element.DoubleAt(0))
          : Tensor::FromInts(element.dtype(), dims, Ints(ElementCount(dims), element.IntAt(0))));
}

std::unique_ptr<Graph> Emitter::NewBody(std::string role) const {
  return builder_->NewBody(std::move(role));
}

void Emitter::Within(Graph& body, const std::function<void()>& build) {
  GraphBuilder inner(body);
  const llvm::SaveAndRestore<GraphBuilder*> outer(builder_, &inner);
  build();
}

Exprs Emitter::If(const Expr& condition, std::unique_ptr<Graph> then_branch,
                  std::unique_ptr<Graph> else_branch) {
  const size_t count = then_branch->outputs().size();
  std::vector<std::unique_ptr<Graph>> bodies;
  bodies.push_back(std::move(then_branch));
  bodies.push_back(std::move(else_branch));
  return Emit("If", {condition.Cast(DType::kBool)}, {}, count, std::move(bodies));
}

Expr Emitter::If(const Expr& condition, const std::function<Expr()>& if_true,
                 const std::function<Expr()>& if_false) {
  std::unique_ptr<Graph> then_branch = NewBody("then_branch"), else_branch = NewBody("else_branch");
  Within(*then_branch, [&] { SetOutputs(*then_branch, {if_true()}); });
  Within(*else_branch, [&] { SetOutputs(*else_branch, {if_false()}); });
  return If(condition, std::move(then_branch), std::move(else_branch))[0];
}

void SetOutputs(Graph& body, const Exprs& outputs) {
  Values values;
  for (const Expr& output : outputs) values.push_back(output.value());
  GraphBuilder(body).SetOutputs(values);
}

}  // namespace tenon
