#include "verify/value_comparison.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <map>
#include <memory>
#include <unordered_set>
#include <utility>

#include "ir/walk.h"
#include "support/files.h"
#include "support/make_error.h"
#include "verify/draws.h"
#include "verify/interface_adapter.h"
#include "verify/jitter.h"
#include "verify/scatter.h"
#include "verify/scratch_folder.h"

namespace tenon {
namespace {

// Tensors on disk. The file has no name once it is open, so nothing is left behind.
class Spool {
 public:
  Spool() {
    const ScratchFolder folder;
    path_ = folder / "tensors";
    file_.reset(std::fopen(path_.c_str(), "w+b"));
    Expect(file_ != nullptr);
  }

  // Returns where it lies. Every Put comes before the first Get.
  off_t Put(const Tensor& tensor) {
    const off_t offset = ftello(file_.get());
    Expect(std::fwrite(tensor.bytes(), 1, tensor.byte_size(), file_.get()) == tensor.byte_size());
    return offset;
  }

  Tensor Get(off_t offset, const TensorSummary& summary) {
    Tensor tensor = Tensor::Allocate(summary.dtype, summary.shape);
    Expect(fseeko(file_.get(), offset, SEEK_SET) == 0 &&
           std::fread(tensor.mutable_bytes(), 1, tensor.byte_size(), file_.get()) ==
               tensor.byte_size());
    return tensor;
  }

 private:
  struct Close {
    void operator()(FILE* file) const { std::fclose(file); }
  };

  void Expect(bool succeeded) const {
    if (!succeeded) throw FileError({errno, std::generic_category()}, "use", path_);
  }

  std::string path_;
  std::unique_ptr<FILE, Close> file_;
};

constexpr int64_t kJitteredRuns = 3;

// One run of one model. The runner shows the values of a lowered copy, which are known by name.
class Watch {
 public:
  using Visitor = std::function<void(TensorSummary, const Tensor&)>;

  explicit Watch(const Model& model) : model_(model) {
    for (const Node& node : model.graph().nodes()) {
      for (const Value* result : node.outputs()) {
        if (result->has_source_name()) unseen_.emplace(result->name(), result);
      }
    }
  }

  bool Awaits(const std::string& name) const { return unseen_.contains(name); }

  void Run(const char* side, const ModelRunner& runner, const NamedTensors& given,
           const Visitor& visit) {
    const NamedTensors inputs = ConvertedFor(model_.graph(), given);
    for (const auto& [name, tensor] : inputs) {
      if (RangeOf(tensor).infinities > 0) infinite_inputs_.insert(name);
    }
    try {
      runner(model_, inputs,
             [&](const Value& value, const Tensor& tensor) { See(value, tensor, visit); });
    } catch (const Error& error) {
      throw error.At(side);
    }
  }

 private:
  void See(const Value& value, const Tensor& tensor, const Visitor& visit) {
    if (!IsComputable(tensor.dtype())) return;
    const ValueRange range = RangeOf(tensor);
    const bool on_purpose = range.infinities > 0 && ReadsInfinity(*value.producer());
    if (on_purpose) masks_.insert(&value);
    const auto source = unseen_.find(value.name());
    if (!value.has_source_name() || source == unseen_.end()) return;
    const Node& node = *source->second->producer();
    unseen_.erase(source);
    visit({value.name(), node.source_name(), node.op().id, tensor.dtype(), tensor.shape(), range,
           range.nans > 0 || (range.infinities > 0 && !on_purpose)},
          tensor);
  }

  // Whether it reads one that is there on purpose.
  bool ReadsInfinity(const Node& node) const {
    const auto is_infinite = [&](const Value* value) {
      if (!value) return false;
      if (value->constant()) return RangeOf(*value->constant()).infinities > 0;
      return value->IsInput() ? infinite_inputs_.contains(value->name()) : masks_.contains(value);
    };
    for (const auto& [name, attribute] : node.attributes()) {
      if (attribute.kind() == Attribute::Kind::kTensor &&
          RangeOf(attribute.AsTensor()).infinities > 0)
        return true;
    }
    for (const std::unique_ptr<Graph>& body : node.bodies()) {
      if (ReadsInfinity(body->returns())) return true;
      for (const Node& inner : body->nodes()) {
        if (ReadsInfinity(inner)) return true;
      }
    }
    return std::any_of(node.inputs().begin(), node.inputs().end(), is_infinite);
  }

