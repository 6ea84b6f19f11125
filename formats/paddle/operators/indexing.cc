// Operators that read or write parts of a tensor.
#include <llvm/ADT/STLExtras.h>

#include <functional>

#include "formats/paddle/operators/families.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

// The part of `x` that a slice or an assignment names. An axis that is to be dropped is indexed
// instead, since the end of `x[-1]` is written as 0.
Expr Region(const Call& op, const Expr& x) {
  Emitter& e = op.emitter();
  const Ints axes = op.Get("axes").ints;
  Ints dropped = op.Get("decrease_axis|decrease_axes").ints;
  for (int64_t& axis : dropped) axis = x.Axis(axis);
  const Expr starts = op.List("StartsTensor|StartsTensorList|starts");
  Expr ends = op.List("EndsTensor|EndsTensorList|ends"), steps;
  if (const char* key = "StridesTensor|StridesTensorList|StepsTensorList|strides|steps";
      op.Has(key)) {
    steps = op.List(key);
    // A ProgramDesc writes the end of `x[::-1]` as -1.
    if (!op.is_pir() && op.type() == "strided_slice") {
      const Expr backward = steps < 0;
      const Expr open = backward & ends.Apply("Equal", {-1});
      ends = Where(open, INT32_MIN, ends);
    }
  }
  Ints sliced_axes, entries;
  std::map<int64_t, int64_t, std::greater<>> indexed;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    if (llvm::is_contained(dropped, x.Axis(axes[i]))) {
      indexed[x.Axis(axes[i])] = i;
    } else {
      sliced_axes.push_back(x.Axis(axes[i]));
      entries.push_back(i);
    }
  }
  const auto pick = [&](const Expr& list, const Ints& which) {
    if (!list) return list;
    return e.List({which.size() == axes.size() ? list : list.Gather(0, e.IntList(which))});
  };
  Expr y = x;
  if (!entries.empty()) {
    y = y.Apply("Slice", {pick(starts, entries), pick(ends, entries), e.IntList(sliced_axes),
                          pick(steps, entries)});
  }
  for (const auto& [axis, entry] : indexed) y = y.Gather(axis, pick(starts, {entry}).AsScalar());
  return y;
}

Expr Slice(Call& op) {
  const Expr x = op.In("Input");
  if (x.value()->type().kind != Type::Kind::kSequence) return Region(op, x);
  if (!op.Has("decrease_axis")) throw Unimplemented("it takes several tensors of an array");
  return x.Apply("SequenceAt", {op.List("StartsTensor|StartsTensorList|starts").AsScalar()});
}

// Numbers the elements, and scatters the new values to the numbers that lie in the region.
Expr SetValue(Call& op) {
  const Expr x = op.In("Input"), shape = x.Sizes();
  const Expr places = Region(op, x.Apply("Size").Iota().Reshape({shape}));
  const Expr given = op.Optional("ValueTensor");
  const Expr values = given ? given.Cast(x.dtype()) : Literal(op, x.dtype(), op.Get("shape").ints);
  // The values line up with the region as it is after `None` has added its axes.
  const Ints dropped = op.Get("decrease_axes").ints;
  Ints added;
  for (const int64_t axis : op.Get("none_axes").ints) {
    const int64_t gone = llvm::count_if(dropped, [&](int64_t other) { return other < axis; });
    added.push_back(std::min(axis - gone, places.rank()) + std::ssize(added));
  }
  const Expr updates = values.Apply("Expand", {places.Unsqueeze(added).Sizes()});
  return x.Reshape({-1})
      .Apply("ScatterElements", {places.Reshape({-1}), updates.Reshape({-1})})
      .Reshape({shape});
}

// A size of -1 takes all that is left after the offset.
Expr Crop(Call& op) {
  const Expr x = op.In("X"), like = op.Optional("Y");
  const char* key = "OffsetsTensor|Offsets|offsets";
  const Expr starts = op.Has(key) ? op.List(key) : op.emitter().IntList(Ints(x.rank(), 0));
  const Expr sizes = like ? like.Sizes() : op.List("ShapeTensor|Shape|shape");
  const Expr ends = starts + sizes;
  return x.Apply("Slice", {starts, op.emitter().List({Where(sizes < 0, INT32_MAX, ends)})});
}

// Indices of shape [n, 1] count as a list.
Expr IndexList(const Expr& indices) { return indices.rank() == 2 ? indices.Squeeze({1}) : indices; }

Expr Embedding(Call& op) {
  const Expr table = op.In("W");
  const Expr ids = op.type() == "lookup_table" ? op.In("Ids").Squeeze({-1}) : op.In("Ids");
  const int64_t padding = op.Int("padding_idx", -1);
  if (padding == -1) return table.Gather(0, ids);
  // The padding row reads as zeros. Saying so of the table leaves a plain lookup.
  const Expr is_padding = table.Size(0).Iota().Apply("Equal", {padding}).Unsqueeze({1});
  return Where(is_padding, 0, table).Gather(0, ids);
}

