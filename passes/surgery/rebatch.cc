// A model exported at a fixed batch has that number baked into its Reshapes and constants.
//
// This follows the samples' place through every tensor, much as JAX's vmap does. A node may keep
// them on any of its lanes. A Reshape is given the new number where the samples come to lie, and a
// tensor that all samples share, such as a class token or a zero state, is repeated for each.
//
// In a source with one sample the place is often not determined: [1, 5, 8] may be reshaped to
// [5, batch*2, 4] or to [batch*5, 2, 4]. Either holds the same samples, so they are moved whenever
// a later node needs them elsewhere. But where the graph does show the place, a node that works
// along it was meant to combine samples, and the change is refused.
#include <algorithm>
#include <set>
#include <unordered_map>

#include "eval/evaluator.h"
#include "eval/indexing.h"
#include "ir/walk.h"
#include "ops/control/loop_form.h"
#include "ops/infer.h"
#include "ops/tensor/slicing.h"
#include "passes/surgery/batch.h"
#include "passes/surgery/lanes.h"
#include "passes/surgery/sample_indices.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"
#include "verify/tensor_difference.h"

namespace tenon::surgery {
namespace {

// What a choice of lane adds to the graph, for each operand.
constexpr int kReshapeCost = 1;
constexpr int kExpandCost = 2;
constexpr int kTileCost = 6;
constexpr int kTransposeCost = 8;

// An exporter may have rounded each row of a constant in its own way.
constexpr Tolerance kSameRows = {.rtol = 1e-5, .share = 1e-6};

// What stands for a value of the source that depends on the samples.
struct Batched {
  enum class Evidence : std::uint8_t {
    kShown,   // The graph allows no other place.
    kLikely,  // A Reshape left a choice.
    kNone,    // It is where some node happened to need it.
  };

  Value* value;
  Place place;
  Dim count;
  Evidence evidence;

  bool IsShown() const { return evidence == Evidence::kShown; }
};
using Evidence = Batched::Evidence;

// A way to run a node: the lane, and where on it the samples lie.
struct Plan {
  Lane lane;
  // On a lane that rearranges, the operands agree on `inner` and not on `outer`.
  Dim outer = 1;
  Dim inner = {};
  // The lane's length in the source, unless it rearranges.
  Dim size = {};
};

const Dims& ShapeOf(const Value& value) {
  if (!value.type().IsTensor() || !value.type().HasRank())
    throw Unimplemented("the rank of '{}' is not known", value.name());
  return *value.type().shape;
}

// With ones in front, as broadcasting reads it.
Dims Padded(Dims shape, int64_t rank) {
  shape.insert(shape.begin(), std::max<int64_t>(rank - std::ssize(shape), 0), 1);
  return shape;
}

class Rebatcher {
 public:
  Rebatcher(Rewriter& rewriter, const Model& source, const Batch& batch, const Evaluator& evaluator)
      : rewriter_(rewriter),
        source_(source.graph()),
        evaluator_(evaluator),
        samples_(batch.size),
        is_stated_(batch.is_stated),
        layout_(rewriter, batch.size) {
    for (Node* node : AllNodes(rewriter.graph())) twins_[node->id()] = node;
    for (const Value* input : source_.inputs()) {
      const auto axis = batch.axes.find(input->name());
      if (axis == batch.axes.end()) continue;
      Value* value = rewriter.graph().inputs()[input->index()];
      batched_[input] = {value, {axis->second}, value->dim(axis->second), Evidence::kShown};
    }
  }

  OutputPlaces Run(const Surgery& surgery) {
    Graph& graph = rewriter_.model().graph();
    Visit(source_);
    rewriter_.SetInsertionPoint(graph.returns());
    OutputPlaces places;
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const std::string& name = graph.output_ports()[i].name;
      const Value& output = *source_.outputs()[i];
      try {
        const auto told = surgery.batch_axes.find(name);
        const std::optional<Place> place = told == surgery.batch_axes.end()
                                               ? PlaceOfOutput(output)
                                               : ToldPlace(output, told->second);
        if (!place) continue;
        places[name] = *place;
        Put(output, graph.returns(), i, ShapeOf(output), *place, AnyCount());
      } catch (const Error& error) {
        throw error.At(Format("output '{}'", name))
            .WithHint(Format("Say where it lists the samples, with --batch-axis {}=AXIS, or "
                             "{}=none if it does not.",
                             name, name));
      }
    }
    return places;
  }

