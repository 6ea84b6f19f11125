#include "backends/gpu/codegen/chain.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <deque>
#include <limits>
#include <map>

#include "backends/gpu/codegen/sweep.h"
#include "runtime/device/device.h"
#include "runtime/lowering/layout.h"

namespace tenon::gpu {
namespace {

constexpr size_t kMaxNameLength = 48;
constexpr int64_t kTypicalSize = 64;

// Pulls elements within one block of a kernel, each once.
class Puller {
 public:
  Puller(const Chain& chain, KernelWriter& writer, std::string core_element = {})
      : chain_(chain), writer_(writer), core_element_(std::move(core_element)) {}

  // A 16-bit float is left for the store to round.
  std::string Unrounded(const Origin& origin, const Indices& at) {
    const TensorSpec& spec = SpecOf(origin);
    if (spec.size() == 0) throw Unimplemented("an operand is empty");
    if (spec.size() > std::numeric_limits<int32_t>::max() && writer_.index_type() != "u64") {
      throw Unimplemented("a value inside the region is too large");
    }
    if (origin.step && origin.step == chain_.core) return core_element_;
    std::string key = Format("{} {} {}", origin.step.value_or(-1), origin.index, writer_.guard());
    for (const Index& index : at) key += " " + index.text();
    std::string& value = pulled_[key];
    if (!value.empty()) return value;
    if (origin.step) {
      return value =
                 chain_.steps[*origin.step].recipe->element(SiteOf(*origin.step), at, origin.index);
    }
    value = ReadOperand(writer_, chain_.request, origin.index, at);
    if (origin.index == 0 && writer_.guard().empty()) loads_[value] = OffsetOf(spec, at);
    if (const int64_t size = CountOf(spec).Typical(kTypicalSize); size > largest_size_) {
      largest_size_ = size;
      largest_load_ = OffsetOf(spec, at);
    }
    exact_[value] = spec.dtype;
    return value;
  }

  Site SiteOf(size_t step) {
    return {chain_.steps[step].request, writer_, [this, step](size_t operand, const Indices& at) {
              return Rounded(chain_.steps[step].operands[operand], at);
            }};
  }

  // Where in the first operand `value` lies, if it is only a load from there.
  const Index* LoadedFrom(const std::string& value) const {
    const auto found = loads_.find(value);
    return found == loads_.end() ? nullptr : &found->second;
  }

  // Where the largest operand was first read.
  const Index& largest_load() const { return largest_load_; }

 private:
  const TensorSpec& SpecOf(const Origin& origin) const {
    return origin.step ? chain_.steps[*origin.step].request.outputs[origin.index]
                       : chain_.request.inputs[origin.index];
  }

  // Values inside a chain round, and overflow, as they would in memory.
  std::string Rounded(const Origin& origin, const Indices& at) {
    std::string value = Unrounded(origin, at);
    const DType dtype = SpecOf(origin).dtype;
    if (exact_[value] == dtype) return value;
    value = RoundedTo(writer_, dtype, value);
    exact_[value] = dtype;
    return value;
  }

