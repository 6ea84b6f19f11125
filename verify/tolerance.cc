#include "verify/tolerance.h"

#include <algorithm>

#include "ir/walk.h"
#include "ops/op_def.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// In the order of Arithmetic.
constexpr Tolerance kDefaults[] = {
    {.atol = 1e-4, .rtol = 1e-3, .share = 2e-5}, {.atol = 5e-3, .rtol = 2e-2, .share = 1e-2},
    {.atol = 4e-2, .rtol = 1e-1, .share = 6e-2}, {.atol = 2e-2, .rtol = 5e-2, .share = 3e-2},
    {.atol = 4e-2, .rtol = 1e-1, .share = 6e-2},
};

Arithmetic ArithmeticOf(const Node& node) {
  if (node.Is("Cast") || node.Is("CastLike") || Has(node, Trait::kReshapes) || !node.output())
    return Arithmetic::kFloat32;
  if (node.output()->dtype() == DType::kBFloat16) return Arithmetic::kBFloat16;
  // At that accuracy level, a runtime may round the input to 8 bits.
  if (RoundsToIntegers(node) || node.IntOr("accuracy_level", 0) == 4) return Arithmetic::kQuantized;
  return node.output()->dtype() == DType::kFloat16 ? Arithmetic::kFloat16 : Arithmetic::kFloat32;
}

}  // namespace

bool RoundsToIntegers(const Node& node) {
  const bool quantizes =
      (Has(node, Trait::kQuantization) && node.op().name != "DequantizeLinear") ||
      node.op().name.starts_with("QLinear");
  return quantizes && node.input(0) && !node.input(0)->constant();
}

Arithmetic ArithmeticOf(const Model& model) {
  Arithmetic coarsest = Arithmetic::kFloat32;
  for (const Node* node : AllNodes(model.graph()))
    coarsest = std::max(coarsest, ArithmeticOf(*node));
  return coarsest;
}

Tolerance ToleranceFor(Arithmetic arithmetic, const ToleranceRequest& request) {
  const Tolerance& usual = kDefaults[static_cast<size_t>(arithmetic)];
  return {request.atol.value_or(usual.atol), request.rtol.value_or(usual.rtol),
          request.atol ? 0 : usual.share};
}

std::string ToString(const Tolerance& tolerance) {
  const std::string share =
      tolerance.share > 0 ? Format(" + {:g} of the spread", tolerance.share) : "";
  return Format("atol {:g}{}, rtol {:g}", tolerance.atol, share, tolerance.rtol);
}

}  // namespace tenon
