// Constants of equal type, shape and bits become one. A few bytes tell most weights apart, so only
// those that still look alike are read in full.
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/Hashing.h>

#include <algorithm>

#include "passes/cleanup/passes.h"
#include "passes/cleanup/queries.h"
#include "support/make_error.h"

namespace tenon {
namespace cleanup {
namespace {

constexpr size_t kSampleBytes = 32;
// Folding makes copies of constants this small freely.
constexpr size_t kSmallBytes = 128;

// DenseMap keeps the two largest keys for itself.
uint64_t AsKey(uint64_t hash) { return hash >> 1; }

uint64_t QuickHash(const Tensor& tensor) {
  const auto* bytes = reinterpret_cast<const char*>(tensor.bytes());
  const size_t count = std::min(kSampleBytes, tensor.byte_size());
  const char* middle = bytes + (tensor.byte_size() - count) / 2;
  return AsKey(llvm::hash_combine(
      tensor.dtype(), llvm::hash_combine_range(tensor.shape().begin(), tensor.shape().end()),
      llvm::hash_combine_range(bytes, bytes + count),
      llvm::hash_combine_range(middle, middle + count)));
}

// Folding a reader frees a weight only if no other reads it; once shared, it would be copied.
Verdict HasNoFoldableReader(const Value& constant) {
  if (constant.constant()->byte_size() <= kSmallBytes) return true;
  for (const Use& use : constant.uses()) {
    const Node& reader = use.user();
    const bool moves = Has(reader, Trait::kReshapes) || reader.IsOneOf({"Cast", "Transpose"});
    if (moves && HasOnlyConstantOperands(reader)) {
      return Verdict::No(Format("{} may have a twin, but {} can still be folded",
                                Describe(constant), Describe(reader)));
    }
  }
  return true;
}

// onnxruntime updates the running mean and variance of a training BatchNormalization in place.
bool IsRunningStatistic(const Value& constant) {
  constexpr size_t kMean = 3;
  for (const Use& use : constant.uses()) {
    const Node& reader = use.user();
    if (reader.Is("BatchNormalization") && reader.outputs().size() > 1 && use.index() >= kMean)
      return true;
  }
  return false;
}

void ShareWeights(PassContext& context) {
  Values constants = context.model().Constants();
  // An output needs a name of its own.
  std::erase_if(constants, [](const Value* constant) { return constant->IsOutput(); });
  std::erase_if(constants, [](const Value* constant) { return IsRunningStatistic(*constant); });
  std::vector<uint64_t> quick_hashes;
  llvm::DenseMap<uint64_t, size_t> lookalikes(constants.size());
  for (const Value* constant : constants)
    ++lookalikes[quick_hashes.emplace_back(QuickHash(*constant->constant()))];

  Rewriter& rewriter = context.rewriter();
  llvm::DenseMap<uint64_t, Value*> firsts;
  for (size_t i = 0; i < constants.size(); ++i) {
    Value& constant = *constants[i];
    // A rewrite erases a reader that is unused, and with it constants that are yet to come.
    if (lookalikes[quick_hashes[i]] < 2 || !constant.constant()) continue;
    Node& reader = constant.uses().begin()->user();
    if (!context.Require(reader, "no_foldable_reader", HasNoFoldableReader(constant))) continue;
    Value*& first = firsts[AsKey(constant.constant()->Hash())];
    if (!first || !first->constant()) first = &constant;
    if (first != &constant && *first->constant() == *constant.constant())
      rewriter.Rewrite(reader, [&] { rewriter.ReplaceAllUses(constant, *first); });
  }
}

}  // namespace
}  // namespace cleanup

PassDef ShareWeightsPass() {
  return PassDef("share_weights_pass", "Stores equal constants once.")
      .Example("Add(Mul(x, w), copy_of_w)", "Add(Mul(x, w), w)")
      .Runs(Numerics::kExact, {"no_foldable_reader"}, cleanup::ShareWeights);
}

}  // namespace tenon