  const Model& model_;
  std::map<std::string, const Value*> unseen_;
  std::unordered_set<std::string> infinite_inputs_;
  std::unordered_set<const Value*> masks_;
};

// A tensor of A.
struct Kept {
  TensorSummary summary;
  off_t offset;
  Scatter scatter = {};
};

void MeasureScatter(const Model& a, const NamedTensors& inputs, const ModelRunner& runner,
                    Arithmetic arithmetic, Spool& spool, std::map<std::string, Kept>& kept) {
  const auto see = [&](const Value& value, const Tensor& tensor) {
    const auto plain = kept.find(value.name());
    if (plain == kept.end() || !value.has_source_name() || !IsComputable(tensor.dtype())) return;
    plain->second.scatter.Add(tensor, spool.Get(plain->second.offset, plain->second.summary));
  };
  for (int64_t seed = 0; seed < kJitteredRuns; ++seed) {
    try {
      runner(*Jittered(a, arithmetic, seed), ConvertedFor(a.graph(), inputs), see);
    } catch (const Error& error) {
      if (!MayComeOfJitter(error)) throw;
    }
  }
}

}  // namespace

Arithmetic CoarserArithmetic(const Model& a, const Model& b) {
  return ArithmeticOf(b) > ArithmeticOf(a) ? ArithmeticOf(b) : Arithmetic::kFloat32;
}

ValueComparison CompareTensors(const Model& a, const Model& b, const NamedTensors& inputs,
                               const ModelRunner& runner, const ToleranceRequest& tolerance,
                               const std::function<void(const TensorComparison&)>& on_tensor) {
  const Draws draws(a);
  const PinnedModel pinned_a = draws.Pin(a), pinned_b = draws.Pin(b);
  std::unordered_set<std::string> random;
  for (const Value* value : RandomValues(*pinned_a.model)) {
    if (value->graph() == &pinned_a.model->graph()) random.insert(value->name());
  }

  Spool spool;
  Watch watch_a(*pinned_a.model), watch_b(*pinned_b.model);
  std::map<std::string, Kept> kept;
  std::optional<TensorSummary> overflow_in_a;
  watch_a.Run("model A", runner, inputs, [&](const TensorSummary& summary, const Tensor& tensor) {
    if (summary.overflows && !overflow_in_a) overflow_in_a = summary;
    if (watch_b.Awaits(summary.name)) kept.emplace(summary.name, Kept{summary, spool.Put(tensor)});
  });
  const bool is_given = tolerance.atol || tolerance.rtol;
  const Tolerance given = ToleranceFor(std::max(ArithmeticOf(a), ArithmeticOf(b)), tolerance);
  if (!is_given)
    MeasureScatter(*pinned_a.model, inputs, runner, CoarserArithmetic(a, b), spool, kept);

  ValueComparison result;
  watch_b.Run("model B", runner, inputs, [&](TensorSummary summary, const Tensor& tensor) {
    TensorComparison row = {std::move(summary), std::nullopt, std::nullopt};
    if (const auto twin = kept.find(row.b.name); twin != kept.end()) {
      row.a = twin->second.summary;
      // A constant that became infinite on conversion only looks like a mask.
      row.b.overflows |= row.b.range.CountNonFinite() > 0 && row.a->range.CountNonFinite() == 0;
      if (!random.contains(row.b.name)) {
        const Tensor expected = spool.Get(twin->second.offset, *row.a);
        row.difference = is_given
                             ? CompareValues(tensor, expected, given)
                             : CompareWithin(tensor, expected, twin->second.scatter.For(tensor));
        ++result.compared;
      }
    }
    if (row.b.overflows && !result.first_overflow) result.first_overflow = {'B', row.b};
    if (row.difference && !row.difference->problem.empty() && !result.first_difference)
      result.first_difference = row;
    on_tensor(row);
  });
  if (overflow_in_a && !result.first_overflow) result.first_overflow = {'A', *overflow_in_a};
  return result;
}

}  // namespace tenon
