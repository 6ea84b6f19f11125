#include "eval/control/sequence_kernels.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "eval/tensor/moves.h"
#include "support/make_error.h"

namespace tenon {
namespace {

int64_t Length(const std::vector<Tensor>& tensors) { return static_cast<int64_t>(tensors.size()); }

void SetSequence(KernelContext& context, std::vector<Tensor> tensors) {
  context.Set(0, Datum::Sequence(context.OutDType(), std::move(tensors)));
}

void SequenceConstruct(KernelContext& context) {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < context.input_count(); ++i) tensors.push_back(context.In(i));
  SetSequence(context, std::move(tensors));
}

void SequenceInsert(KernelContext& context) {
  std::vector<Tensor> tensors = context.InDatum(0).sequence();
  const int64_t length = Length(tensors);
  const int64_t position = context.Has(2) ? context.In(2).IntAt(0) : length;
  tensors.insert(tensors.begin() + (position == length ? length : CheckedIndex(position, length)),
                 context.In(1));
  SetSequence(context, std::move(tensors));
}

void SequenceErase(KernelContext& context) {
  std::vector<Tensor> tensors = context.InDatum(0).sequence();
  const int64_t position = context.Has(1) ? context.In(1).IntAt(0) : -1;
  tensors.erase(tensors.begin() + CheckedIndex(position, Length(tensors)));
  SetSequence(context, std::move(tensors));
}

void SequenceAt(KernelContext& context) {
  const std::vector<Tensor>& tensors = context.InDatum(0).sequence();
  context.Set(0, tensors[CheckedIndex(context.In(1).IntAt(0), Length(tensors))]);
}

void SequenceLength(KernelContext& context) {
  context.SetInts(0, {Length(context.InDatum(0).sequence())});
}

// The sizes of the parts that SplitToSequence cuts an axis of `size` into.
Ints PartSizes(const KernelContext& context, int64_t size) {
  if (context.Has(1) && context.In(1).rank() > 0) {
    Ints sizes = context.In(1).ToInts();
    Dim total = 0;
    for (const int64_t part : sizes) total = total + part;
    if (total != size) {
      throw InvalidArgument("split {} does not add up to {}", ToString(ToDims(sizes)), size);
    }
    return sizes;
  }
  const int64_t each = context.Has(1) ? context.In(1).IntAt(0) : 1;
  context.CheckSize(DType::kInt64, {size / each});
  Ints sizes(size / each, each);
  if (size % each != 0) sizes.push_back(size % each);
  return sizes;
}

void SplitToSequence(KernelContext& context) {
  const Tensor& input = context.In(0);
  const int64_t axis = NormalizeAxis(context.node().Int("axis"), input.rank());
  const bool squeezes = !context.Has(1) && context.node().Int("keepdims") == 0;
  Ints squeezed = input.shape();
  squeezed.erase(squeezed.begin() + axis);
  std::vector<Tensor> parts;
  int64_t start = 0;
  for (const int64_t size : PartSizes(context, input.dim(axis))) {
    const Tensor part = SliceAlong(input, axis, start, size);
    parts.push_back(squeezes ? part.Reshaped(squeezed) : part);
    start += size;
  }
  SetSequence(context, std::move(parts));
}

void ConcatFromSequence(KernelContext& context) {
  const std::vector<Tensor>& parts = context.InDatum(0).sequence();
  if (parts.empty()) throw InvalidArgument("the sequence is empty");
  const int64_t axis = context.node().Int("axis");
  const int64_t rank = parts.front().rank();
  context.Set(0, context.node().Int("new_axis") != 0
                     ? StackAlong(context, parts, NormalizeAxis(axis, rank + 1))
                     : ConcatAlong(context, parts, NormalizeAxis(axis, rank)));
}

void SequenceMap(KernelContext& context) {
  const size_t length = context.InDatum(0).sequence().size();
  for (size_t i = 1; i < context.input_count(); ++i) {
    const Datum& input = context.InDatum(i);
    if (input.IsSequence() && input.sequence().size() != length) {
      throw InvalidArgument("operand {} has {} tensors, but operand 0 has {}", i,
                            input.sequence().size(), length);
    }
  }
  std::vector<std::vector<Tensor>> results(context.output_count());
  for (size_t position = 0; position < length; ++position) {
    std::vector<Datum> inputs;
    for (size_t i = 0; i < context.input_count(); ++i) {
      const Datum& input = context.InDatum(i);
      inputs.emplace_back(input.IsSequence() ? input.sequence()[position] : input.tensor());
    }
    const std::vector<Datum> outputs =
        context.RunBody(context.node().body("body"), std::move(inputs));
    for (size_t i = 0; i < results.size(); ++i) results[i].push_back(outputs[i].tensor());
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const DType dtype = length > 0 ? results[i].front().dtype() : context.OutDType(i);
    context.Set(i, Datum::Sequence(dtype, std::move(results[i])));
  }
}

void Optional(KernelContext& context) { context.Set(0, context.InDatum(0)); }

void OptionalHasElement(KernelContext& context) { context.SetInts(0, {context.Has(0) ? 1 : 0}); }

void OptionalGetElement(KernelContext& context) {
  if (!context.Has(0)) throw InvalidArgument("the optional is empty");
  context.Set(0, context.InDatum(0));
}

}  // namespace

void AddSequenceKernels(KernelRegistry& kernels) {
  kernels.Add("SequenceEmpty", SequenceConstruct);
  kernels.Add("SequenceConstruct", SequenceConstruct);
  kernels.Add("SequenceInsert", SequenceInsert);
  kernels.Add("SequenceErase", SequenceErase);
  kernels.Add("SequenceAt", SequenceAt);
  kernels.Add("SequenceLength", SequenceLength);
  kernels.Add("SplitToSequence", SplitToSequence);
  kernels.Add("ConcatFromSequence", ConcatFromSequence);
  kernels.Add("SequenceMap", SequenceMap);
  kernels.Add("Optional", Optional);
  kernels.Add("OptionalHasElement", OptionalHasElement);
  kernels.Add("OptionalGetElement", OptionalGetElement);
}

}  // namespace tenon
