#include "backends/gpu/codegen/region_kernel.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "backends/gpu/codegen/chain.h"
#include "backends/gpu/codegen/forms.h"
#include "backends/gpu/codegen/region.h"
#include "backends/gpu/codegen/sweep.h"
#include "ir/walk.h"
#include "rewrite/rewriter.h"
#include "runtime/lowering/layout.h"

namespace tenon::gpu {
namespace {

// The first step, if it is a tiled operator's; else null.
const Node* TiledCore(const RegionBody& body) {
  const Node* first = body.model->graph().first();
  return FindRecipe(*first) ? nullptr : first;
}

size_t OperandIndex(const RegionBody& body, const Value* value) {
  return std::ranges::find(body.operands, value) - body.operands.begin();
}

Verdict SupportsTiledCore(const RegionBody& body, const Node& core, const GeneratorTable& cores) {
  if (Verdict verdict = cores.Supports(core); !verdict) return verdict;
  if (!cores.Find(core)->takes_epilogue || core.outputs().size() != 1) {
    return Verdict::No(Format("nothing can be fused after {}", core.op().id));
  }
  for (size_t index = 0; index < core.inputs().size(); ++index) {
    if (core.input(index) && OperandIndex(body, core.input(index)) != index) {
      return Verdict::No(Format("the operands of {} are not the region's first", core.op().id));
    }
  }
  return true;
}

Verdict SupportsRegion(const Node& region, const GeneratorTable& cores) {
  const RegionBody body = BodyOf(region);
  const Node* core = TiledCore(body);
  for (const Node& step : body.model->graph().nodes()) {
    Verdict verdict = &step == core ? SupportsTiledCore(body, step, cores) : RecipeSupports(step);
    if (!verdict) return verdict;
    if (&step == core) continue;
    const Recipe& recipe = *FindRecipe(step);
    if (!recipe.element && (!recipe.rows || std::exchange(core, &step))) {
      return Verdict::No(Format("its step {} needs a kernel of its own", step.op().id));
    }
    for (const size_t index : recipe.known_inputs) {
      if (step.input(index) && step.input(index)->producer())
        return Verdict::No("it computes its own sizes");
    }
  }
  for (size_t index = 0; index < body.results.size(); ++index) {
    const Value& result = *body.results[index];
    const bool of_core = result.producer() == core && result.index() > 0;
    if (!result.producer() || (core && (index == 0 ? result.index() > 0 : !of_core))) {
      return Verdict::No(Format("no one kernel gives its result {}", index));
    }
  }
  return true;
}

// The core's result never reaches memory, so its layout follows its neighbours'.
Convention CoreConvention(const Node& region, const Node& core, const GeneratorTable& cores) {
  const Layout outgoing = region.output()->layout();
  return cores.ConventionFor(core,
                             outgoing != Layout::kPlain ? outgoing : region.input(0)->layout());
}

Convention RegionConvention(const Node& region, Layout hint, const GeneratorTable& cores) {
  const RegionBody body = BodyOf(region);
  Convention convention{.output_layout = hint};
  // The core's convention may go by the layouts in which its operands arrive.
  Rewriter rewriter(*body.model);
  rewriter.Rewrite(body.model->graph().returns(), [&] {
    for (size_t index = 0; index < body.operands.size(); ++index) {
      const Value* input = region.input(index);
      convention.input_layouts.push_back(input ? input->layout() : Layout::kPlain);
      if (input) rewriter.SetLayout(*body.operands[index], input->layout());
    }
  });
  for (const Node& step : body.model->graph().nodes()) {
    const Recipe* recipe = FindRecipe(step);
    Convention own = recipe ? Convention{.known_inputs = recipe->known_inputs}
                            : CoreConvention(region, step, cores);
    for (const size_t index : own.known_inputs) {
      if (step.input(index))
        convention.known_inputs.push_back(OperandIndex(body, step.input(index)));
    }
    if (recipe) continue;
    own.input_layouts.resize(step.inputs().size(), Layout::kPlain);
    std::ranges::copy(own.input_layouts, convention.input_layouts.begin());
  }
  return convention;
}

// A region at the sizes of a request, of which it keeps a copy.
class BoundRegion {
 public:
  BoundRegion(const KernelRequest& request, const GeneratorTable& cores)
      : request_(Keep(request.node, {request.inputs.begin(), request.inputs.end()},
                      {request.outputs.begin(), request.outputs.end()}, request)),
        body_(Bind(request)),
        chain_{request_, {}, {}, {}} {
    for (size_t index = 0; index < body_.operands.size(); ++index) {
      known_[body_.operands[index]] = {request.inputs[index], {{}, index}};
    }
    // The same steps, typed by the operands' forms.
    const RegionBody forms = BodyOf(request.node, SymbolicOperands(request).operands());
    for (const auto& [node, formed] :
         llvm::zip_equal(AllNodes(body_.model->graph()), AllNodes(forms.model->graph()))) {
      AddStep(*node, *formed, cores);
    }
    for (size_t index = 0; index < body_.results.size(); ++index) {
      const Known& result = known_[body_.results[index]];
      chain_.results.push_back(result.origin);
      specs_[1][index].dims = result.spec.dims;
    }
  }