  const Chain& chain_;
  KernelWriter& writer_;
  std::string core_element_;
  std::map<std::string, std::string> pulled_;
  std::map<std::string, Index> loads_;
  int64_t largest_size_ = 0;
  Index largest_load_;
  // A type that is known to hold each value.
  std::map<std::string, DType> exact_;
};

std::string NameOf(const Chain& chain) {
  std::string name;
  for (const Step& step : chain.steps) {
    if (name.size() > kMaxNameLength) break;
    name +=
        (name.empty() ? "" : "_") + llvm::convertToSnakeFromCamelCase(step.request.node.op().name);
  }
  return name;
}

// In bytes, if every result is an aligned run of the first operand's; else empty.
std::vector<size_t> ViewOffsets(const Chain& chain) {
  const KernelRequest& request = chain.request;
  if (request.inputs[0].contents.defined()) return {};
  std::vector<size_t> offsets;
  for (size_t result = 0; result < chain.results.size(); ++result) {
    const TensorSpec& spec = request.outputs[result];
    if (spec.dtype != request.inputs[0].dtype || spec.size() == 0) return {};
    KernelWriter trial("", request);
    Puller puller(chain, trial);
    const Index position = Index::Variable("position", spec.size());
    const Index* source =
        puller.LoadedFrom(puller.Unrounded(chain.results[result], CoordinatesOf(spec, position)));
    if (!source || !trial.faults().empty()) return {};
    const Index shift = *source - position;
    offsets.push_back(shift.lowest().value() * ByteWidth(spec.dtype));
    if (shift.lowest() != shift.highest() || offsets.back() % kDeviceOperandAlignment != 0)
      return {};
  }
  return offsets;
}

// The same for the sizes of this request alone. A view is not compiled, so it may rest on a size
// that happens to be 1, as a decoder's length is.
std::vector<size_t> ViewOffsetsNow(const Chain& chain) {
  std::deque<std::vector<TensorSpec>> kept;
  const auto fixed = [&](std::span<const TensorSpec> specs) -> std::span<const TensorSpec> {
    for (TensorSpec& spec : kept.emplace_back(specs.begin(), specs.end()))
      spec.dims = spec.elements = {};
    return kept.back();
  };
  const auto with_fixed_sizes = [&](KernelRequest request) {
    request.inputs = fixed(request.inputs);
    request.outputs = fixed(request.outputs);
    return request;
  };
  const KernelRequest whole = with_fixed_sizes(chain.request);
  Chain now{whole, {}, chain.results, chain.core};
  for (const Step& step : chain.steps)
    now.steps.push_back({with_fixed_sizes(step.request), step.operands, step.recipe});
  return ViewOffsets(now);
}

// For Sweep::read_stride: the stride of the result's axis along which the largest operand is dense.
Size ReadStride(const Chain& chain, size_t result) {
  // Shorter runs share their sectors within a warp as it is.
  constexpr int64_t kMinStride = 16;
  const TensorSpec& spec = chain.request.outputs[result];
  if (spec.size() == 0 || CountOf(spec).IsAtMost(kMinStride)) return 1;
  const auto offset_for = [&](const Indices& at) {
    KernelWriter trial("", chain.request);
    Puller puller(chain, trial);
    puller.Unrounded(chain.results[result], at);
    return puller.largest_load();
  };
  const Sizes sizes = SizesOf(spec);
  Ints axes(sizes.size());
  for (int64_t axis = 0; axis < spec.rank(); ++axis)
    axes[PhysicalAxis(axis, spec.rank(), spec.layout)] = axis;
  const Index first = offset_for(Indices(sizes.size()));
  Size stride = 1;
  for (const int64_t axis : llvm::reverse(axes)) {
    if (sizes[axis] == 1) continue;
    Indices next(sizes.size());
    next[axis] = 1;
    const Index step = offset_for(next) - first;
    if (stride == 1 && step.lowest().IsAtMost(KernelWriter::kLanes)) return 1;
    if (stride.Or(kMinStride) >= kMinStride && step == 1) return stride;
    stride = stride * sizes[axis];
  }
  return 1;
}

GeneratedKernel GenerateSweeps(const Chain& chain) {
  GeneratedKernel kernel{.view_offsets = ViewOffsetsNow(chain)};
  if (!kernel.view_offsets.empty()) return kernel;
  std::vector<Sweep> sweeps;
  for (size_t result = 0; result < chain.results.size(); ++result) {
    sweeps.push_back({chain.request.outputs[result],
                      [&chain, result](KernelWriter& writer, const Indices& at) {
                        WriteResult(writer, chain.request, result, at,
                                    Puller(chain, writer).Unrounded(chain.results[result], at));
                      },
                      ReadStride(chain, result)});
  }
  AddSweeps(kernel, NameOf(chain), chain.request, sweeps);
  return kernel;
}

GeneratedKernel GenerateRows(const Chain& chain) {
  KernelWriter writer(NameOf(chain), chain.request);
  const Step& core = chain.steps[*chain.core];
  // The recipe opens blocks, so no pull may rely on the names of an earlier one.
  const Site site{core.request, writer, [&](size_t operand, const Indices& at) {
                    return Puller(chain, writer).SiteOf(*chain.core).read(operand, at);
                  }};
  const Sink sink = [&](size_t result, const Indices& at, const std::string& value) {
    if (result == 0) return FinishElement(chain, writer, at, value);
    for (size_t index = 1; index < chain.results.size(); ++index) {
      if (chain.results[index] == Origin{chain.core, result})
        WriteResult(writer, chain.request, index, at, value);
    }
  };
  GeneratedKernel kernel{{core.recipe->rows(site, sink)}};
  kernel.faults = writer.faults();
  return kernel;
}

// Where the element `at` of the core's result ends up.
Indices Destination(const Chain& chain, const Indices& at) {
  // For each step that depends on the core, the element that it makes of that one.
  std::vector<std::optional<Indices>> places(chain.steps.size());
  places[*chain.core] = at;
  for (size_t index = *chain.core + 1; index < chain.steps.size(); ++index) {
    const auto& [request, operands, recipe] = chain.steps[index];
    for (size_t operand = 0; operand < operands.size(); ++operand) {
      const Origin& origin = operands[operand];
      if (!origin.step || !places[*origin.step]) continue;
      const Indices& from = *places[*origin.step];
      const bool stays = recipe->reach == Reach::kPointwise &&
                         request.inputs[operand].shape == request.outputs[0].shape &&
                         places[index].value_or(from) == from;
      if (origin.index != 0 || !(stays || recipe->destination)) {
        throw Unimplemented("{} does not make one element of each of the core's",
                            request.node.op().id);
      }
      places[index] = stays ? from : recipe->destination(request, from);
    }
  }
  const Origin& result = chain.results[0];
  if (!places[*result.step]) throw Unimplemented("the result does not depend on the core");
  return *places[*result.step];
}

}  // namespace

Chain ChainOf(const KernelRequest& request, const Recipe& recipe) {
  Chain chain{request, {{request, {}, &recipe}}, {}, {}};
  for (size_t index = 0; index < request.inputs.size(); ++index)
    chain.steps[0].operands.push_back({{}, index});
  for (size_t index = 0; index < request.outputs.size(); ++index)
    chain.results.push_back({0, index});
  if (recipe.rows) chain.core = 0;
  return chain;
}

GeneratedKernel Generate(const Chain& chain) {
  return chain.core ? GenerateRows(chain) : GenerateSweeps(chain);
}

void FinishElement(const Chain& chain, KernelWriter& writer, const Indices& at,
                   const std::string& value) {
  const Indices to = Destination(chain, at);
  const DType dtype = chain.steps[*chain.core].request.outputs[0].dtype;
  Puller puller(chain, writer,
                chain.steps.size() == 1 ? value : writer.Define(ValueType(dtype), value));
  WriteResult(writer, chain.request, 0, to, puller.Unrounded(chain.results[0], to));
}

}  // namespace tenon::gpu
