#include "passes/cleanup/fold_budget.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/IntEqClasses.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

namespace tenon::cleanup {
namespace {

constexpr int64_t kNegligibleBytes = 128;
// A model that is written may gain results of 1/64 of its weights, within these bounds.
constexpr int64_t kWeightsPerResult = 64;
constexpr int64_t kLeastDefaultBytes = 4 << 10;
constexpr int64_t kMostDefaultBytes = 1 << 20;
// For a model that is run, the result would take its room at run time anyway.
constexpr int64_t kDefaultBytesToRun = FoldBudget::kMaxScratchBytes;
constexpr int64_t kLargestResultsPerClass = 3;
// Sizes are capped at this, so that their sums cannot overflow.
constexpr int64_t kVastBytes = int64_t{1} << 40;

std::optional<int64_t> BytesOf(const Value& value) {
  if (value.constant()) return value.constant()->byte_size();
  const std::optional<Ints> shape = value.type().FixedShape();
  if (!shape || BitWidth(value.dtype()) == 0) return std::nullopt;
  double bytes = BitWidth(value.dtype()) / 8.0;
  for (const int64_t size : *shape) bytes *= static_cast<double>(size);
  return bytes < kVastBytes ? static_cast<int64_t>(bytes) : kVastBytes;
}

int64_t DefaultMaxBytes(const Model& model, bool runs) {
  if (runs) return kDefaultBytesToRun;
  int64_t weights = 0;
  for (const Value* constant : model.Constants()) weights += *BytesOf(*constant);
  return std::clamp(weights / kWeightsPerResult, kLeastDefaultBytes, kMostDefaultBytes);
}

// Nodes that would be folded, in groups that are joined by the sizeable values they share.
class Groups {
 public:
  struct Balance {
    int64_t left = 0;   // Results that a node outside reads.
    int64_t freed = 0;  // Constants that no node outside reads.
  };

  bool CanRead(const Node& node) const {
    return std::all_of(node.inputs().begin(), node.inputs().end(), [&](const Value* input) {
      return !input || input->constant() || values_.contains(input);
    });
  }

  void Add(const Node& node) {
    const auto member = static_cast<unsigned>(members_.size());
    members_.push_back(&node);
    groups_.grow(member + 1);
    for (const Value* input : node.inputs()) {
      // Small constants are widely shared, and would join groups that have nothing in common.
      if (!input || (input->constant() && *BytesOf(*input) <= kNegligibleBytes)) continue;
      Seen& seen = values_.try_emplace(input, Seen{member}).first->second;
      ++seen.reads;
      groups_.join(seen.member, member);
    }
    for (const Value* result : node.outputs()) values_[result] = {member};
  }

  // One for each group. No member may be added afterwards.
  std::vector<Balance> Close() {
    groups_.compress();
    std::vector<Balance> balances(groups_.getNumClasses());
    for (const auto& [value, seen] : values_) {
      Balance& balance = balances[groups_[seen.member]];
      const bool read_outside = seen.reads < value->use_count();
      if (value->constant() && !read_outside) balance.freed += *BytesOf(*value);
      if (!value->constant() && read_outside) balance.left += *BytesOf(*value);
    }
    return balances;
  }

  const std::vector<const Node*>& members() const { return members_; }
  unsigned GroupOf(unsigned member) const { return groups_[member]; }

 private:
  struct Seen {
    // Its producer, or a constant's first reader.
    unsigned member = 0;
    size_t reads = 0;
  };

  std::vector<const Node*> members_;
  llvm::DenseMap<const Value*, Seen> values_;
  llvm::IntEqClasses groups_;
};

}  // namespace

std::optional<int64_t> ResultBytes(const Node& node) {
  int64_t total = 0;
  for (const Value* result : node.outputs()) {
    const std::optional<int64_t> bytes = result->use_count() > 0 ? BytesOf(*result) : 0;
    if (!bytes) return std::nullopt;
    total += *bytes;
  }
  return total;
}

int64_t FreedBytes(const Node& node) {
  llvm::SmallDenseMap<const Value*, size_t> reads;
  int64_t total = 0;
  for (const Value* input : node.inputs()) {
    if (input && input->constant() && ++reads[input] == input->use_count())
      total += *BytesOf(*input);
  }
  return total;
}

FoldBudget::FoldBudget(const Model& model, int64_t max_bytes, bool runs)
    : max_bytes_(max_bytes < 0 ? DefaultMaxBytes(model, runs) : std::min(max_bytes, kVastBytes)),
      class_bytes_(max_bytes < 0 ? kLargestResultsPerClass * max_bytes_
                                 : std::numeric_limits<int64_t>::max()) {}

int64_t FoldBudget::negligible_bytes() const { return std::min(max_bytes_, kNegligibleBytes); }

std::vector<const Node*> FoldBudget::Choose(const std::vector<const Node*>& candidates) const {
  std::vector<const Node*> chosen = ChooseUpTo(candidates, std::max(kMaxScratchBytes, max_bytes_));
  return chosen.empty() ? ChooseUpTo(candidates, max_bytes_) : chosen;
}

// Leaves out nodes whose results exceed `ceiling`, and with them all that depends on them.
std::vector<const Node*> FoldBudget::ChooseUpTo(const std::vector<const Node*>& candidates,
                                                int64_t ceiling) const {
  Groups groups;
  for (const Node* node : candidates) {
    const std::optional<int64_t> bytes = ResultBytes(*node);
    if (bytes && *bytes <= ceiling && groups.CanRead(*node)) groups.Add(*node);
  }
  const std::vector<Groups::Balance> balances = groups.Close();

  const auto growth = [](const Groups::Balance& balance) { return balance.left - balance.freed; };
  const auto small = [&](const Groups::Balance& balance) {
    return ceiling <= max_bytes_ || balance.left <= max_bytes_;
  };
  std::array<int64_t, 64> classes = {};
  const auto class_total = [&](const Groups::Balance& balance) -> int64_t& {
    return classes[std::bit_width(static_cast<uint64_t>(growth(balance)))];
  };
  for (const Groups::Balance& balance : balances) {
    if (growth(balance) > 0 && small(balance)) class_total(balance) += growth(balance);
  }

  std::vector<const Node*> chosen;
  for (unsigned member = 0; member < groups.members().size(); ++member) {
    const Groups::Balance& balance = balances[groups.GroupOf(member)];
    if (growth(balance) <= negligible_bytes() ||
        (small(balance) && class_total(balance) <= class_bytes_)) {
      chosen.push_back(groups.members()[member]);
    }
  }
  return chosen;
}

}  // namespace tenon::cleanup