 private:
  const Batched* Find(const Value* value) const {
    const auto found = batched_.find(value);
    return found == batched_.end() ? nullptr : &found->second;
  }

  const Batched* FirstBatched(const Values& values) const {
    const auto found = std::ranges::find_if(values, [&](const Value* v) { return Find(v); });
    return found == values.end() ? nullptr : Find(*found);
  }

  Dim AnyCount() const { return FirstBatched(source_.inputs())->count; }
  bool IsAlone(const Value& value) const { return value.dim(Find(&value)->place.axis) == samples_; }

  // Points the operands of `twin` at what stands for those of `node`.
  void Connect(const Node& node, Node& twin) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Batched* batched = Find(node.input(i));
      if (batched && batched->value != twin.input(i)) rewriter_.SetInput(twin, i, batched->value);
    }
    rewriter_.SetInsertionPoint(twin);
    layout_.ReadSizesFrom(twin.inputs());
  }

  void Visit(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      if (!FirstBatched(node.inputs()) && !FirstBatched(Captures(node))) continue;
      Node& twin = *twins_.at(node.id());
      Connect(node, twin);
      try {
        Visit(node, twin);
      } catch (const Error& error) {
        throw error.summary().starts_with(Describe(node)) ? error : error.At(Describe(node));
      }
    }
  }

  void Visit(const Node& node, Node& twin) {
    if (node.Is("Shape")) return KeepShape(node, twin);
    if (node.Is("If")) return VisitIf(node, twin);
    if (node.Is("Loop")) return VisitLoop(node, twin);
    const std::vector<Lane> lanes = LanesOf(node);
    if (Has(node, Trait::kReshapes) && !Find(node.input(1))) {
      const int64_t axis = Find(node.input(0))->place.axis - node.input(0)->rank();
      const auto holds_samples = [&](const Lane& lane) { return lane.operands[0] == axis; };
      // The new axis may be where samples that share an axis were meant to go.
      if (std::ranges::none_of(lanes, holds_samples) ||
          (node.Is("Unsqueeze") && !IsAlone(*node.input(0)))) {
        return VisitReshape(node, twin);
      }
    }
    if (node.Is("Gather") && samples_ == 1 && Find(node.input(0)) && Find(node.input(1)))
      return VisitGather(node, twin);
    if (const std::optional<Plan> plan = Choose(node, lanes))
      return Apply(node, twin, *plan, lanes.size() == 1);
    if ((node.Is("ScatterND") || node.Is("GatherND")) && !Find(node.input(1)) &&
        node.IntOr("batch_dims", 0) == 0 && ProvablyLess(1, node.input(1)->dim(-1))) {
      return VisitIndexed(node, twin);
    }
    if (node.Is("GatherND") && samples_ == 1 && Find(node.input(0)) && Find(node.input(1)))
      return VisitGatherND(node, twin);
    if (lanes.empty() && !Aggregates(node))
      throw Unimplemented("tenon cannot show that it keeps the samples apart");
    throw InvalidArgument("it works across the samples, or holds their number at {}", samples_);
  }

  // Sizes stay the source's, and so does all that is computed from them alone.
  void KeepShape(const Node& node, Node& twin) {
    const Batched& x = *Find(node.input(0));
    const Dims& shape = ShapeOf(*node.input(0));
    const int64_t start = node.Int("start");
    const int64_t index =
        x.place.axis - std::max<int64_t>(start < 0 ? start + std::ssize(shape) : start, 0);
    InferTypes(twin);
    if (index < 0 || !ProvablyLess(index, twin.output()->dim(0))) return;
    Value* sizes = layout_.WithEntry(rewriter_.Clone(twin, twin.inputs()).output(), index,
                                     layout_.Size(shape[x.place.axis]));
    while (twin.output()->use_count() > 0) {
      const Use& use = *twin.output()->uses().begin();
      rewriter_.SetInput(use.user(), use.index(), sizes);
    }
  }

  // Of the places in a Reshape's result that need no data to move, the one that exporters mean.
  std::pair<Place, Evidence> Reshaped(const Node& node, const std::vector<Place>& places) const {
    const Batched& x = *Find(node.input(0));
    const Dims& from = ShapeOf(*node.input(0));
    const Dims& to = ShapeOf(*node.output());
    if (samples_ > 1) return {places.front(), Evidence::kShown};
    const Evidence weaker = std::max(x.evidence, Evidence::kLikely);

    std::vector<Place> ones = places;
    std::erase_if(ones, [&](const Place& place) { return to[place.axis] != 1; });
    std::vector<Place> old_ones = PlacesFor(from, Rounds(from, x.place), 1);
    std::erase_if(old_ones, [&](const Place& place) { return from[place.axis] != 1; });
    const auto old = std::ranges::find(old_ones, x.place);
    if (old != old_ones.end() && ones.size() == old_ones.size())
      return {ones[old - old_ones.begin()], x.evidence};
    if (!ones.empty()) return {ones.front(), Evidence::kLikely};

    if (node.Is("Squeeze")) return {places.front(), Evidence::kNone};
    const Dims target = KnownElements(node.input(1)).value_or(Dims(to.size()));
    for (const Place& place : places) {
      if (target[place.axis] == -1) return {place, weaker};
    }
    const bool is_innermost = places.back().axis + 1 == std::ssize(to);
    return {is_innermost ? places.front() : places.back(), weaker};
  }

  void VisitReshape(const Node& node, Node& twin) {
    const Batched x = *Find(node.input(0));
    const Dims& from = ShapeOf(*node.input(0));
    const Dims& to = ShapeOf(*node.output());
    const std::vector<Place> places = PlacesFor(to, Rounds(from, x.place), samples_);
    if (to.empty() || (places.empty() && samples_ > 1))
      throw InvalidArgument("its result, {}, has no axis for the samples", ToString(to));
    if (places.empty())
      rewriter_.SetInput(twin, 0, layout_.Move(x.value, from, x.place, {}, x.count));
    const auto [place, evidence] =
        places.empty() ? std::pair(Place(), Evidence::kNone) : Reshaped(node, places);

    const Dims wanted = layout_.Grown(to, place.axis, x.count);
    Value* result = twin.output();
    if (node.Is("Reshape")) {
      rewriter_.SetInput(twin, 1, layout_.Target(twin.input(0), wanted, &twin, place.axis));
      InferTypes(twin);
    } else if (node.Is("Flatten") && InferResults(twin)[0].shape == wanted) {
      InferTypes(twin);
    } else {
      result = rewriter_.Emit("Reshape", {twin.input(0), layout_.Target(twin.input(0), wanted)});
      GraphBuilder::NameValue(*result, twin.output()->name());
    }
    batched_[node.output()] = {result, place, x.count, evidence};
  }

  // The shape that operand `index` has on the lane, and the samples' place in it.
  std::pair<Dims, Place> Slot(const Node& node, size_t index, const Plan& plan) const {
    const int64_t axis = plan.lane.operands[index];
    Dims shape = Padded(ShapeOf(*node.input(index)), -axis);
    Dim& size = shape.end()[axis];
    if (!plan.lane.rearranges && size == 1) size = plan.size;
    const Dim outer = plan.lane.rearranges ? FloorDiv(size, plan.inner * samples_) : plan.outer;
    const Place place = {std::ssize(shape) + axis, outer};
    return {std::move(shape), place};
  }

  bool NeedsNothing(const Node& node, size_t index, const Plan& plan) const {
    const Value* operand = node.input(index);
    const int64_t axis = plan.lane.operands[index];
    if (!operand || Find(operand)) return !operand;
    return axis == Lane::kShared || operand->rank() < -axis ||
           (plan.lane.broadcasts && operand->dim(axis) == 1 && !(node.Is("Gemm") && index < 2));
  }

  // Whether every cut or seam along the lane falls between runs of samples.
  bool CutsBetweenRuns(const Node& node, const Plan& plan) const {
    const int64_t axis = plan.lane.operands[0];
    const Dim run = plan.inner * samples_;
    const auto is_whole = [&](const Value* value) { return Divides(run, value->dim(axis)); };
    if (!std::ranges::all_of(node.outputs(), is_whole)) return false;
    if (node.Is("Concat")) {
      return std::ranges::all_of(node.inputs(), is_whole) &&
             (!FirstBatched(node.inputs())->IsShown() ||
              std::ranges::all_of(node.inputs(), [&](const Value* v) { return Find(v); }));
    }
    // Unequal parts that no operand lists would be rounded otherwise at another length.
    if (node.Is("Split") && !node.input(1))
      return node.output()->dim(axis) == node.outputs().back()->dim(axis);
    if (!node.Is("Slice")) return true;
    const AxisSlice slice = ResolveSlice(node)->end()[axis];
    return !slice.whole && slice.step == 1 && Divides(run, slice.start);
  }

  std::optional<int> Cost(const Node& node, const Plan& plan) const {
    if (plan.lane.rearranges ? !CutsBetweenRuns(node, plan)
                             : !Divides(plan.outer * samples_, plan.size)) {
      return std::nullopt;
    }
    int cost = 0;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (NeedsNothing(node, i, plan)) continue;
      if (plan.lane.operands[i] == Lane::kShared) return std::nullopt;
      const Value& operand = *node.input(i);
      const auto [shape, place] = Slot(node, i, plan);
      const Dims own = Padded(ShapeOf(operand), std::ssize(shape));
      const Batched* x = Find(&operand);
      if (!x) {
        cost += shape[place.axis] == samples_ ? kExpandCost : kTileCost;
        continue;
      }
      const Place from = {x->place.axis + std::ssize(own) - operand.rank(), x->place.outer};
      const bool widens = own[place.axis] == 1 && shape[place.axis] != 1;
      const Place to = widens ? Place{place.axis} : place;
      if (widens) cost += kTileCost;
      if (from == to) continue;
      // A statistic over what looks like a batch is taken at its word.
      const bool looks_like_batch = IsAlone(operand) || x->place == Place();
      // One step of a recurrence is [1, 1, n] with time first or not, so only the user can tell.
      const bool is_step = is_stated_ && node.FindAttr("hidden_size") && own[to.axis] == 1;
      if ((x->IsShown() && !is_step) || (Aggregates(node) && looks_like_batch && own[to.axis] != 1))
        return std::nullopt;
      cost += Rounds(own, from) == Rounds(own, to) ? kReshapeCost : kTransposeCost;
    }
    return cost;
  }

  // On a lane, the samples may stay where an operand has them, or come first.
  std::vector<Plan> PlansOn(const Node& node, const Lane& lane) const {
    const Dim size = node.output()->dim(lane.results[0]);
    std::vector<Plan> plans;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Batched* x = Find(node.input(i));
      if (!x) continue;
      const Dims& shape = ShapeOf(*node.input(i));
      for (const Place& place : PlacesFor(shape, Rounds(shape, x->place), samples_)) {
        if (place.axis - std::ssize(shape) != lane.operands[i]) continue;
        const Plan plan = {lane, place.outer, FloorDiv(shape[place.axis], place.outer * samples_),
                           size};
        if (std::ranges::none_of(plans, [&](const Plan& p) { return p.outer == plan.outer; }))
          plans.push_back(plan);
      }
    }
    if (!lane.rearranges) plans.push_back({.lane = lane, .size = size});
    return plans;
  }

  std::optional<Plan> Choose(const Node& node, const std::vector<Lane>& lanes) const {
    std::optional<Plan> best;
    int least = 0;
    for (const Lane& lane : lanes) {
      for (Plan& plan : PlansOn(node, lane)) {
        std::optional<int> cost = Cost(node, plan);
        if (!cost) continue;
        // Of two that cost the same, an axis that the samples have to themselves.
        *cost = 2 * *cost + (plan.size != samples_);
        if (best && *cost >= least) continue;
        best = std::move(plan);
        least = *cost;
      }
    }
    return best;
  }

  // The value, if no input bears on it.
  std::optional<Tensor> ConstantOf(const Value& value) {
    const auto is_known = [&](const Value* v) {
      return !v || v->constant() || folded_.contains(v);
    };
    for (std::vector<const Value*> stack = {&value}; !stack.empty();) {
      const Node* node = stack.back()->producer();
      if (is_known(stack.back())) {
        stack.pop_back();
      } else if (!node || !Captures(*node).empty()) {
        return std::nullopt;
      } else if (std::ranges::all_of(node->inputs(), is_known)) {
        std::vector<Datum> operands;
        for (const Value* v : node->inputs())
          operands.push_back(!v ? Datum() : v->constant() ? *v->constant() : folded_.at(v));
        const std::vector<Datum> results = evaluator_.Run(*node, operands);
        for (const Value* result : node->outputs()) folded_[result] = results[result->index()];
      } else {
        std::ranges::remove_copy_if(node->inputs(), std::back_inserter(stack), is_known);
      }
    }
    return value.constant() ? *value.constant() : folded_.at(&value).tensor();
  }

  // One sample's part of a tensor that the source has once for each.
  Value* OneSampleOf(const Value& value, const Dims& shape, const Place& place) {
    if (const Node* fill = value.ProducedBy("ConstantOfShape")) {
      const Node& twin = *twins_.at(fill->id());
      const int64_t axis = place.axis + value.rank() - std::ssize(shape);
      Value* size = layout_.Size(FloorDiv(shape[place.axis], samples_));
      return rewriter_.Clone(twin, {layout_.WithEntry(twin.input(0), axis, size)}).output();
    }
    const std::optional<Tensor> all = ConstantOf(value);
    if (!all) {
      throw InvalidArgument("'{}' keeps its {} samples", value.name(), samples_)
          .WithHint("Give the new batch to every input that has one, with --shape.");
    }
    const int64_t rounds = Rounds(shape, place).number();
    const int64_t rest = all->size() / rounds / samples_;
    const Ints part = {rounds, 1, rest};
    Tensor one = Tensor::Allocate(all->dtype(), part);
    CopyStrided(part, ByteWidth(one.dtype()), all->bytes(), {samples_ * rest, 0, 1},
                one.mutable_bytes(), RowMajorStrides(part));
    const Ints whole = {rounds, samples_, rest};
    if (!CompareValues(BroadcastTo(one, whole), all->Reshaped(whole), kSameRows).problem.empty())
      throw InvalidArgument("'{}' differs from one sample to the next", value.name());
    return rewriter_.Constant(one, value.name());
  }

  // Lets operand `index` of `reader`, which is `value` in the source, hold the samples at `place`.
  // The value is broadcast along that axis, or lacks leading axes, if `shape` is not its own.
  void Put(const Value& value, Node& reader, size_t index, const Dims& shape, const Place& place,
           const Dim& count) {
    const Dims own = Padded(ShapeOf(value), std::ssize(shape));
    const bool widens = own[place.axis] == 1 && shape[place.axis] != 1;
    Value* result = reader.input(index);
    if (const Batched* x = Find(&value)) {
      const Place from = {x->place.axis + std::ssize(own) - value.rank(), x->place.outer};
      const Place to = widens ? Place{place.axis} : place;
      if (samples_ > 1 && from != to)
        throw InvalidArgument("'{}' lists the samples on axis {}", value.name(), x->place.axis);
      result = from == to ? x->value : layout_.Move(x->value, own, from, to, x->count);
      if (widens) result = layout_.Repeat(result, shape, {1, x->count, 1}, place, x->count);
    } else {
      if (samples_ > 1 && !widens) result = OneSampleOf(value, shape, place);
      const Dims had = {place.outer, 1, FloorDiv(shape[place.axis], place.outer * samples_)};
      result = layout_.Repeat(result, shape, widens ? Dims(3, 1) : had, place, count);
    }
    if (result != reader.input(index)) rewriter_.SetInput(reader, index, result);
  }

  // The operands that spell out the length of the lane.
  void SetLengths(const Node& node, Node& twin, const Plan& plan, const Dim& count) {
    const int64_t rank = node.output()->rank();
    const int64_t axis = rank + plan.lane.results[0];
    const auto grown = [&](const Dim& size) { return FloorDiv(size, samples_) * count; };
    // The operand has an entry for each of `axes`.
    const auto set = [&](size_t operand, const Ints& axes, const Dim& size) {
      const int64_t index = std::ranges::find(axes, axis) - axes.begin();
      if (index == std::ssize(axes)) return;
      rewriter_.SetInput(twin, operand,
                         layout_.WithEntry(twin.input(operand), index, layout_.Size(size)));
    };
    const Ints all = FirstAxes(rank);
    if (node.Is("Expand")) {
      set(1, Ints(all.end() - node.input(1)->dim(0).number(), all.end()), 1);
    } else if (node.Is("Resize") && node.input(3) && node.input(3)->dim(0) != 0) {
      set(3, DistinctAxes(node.IntsOr("axes", all), rank), grown(plan.size));
    } else if (node.Is("Slice") && plan.lane.rearranges) {
      const Ints axes = node.input(3) ? *OperandView(node).Axes(3, rank) : all;
      const AxisSlice slice = (*ResolveSlice(node))[axis];
      set(1, axes, grown(slice.start));
      set(2, axes, grown(slice.start + slice.length));
      if (node.input(4)) set(4, axes, 1);
    } else if (node.Is("Split") && plan.lane.rearranges && node.input(1)) {
      Dims sizes = SplitSizes(node);
      std::ranges::transform(sizes, sizes.begin(), grown);
      rewriter_.SetInput(twin, 1, layout_.Sizes(sizes));
    }
  }

  void Apply(const Node& node, Node& twin, const Plan& plan, bool is_only_lane) {
    const Dim count = FirstBatched(node.inputs())->count;
    Evidence evidence = Evidence::kNone;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (NeedsNothing(node, i, plan)) continue;
      const Value& operand = *node.input(i);
      const auto [shape, place] = Slot(node, i, plan);
      Put(operand, twin, i, shape, place, count);
      const Batched* x = Find(&operand);
      if (!x || shape[place.axis] != operand.dim(plan.lane.operands[i])) continue;
      const Dims& own = ShapeOf(operand);
      const Place to = {operand.rank() + plan.lane.operands[i], place.outer};
      if (x->place == to) {
        evidence = std::min(evidence, x->evidence);
      } else if (Rounds(own, x->place) == Rounds(own, to)) {
        evidence = std::min(evidence, std::max(x->evidence, Evidence::kLikely));
      }
    }
    if (plan.size == samples_)
      evidence = is_only_lane ? Evidence::kShown : std::min(evidence, Evidence::kLikely);
    // A stack of tensors [1, 1, n] looks like a Concat along the batch.
    if (plan.lane.rearranges && FirstAxisLikeBatch(ShapeOf(*node.output())) && !node.Is("Split") &&
        !node.Is("Slice")) {
      evidence = std::max(evidence, Evidence::kLikely);
    }
    if (samples_ > 1) evidence = Evidence::kShown;

    SetLengths(node, twin, plan, count);
    InferTypes(twin);
    for (const Value* result : node.outputs()) {
      const int64_t axis = plan.lane.results[result->index()];
      if (axis == Lane::kShared) continue;
      const Dim outer =
          plan.lane.rearranges ? FloorDiv(result->dim(axis), plan.inner * samples_) : plan.outer;
      batched_[result] = {
          twin.output(result->index()), {result->rank() + axis, outer}, count, evidence};
    }
  }

  // Each sample's indices pick from its own data. The samples' data are laid end to end along the
  // axis, and each sample's indices are moved on by the length of those before it.
  void VisitGather(const Node& node, Node& twin) {
    const Value& data = *node.input(0);
    const Value& indices = *node.input(1);
    const int64_t axis = NormalizeAxis(node.Int("axis"), data.rank());
    const Dim count = Find(&data)->count;
    if (IsAlone(data) && Find(&data)->place.axis == axis)
      throw InvalidArgument("it picks among the samples");
    const Batched& from = *Find(&data);
    rewriter_.SetInput(twin, 0, layout_.Move(from.value, ShapeOf(data), from.place, {axis}, count));

    const Batched& picks = *Find(&indices);
    const Dims& shape = ShapeOf(indices);
    Value* rows = layout_.Reshape(layout_.Move(picks.value, shape, picks.place, {}, count),
                                  {count, Product(shape)});
    rows = rewriter_.Emit("Cast", {rows}, {{"to", DType::kInt64}});
    Value* length = layout_.Size(data.dim(axis));
    const auto scalar = [&](Value* list) { return rewriter_.Emit("Squeeze", {list}); };
    Value* starts =
        rewriter_.Emit("Range", {rewriter_.Scalar(DType::kInt64, 0), scalar(layout_.Size(count)),
                                 rewriter_.Scalar(DType::kInt64, 1)});
    starts = rewriter_.Emit("Mul", {layout_.Reshape(starts, {count, 1}), length});
    rows = rewriter_.Emit("Add", {rewriter_.Emit("Mod", {rows, length}), starts});
    rewriter_.SetInput(twin, 1, layout_.Reshape(rows, layout_.Grown(shape, 0, count)));
    InferTypes(twin);
    batched_[node.output()] = {twin.output(), {axis}, count, Evidence::kLikely};
  }

  // The same, with the samples on a new axis that both operands start with.
  void VisitGatherND(const Node& node, Node& twin) {
    const Dim count = Find(node.input(0))->count;
    Values operands;
    for (const Value* operand : node.inputs()) {
      const Batched& x = *Find(operand);
      operands.push_back(layout_.Move(x.value, Padded(ShapeOf(*operand), operand->rank() + 1),
                                      {x.place.axis + 1, x.place.outer}, {}, count));
    }
    const Dims& shape = ShapeOf(*node.output());
    if (shape.empty()) throw InvalidArgument("its result has no axis for the samples");
    Value* picked =
        rewriter_.Clone(twin, operands, {{"batch_dims", node.Int("batch_dims") + 1}}).output();
    batched_[node.output()] = {
        layout_.Reshape(picked, layout_.Grown(shape, 0, count)), {}, count, Evidence::kLikely};
  }

  // Indices address the leading axes, so the samples go on a new last one, and share the indices
  // of the first.
  void VisitIndexed(const Node& node, Node& twin) {
    const Batched first = *FirstBatched(node.inputs());
    std::optional<SampleIndices> indices;
    if (samples_ > 1) {
      const std::optional<Tensor> all = ConstantOf(*node.input(1));
      indices = all ? FirstSampleOfIndices(*all, samples_) : std::nullopt;
      if (!indices) throw InvalidArgument("its indices do not treat the samples alike");
      rewriter_.SetInput(twin, 1, rewriter_.Constant(indices->first));
    }
    // One sample's part of a tensor that is like the data, or else like the updates.
    const auto part_of = [&](const Value& value, bool is_data) {
      Dims shape = ShapeOf(value);
      Place place = {FirstAxisLikeBatch(shape).value_or(0)};
      if (indices) {
        place = {is_data ? indices->data_axis : indices->axis};
        if (shape[place.axis] != samples_ || (Find(&value) && Find(&value)->place != place))
          throw InvalidArgument("its indices do not treat the samples alike");
        shape[place.axis] = 1;
      }
      shape.emplace_back(1);
      return std::pair(shape, Find(&value) ? Find(&value)->place : place);
    };
    BatchLayout layout(rewriter_, 1);
    layout.ReadSizesFrom(twin.inputs());
    for (size_t i = 0; i < node.inputs().size(); i += 2) {
      const Value& operand = *node.input(i);
      const auto [shape, place] = part_of(operand, i == 0);
      const Place last = {operand.rank()};
      Value* x = twin.input(i);
      if (!Find(&operand) && indices) x = OneSampleOf(operand, ShapeOf(operand), place);
      rewriter_.SetInput(twin, i,
                         Find(&operand) ? layout.Move(x, shape, place, last, first.count)
                                        : layout.Repeat(x, shape, Dims(3, 1), last, first.count));
    }
    InferTypes(twin);

    rewriter_.SetInsertionPoint(twin.next() ? *twin.next() : twin.graph().returns());
    const Value& result = *node.output();
    if (result.rank() == 0) throw InvalidArgument("its result has no axis for the samples");
    const auto [shape, place] = part_of(result, node.Is("ScatterND"));
    Value* moved = layout.Move(twin.output(), shape, {result.rank()}, place, first.count);
    moved = layout.Reshape(moved, layout_.Grown(ShapeOf(result), place.axis, first.count));
    batched_[&result] = {moved, place, first.count, indices ? Evidence::kShown : Evidence::kLikely};
  }

  std::optional<int64_t> FirstAxisLikeBatch(const Dims& shape) const {
    const auto found = std::ranges::find(shape, Dim(samples_));
    return found == shape.end() ? std::nullopt : std::optional(found - shape.begin());
  }

  // Lets result `index` of a nested graph hold the samples as `like` does.
  void Return(const Graph& body, Graph& twin, size_t index, const Batched& like) {
    const Value& result = *body.outputs()[index];
    rewriter_.SetInsertionPoint(twin.returns());
    layout_.ReadSizesFrom({twin.outputs()[index]});
    if (result.rank() <= like.place.axis)
      throw InvalidArgument("'{}' has no axis for the samples", result.name());
    Put(result, twin.returns(), index, ShapeOf(result), like.place, like.count);
    Port port = twin.output_ports()[index];
    port.declared.shape.reset();
    rewriter_.SetOutputPort(twin, index, port);
  }

  void ExpectShared(const Value* condition) const {
    if (Find(condition)) throw InvalidArgument("each sample may take another way through it");
  }

  void VisitIf(const Node& node, Node& twin) {
    ExpectShared(node.input(0));
    for (const std::unique_ptr<Graph>& body : node.bodies()) Visit(*body);
    for (const Value* result : node.outputs()) {
      const size_t index = result->index();
      const Batched* like =
          FirstBatched({node.bodies()[0]->outputs()[index], node.bodies()[1]->outputs()[index]});
      if (!like) continue;
      for (const std::unique_ptr<Graph>& body : node.bodies())
        Return(*body, twin.body(body->role()), index, *like);
      batched_[result] = {twin.output(index), like->place, like->count, like->evidence};
    }
    InferTypes(twin);
  }

  // A carried value that starts out shared, as a zero state does, comes to hold the samples.
  void VisitLoop(const Node& node, Node& twin) {
    ExpectShared(node.input(0));
    ExpectShared(node.input(1));
    const Graph& body = node.body("body");
    Graph& twin_body = twin.body("body");
    const LoopForm form = FormOfLoop(node);
    for (size_t i = 2; i < 2 + form.carried; ++i) {
      const Value& start = *node.input(i);
      Batched carried = {nullptr, {}, AnyCount(), Evidence::kLikely};
      if (Find(&start)) {
        carried = *Find(&start);
      } else if (start.type().IsTensor() && IsFloat(start.dtype()) && start.rank() > 0) {
        carried.place = {FirstAxisLikeBatch(ShapeOf(start)).value_or(0)};
        if (!Divides(samples_, start.dim(carried.place.axis))) continue;
        Put(start, twin, i, ShapeOf(start), carried.place, carried.count);
      } else {
        continue;
      }
      carried.value = twin_body.inputs()[i];
      batched_[body.inputs()[i]] = carried;
      Port port = twin_body.input_ports()[i];
      port.declared.shape.reset();
      const Dims shape =
          layout_.Grown(ShapeOf(*body.inputs()[i]), carried.place.axis, carried.count);
      rewriter_.SetInputPort(twin_body, i, port, Type::OfTensor(start.dtype(), shape));
    }
    Visit(body);
    ExpectShared(body.outputs()[0]);
    for (const Value* result : node.outputs()) {
      const size_t index = result->index();
      const bool is_carried = index < form.carried;
      const Batched* like = Find(is_carried ? body.inputs()[index + 2] : body.outputs()[index + 1]);
      if (!like) {
        ExpectShared(body.outputs()[index + 1]);
        continue;
      }
      Return(body, twin_body, index + 1, *like);
      const Place place = {like->place.axis + !is_carried, like->place.outer};
      batched_[result] = {twin.output(index), place, like->count, like->evidence};
    }
    InferTypes(twin);
  }

  std::optional<Place> PlaceOfOutput(const Value& output) {
    const Batched* x = Find(&output);
    if (!x) {
      if (output.dim(0) != samples_ || !ConstantOf(output)) return std::nullopt;
      throw InvalidArgument("it is a constant, which may or may not be meant for each sample");
    }
    const Dims& shape = ShapeOf(output);
    if (samples_ > 1 && x->place.outer.IsNumber()) return x->place;
    // An output is expected to have the batch first, or where the inputs do. Optimisers drop a
    // Transpose of axes of size 1, so the graph's word does not count against that.
    std::set<int64_t> usual = {0, FirstBatched(source_.inputs())->place.axis};
    std::erase_if(usual, [&](int64_t axis) { return output.dim(axis) != 1; });
    if (IsAlone(output) && (usual.empty() || (x->IsShown() && usual.contains(x->place.axis))))
      return x->place;
    if (!x->IsShown() && usual.size() == 1) return Place{*usual.begin()};
    if (x->evidence != Evidence::kNone && x->place == Place() && !FirstAxisLikeBatch(shape))
      return Place();
    throw InvalidArgument("the model does not show where {} has the batch", ToString(shape));
  }

  std::optional<Place> ToldPlace(const Value& output, const std::optional<int64_t>& axis) const {
    if (!axis) {
      if (Find(&output)) throw InvalidArgument("it depends on the samples");
      return std::nullopt;
    }
    if (*axis >= std::ssize(ShapeOf(output)) || !Divides(samples_, output.dim(*axis)))
      throw InvalidArgument("{} has no batch on axis {}", ToString(output.type()), *axis);
    return Place{*axis};
  }

  Rewriter& rewriter_;
  const Graph& source_;
  const Evaluator& evaluator_;
  // In the source.
  int64_t samples_;
  bool is_stated_;
  BatchLayout layout_;
  // The rewriter's node for each of the source's.
  std::unordered_map<uint64_t, Node*> twins_;
  // These go by the source's values.
  std::unordered_map<const Value*, Batched> batched_;
  std::unordered_map<const Value*, Datum> folded_;
};

}  // namespace

OutputPlaces Rebatch(Rewriter& rewriter, const Model& source, const Batch& batch,
                     const Surgery& surgery, const Evaluator& evaluator) {
  Rebatcher rebatcher(rewriter, source, batch, evaluator);
  OutputPlaces places;
  rewriter.Rewrite(rewriter.graph().returns(), [&] { places = rebatcher.Run(surgery); });
  return places;
}

}  // namespace tenon::surgery
