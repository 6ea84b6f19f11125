// If, Loop and Scan.
#include "eval/control/control_kernels.h"

#include <algorithm>
#include <limits>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "eval/control/sequence_kernels.h"
#include "eval/tensor/moves.h"
#include "ops/control/loop_form.h"
#include "support/make_error.h"

namespace tenon {
namespace {

bool IsTrue(const Tensor& condition) {
  if (condition.dtype() != DType::kBool || condition.size() != 1) {
    throw InvalidArgument("a condition must be one bool, not {}", ToString(condition, 0));
  }
  return condition.IntAt(0) != 0;
}

void If(KernelContext& context) {
  const Graph& branch = context.node().body(IsTrue(context.In(0)) ? "then_branch" : "else_branch");
  std::vector<Datum> results = context.RunBody(branch, {});
  for (size_t i = 0; i < results.size(); ++i) context.Set(i, std::move(results[i]));
}

// The values of the symbols that are sizes of the node's operands.
std::map<std::string, Dim> SymbolsOfOperands(const KernelContext& context) {
  std::map<std::string, Dim> values;
  for (size_t i = 0; i < context.input_count(); ++i) {
    if (!context.InDatum(i).IsTensor()) continue;
    for (int64_t axis = 0; axis < context.In(i).rank(); ++axis) {
      const Dim size = context.node().input(i)->dim(axis);
      if (size.symbol()) values[*size.symbol()] = context.In(i).dim(axis);
    }
  }
  return values;
}

// The tensors that one output of a body gives, an iteration at a time.
class Stack {
 public:
  Stack(const KernelContext& context, const Graph& body, size_t output)
      : context_(context), body_(body), output_(output) {}

  void Push(const Datum& datum) {
    const Tensor& tensor = tensors_.emplace_back(datum.tensor());
    context_.CheckSize(tensor.dtype(), {static_cast<int64_t>(tensors_.size()), tensor.size()});
  }

  Tensor Finish(int64_t axis, bool reversed) {
    if (tensors_.empty()) return Empty(axis);
    if (reversed) std::reverse(tensors_.begin(), tensors_.end());
    return StackAlong(context_, tensors_, NormalizeAxis(axis, tensors_.front().rank() + 1));
  }

 private:
  // The body never ran, so only its type says what it would have given. A size that cannot be
  // worked out from that is 0.
  Tensor Empty(int64_t axis) const {
    const Type each =
        Intersect(body_.outputs()[output_]->type(), body_.output_ports()[output_].declared);
    if (each.dtype == DType::kUnknown) {
      throw Unimplemented("after no iteration, the type of body output {} is unknown", output_);
    }
    if (!each.HasRank()) return Tensor::Allocate(each.dtype, {0});
    std::map<std::string, Dim> symbols = SymbolsOfOperands(context_);
    Ints shape;
    for (const Dim& size : *each.shape) {
      const Dim bound = size.Substitute([&](const std::string& name) { return symbols[name]; });
      shape.push_back(bound.IsNumber() ? bound.number() : 0);
    }
    shape.insert(shape.begin() + NormalizeAxis(axis, each.rank() + 1), 0);
    return Tensor::Allocate(each.dtype, std::move(shape));
  }

  const KernelContext& context_;
  const Graph& body_;
  size_t output_;
  std::vector<Tensor> tensors_;
};

// One value that a Loop carries. Appending to a sequence copies it, so a sequence that the body
// only appends to is kept here, and each iteration is handed an empty one: the loop stays linear in
// time.
class CarriedValue {
 public:
  CarriedValue(Datum initial, const Node* append) : value_(std::move(initial)) {
    collects_ = value_.IsSequence() && append && append->input(0)->use_count() == 1 &&
                append->output()->use_count() == 1;
    if (!collects_) return;
    collected_ = value_.sequence();
    value_ = Datum::Sequence(value_.dtype(), {});
  }

  Datum Lend() { return collects_ ? value_ : std::move(value_); }

