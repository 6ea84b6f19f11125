#include "verify/rules/exclusion.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "support/make_error.h"
#include "verify/tensor_difference.h"

namespace tenon::rule_testing {
namespace {

// An entry that fewer instances meet leaves too little of the rule.
constexpr size_t kLeastPasses = 16;
// That all the failures would miss an entry which has nothing to do with them.
constexpr double kMostChance = 1e-3;

void AddTestsOf(const Value& value, std::set<std::string>& entries) {
  const auto add = [&](const char* key, const std::string& operand) {
    entries.insert(Format(R"({{"value": "{}", "{}": {}}})", value.name(), key, operand));
  };
  if (IsFloat(value.dtype())) add("type", R"(["float16", "float32", "float64"])");
  if (IsInteger(value.dtype()) && IsSigned(value.dtype())) add("type", R"(["int32", "int64"])");
  add("type", Format(R"("{}")", ToString(value.dtype())));
  add("rank", Format("{}", value.rank()));
  if (value.rank() <= 1) add("rank", R"({"max": 1})");
  if (value.rank() >= 2) add("rank", R"({"min": 2})");
  if (value.type().ElementCount().LowerBound() >= 1) add("elements", R"({"min": 1})");
  if (value.type().ElementCount() == 1) add("elements", "1");
  if (!value.constant() || value.constant()->size() == 0) return;
  const ValueRange range = RangeOf(*value.constant());
  if (range.lowest >= 0) add("within", R"({"min": 0})");
  if (range.lowest > 0) add("within", R"({"above": 0})");
  if (range.lowest == range.highest && (range.lowest == 0 || range.lowest == 1))
    add("equals", Format("{:g}", range.lowest));
}

}  // namespace

void Exclusion::Add(const Instance& instance, bool passed) {
  Values leaves = instance.model->Constants();
  llvm::append_range(leaves, instance.model->graph().inputs());
  std::erase_if(leaves, [&](const Value* leaf) {
    return !llvm::is_contained(sketch_.match.inputs, leaf->name());
  });
  std::set<std::string> entries;
  for (const Value* leaf : leaves) {
    AddTestsOf(*leaf, entries);
    for (const Value* other : leaves) {
      if (leaf->name() < other->name() && SameShape(leaf->type(), other->type()))
        entries.insert(
            Format(R"({{"value": "{}", "same_shape": "{}"}})", leaf->name(), other->name()));
    }
  }
  for (const auto& [name, value] : instance.attributes) {
    // Those of a chain's steps have no name that a rule could use.
    if (name.find(' ') != std::string::npos) continue;
    entries.insert(Format(R"({{"attribute": "{}", "equals": {}}})", name, ToString(value)));
    if (value.kind() == Attribute::Kind::kFloat && value.AsFloat() >= 0)
      entries.insert(Format(R"({{"attribute": "{}", "within": {{"min": 0}}}})", name));
  }
  if (!passed) {
    ++failed_;
    for (const Value* leaf : leaves) {
      if (leaf->constant()) failed_as_constant_.insert(leaf->name());
    }
    return refuted_.merge(entries);
  }
  ++passed_;
  for (const std::string& entry : entries) ++passes_[entry];
}

std::string Exclusion::Best() const {
  std::string best;
  size_t most = std::max(kLeastPasses, passed_ / 8);
  for (const auto& [entry, count] : passes_) {
    if (count <= most || refuted_.contains(entry)) continue;
    const double share = static_cast<double>(count) / static_cast<double>(passed_ + failed_);
    if (std::pow(1 - share, failed_) > kMostChance) continue;
    // Such a test would only rule out inputs, on which more values are tried than on constants.
    const JsonReader test = JsonReader::Parse(entry, "where");
    if (test.Find("value") && (test.Find("within") || test.Find("equals")) &&
        !failed_as_constant_.contains(test.At("value").String()))
      continue;
    best = entry;
    most = count;
  }
  return best;
}

}  // namespace tenon::rule_testing
