#include "backends/gpu/codegen/chain.h"
#include "backends/gpu/codegen/generator_table.h"
#include "backends/gpu/codegen/region.h"
#include "backends/gpu/codegen/region_kernel.h"

namespace tenon::gpu {
namespace {

// A recipe goes by coordinates, so it reads each operand in whatever layout it has.
GeneratorDef GeneratorOf(const Recipe& recipe) {
  const auto generate = [&recipe](const KernelRequest& request, const Epilogue&) {
    return recipe.alone ? recipe.alone(request) : Generate(ChainOf(request, recipe));
  };
  const auto convention = [&recipe](const Node& node, Layout hint) {
    const bool keeps =
        recipe.keeps_channels && (!recipe.rows || node.input(0)->rank() == node.output()->rank());
    Convention result{{}, keeps ? hint : Layout::kPlain, recipe.known_inputs};
    for (const Value* input : node.inputs())
      result.input_layouts.push_back(input ? input->layout() : Layout::kPlain);
    return result;
  };
  return {.generate = generate,
          .supports = RecipeSupports,
          .convention = convention,
          .takes_empty_operands = true};
}

}  // namespace

void AddGeneralKernels(GeneratorTable& table) {
  const GeneratorDef region = RegionGenerator(table);
  table[std::string(kRegion)] = region;
  for (const auto& [op, recipe] : AllRecipes()) {
    if (!table[op].generate) table[op] = GeneratorOf(recipe);
  }
}

}  // namespace tenon::gpu