  void Receive(Datum next) {
    if (collects_) {
      collected_.push_back(next.sequence().back());
    } else {
      value_ = std::move(next);
    }
  }

  Datum Finish() {
    return collects_ ? Datum::Sequence(value_.dtype(), std::move(collected_)) : std::move(value_);
  }

 private:
  Datum value_;
  std::vector<Tensor> collected_;
  bool collects_;
};

// The body's condition ends the loop even if the operand is left out, as it does in other runtimes.
void Loop(KernelContext& context) {
  const LoopForm form = FormOfLoop(context.node());
  const Graph& body = context.node().body("body");
  const auto shape_of = [&](size_t input) { return Ints(body.inputs()[input]->rank() == 1, 1); };
  const Tensor yes = Tensor::Full(DType::kBool, shape_of(1), 1);
  std::vector<CarriedValue> carried;
  for (size_t i = 0; i < form.carried; ++i) {
    carried.emplace_back(context.InDatum(2 + i), AppendOf(body, i));
  }
  std::vector<Stack> stacks;
  for (size_t i = 0; i < form.stacked; ++i)
    stacks.emplace_back(context, body, 1 + form.carried + i);

  const int64_t limit =
      context.Has(0) ? context.In(0).IntAt(0) : std::numeric_limits<int64_t>::max();
  bool goes_on = !context.Has(1) || IsTrue(context.In(1));
  for (int64_t iteration = 0; goes_on && iteration < limit; ++iteration) {
    std::vector<Datum> inputs = {Tensor::FromInts(DType::kInt64, shape_of(0), {iteration}), yes};
    for (CarriedValue& value : carried) inputs.push_back(value.Lend());
    std::vector<Datum> outputs = context.RunBody(body, std::move(inputs));
    auto output = outputs.begin();
    goes_on = IsTrue(output++->tensor());
    for (CarriedValue& value : carried) value.Receive(std::move(*output++));
    for (Stack& stack : stacks) stack.Push(*output++);
  }

  size_t result = 0;
  for (CarriedValue& value : carried) context.Set(result++, value.Finish());
  for (Stack& stack : stacks) context.Set(result++, stack.Finish(0, false));
}

// What a Scan's body sees of `input` in one iteration.
Tensor StepOf(const Tensor& input, const ScanForm::Axis& scanned, int64_t iteration) {
  const int64_t axis = NormalizeAxis(scanned.axis, input.rank());
  const int64_t position = scanned.reversed ? input.dim(axis) - 1 - iteration : iteration;
  Ints shape = input.shape();
  shape.erase(shape.begin() + axis);
  return SliceAlong(input, axis, position, 1).Reshaped(std::move(shape));
}

void Scan(KernelContext& context) {
  const ScanForm form = FormOfScan(context.node());
  const Graph& body = context.node().body("body");
  std::vector<Datum> values;
  for (size_t i = 0; i < form.carried; ++i) values.push_back(context.InDatum(i));
  std::vector<Stack> stacks;
  for (size_t i = form.carried; i < context.output_count(); ++i) {
    stacks.emplace_back(context, body, i);
  }

  const int64_t count = context.In(form.carried).dim(form.scanned.front().axis);
  for (int64_t iteration = 0; iteration < count; ++iteration) {
    for (const ScanForm::Axis& scanned : form.scanned) {
      values.emplace_back(StepOf(context.In(values.size()), scanned, iteration));
    }
    values = context.RunBody(body, std::move(values));
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].Push(values[form.carried + i]);
    values.resize(form.carried);
  }

  for (size_t i = 0; i < form.carried; ++i) context.Set(i, std::move(values[i]));
  for (size_t i = 0; i < stacks.size(); ++i) {
    context.Set(form.carried + i, stacks[i].Finish(form.stacked[i].axis, form.stacked[i].reversed));
  }
}

}  // namespace

void AddControlKernels(KernelRegistry& kernels) {
  kernels.Add("If", If);
  kernels.Add("Loop", Loop);
  kernels.Add("Scan", Scan);
  AddSequenceKernels(kernels);
}

}  // namespace tenon