  const Chain& chain() const { return chain_; }
  // Null if there is none.
  const KernelRequest* tiled_core() const {
    return chain_.steps[0].recipe ? nullptr : &chain_.steps[0].request;
  }

 private:
  struct Known {
    TensorSpec spec;
    Origin origin;
  };

  static RegionBody Bind(const KernelRequest& request) {
    std::deque<Type> types;
    std::vector<Operand> operands;
    for (const TensorSpec& spec : request.inputs) {
      types.push_back(Type::OfTensor(spec.dtype, ToDims(spec.shape)));
      operands.push_back({spec.present() ? &types.back() : nullptr,
                          spec.contents.defined() ? &spec.contents : nullptr});
    }
    return BodyOf(request.node, operands);
  }

  KernelRequest Keep(const Node& node, std::vector<TensorSpec> inputs,
                     std::vector<TensorSpec> outputs, const KernelRequest& outer) {
    const std::vector<TensorSpec>& kept_inputs = specs_.emplace_back(std::move(inputs));
    return {node, kept_inputs, specs_.emplace_back(std::move(outputs)), outer.threads,
            outer.weights};
  }

  void AddStep(const Node& node, const Node& formed, const GeneratorTable& cores) {
    const Recipe* recipe = FindRecipe(node);
    const size_t step = chain_.steps.size();
    if (!recipe || recipe->rows) chain_.core = step;
    std::vector<TensorSpec> inputs, outputs;
    std::vector<Origin> origins;
    // Inside the region a layout only says in which order the elements are best visited.
    Layout layout =
        recipe ? Layout::kPlain : CoreConvention(request_.node, node, cores).output_layout;
    for (const Value* input : node.inputs()) {
      inputs.push_back(known_[input].spec);
      origins.push_back(known_[input].origin);
      if (recipe && recipe->keeps_channels && layout == Layout::kPlain)
        layout = inputs.back().layout;
    }
    for (const Value* output : node.outputs()) {
      const std::optional<Ints> shape = output->type().FixedShape();
      if (!shape) throw Unimplemented("the size of a value inside the region depends on data");
      outputs.push_back(WithForms(
          {output->dtype(), *shape, CanHold(layout, output->type()) ? layout : Layout::kPlain},
          *formed.output(output->index()), Format("step{}.{}", step, output->index())));
      known_[output] = {outputs.back(), {step, output->index()}};
    }
    chain_.steps.push_back(
        {Keep(node, std::move(inputs), std::move(outputs), request_), origins, recipe});
  }

  // The operands and then the results: of the region, and then of each step.
  std::deque<std::vector<TensorSpec>> specs_;
  KernelRequest request_;
  RegionBody body_;
  Chain chain_;
  std::map<const Value*, Known> known_;
};

GeneratedKernel GenerateRegion(const KernelRequest& request, const GeneratorTable& cores) {
  const auto region = std::make_shared<const BoundRegion>(request, cores);
  const KernelRequest* core = region->tiled_core();
  if (!core) return Generate(region->chain());
  std::vector<Error> faults;
  GeneratedKernel kernel =
      cores.Generate(*core, [&](KernelWriter& writer, const Indices& at, const std::string& value) {
        FinishElement(region->chain(), writer, at, value);
        if (writer.faults().size() > faults.size()) faults = writer.faults();
      });
  if (faults.size() > kernel.faults.size()) kernel.faults = std::move(faults);
  // The result's elements may lie elsewhere than the core's would have.
  kernel.may_overwrite.clear();
  for (KernelSource& launch : kernel.launches) {
    for (KernelParameter& parameter : launch.parameters) {
      // It may refer to the core's request.
      if (parameter.pack) parameter.pack = [region, pack = parameter.pack] { return pack(); };
    }
  }
  return kernel;
}

}  // namespace

GeneratorDef RegionGenerator(GeneratorTable cores) {
  const auto table = std::make_shared<const GeneratorTable>(std::move(cores));
  return {.generate = [=](const KernelRequest& request,
                          const Epilogue&) { return GenerateRegion(request, *table); },
          .supports = [=](const Node& node) { return SupportsRegion(node, *table); },
          .convention = [=](const Node& node,
                            Layout hint) { return RegionConvention(node, hint, *table); },
          .takes_empty_operands = true};
}

std::optional<SplitRegion> SplitAtCore(const KernelRequest& request, const GeneratorTable& table) {
  if (!request.node.Is(kRegion)) return std::nullopt;
  const auto region = std::make_shared<const BoundRegion>(request, table);
  const KernelRequest* core = region->tiled_core();
  if (!core) return std::nullopt;
  const TensorSpec& between = core->outputs[0];
  const Sweep rest = {between, [&](KernelWriter& writer, const Indices& at) {
                        const Pointer result = writer.Scratch("core", between.dtype, 0);
                        FinishElement(region->chain(), writer, at,
                                      writer.Read(result, OffsetOf(between, at)));
                      }};
  SplitRegion split{{region, core}, {.scratch_bytes = between.byte_size()}};
  AddSweeps(split.rest, "epilogue", request, {&rest, 1});
  return split;
}

}  // namespace tenon::gpu
