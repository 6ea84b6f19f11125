// Lays the main graph's intermediate tensors out as the runtime does, without binding kernels. The
// inputs and outputs belong to the caller, and a reshape shares its operand's memory.
#include <llvm/ADT/DenseMap.h>

#include <algorithm>
#include <set>

#include "analysis/analysis_passes.h"
#include "analysis/table.h"
#include "facts/cost.h"
#include "ir/walk.h"
#include "runtime/plan/memory_plan.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr size_t kListedTensors = 5;
// So that sums of sizes cannot overflow.
constexpr int64_t kMaxTensorBytes = int64_t{1} << 44;

struct Liveness {
  std::vector<const Node*> steps;
  // These two are parallel.
  std::vector<const Value*> tensors;
  std::vector<Lifetime> lifetimes;
  // What keeps other tensors' sizes from being numbers.
  std::set<std::string> symbols;
  size_t unsized = 0;
};

Liveness FindLiveness(const Graph& graph) {
  Liveness live;
  llvm::DenseMap<const Value*, size_t> buffer_of;
  const auto read = [&](const Value* value) {
    if (const auto buffer = buffer_of.find(value); buffer != buffer_of.end())
      live.lifetimes[buffer->second].last = live.steps.size();
  };
  for (const Node& node : graph.nodes()) {
    for (const Value* input : node.inputs()) read(input);
    for (const Value* captured : Captures(node)) read(captured);
    for (const Value* result : node.outputs()) {
      if (result->use_count() == 0 || result->IsOutput()) continue;
      const Dim bytes = ByteSize(result->type());
      if (Has(node, Trait::kReshapes) && result->index() == 0) {
        if (buffer_of.contains(node.input(0)))
          buffer_of.insert({result, buffer_of.lookup(node.input(0))});
      } else if (!bytes.IsNumber()) {
        ++live.unsized;
        for (std::string& symbol : bytes.Symbols()) live.symbols.insert(std::move(symbol));
      } else if (bytes.number() < 0 || bytes.number() > kMaxTensorBytes) {
        throw ResourceExhausted("{} is {}, which fits in no memory", Describe(*result),
                                ToString(result->type()));
      } else {
        buffer_of[result] = live.tensors.size();
        live.tensors.push_back(result);
        live.lifetimes.push_back(
            {static_cast<size_t>(bytes.number()), live.steps.size(), live.steps.size()});
      }
    }
    live.steps.push_back(&node);
  }
  return live;
}

std::string PeakText(const Liveness& live) {
  std::vector<size_t> in_use(live.steps.size() + 1);
  for (const Lifetime& buffer : live.lifetimes) {
    in_use[buffer.first] += buffer.bytes;
    in_use[buffer.last + 1] -= buffer.bytes;
  }
  for (size_t step = 1; step < in_use.size(); ++step) in_use[step] += in_use[step - 1];
  const size_t peak = std::max_element(in_use.begin(), in_use.end()) - in_use.begin();

  std::vector<size_t> largest;
  for (size_t i = 0; i < live.lifetimes.size(); ++i) {
    if (live.lifetimes[i].first <= peak && peak <= live.lifetimes[i].last) largest.push_back(i);
  }
  std::stable_sort(largest.begin(), largest.end(), [&](size_t a, size_t b) {
    return live.lifetimes[a].bytes > live.lifetimes[b].bytes;
  });
  largest.resize(std::min(largest.size(), kListedTensors));
  Rows rows;
  for (const size_t i : largest) {
    rows.push_back({"", FormatBytes(live.lifetimes[i].bytes), ToString(live.tensors[i]->type()),
                    live.tensors[i]->name()});
  }
  return Format("peak: {} live at {}; the largest are\n{}", FormatBytes(in_use[peak]),
                Printable(Describe(*live.steps[peak])), Table(rows, "lrll"));
}

void PrintPlan(Job& job) {
  const Liveness live = FindLiveness(job.RequireModel().graph());
  if (!live.symbols.empty()) {
    const std::vector<std::string> symbols(live.symbols.begin(), live.symbols.end());
    return job.print(Printable(Format("The memory plan depends on {}: give --dim {}=N, or --shape.",
                                      Join(symbols), symbols[0])) +
                     "\n\n");
  }
  size_t unshared = 0;
  for (const Lifetime& buffer : live.lifetimes) unshared += buffer.bytes;
  std::string text = Format(
      "arena: {} for {} intermediate tensors, which would take {} without reuse\n",
      FormatBytes(PlanMemory(live.lifetimes).bytes), live.tensors.size(), FormatBytes(unshared));
  if (!live.tensors.empty()) text += PeakText(live);
  if (live.unsized > 0)
    text += Format("{} tensors, whose sizes depend on data, are left out.\n", live.unsized);
  job.print(text + "\n");
}

}  // namespace

AnalysisPass MemoryPlanPass() {
  return {"memory_plan_pass",
          "Prints the arena that the intermediate tensors need, their peak, and the largest of "
          "them. Kernels' scratch space is not included.",
          PrintPlan};
}

}  // namespace tenon
