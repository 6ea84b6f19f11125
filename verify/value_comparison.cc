#include "verify/value_comparison.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <limits>
#include <map>
#include <memory>
#include <unordered_set>
#include <utility>

#include "ir/walk.h"
#include "support/files.h"
#include "support/make_error.h"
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

int64_t CountNonFinite(const ValueRange& range) { return range.infinities + range.nans; }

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

  std::vector<Datum> Run(const ModelRunner& runner, NamedTensors inputs, const Visitor& visit) {
    for (const Value* input : model_.graph().inputs()) {
      const auto given = inputs.find(model_.graph().input_ports()[input->index()].name);
      if (given == inputs.end()) continue;
      const DType from = given->second.dtype(), to = input->dtype();
      if (from != to && ((IsFloat(from) && IsFloat(to)) || (IsInteger(from) && IsInteger(to))))
        given->second = given->second.Cast(to);
      if (RangeOf(given->second).infinities > 0) infinite_inputs_.insert(given->first);
    }
    return runner(model_, inputs,
                  [&](const Value& value, const Tensor& tensor) { See(value, tensor, visit); });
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

std::vector<Datum> Run(const char* side, Watch& watch, const ModelRunner& runner,
                       const NamedTensors& inputs, const Watch::Visitor& visit) {
  try {
    return watch.Run(runner, inputs, visit);
  } catch (const Error& error) {
    throw error.At(side);
  }
}

Difference CompareOutput(const Datum* in_b, const Datum& in_a, const Tolerance& tolerance) {
  if (!in_b) return {std::numeric_limits<double>::infinity(), "B has no such output"};
  return in_b->IsTensor() && in_a.IsTensor()
             ? CompareValues(in_b->tensor(), in_a.tensor(), tolerance)
             : CompareData(*in_b, in_a, tolerance);
}

}  // namespace

ValueComparison CompareTensors(const Model& a, const Model& b, const NamedTensors& inputs,
                               const ModelRunner& runner, const ToleranceRequest& tolerance,
                               const std::function<void(const TensorComparison&)>& on_tensor) {
  ValueComparison result;
  result.tolerance = ToleranceFor(std::max(ArithmeticOf(a), ArithmeticOf(b)), tolerance);
  const std::unordered_set<const Value*> random = RandomValues(a);
  std::unordered_set<std::string> random_names;
  for (const Value* value : random) {
    if (value->graph() == &a.graph()) random_names.insert(value->name());
  }

  Spool spool;
  Watch watch_a(a), watch_b(b);
  std::map<std::string, std::pair<TensorSummary, off_t>> kept;
  std::optional<TensorSummary> overflow_in_a;
  const std::vector<Datum> outputs_a = Run("model A", watch_a, runner, inputs,
                                           [&](const TensorSummary& summary, const Tensor& tensor) {
                                             if (summary.overflows && !overflow_in_a)
                                               overflow_in_a = summary;
                                             if (watch_b.Awaits(summary.name))
                                               kept[summary.name] = {summary, spool.Put(tensor)};
                                           });
  const std::vector<Datum> outputs_b =
      Run("model B", watch_b, runner, inputs, [&](TensorSummary summary, const Tensor& tensor) {
        TensorComparison row = {std::move(summary), std::nullopt, std::nullopt};
        if (const auto twin = kept.find(row.b.name); twin != kept.end()) {
          row.a = twin->second.first;
          // A constant that became infinite on conversion only looks like a mask.
          row.b.overflows |= CountNonFinite(row.b.range) > 0 && CountNonFinite(row.a->range) == 0;
          if (!random_names.contains(row.b.name)) {
            row.difference =
                CompareValues(tensor, spool.Get(twin->second.second, *row.a), result.tolerance);
            ++result.compared;
          }
        }
        if (row.b.overflows && !result.first_overflow) result.first_overflow = {'B', row.b};
        if (row.difference && !row.difference->problem.empty() && !result.first_difference)
          result.first_difference = row;
        on_tensor(row);
      });
  if (overflow_in_a && !result.first_overflow) result.first_overflow = {'A', *overflow_in_a};

  std::map<std::string, const Datum*> by_name;
  for (size_t i = 0; i < outputs_b.size(); ++i)
    by_name[b.graph().output_ports()[i].name] = &outputs_b[i];
  for (size_t i = 0; i < outputs_a.size(); ++i) {
    const std::string& name = a.graph().output_ports()[i].name;
    if (random.contains(a.graph().outputs()[i]) && by_name[name]) {
      result.random_outputs.push_back(name);
      continue;
    }
    result.outputs_have_values |= HasValues(outputs_a[i]);
    result.outputs.Include(CompareOutput(by_name[name], outputs_a[i], result.tolerance),
                           Format("output '{}'", name));
  }
  return result;
}

}  // namespace tenon
