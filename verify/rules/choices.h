#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <vector>

namespace tenon::rule_testing {

// Its raw output, unlike the library's distributions, is the same everywhere.
using Random = std::mt19937_64;

// The decisions that make one graph, by name. Option 0 is always the simplest, so a graph is shrunk
// by lowering them, and varied by forgetting a few.
using Decisions = std::map<std::string, int64_t>;

class Choices {
 public:
  // What is not `given` is drawn; or, without `random`, is the simplest.
  Choices(Decisions given, Random* random) : given_(std::move(given)), random_(random) {}

  // In [0, count).
  int64_t Below(const std::string& key, int64_t count) {
    count = std::max<int64_t>(count, 1);
    const auto [entry, is_new] = given_.try_emplace(key, 0);
    if (is_new && random_) entry->second = static_cast<int64_t>((*random_)() % count);
    if (!made_.contains(key)) order_.push_back(key);
    return made_[key] = entry->second % count;
  }
  template <typename T>
  T Among(const std::string& key, const std::vector<T>& options) {
    return options[Below(key, std::ssize(options))];
  }
  int64_t Of(const std::string& key, const std::vector<int64_t>& options) {
    return Among(key, options);
  }
  bool OneIn(const std::string& key, int64_t count) { return Below(key, count) == count - 1; }

  size_t Mark() const { return order_.size(); }
  // Forgets what was decided since `mark`. False if the same would be decided again.
  bool Retract(size_t mark) {
    const bool may_differ = random_ && order_.size() > mark;
    for (; order_.size() > mark; order_.pop_back()) {
      given_.erase(order_.back());
      made_.erase(order_.back());
    }
    return may_differ;
  }
  const Decisions& made() const { return made_; }

 private:
  Decisions given_;
  Random* random_;
  Decisions made_;
  std::vector<std::string> order_;
};

}  // namespace tenon::rule_testing
