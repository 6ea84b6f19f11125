#include "passes/quantize/slow_layers.h"

#include <llvm/ADT/EquivalenceClasses.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/STLExtras.h>

#include <map>
#include <vector>

#include "passes/quantize/speed.h"

namespace tenon::quantize {
namespace {

using Group = Placement::Group;

struct Work {
  Layer layer;
  double uses;
  KernelSpeed kernel;
};

double UsesOfEachWeight(const Layer& layer, const Statistics& statistics) {
  const Node& node = layer.node();
  if (node.Is("ConvTranspose")) {
    return statistics.ElementsOf(layer.input()) /
           static_cast<double>(node.input(1)->dim(0).number());
  }
  return statistics.ElementsOf(*node.output()) / static_cast<double>(layer.outputs());
}

// Its depthwise kernels are slower than its float ones, most of all where channels do not fill
// vectors. Its others first copy each window, tap by tap, unless channels come in fours.
KernelSpeed SpeedInOnnxRuntime(const Layer& layer) {
  constexpr double kSavedPerProduct = 0.007, kPerWindow = 15, kPerCopiedTap = 1;
  constexpr double kPerTapInVectors = 0.8, kPerTapOtherwise = 2;
  if (!layer.node().Is("Conv")) return {};
  const int64_t channels = layer.node().input(1)->dim(1).number(), groups = layer.groups();
  const double taps = static_cast<double>(layer.depth()) / static_cast<double>(channels);
  if (channels == 1 && groups > 1 && groups == layer.outputs())
    return {0, taps * (groups % 16 == 0 ? kPerTapInVectors : kPerTapOtherwise)};
  if (taps == 1 || channels % 4 == 0) return {kSavedPerProduct, 0};
  return {kSavedPerProduct, static_cast<double>(groups) * (kPerWindow + taps * kPerCopiedTap)};
}

// A target with no form of its own has ONNX Runtime's, and is taken to have its kernels.
std::vector<Work> WorkOf(const Quantizer& quantizer, const Target& target,
                         const Statistics& statistics) {
  // Less than this in the whole model is lost in what a call takes.
  constexpr double kNoticeable = 50'000;
  std::vector<Work> works;
  double spent = 0;
  for (const Layer& layer : quantizer.Layers()) {
    works.push_back({layer, UsesOfEachWeight(layer, statistics), SpeedInOnnxRuntime(layer)});
    spent += works.back().uses * works.back().kernel.spent_per_use;
  }
  if (target.properties.Find<QuantizedForm>() || spent < kNoticeable) {
    for (Work& work : works) work.kernel = {};
  }
  return works;
}

// Whether a layer pays while its neighbours stay in 8 bits. It spares a conversion on each side
// where it has one, and needs a conversion on the others.
Verdict PaysAmongNeighbours(const Work& work, const Placement& placement,
                            const Statistics& statistics) {
  const Value& input = work.layer.input();
  const Value& result = *placement.GroupOf(&work.layer.node())->last().output();
  const auto is_inside = [&](const Use& use) { return placement.GroupOf(&use.user()) != nullptr; };
  SpeedBalance balance;
  balance.AddLayer(work.layer, work.uses, work.kernel);
  balance.AddConversion(statistics.ElementsOf(input) *
                        (placement.GroupOf(input.producer()) ? -1 : 1));
  balance.AddConversion(statistics.ElementsOf(result) *
                        (llvm::any_of(result.uses(), is_inside) ? -1 : 1));
  return balance.Pays();
}

// Groups that hand levels to each other gain or lose together: only the region's edge converts.
void KeepSlowRegions(Quantizer& quantizer, const std::vector<Work>& works,
                     const Placement& placement, const Statistics& statistics) {
  llvm::EquivalenceClasses<const Group*> regions;
  llvm::MapVector<const Value*, const Group*> conversions;
  for (const Group& group : placement.groups()) {
    regions.insert(&group);
    for (const Node* node : group.chain) {
      for (const size_t index : placement.RoundedOperands(*node)) {
        const Group* source = placement.GroupOf(node->input(index)->producer());
        if (!source) source = conversions.try_emplace(node->input(index), &group).first->second;
        regions.unionSets(source, &group);
      }
    }
    const auto is_outside = [&](const Use& use) { return !placement.GroupOf(&use.user()); };
    for (const Value* result : group.last().outputs()) {
      if (group.rounds && llvm::any_of(result->uses(), is_outside)) conversions[result] = &group;
    }
  }

  std::map<const Group*, SpeedBalance> balances;
  const auto balance = [&](const Group* group) -> SpeedBalance& {
    return balances[regions.getLeaderValue(group)];
  };
  for (const auto& [value, group] : conversions)
    balance(group).AddConversion(statistics.ElementsOf(*value));
  for (const auto& [layer, uses, kernel] : works)
    balance(placement.GroupOf(&layer.node())).AddLayer(layer, uses, kernel);
  for (const Work& work : works)
    quantizer.Require(work.layer, "faster", balance(placement.GroupOf(&work.layer.node())).Pays());
}

}  // namespace

void KeepSlowLayers(Quantizer& quantizer, const Target& target, const Statistics& statistics,
                    const std::function<Placement()>& place) {
  std::vector<Work> works = WorkOf(quantizer, target, statistics);
  const Placement of_all = place();
  std::erase_if(works, [&](const Work& work) {
    return work.kernel.spent_per_use > 0 &&
           !quantizer.Require(work.layer, "faster", PaysAmongNeighbours(work, of_all, statistics));
  });
  KeepSlowRegions(quantizer, works, place(), statistics);
}

}  // namespace tenon::quantize
