// A scale s and a shift t per column, or a BatchNormalization, move into a product with constant
// weights. With y = alpha * x * w + beta * c, and w transposed as the flags say:
//   after:    y * s + t          has  w' = w * diag(s)     c' = beta * c * s + t
//   before:   y of (x * s + t)   has  w' = diag(s) * w     c' = beta * c + alpha * t * w
// A MatMul's c is the Add that follows it.
#include "passes/weights/absorb.h"
#include "passes/weights/passes.h"

namespace tenon {

PassDef MatmulAffineFusePass() {
  constexpr weights::StepKinds kAny = {.arithmetic = true, .batch_norm = true};
  Rules rules;
  for (const weights::Side side : {weights::Side::kOutput, weights::Side::kInput}) {
    const std::string step = side == weights::Side::kOutput ? "step_after" : "step_before";
    rules.push_back(weights::Absorb({step + "_product", {"Gemm", "MatMul"}, side, kAny}));
    rules.push_back(weights::Absorb(
        {step + "_product_and_bias", "MatMul", side, kAny, /*bias_is_added=*/true}));
  }
  return PassDef("matmul_affine_fuse_pass",
                 "Folds a BatchNormalization, a scale or a shift into the Gemm or MatMul next to "
                 "it.")
      .Example("Mul(Add(MatMul(x, w), b), s)", "Add(MatMul(x, w'), b')")
      .Applies(std::move(rules));
}

}  // namespace tenon
