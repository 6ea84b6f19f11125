// tenon.MultiHeadAttention, whose heads are read and written where they lie.

#include "backends/gpu/tiled/attention.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "backends/gpu/tiled/score_steps.h"
#include "backends/gpu/tiled/tiled_attention.h"
#include "backends/gpu/tiled/tiled_kernels.h"

namespace tenon::gpu {
namespace {

// An operand or the result, seen as [batch, heads, sequence, depth].
struct HeadView {
  const TensorSpec& spec;
  HeadLayout layout;

  // 1 for an axis that is missing.
  Size SizeAlong(char letter) const {
    if (letter == 'd' && layout.columns.depth > 0) return layout.columns.depth;
    const size_t axis = layout.axes.find(letter);
    return axis == std::string::npos ? 1 : SizeOf(spec, static_cast<int64_t>(axis));
  }

  Indices At(const HeadRow& place, const Index& column) const {
    const Index head = place.head / layout.repeats;
    const int64_t step = layout.columns.heads > 1 ? layout.columns.step : 0;
    const Indices logical = {place.batch, head, place.row,
                             head * step + column + layout.columns.first};
    Indices at;
    for (const char letter : layout.axes) at.push_back(logical[kHeadAxes.find(letter)]);
    return BroadcastTo(SizesOf(spec), at);
  }
};

// A cache has room to grow.
TiledAttention::Operand Reading(const HeadView& view, size_t operand, bool may_be_cache) {
  const int64_t row_axis = view.spec.rank() - 2;
  const bool may_grow =
      may_be_cache && view.layout.axes[row_axis] == 's' && !view.SizeAlong('s').fixed();
  const auto read = [=](KernelWriter& writer, const HeadRow& place, const Index& column) {
    const Pointer pointer = writer.Input(operand);
    const Indices at = view.At(place, column);
    return writer.Read(pointer, may_grow ? writer.OffsetInRoom(pointer, view.spec, row_axis, at)
                                         : OffsetOf(view.spec, at));
  };
  return {read, view.layout.axes.back() == 'd'};
}

std::string Adjusted(const KernelRequest& request, const std::vector<AttentionProblem::Step>& steps,
                     KernelWriter& writer, const HeadRow& query, const Index& key,
                     std::string score) {
  for (const AttentionProblem::Step& step : steps) {
    std::vector<std::string> operands;
    for (const HeadTensor& operand : step.operands) {
      const TensorSpec& spec = request.inputs[operand.index];
      const Indices at = BroadcastTo(SizesOf(spec), {query.batch, query.head, query.row, key});
      operands.push_back(writer.Read(writer.Input(operand.index), OffsetOf(spec, at)));
    }
    score = ApplyStep(writer, step, score, operands);
  }
  return score;
}

TiledAttention AttentionOf(const KernelRequest& request, const Epilogue& epilogue,
                           bool reads_caches) {
  const Node& node = request.node;
  const auto view = [&](size_t operand) {
    return HeadView{request.inputs[operand], LayoutOfOperand(node, operand)};
  };
  const HeadView q = view(kQueries), k = view(kKeys), v = view(kValues);
  const HeadView y = {request.outputs[0], {ResultAxes(node)}};
  const bool heads_abreast = y.layout.axes.find('h') == std::string::npos;
  const Size value_depth = v.SizeAlong('d');
  const auto write = [=](KernelWriter& writer, const HeadRow& query, const Index& column,
                         const std::string& value) {
    epilogue(writer, y.At(query, heads_abreast ? query.head * value_depth + column : column),
             value);
  };
  const auto is_by_key = [](const TensorSpec& spec) {
    return spec.rank() > 0 && SizesOf(spec).back() != 1;
  };
  return {.batch = y.SizeAlong('b'),
          .heads = heads_abreast ? y.SizeAlong('d') / value_depth : y.SizeAlong('h'),
          .queries = y.SizeAlong('s'),
          .keys = v.SizeAlong('s'),
          .depth = q.SizeAlong('d'),
          .value_depth = value_depth,
          .group = std::gcd(k.layout.repeats, v.layout.repeats),
          .scale = node.Float("scale"),
          .q = Reading(q, kQueries, /*may_be_cache=*/false),
          .k = Reading(k, kKeys, reads_caches),
          .v = Reading(v, kValues, reads_caches),
          .write = write,
          .adjust = std::bind_front(Adjusted, std::cref(request), ReadAttention(request).steps),
          .has_mask = std::ranges::any_of(request.inputs.subspan(kFirstStepOperand), is_by_key),
          .nans_to_zero = node.Int("nans_to_zero") != 0,
          .keeps_nans = node.IntOr("keeps_nans", 0) != 0};
}

GeneratedKernel GenerateAttention(const KernelRequest& request, const Epilogue& epilogue) {
  GeneratedKernel kernel;
  AddAttention(kernel, request, AttentionOf(request, epilogue, /*reads_caches=*/true));
  return kernel;
}

Verdict SupportsAttention(const Node& node) {
  if (!IsFloat(node.output()->dtype())) return Verdict::No("it is not on floats");
  return OnDeviceTypes(node);
}

}  // namespace

KernelSource WriteAttentionWhere(const KernelRequest& request, const QueryTest& wanted) {
  const auto store = [&](KernelWriter& writer, const Indices& at, const std::string& value) {
    writer.Write(writer.Output(), OffsetOf(request.outputs[0], at), value);
  };
  TiledAttention attention = AttentionOf(request, store, /*reads_caches=*/false);
  attention.wanted = [&](KernelWriter& writer, const HeadRow& query) {
    return wanted(writer, query.batch * attention.heads + query.head, query.row);
  };
  GeneratedKernel kernel;
  AddAttention(kernel, request, attention);
  return kernel.launches[0];
}

void AddAttentionKernel(GeneratorTable& table) {
  table[std::string(kMultiHeadAttention)] = {
      .generate = GenerateAttention, .supports = SupportsAttention, .takes_epilogue = true};
}

}  // namespace tenon::gpu
