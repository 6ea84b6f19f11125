#include <algorithm>
#include <limits>
#include <utility>

#include "ops/math/families.h"
#include "ops/math/operand_checks.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

void TfIdfTypes(TypeContext& context) {
  const Node& node = context.node();
  const Type& x = TensorOperand(context, 0, kIntegers);
  ExpectOneOf(node, "mode", {"TF", "IDF", "TFIDF"});
  if (node.Int("min_gram_length") < 1 || node.Int("max_skip_count") < 0) {
    throw InvalidArgument("min_gram_length must be positive, and max_skip_count not negative");
  }
  int64_t features = 0;
  for (const int64_t index : node.Attr("ngram_indexes").AsInts()) {
    if (index < 0 || index == std::numeric_limits<int64_t>::max()) {
      throw InvalidArgument("ngram_indexes holds {}, which is no position", index);
    }
    features = std::max(features, index + 1);
  }
  if (x.rank() == 0 || x.rank() > 2) {
    throw InvalidArgument("the operand must have rank 1 or 2, but is {}", ToString(x));
  }
  std::optional<Dims> shape = x.shape;
  if (shape) shape->back() = features;
  context.SetTensor(0, DType::kFloat32, std::move(shape));
}

}  // namespace

void AddTfIdfOp(OpRegistry& ops) {
  using enum Attribute::Kind;
  ops.Add("TfIdfVectorizer")
      .Since(9)
      .RequiredAttr("mode", kString)
      .RequiredAttr("min_gram_length", kInt)
      .RequiredAttr("max_gram_length", kInt)
      .RequiredAttr("max_skip_count", kInt)
      .RequiredAttr("ngram_counts", kInts)
      .RequiredAttr("ngram_indexes", kInts)
      .OptionalAttr("pool_int64s", kInts)
      .OptionalAttr("pool_strings", kStrings)
      .OptionalAttr("weights", Attribute::Kind::kFloats)
      .Types(TfIdfTypes);
}

}  // namespace tenon::math