Expr Scatter(Call& op) {
  const Expr x = op.In("X");
  const Expr rows = op.In("Ids").Cast(DType::kInt64).Reshape({-1, 1});
  Expr updates = op.In("Updates");
  if (updates.rank() < x.rank()) updates = updates.Unsqueeze({0});
  if (op.Flag("overwrite", true)) return x.Apply("ScatterND", {rows, updates});
  const Expr zeros = op.emitter().Fill(updates.Sizes(), op.emitter().Scalar(x.dtype(), 0));
  return x.Apply("ScatterND", {rows, zeros})
      .Apply("ScatterND", {rows, updates}, {{"reduction", "add"}});
}

Expr PutAlongAxis(Call& op) {
  const std::string how = op.Text("Reduce|reduce", "assign");
  const std::string reduction = how == "assign" ? "none" : how == "multiply" ? "mul" : how;
  if (reduction != "none" &&
      ((reduction != "add" && reduction != "mul") || !op.Flag("Include_self|include_self", true))) {
    throw Unimplemented("it can only assign, or add or multiply to what is there");
  }
  const Expr indices = op.In("Index");
  const Expr values = op.In("Value").Apply("Expand", {indices.Sizes()});
  return op.In("Input").Apply("ScatterElements", {indices, values},
                              {{"axis", op.Int("Axis|axis")}, {"reduction", reduction}});
}

// `x[indices] = value`, for lists of integers or one mask.
Expr IndexPut(Call& op) {
  const Expr x = op.In("x");
  Exprs indices = op.All("indices");
  if (indices.empty()) throw InvalidArgument("it has no indices");
  Expr places;
  int64_t covered = std::ssize(indices);
  if (covered == 1 && indices[0].dtype() == DType::kBool) {
    places = indices[0].Apply("NonZero").Transpose({1, 0});
    covered = indices[0].rank();
  } else {
    Expr broadcast;
    for (Expr& index : indices) {
      if (index.dtype() == DType::kBool) throw Unimplemented("it mixes a mask with other indices");
      index = index.Cast(DType::kInt64);
      broadcast = broadcast ? broadcast + index : index;
    }
    for (Expr& index : indices) index = index.Apply("Expand", {broadcast.Sizes()});
    places = Stack(indices, -1);
  }
  const Expr sizes = op.emitter().List({places.Sizes(0, places.rank() - 1), x.Sizes(covered)});
  return x.Apply("ScatterND", {places, op.In("value").Apply("Expand", {sizes})},
                 {{"reduction", op.Flag("accumulate") ? "add" : "none"}});
}

Expr MaskedSelect(Call& op) {
  const Expr x = op.In("X"), mask = op.In("Mask");
  const Expr all = x.Apply("Expand", {mask.Sizes()}).Reshape({-1});
  return all.Apply("Compress", {mask.Apply("Expand", {x.Sizes()}).Reshape({-1})}, {{"axis", 0}});
}

}  // namespace

Translations Indexing() {
  return {
      {"slice strided_slice", "slice strided_slice", "Input starts ends strides", Slice},
      {"set_value", "set_value", "Input starts ends steps", SetValue},
      {"", "set_value_with_tensor", "Input ValueTensor starts ends steps", SetValue},
      {"crop crop_tensor", "crop", "X Shape Offsets", Crop},
      {"lookup_table lookup_table_v2", "embedding", "Ids W", Embedding},
      {"gather index_select", "gather index_select", "X Index Axis",
       [](Call& op) {
         return op.In("X").Gather(op.Int("Axis|axis|dim", 0), IndexList(op.In("Index")));
       }},
      {"gather_nd", "gather_nd", "X Index",
       [](Call& op) { return op.In("X").Apply("GatherND", {op.In("Index").Cast(DType::kInt64)}); }},
      {"take_along_axis index_sample", "take_along_axis index_sample", "X Index",
       [](Call& op) {
         return op.In("Input|X").Apply("GatherElements", {op.In("Index")},
                                       {{"axis", op.Int("Axis|axis", 1)}});
       }},
      {"put_along_axis", "put_along_axis", "Input Index Value", PutAlongAxis},
      {"index_put", "index_put", "x indices value", IndexPut, "out"},
      {"scatter", "scatter", "X Ids Updates", Scatter},
      {"scatter_nd_add", "scatter_nd_add", "X Index Updates",
       [](Call& op) {
         return op.In("X").Apply("ScatterND",
                                 {op.In("Index").Cast(DType::kInt64), op.In("Updates")},
                                 {{"reduction", "add"}});
       }},
      {"masked_select", "masked_select", "X Mask", MaskedSelect},
      {"where_index", "nonzero", "Condition",
       [](Call& op) { return op.In("Condition").Apply("NonZero").Transpose({1, 0}); }},
  };
}

}  // namespace tenon::paddle
