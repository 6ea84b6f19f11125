#include "backends/gpu/codegen/generator_table.h"

#include "ops/op_def.h"

namespace tenon::gpu {

Verdict OnDeviceTypes(const Node& node) {
  for (const Values* values : {&node.inputs(), &node.outputs()}) {
    for (const Value* value : *values) {
      if (!value) continue;
      if (!value->type().IsTensor() || !IsComputable(value->dtype()) ||
          value->dtype() == DType::kFloat64) {
        return Verdict::No(Format("{} is {}, which GPU kernels do not compute with",
                                  Describe(*value), ToString(value->type())));
      }
    }
  }
  return true;
}

// A model may give its own meaning to an id that has a generator.
const GeneratorDef* GeneratorTable::Find(const Node& node) const {
  if (Has(node, Trait::kOpaque) || Has(node, Trait::kLocalFunction)) return nullptr;
  const auto found = defs_.find(RecipeKey(node));
  return found == defs_.end() ? nullptr : &found->second;
}

Verdict GeneratorTable::Supports(const Node& node) const {
  const GeneratorDef* def = Find(node);
  if (!def) return Verdict::No(Format("there is no GPU kernel for {}", node.op().id));
  // A branch that does not suit the model's inputs may hold a malformed node.
  try {
    return def->supports(node);
  } catch (const Error& error) {
    return Verdict::No(error.summary());
  }
}

Convention GeneratorTable::ConventionFor(const Node& node, Layout hint) const {
  const GeneratorDef* def = Find(node);
  return def && def->convention ? def->convention(node, hint) : Convention{};
}

GeneratedKernel GeneratorTable::Generate(const KernelRequest& request,
                                         const Epilogue& epilogue) const {
  const GeneratorDef& def = *Find(request.node);
  for (const TensorSpec& input : request.inputs) {
    if (input.present() && input.size() == 0 && !def.takes_empty_operands) {
      throw Unimplemented("an operand is empty");
    }
  }
  return def.generate(request, epilogue);
}

GeneratedKernel GeneratorTable::Generate(const KernelRequest& request) const {
  return Generate(request, [&](KernelWriter& writer, const Indices& at, const std::string& value) {
    writer.Write(writer.Output(), OffsetOf(request.outputs[0], at), value);
  });
}

}  // namespace tenon::gpu
