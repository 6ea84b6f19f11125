#include "backends/gpu/codegen/recipe.h"

#include <algorithm>
#include <utility>

#include "backends/gpu/codegen/forms.h"
#include "ops/op_def.h"
#include "ops/type_context.h"

namespace tenon::gpu {
namespace {

// OpenCL promises room for 64 buffers with their offsets.
constexpr size_t kMaxOperands = 48;

}  // namespace

int64_t Site::Axis() const { return NormalizeAxis(node().Int("axis"), in(0).rank()); }

std::string Site::ReadBroadcast(size_t operand, const Indices& at) const {
  return read(operand, BroadcastTo(SizesOf(in(operand)), at));
}

std::string Site::ReadScalar(size_t operand) const {
  if (in(operand).size() != 1) throw InvalidArgument("operand {} must be one number", operand);
  return read(operand, Indices(in(operand).rank()));
}

Index Site::ReadPosition(size_t operand, const Indices& at, const Size& size) const {
  if (size == 0) throw Unimplemented("an operand is empty");
  const TensorSpec& positions = in(operand);
  if (positions.contents.defined() && CountOf(positions) == 1) {
    const Size known = ElementOf(positions, 0);
    if (known.value() >= -size.value() && known.value() < size.value())
      return known.value() < 0 ? known + size : known;
  }
  const std::string given = read(operand, at);
  const std::string position =
      writer.Let("u64", Format("{0} < 0 ? (i64){0} + {1} : {0}", given, size));
  writer.FaultIf(Format("{} >= {}", position, size),
                 OutOfRange("an index is outside an axis of size {}", size.value()));
  return writer.LetIndex(Format("{0} < {1} ? {0} : 0", position, size), size);
}

std::string Site::Let(const std::string& expression) const {
  return writer.Let(ValueType(out().dtype), expression);
}

const Recipes& AllRecipes() {
  static const Recipes kRecipes = [] {
    Recipes recipes;
    AddLookups(recipes);
    AddMovement(recipes);
    AddNorms(recipes);
    AddPointwise(recipes);
    AddReductions(recipes);
    AddStencils(recipes);
    return recipes;
  }();
  return kRecipes;
}

const Recipe* FindRecipe(const Node& node) {
  if (Has(node, Trait::kOpaque) || Has(node, Trait::kLocalFunction)) return nullptr;
  const auto found = AllRecipes().find(RecipeKey(node));
  return found == AllRecipes().end() ? nullptr : &found->second;
}

Verdict RecipeSupports(const Node& node) {
  const Recipe* recipe = FindRecipe(node);
  if (!recipe) return Verdict::No(Format("there is no general GPU kernel for {}", node.op().id));
  if (Verdict typed = OnDeviceTypes(node); !typed) return typed;
  if (node.inputs().size() > kMaxOperands && !recipe->alone) {
    return Verdict::No(Format("it has more than {} operands", kMaxOperands));
  }
  return recipe->supports ? recipe->supports(node) : true;
}

ElementRule OneResult(std::function<std::string(const Site&, const Indices&)> rule) {
  return [rule = std::move(rule)](const Site& site, const Indices& at, size_t /*result*/) {
    return rule(site, at);
  };
}

Verdict OnFloats(const Node& node) {
  if (IsFloat(node.input(0)->dtype())) return true;
  return Verdict::No(Format("its operand is {}, not a float", ToString(node.input(0)->dtype())));
}

std::string RoundedTo(KernelWriter& writer, DType dtype, const std::string& value) {
  if (dtype != DType::kFloat16 && dtype != DType::kBFloat16) return value;
  return writer.Let("float",
                    Format("round_{}({})", dtype == DType::kFloat16 ? "f16" : "bf16", value));
}

std::string Within(KernelWriter& writer, const Index& position, const Size& first,
                   const Size& end) {
  // Where the bounds allow, all the lanes get one answer, and so can load together.
  const Size unit = CommonFactor(CommonFactor(first, KernelWriter::kLanes), end);
  const std::string text = (position / unit).text();
  return writer.Let("bool",
                    first == 0 ? Format("{} < {}", text, end / unit)
                               : Format("{0} >= {1} && {0} < {2}", text, first / unit, end / unit));
}

}  // namespace tenon::gpu
